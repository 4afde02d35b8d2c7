"""One-hot encoding of a column: its categories, and the dummy column that each of them sets."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from shoalwork.kernels.arrays import Array

NO_DUMMY, UNKNOWN = -1, -2
_INFREQUENT_LABEL = "infrequent_sklearn"


@dataclass(frozen=True)
class Dummies:
    """The dummy columns of one categorical column.

    Each frequent category has a slot, and the infrequent ones share a last slot. Each slot but `dropped` has a dummy.
    """

    categories: Array
    """`(n_categories,)`."""
    infrequent: Array
    """`(n_categories,)` bool: the categories that share the last slot."""
    dropped: int | None = None
    """The slot that has no dummy, if any."""

    @cached_property
    def slots(self) -> Array:
        """`(n_categories,)`: each category's slot."""
        return np.where(self.infrequent, np.count_nonzero(~self.infrequent), np.cumsum(~self.infrequent) - 1)

    @cached_property
    def labels(self) -> list[Any]:
        """Each slot's category, or scikit-learn's label for the infrequent ones."""
        return [*self.categories[~self.infrequent], *[_INFREQUENT_LABEL] * bool(self.infrequent.any())]

    @property
    def kept_slots(self) -> list[int]:
        """Each dummy's slot."""
        return [slot for slot in range(len(self.labels)) if slot != self.dropped]

    @cached_property
    def dummy_of(self) -> dict[Any, int]:
        """The index of each category's dummy, or NO_DUMMY. The keys come from `category_key`."""
        dummies = dict(zip(self.kept_slots, range(len(self.labels)), strict=False))
        return {
            category_key(value): dummies.get(slot, NO_DUMMY)
            for value, slot in zip(self.categories, self.slots, strict=True)
        }

    @property
    def infrequent_dummy(self) -> int:
        """The index of the dummy that the infrequent categories share, or NO_DUMMY."""
        return self.dummy_of[category_key(self.categories[self.infrequent][0])] if self.infrequent.any() else NO_DUMMY


def category_key(value: Any) -> Any:
    """Return a dictionary key for `value`. Every missing value but None becomes the one object `np.nan`."""
    return np.nan if value is not None and pd.isna(value) is True else value


def factorize(column: Any) -> tuple[Array, list[Any]]:
    """Encode a column as integer codes, `(n_rows,)`, and the list of distinct values that they index.

    None and NaN are separate values, as in scikit-learn.
    """
    try:
        codes, distinct = pd.factorize(column)
    except TypeError as error:
        raise TypeError(f"Each column's argument must be uniformly strings or numbers. Got {error}") from None
    values = distinct.tolist()
    if (is_missing := codes < 0).any():
        missing_cells = np.asarray(column[is_missing])
        is_none = (
            np.array([cell is None for cell in missing_cells])
            if missing_cells.dtype == object
            else np.zeros(len(missing_cells), bool)
        )
        none_flags, codes[is_missing] = np.unique(is_none, return_inverse=True)
        codes[is_missing] += len(values)
        values += [None if flag else np.nan for flag in none_flags]
    return codes, values


def count_values(column: Any) -> Counter[Any]:
    """Count how often each distinct value occurs in a column."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf":  # sorting numbers beats hashing them
        distinct, counts = np.unique(np.asarray(column), return_counts=True)
        return Counter(dict(zip(distinct.tolist(), counts.tolist(), strict=True)))
    codes, values = factorize(column)
    return Counter(dict(zip(values, np.bincount(codes).tolist(), strict=True)))


def sorted_categories(values: Any, dtype: Any) -> Array:
    """Return the distinct `values` as a sorted array, with None and then NaN last."""
    keys = {category_key(value) for value in values}
    missing_keys = [missing_key for missing_key in (None, np.nan) if missing_key in keys]
    try:
        ordered = sorted(keys - set(missing_keys)) + missing_keys
    except TypeError:
        type_names = sorted({type(key).__name__ for key in keys})
        raise TypeError(f"Each column's argument must be uniformly strings or numbers. Got {type_names}") from None
    return np.array(ordered, object if dtype.kind in "biu" and missing_keys else dtype)


def infrequent_mask(counts: Array, min_frequency: float, max_categories: int | None) -> Array:
    """Mark the categories whose count is under `min_frequency`, and the rarest others beyond `max_categories`.

    As in scikit-learn, the infrequent categories together count as one towards `max_categories`.
    """
    infrequent: Array = counts < min_frequency
    if max_categories is not None and np.count_nonzero(~infrequent) >= max_categories:
        infrequent[np.argsort(counts, kind="stable")[: len(counts) - max_categories + 1]] = True
    return infrequent
