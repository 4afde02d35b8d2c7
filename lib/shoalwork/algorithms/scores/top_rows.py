"""The few rows of each group that rank first, gathered block by block."""

from dataclasses import dataclass

import numpy as np

from shoalwork.engine.block import Block
from shoalwork.engine.sizes import SizedByFields
from shoalwork.kernels.arrays import Array

_MAX_SORTED_ROWS, _THINNING = 4096, 16


@dataclass(frozen=True)
class TopRows(SizedByFields):
    """Up to `limit` rows of each group, in order of group and then of rank. Of tied rows, the earliest come first."""

    limit: int
    groups: Array
    keys: Array
    """`(n_rows,)`: the lower, the better the rank."""
    positions: Array
    """`(n_rows,)`: in the whole table."""
    raw: Array
    """`(n_rows, n_columns)`."""
    values: Array
    """`(n_rows, n_values)`: whatever else is to be known of the rows."""

    @classmethod
    def of(cls, raw: Block, groups: Array, keys: Array, values: list[Array], limit: int) -> TopRows:
        """Choose among a block's valid rows. A row whose group is negative is left out."""
        is_eligible = groups >= 0 if raw.valid is None else (groups >= 0) & raw.valid
        chosen = _first_in_groups(groups, keys, np.flatnonzero(is_eligible), limit)
        columns = np.column_stack([column[chosen] for column in values])
        return cls(limit, groups[chosen], keys[chosen], raw.start + chosen, raw.stored[chosen], columns)

    def merge(self, later: TopRows) -> TopRows:
        """Choose among these rows and those of later blocks."""
        both = {
            name: np.concatenate((array, vars(later)[name])) for name, array in vars(self).items() if name != "limit"
        }
        chosen = _first_in_groups(both["groups"], both["keys"], np.arange(len(both["keys"])), self.limit)
        return TopRows(self.limit, *(array[chosen] for array in both.values()))


def _first_in_groups(groups: Array, keys: Array, indices: Array, limit: int) -> Array:
    """Return the `indices` of the `limit` lowest keys in each group."""
    if len(indices) > _MAX_SORTED_ROWS:  # a group's last choice among a few rows rules out most of the others
        first = _first_in_groups(groups, keys, indices[::_THINNING], limit)
        lasts, bounds = first[_ranks(groups[first]) == limit - 1], np.full(groups.max() + 1, np.inf)
        bounds[groups[lasts]] = keys[lasts]
        indices = indices[(keys <= bounds.take(groups))[indices]]
    indices = indices[np.lexsort((keys[indices], groups[indices]))]
    return np.asarray(indices[_ranks(groups[indices]) < limit])


def _ranks(sorted_groups: Array) -> Array:
    return np.arange(len(sorted_groups)) - np.searchsorted(sorted_groups, sorted_groups)
