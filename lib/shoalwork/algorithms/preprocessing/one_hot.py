"""One column's categories, and the dummy column that each of its values sets."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from shoalwork.kernels.arrays import Array

NO_DUMMY, UNKNOWN = -1, -2
POOLED = "infrequent_sklearn"


@dataclass(frozen=True)
class Dummies:
    categories: Array
    infrequent: Array
    """Which categories share the last slot."""
    dropped: int | None = None
    """A slot that has no dummy."""

    @cached_property
    def slots(self) -> Array:
        """Each category's slot."""
        return np.where(self.infrequent, np.count_nonzero(~self.infrequent), np.cumsum(~self.infrequent) - 1)

    @cached_property
    def labels(self) -> list[Any]:
        """What each slot stands for."""
        return [*self.categories[~self.infrequent], *[POOLED] * bool(self.infrequent.any())]

    @property
    def kept_slots(self) -> list[int]:
        return [slot for slot in range(len(self.labels)) if slot != self.dropped]

    @cached_property
    def dummy_of(self) -> dict[Any, int]:
        dummies = dict(zip(self.kept_slots, range(len(self.labels)), strict=False))
        return {
            key_of(value): dummies.get(slot, NO_DUMMY) for value, slot in zip(self.categories, self.slots, strict=True)
        }

    @property
    def pooled_dummy(self) -> int:
        return self.dummy_of[key_of(self.categories[self.infrequent][0])] if self.infrequent.any() else NO_DUMMY


def key_of(value: Any) -> Any:
    """Every NaN becomes one object, which a dictionary can find."""
    return np.nan if value is not None and pd.isna(value) is True else value


def factorized(column: Any) -> tuple[Array, list[Any]]:
    """Each cell's position among the distinct values, and those. None and NaN stay apart, as in scikit-learn."""
    try:
        codes, distinct = pd.factorize(column)
    except TypeError as error:
        raise TypeError(f"Each column's argument must be uniformly strings or numbers. Got {error}") from None
    values = distinct.tolist()
    if (gaps := codes < 0).any():
        cells = np.asarray(column[gaps])
        nones = np.array([cell is None for cell in cells]) if cells.dtype == object else np.zeros(len(cells), bool)
        kinds, codes[gaps] = np.unique(nones, return_inverse=True)
        codes[gaps] += len(values)
        values += [None if kind else np.nan for kind in kinds]
    return codes, values


def count_cells(column: Any) -> Counter[Any]:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf":  # sorting numbers beats hashing them
        distinct, counts = np.unique(np.asarray(column), return_counts=True)
        return Counter(dict(zip(distinct.tolist(), counts.tolist(), strict=True)))
    codes, values = factorized(column)
    return Counter(dict(zip(values, np.bincount(codes).tolist(), strict=True)))


def in_order(values: Any, dtype: Any) -> Array:
    """Sorted, with None and then NaN last."""
    keys = {key_of(value) for value in values}
    gaps = [gap for gap in (None, np.nan) if gap in keys]
    try:
        ordered = sorted(keys - set(gaps)) + gaps
    except TypeError:
        kinds = sorted({type(key).__name__ for key in keys})
        raise TypeError(f"Each column's argument must be uniformly strings or numbers. Got {kinds}") from None
    return np.array(ordered, object if dtype.kind in "biu" and gaps else dtype)


def infrequent_among(counts: Array, fewest: float, most_categories: int | None) -> Array:
    infrequent: Array = counts < fewest
    if most_categories is not None and np.count_nonzero(~infrequent) >= most_categories:
        infrequent[np.argsort(counts, kind="stable")[: len(counts) - most_categories + 1]] = True
    return infrequent
