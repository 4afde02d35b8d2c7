"""Short rules that describe a cluster. Each is one path of a decision tree, grown greedily to match it."""

from dataclasses import dataclass

import numpy as np

from shoalwork.algorithms.stats.column_stats import divide_or_zero
from shoalwork.kernels.arrays import Array

_MAX_BINS = 48
_MAX_CONDITIONS = 3
_MIN_F1_GAIN = 0.015


@dataclass(frozen=True)
class Condition:
    """The test `value > threshold` on one column if `above`, and otherwise `value <= threshold`."""

    column: int
    threshold: float
    above: bool

    def holds(self, rows: Array) -> Array:
        """Return a mask of the `rows` that meet the condition. A missing value never does."""
        return rows[:, self.column] > self.threshold if self.above else rows[:, self.column] <= self.threshold


@dataclass(frozen=True)
class Rule:
    """Conditions that together select a cluster's rows, and how well they do so, by weight."""

    conditions: list[Condition]
    precision: float
    """Of the rows that meet all the conditions, the fraction that is in the cluster."""
    recall: float
    """Of the rows in the cluster, the fraction that meets all the conditions."""
    accuracy: float
    """Of all rows, the fraction that the rule puts on the right side."""


class RuleFinder:
    """Grows rules on every other row and scores them on the rest, or does both on all rows if they are few.

    Parameters
    ----------
    rows : ndarray of shape (n_rows, n_columns)
        Raw values, with NaN where they are missing.
    labels, weights : ndarray of shape (n_rows,)
        Each row's cluster and weight.
    """

    def __init__(self, rows: Array, labels: Array, weights: Array) -> None:
        halves = (slice(0, None, 2), slice(1, None, 2)) if len(rows) >= 2000 else (slice(None),) * 2
        self._train, self._test = ((rows[half], labels[half], weights[half]) for half in halves)
        self._binned: dict[int, tuple[Array, Array]] = {}

    def rule_for(self, cluster: int, columns: Array) -> Rule | None:
        """Return a rule for `cluster` that tests only the given `columns`, or None if no condition helps."""
        rows, labels, weights = self._train
        cluster_weights, indices = weights * (labels == cluster), np.arange(len(rows))
        conditions: list[Condition] = []
        best_f1 = 0.0
        while len(conditions) < _MAX_CONDITIONS and cluster_weights.any():
            masses = cluster_weights[indices], weights[indices], cluster_weights.sum()
            # The first condition is only the start of a path, so it must above all keep the cluster's rows.
            beta_squared = 4.0 if not conditions else 2.0 if len(conditions) == 1 else 1.0
            *_, f1, condition = max(
                (self._best_split(column, indices, *masses, beta_squared) for column in columns),
                key=lambda split: split[0],
            )
            if f1 < best_f1 + _MIN_F1_GAIN:
                break
            best_f1, indices = f1, indices[condition.holds(rows[indices])]
            # A later threshold on the same side of a column is always the tighter one.
            conditions = [old for old in conditions if (old.column, old.above) != (condition.column, condition.above)]
            conditions.append(condition)
        return self._score_rule(conditions, cluster) if conditions else None

    def _best_split(
        self,
        column: int,
        indices: Array,
        cluster_weights: Array,
        weights: Array,
        cluster_mass: float,
        beta_squared: float,
    ) -> tuple[float, float, Condition]:
        """Find the condition on `column` with the best F-beta score. Return that score, its F1 score, and it.

        Parameters
        ----------
        indices : ndarray of shape (n_selected,)
            The training rows that meet the conditions so far.
        cluster_weights, weights : ndarray of shape (n_selected,)
            The weights of those rows. In `cluster_weights`, rows outside the cluster have 0.
        cluster_mass : float
            The weight of all the cluster's training rows, selected or not.
        beta_squared : float
            How many times as much recall counts as precision.
        """
        thresholds, bins = self._bin_column(column)
        bins = bins[indices]
        # The last bin is that of the missing values, which meet no condition.
        cumulative = (
            np.cumsum(np.bincount(bins, mass, len(thresholds) + 2)[:-1]) for mass in (cluster_weights, weights)
        )
        true_positives, selected = (np.concatenate((sums[:-1], sums[-1] - sums[:-1])) for sums in cumulative)
        f_beta = (1 + beta_squared) * true_positives / (beta_squared * cluster_mass + selected)
        best = int(np.argmax(f_beta))
        return (
            f_beta[best],
            2 * true_positives[best] / (cluster_mass + selected[best]),
            Condition(int(column), float(thresholds[best % len(thresholds)]), best >= len(thresholds)),
        )

    def _bin_column(self, column: int) -> tuple[Array, Array]:
        """Return a column's candidate thresholds, in ascending order, and the bin of each training row."""
        if column not in self._binned:
            values = self._train[0][:, column].astype(np.float64)
            distinct = np.unique(present := np.sort(values[values == values]))
            edges = (
                distinct
                if len(distinct) <= _MAX_BINS
                else np.unique(present[np.linspace(0, len(present) - 1, _MAX_BINS).astype(int)])
            )
            # Each threshold is the roundest number between its bin's edge and the next value, or near there.
            next_values = distinct[np.minimum(np.searchsorted(distinct, edges) + 1, len(distinct) - 1)]
            slack = np.maximum(next_values - edges, np.diff(edges, append=edges[-1:]) / 4)
            unit = 10.0 ** np.floor(np.log10(np.where(slack > 0, slack, 1.0)))
            thresholds = np.unique(np.ceil(edges / unit - 1e-9) * unit) if len(edges) else np.zeros(1)
            self._binned[column] = (
                thresholds,
                np.where(values == values, np.searchsorted(thresholds, values), len(thresholds) + 1),
            )
        return self._binned[column]

    def _score_rule(self, conditions: list[Condition], cluster: int) -> Rule:
        rows, labels, weights = self._test
        meets, in_cluster = np.all([condition.holds(rows) for condition in conditions], axis=0), labels == cluster
        precision, recall = divide_or_zero(
            weights @ (meets & in_cluster), np.array([weights @ meets, weights @ in_cluster])
        )
        return Rule(
            conditions, float(precision), float(recall), float(np.average(meets == in_cluster, weights=weights))
        )
