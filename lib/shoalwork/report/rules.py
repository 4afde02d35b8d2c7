"""A short rule that picks out one cluster: one path of a decision tree, grown to match it best."""

from dataclasses import dataclass

import numpy as np

from shoalwork.algorithms.stats.column_stats import divide_or_zero
from shoalwork.kernels.arrays import Array

_BINS = 48
_MOST_CONDITIONS = 3
_LEAST_GAIN = 0.015


@dataclass(frozen=True)
class Condition:
    column: int
    threshold: float
    above: bool

    def holds(self, rows: Array) -> Array:
        return rows[:, self.column] > self.threshold if self.above else rows[:, self.column] <= self.threshold


@dataclass(frozen=True)
class Rule:
    conditions: list[Condition]
    precision: float
    """The share of the rows that meet the conditions which are in the cluster."""
    recall: float
    accuracy: float


class RuleFinder:
    """Grows rules on every other row, and scores them on the rest; on all rows if they are few."""

    def __init__(self, rows: Array, labels: Array, weights: Array) -> None:
        halves = (slice(0, None, 2), slice(1, None, 2)) if len(rows) >= 2000 else (slice(None),) * 2
        self._growing, self._scoring = ((rows[half], labels[half], weights[half]) for half in halves)
        self._binned: dict[int, tuple[Array, Array]] = {}

    def rule_for(self, cluster: int, columns: Array) -> Rule | None:
        rows, labels, weights = self._growing
        inside, meeting = weights * (labels == cluster), np.arange(len(rows))
        conditions: list[Condition] = []
        best = 0.0
        while len(conditions) < _MOST_CONDITIONS and inside.any():
            own = inside[meeting], weights[meeting], inside.sum()
            # The first condition is only the start of a path, so it must above all keep the cluster's rows.
            stress = 4.0 if not conditions else 2.0 if len(conditions) == 1 else 1.0
            *_, score, condition = max(
                (self._best_split(column, meeting, *own, stress) for column in columns), key=lambda found: found[0]
            )
            if score < best + _LEAST_GAIN:
                break
            best, meeting = score, meeting[condition.holds(rows[meeting])]
            # A later cut on the same side of a column is always the tighter one.
            conditions = [own for own in conditions if (own.column, own.above) != (condition.column, condition.above)]
            conditions.append(condition)
        return self._scored(conditions, cluster) if conditions else None

    def _best_split(
        self, column: int, meeting: Array, inside: Array, weights: Array, whole: float, stress: float
    ) -> tuple[float, float, Condition]:
        """The merit, which weighs recall `stress` times as much as precision, the F1 score, and the condition."""
        cuts, bins = self._bins(column)
        bins = bins[meeting]
        # The last bin is that of the gaps, which meet no condition.
        upto = (np.cumsum(np.bincount(bins, own, len(cuts) + 2)[:-1]) for own in (inside, weights))
        hits, picked = (np.concatenate((own[:-1], own[-1] - own[:-1])) for own in upto)
        merits = (1 + stress) * hits / (stress * whole + picked)
        at = int(np.argmax(merits))
        return (
            merits[at],
            2 * hits[at] / (whole + picked[at]),
            Condition(int(column), float(cuts[at % len(cuts)]), at >= len(cuts)),
        )

    def _bins(self, column: int) -> tuple[Array, Array]:
        if column not in self._binned:
            values = self._growing[0][:, column].astype(np.float64)
            distinct = np.unique(present := np.sort(values[values == values]))
            marks = (
                distinct
                if len(distinct) <= _BINS
                else np.unique(present[np.linspace(0, len(present) - 1, _BINS).astype(int)])
            )
            # Each cut is the roundest number in the gap above its mark, or near it.
            nexts = distinct[np.minimum(np.searchsorted(distinct, marks) + 1, len(distinct) - 1)]
            room = np.maximum(nexts - marks, np.diff(marks, append=marks[-1:]) / 4)
            unit = 10.0 ** np.floor(np.log10(np.where(room > 0, room, 1.0)))
            cuts = np.unique(np.ceil(marks / unit - 1e-9) * unit) if len(marks) else np.zeros(1)
            self._binned[column] = cuts, np.where(values == values, np.searchsorted(cuts, values), len(cuts) + 1)
        return self._binned[column]

    def _scored(self, conditions: list[Condition], cluster: int) -> Rule:
        rows, labels, weights = self._scoring
        meets, inside = np.all([condition.holds(rows) for condition in conditions], axis=0), labels == cluster
        precision, recall = divide_or_zero(weights @ (meets & inside), np.array([weights @ meets, weights @ inside]))
        return Rule(conditions, float(precision), float(recall), float(np.average(meets == inside, weights=weights)))
