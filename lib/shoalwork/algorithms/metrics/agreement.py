"""How well two labellings of the same rows agree, from their contingency table."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shoalwork.engine.blocks import merge_fields
from shoalwork.engine.sizes import SizedByFields
from shoalwork.kernels.arrays import Array


@dataclass(frozen=True)
class Contingency(SizedByFields):
    """The cells of a contingency table that are not empty: the mass of the rows that have each pair of labels."""

    left: Array
    right: Array
    """`(n_cells,)`, as is `left`: labels of 0 or more."""
    mass: Array

    @classmethod
    def of(cls, left: Array, right: Array, weights: Array | None = None) -> Contingency:
        """Cross two `(n_rows,)` labellings, of at least one row. No label may be negative."""
        n_right = int(right.max()) + 1
        keys = left.astype(np.int64) * n_right + right
        if (int(left.max()) + 1) * n_right <= 16 * len(keys):
            cells = np.flatnonzero(mass := np.bincount(keys, weights))
            mass = mass[cells]
        else:
            cells, inverse = np.unique(keys, return_inverse=True)
            mass = np.bincount(inverse, weights)
        return cls(cells // n_right, cells % n_right, mass.astype(np.float64))

    def merge(self, other: Contingency) -> Contingency:
        """Add the table of other rows."""
        both = merge_fields(self, other, np.append)
        return Contingency.of(both.left, both.right, both.mass) if len(both.mass) else both

    @cached_property
    def left_mass(self) -> Array:
        return np.bincount(self.left, self.mass)

    @cached_property
    def right_mass(self) -> Array:
        return np.bincount(self.right, self.mass)

    def adjusted_rand_index(self, is_counts: bool = False) -> float:
        """The adjusted Rand index (Hubert and Arabie, 1985): 1 for equal labellings, and about 0 for unrelated ones.

        With `is_counts` the masses count rows, and no row is paired with itself, as in scikit-learn. Otherwise their
        unit does not matter.
        """
        total = self.mass.sum()
        both, left, right, every = (
            (mass / total) @ ((mass - is_counts) / total)
            for mass in (self.mass, self.left_mass, self.right_mass, np.array([total]))
        )
        expected = left * right / every if every else 0.0
        possible = (left + right) / 2 - expected
        return float((both - expected) / possible) if possible > 1e-14 else 1.0

    def normalized_mutual_information(self) -> float:
        """The labellings' mutual information over the mean of their entropies."""
        entropies = entropy(self.left_mass) + entropy(self.right_mass)
        return float(np.clip(2 - 2 * entropy(self.mass) / entropies, 0, 1)) if entropies > 0 else 1.0

    def best_jaccard(self) -> Array:
        """For each left label, its greatest intersection over union with any right label."""
        best = np.zeros(len(self.left_mass))
        np.maximum.at(
            best, self.left, self.mass / (self.left_mass[self.left] + self.right_mass[self.right] - self.mass)
        )
        return best

    def majorities(self) -> Array:
        """For each left label, the right label with most of its mass, or 0 if it has no mass."""
        majorities, order = np.zeros(len(self.left_mass), np.int32), np.lexsort((-self.mass, self.left))
        labels, firsts = np.unique(self.left[order], return_index=True)
        majorities[labels] = self.right[order[firsts]]
        return majorities


def entropy(mass: Array) -> float:
    """The entropy, in nats, of the distribution that is proportional to `mass`."""
    shares = mass[mass > 0] / mass.sum()
    return float(-shares @ np.log(shares))
