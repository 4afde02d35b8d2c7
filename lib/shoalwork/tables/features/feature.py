"""How one input column becomes one or more columns of a matrix."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from shoalwork.errors import InputError
from shoalwork.kernels.arrays import Array
from shoalwork.tables.arrow.batch import Batch
from shoalwork.tables.arrow.numbers import code_mask, fits_float32, list_lengths, write_numbers
from shoalwork.tables.arrow.types import Kind, kind_of
from shoalwork.tables.features.categories import category_codes
from shoalwork.tables.features.cycles import Cycle
from shoalwork.tables.options import ColumnFormat

OTHER_CATEGORY = "(other)"
_KINDS = {"number": Kind.NUMBER, "boolean": Kind.NUMBER, "time": Kind.TIME, "vector": Kind.VECTOR}
# More than this is no slip of a sensor: the columns are swapped, or are not in degrees.
_MOST_IMPOSSIBLE_SHARE, _FEW_IMPOSSIBLE = 0.05, 2


@dataclass(frozen=True)
class Feature:
    name: str
    kind: Literal["number", "time", "vector", "category", "cycle"]
    format: ColumnFormat
    n_columns: int = 1
    categories: tuple[str, ...] = ()
    """One column each. If `width` allows one more, it pools the rare and the unseen."""
    cycle: Cycle | None = None
    label: str | None = None
    """What it is called, if its column makes other features too."""
    angle: Literal["latitude", "longitude"] | None = None
    missing_share: float = 0.0
    """Of the run's rows."""

    @property
    def column_names(self) -> list[str]:
        if self.kind == "category":
            return [f"{self.name}={value}" for value in (*self.categories, OTHER_CATEGORY)[: self.n_columns]]
        if self.kind == "vector":
            return [f"{self.name}[{index}]" for index in range(self.n_columns)]
        return [self.label or self.name]

    @property
    def period(self) -> float | None:
        return self.cycle.period if self.cycle else 360.0 if self.angle == "longitude" else None

    def accepts(self, type_: Any) -> bool:
        """Text is accepted for all, and parsed."""
        kinds = (Kind.NUMBER, Kind.TIME) if self.kind == "category" else (_KINDS[self.format.type],)
        return kind_of(type_) in (Kind.EMPTY, Kind.TEXT, *kinds) and (not self.cycle or self.cycle.applies_to(type_))

    def fits_float32(self, type_: Any) -> bool:
        if self.kind == "category" or kind_of(type_) is Kind.EMPTY:
            return True
        return fits_float32(type_.value_type if kind_of(type_) is Kind.VECTOR else type_)

    def write(self, batch: Batch, target: Array, skips_gaps: bool) -> bool:
        """Put the batch's values in `target`, with NaN where they are missing. Say whether any is."""
        array = batch.arrays[self.name]
        if kind_of(array.type) is Kind.EMPTY:
            return write_numbers(pa.nulls(batch.n_rows), target)
        if self.kind == "category":
            codes = category_codes(self.name, array, self.categories, self.format)
            np.equal(codes, np.arange(self.n_columns, dtype=codes.dtype)[:, None], out=target.T)
            return _blank(target, (codes < 0)[:, None])
        array = values_in(batch, self.name, self.format)
        if self.cycle:
            target[:, 0] = self.cycle.positions(array)
            has_gaps = bool(np.isnan(target).any())
        else:
            has_gaps = (
                self._write_vectors(array, target, batch) if self.kind == "vector" else write_numbers(array, target)
            )
        if self.format.missing and self.format.type != "time":
            has_gaps |= _blank(target, code_mask(target, self.format.missing))
        if self.cycle and self.cycle.unit:
            self._require_within_cycle(self.cycle, target[:, 0], batch)
        return (self.angle is not None and self._blank_impossible(target, batch, skips_gaps)) or has_gaps

    def _write_vectors(self, array: Any, target: Array, batch: Batch) -> bool:
        lengths = list_lengths(array)
        if len(odd := np.flatnonzero((lengths != self.n_columns) & (lengths > 0))):
            raise InputError(
                f"Column {self.name!r} holds lists of {self.n_columns} numbers, but {lengths[odd[0]]} in "
                f"{batch.place(int(odd[0]))}. Mend that row, or leave the column out with --exclude."
            )
        if (is_present := lengths > 0).all():
            return write_numbers(array.flatten(), target)
        present = np.empty((is_present.sum(), self.n_columns), target.dtype)
        write_numbers(array.flatten(), present)
        target[~is_present], target[is_present] = np.nan, present
        return True

    def _require_within_cycle(self, cycle: Cycle, values: Array, batch: Batch) -> None:
        if len(odd := np.flatnonzero((values < 0) | (values >= cycle.period + 1))):
            raise InputError(
                f"--cyclic {self.name}:{cycle.unit} takes numbers from 0 to {cycle.period:g}, but {values[odd[0]]:g} "
                f"is in {batch.place(int(odd[0]))}. Give the period in the column's own unit, as in {self.name}:1440."
            )

    def _blank_impossible(self, target: Array, batch: Batch, skips_gaps: bool) -> bool:
        impossible = np.abs(target) > (90 if self.angle == "latitude" else 360)
        are_many = impossible.sum() > max(_FEW_IMPOSSIBLE, _MOST_IMPOSSIBLE_SHARE * batch.n_rows)
        if are_many or (impossible.any() and not skips_gaps):
            row = int(np.argmax(impossible))
            fix = "Mend it, or pass over such rows with --missing skip."
            fix = "Many are not, so check the order of --columns LAT,LON, and their unit." if are_many else fix
            raise InputError(
                f"{target[row, 0]:g} degrees is not a {self.angle}, in column {self.name!r} and "
                f"{batch.place(row)}. {fix}"
            )
        return _blank(target, impossible)


def values_in(batch: Batch, name: str, format_: ColumnFormat | None) -> Any:
    """The column, parsed if it is stored as text."""
    if format_ is None or kind_of(batch.arrays[name].type) is not Kind.TEXT:
        return batch.arrays[name]
    from shoalwork.tables.parsing.typed import parse

    return parse(name, format_, batch)


def _blank(target: Array, mask: Array) -> bool:
    if found := bool(mask.any()):
        np.copyto(target, np.nan, where=mask)
    return found
