"""A sample with enough rows from every cluster, however small, drawn while the labels are written."""

from dataclasses import dataclass

import numpy as np

from shoalwork.algorithms.column_stats import ratio
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import merge_fields
from shoalwork.engine.sizes import SizedByFields
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.draws import draw_rows

MOST_SAMPLED_CLUSTERS = 2048
_MOST_VALUES = 2**22
_MOST_WHOLE_ROWS, _USUAL_ROWS = 50_000, 30_000
_FEWEST_PER_CLUSTER = 10


@dataclass(frozen=True)
class Strata(SizedByFields):
    raw: Array
    labels: Array
    weights: Array
    """Each row's own weight."""
    chances: Array
    """Each row's chance of being drawn; over 1 if that was certain."""
    tickets: Array
    """Uniform from 0 to `chances`, and under 1."""

    @property
    def fair_weights(self) -> Array:
        return np.asarray(self.weights / np.minimum(self.chances, 1))

    def merge(self, other: Strata) -> Strata:
        return merge_fields(self, other, lambda *pair: np.concatenate(pair))

    def thinned(self, most: int) -> Array:
        """The indexes of about `most` of the rows, shared fairly among the clusters."""
        groups, fair = self.labels + 1, self.fair_weights
        sizes = np.bincount(groups)
        wanted = _shared_out(sizes, np.bincount(groups, fair), most, _FEWEST_PER_CLUSTER // 2)
        return np.flatnonzero(self.tickets / np.minimum(self.chances, 1) < ratio(wanted, sizes)[groups])


def draw_rates(mass: Array, noise_mass: float, rows: int, width: int) -> Array:
    """The chance per unit of weight for each cluster, and last for the noise. Tiny ones may get none."""
    masses = np.append(mass, noise_mass)
    if rows <= min(_MOST_WHOLE_ROWS, _MOST_VALUES // width):
        return np.where(masses > 0, 1e9 * rows / (masses.sum() or 1.0), 0.0)
    rates, mean_weight = np.zeros(len(masses)), masses.sum() / rows
    drawn = np.append(np.argsort(-mass, kind="stable")[:MOST_SAMPLED_CLUSTERS], -1)
    wanted = _shared_out(
        masses[drawn] / mean_weight, masses[drawn], min(_USUAL_ROWS, _MOST_VALUES // width), _FEWEST_PER_CLUSTER
    )
    rates[drawn] = ratio(wanted, masses[drawn])
    return rates


def draw_strata(raw: Block, labels: Array, rates: Array, key: int) -> tuple[Array, Strata]:
    """The indexes of the block's rows that are drawn, and those rows."""
    picks, chances, tickets = draw_rows(rates.take(labels), raw.weights, 0.0, 1.0, 1.0, key, raw.start)
    picked = raw.take(picks)
    luck = tickets * chances
    return picks, Strata(np.ascontiguousarray(picked.stored), labels[picks], picked.weights_or_ones(), chances, luck)


def _shared_out(sizes: Array, mass: Array, total: int, fewest: int) -> Array:
    """How many rows to take of each cluster: an equal number, unless its mass entitles it to more."""
    rising = np.sort(sizes)
    quotas = (0.7 * total - (np.cumsum(rising) - rising)) / np.arange(len(rising), 0, -1)
    equal = max(quotas[quotas < rising][0], fewest) if (quotas < rising).any() else rising[-1]
    return np.asarray(np.maximum(equal, 0.5 * total * mass / mass.sum()))
