"""A sample with enough rows from every cluster, however small, drawn while the labels are written."""

from dataclasses import dataclass

import numpy as np

from shoalwork.algorithms.stats.column_stats import divide_or_zero
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import merge_fields
from shoalwork.engine.sizes import SizedByFields
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.sampling import draw_rows

MAX_SAMPLED_CLUSTERS = 2048
_MOST_VALUES = 2**22
_MOST_WHOLE_ROWS, _USUAL_ROWS = 50_000, 30_000
_FEWEST_PER_CLUSTER = 10


@dataclass(frozen=True)
class StratifiedSample(SizedByFields):
    raw: Array
    labels: Array
    weights: Array
    """Each row's own weight."""
    probabilities: Array
    """Each row's chance of being drawn; over 1 if that was certain."""
    priorities: Array
    """Uniform from 0 to `chances`, and under 1."""

    @property
    def importance_weights(self) -> Array:
        return np.asarray(self.weights / np.minimum(self.probabilities, 1))

    def merge(self, other: StratifiedSample) -> StratifiedSample:
        return merge_fields(self, other, lambda *pair: np.concatenate(pair))

    def thinned(self, most: int) -> Array:
        """The indexes of about `most` of the rows, shared fairly among the clusters."""
        groups, fair = self.labels + 1, self.importance_weights
        sizes = np.bincount(groups)
        wanted = _shared_out(sizes, np.bincount(groups, fair), most, _FEWEST_PER_CLUSTER // 2)
        return np.flatnonzero(
            self.priorities / np.minimum(self.probabilities, 1) < divide_or_zero(wanted, sizes)[groups]
        )


def sampling_rates(mass: Array, noise_mass: float, n_rows: int, n_features: int) -> Array:
    """The chance per unit of weight for each cluster, and last for the noise. Tiny ones may get none."""
    masses = np.append(mass, noise_mass)
    if n_rows <= min(_MOST_WHOLE_ROWS, _MOST_VALUES // n_features):
        return np.where(masses > 0, 1e9 * n_rows / (masses.sum() or 1.0), 0.0)
    rates, mean_weight = np.zeros(len(masses)), masses.sum() / n_rows
    sample = np.append(np.argsort(-mass, kind="stable")[:MAX_SAMPLED_CLUSTERS], -1)
    wanted = _shared_out(
        masses[sample] / mean_weight, masses[sample], min(_USUAL_ROWS, _MOST_VALUES // n_features), _FEWEST_PER_CLUSTER
    )
    rates[sample] = divide_or_zero(wanted, masses[sample])
    return rates


def draw_stratified(raw: Block, labels: Array, rates: Array, key: int) -> tuple[Array, StratifiedSample]:
    """The indexes of the block's rows that are drawn, and those rows."""
    picks, chances, priorities = draw_rows(rates.take(labels), raw.weights, 0.0, 1.0, 1.0, key, raw.start)
    picked = raw.take(picks)
    luck = priorities * chances
    return picks, StratifiedSample(
        np.ascontiguousarray(picked.stored), labels[picks], picked.weights_or_ones(), chances, luck
    )


def _shared_out(sizes: Array, mass: Array, total: int, fewest: int) -> Array:
    """How many rows to take of each cluster: an equal number, unless its mass entitles it to more."""
    rising = np.sort(sizes)
    quotas = (0.7 * total - (np.cumsum(rising) - rising)) / np.arange(len(rising), 0, -1)
    equal = max(quotas[quotas < rising][0], fewest) if (quotas < rising).any() else rising[-1]
    return np.asarray(np.maximum(equal, 0.5 * total * mass / mass.sum()))
