"""How one input column becomes one or more columns of a matrix."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from shoalwork.errors import InputError
from shoalwork.kernels.arrays import Array
from shoalwork.tables.arrow.batch import Batch
from shoalwork.tables.arrow.numbers import code_mask, fits_float32, list_lengths, list_values, write_numbers
from shoalwork.tables.arrow.types import Kind, kind_of
from shoalwork.tables.features.categories import category_codes
from shoalwork.tables.features.cycles import Cycle
from shoalwork.tables.options import ColumnFormat

OTHER_CATEGORY = "(other)"
_KINDS = {"number": Kind.NUMBER, "boolean": Kind.NUMBER, "time": Kind.TIME, "vector": Kind.VECTOR}
# More out-of-range coordinates than this are not sensor errors: the columns are swapped, or are not in degrees.
_MAX_INVALID_FRACTION, _TOLERATED_INVALID_ROWS = 0.05, 2


@dataclass(frozen=True)
class Feature:
    """One input column, and how it becomes `n_columns` adjacent columns of the matrix.

    By `kind`:

    - "number": one column. Booleans are 0 and 1.
    - "time": one column, in seconds (since 1970, for dates and timestamps).
    - "vector": a list of numbers in each row, with a column for each element.
    - "category": one-hot columns.
    - "cycle": one column with the position on `cycle`, which scaling later turns into two.
    """

    name: str
    """The name of the input column."""
    kind: Literal["number", "time", "vector", "category", "cycle"]
    format: ColumnFormat
    """How to parse the column if it comes as text, and which codes in it stand for a missing value."""
    n_columns: int = 1
    categories: tuple[str, ...] = ()
    """The labels that get a column each. If `n_columns` allows one more, it pools rare and unseen values."""
    cycle: Cycle | None = None
    label: str | None = None
    """The feature's name in output, if its input column makes other features too."""
    angle: Literal["latitude", "longitude"] | None = None
    """Set if the numbers are geographic coordinates in degrees, whose range is then checked."""
    missing_share: float = 0.0
    """The fraction of rows that lacked it when the model was fitted."""

    @property
    def category_labels(self) -> tuple[str, ...]:
        """`categories`, and then the label for all other values."""
        return (*self.categories, OTHER_CATEGORY)

    @property
    def column_names(self) -> list[str]:
        """A name for each of its columns, such as `age`, `city=Oslo` or `embedding[0]`."""
        if self.kind == "category":
            return [f"{self.name}={value}" for value in self.category_labels[: self.n_columns]]
        if self.kind == "vector":
            return [f"{self.name}[{index}]" for index in range(self.n_columns)]
        return [self.label or self.name]

    @property
    def period(self) -> float | None:
        """The length after which its values wrap around, for a cycle or a longitude; otherwise None."""
        return self.cycle.period if self.cycle else 360.0 if self.angle == "longitude" else None

    def accepts(self, type_: Any) -> bool:
        """Whether it can be read from a column of this Arrow type. Text always can, as it is parsed."""
        kinds = (Kind.NUMBER, Kind.TIME) if self.kind == "category" else (_KINDS[self.format.type],)
        return kind_of(type_) in (Kind.EMPTY, Kind.TEXT, *kinds) and (not self.cycle or self.cycle.applies_to(type_))

    def fits_float32(self, type_: Any) -> bool:
        """Whether float32 holds it exactly, when it is read from a column of this Arrow type."""
        if self.kind == "category" or kind_of(type_) is Kind.EMPTY:
            return True
        return fits_float32(type_.value_type if kind_of(type_) is Kind.VECTOR else type_)

    def write(self, batch: Batch, target: Array, skips_missing: bool) -> bool:
        """Encode the feature's column of `batch` into `target`, and return whether any value is missing.

        Parameters
        ----------
        target : (batch.n_rows, n_columns)
            A view of the matrix, which is overwritten. Missing values become NaN.
        skips_missing
            Whether rows with missing values will be skipped. If so, a few coordinates that are out of range count as
            missing, rather than raise an error.
        """
        array = batch.arrays[self.name]
        if kind_of(array.type) is Kind.EMPTY:
            return write_numbers(pa.nulls(batch.n_rows), target)
        if self.kind == "category":
            codes = category_codes(self.name, array, self.categories, self.format)
            np.equal(codes, np.arange(self.n_columns, dtype=codes.dtype)[:, None], out=target.T)
            return _set_nan(target, (codes < 0)[:, None])
        array = values_in(batch, self.name, self.format)
        if self.cycle:
            target[:, 0] = self.cycle.positions(array)
            has_missing = bool(np.isnan(target).any())
        else:
            has_missing = (
                self._write_vectors(array, target, batch) if self.kind == "vector" else write_numbers(array, target)
            )
        if self.format.missing and self.format.type != "time":
            has_missing |= _set_nan(target, code_mask(target, self.format.missing))
        if self.cycle and self.cycle.unit:
            self._require_within_cycle(self.cycle, target[:, 0], batch)
        return (self.angle is not None and self._mask_invalid_angles(target, batch, skips_missing)) or has_missing

    def _write_vectors(self, array: Any, target: Array, batch: Batch) -> bool:
        """Write one list to each row, and return whether anything is missing. A null or empty list is all NaN."""
        lengths = list_lengths(array)
        if len(bad := np.flatnonzero((lengths != self.n_columns) & (lengths > 0))):
            raise InputError(
                f"Column {self.name!r} holds lists of {self.n_columns} numbers, but {lengths[bad[0]]} in "
                f"{batch.describe_row(int(bad[0]))}. Mend that row, or leave the column out with --exclude."
            )
        if (is_present := lengths > 0).all():
            return write_numbers(list_values(array), target)
        present = np.empty((is_present.sum(), self.n_columns), target.dtype)
        write_numbers(array.flatten(), present)
        target[~is_present], target[is_present] = np.nan, present
        return True

    def _require_within_cycle(self, cycle: Cycle, values: Array, batch: Batch) -> None:
        if len(bad := np.flatnonzero((values < 0) | (values >= cycle.period + 1))):
            raise InputError(
                f"--cyclic {self.name}:{cycle.unit} takes numbers from 0 to {cycle.period:g}, but {values[bad[0]]:g} "
                f"is in {batch.describe_row(int(bad[0]))}. Give the period in the column's own unit, as in "
                f"{self.name}:1440."
            )

    def _mask_invalid_angles(self, target: Array, batch: Batch, skips_missing: bool) -> bool:
        """Set out-of-range coordinates to NaN, and return whether there were any. Raise if they cannot be skipped."""
        invalid = np.abs(target) > (90 if self.angle == "latitude" else 360)
        are_many = invalid.sum() > max(_TOLERATED_INVALID_ROWS, _MAX_INVALID_FRACTION * batch.n_rows)
        if are_many or (invalid.any() and not skips_missing):
            row = int(np.argmax(invalid))
            fix = "Mend it, or pass over such rows with --missing skip."
            fix = "Many are not, so check the order of --columns LAT,LON, and their unit." if are_many else fix
            raise InputError(
                f"{target[row, 0]:g} degrees is not a {self.angle}, in column {self.name!r} and "
                f"{batch.describe_row(row)}. {fix}"
            )
        return _set_nan(target, invalid)


def values_in(batch: Batch, name: str, format_: ColumnFormat | None) -> Any:
    """Return a column of the batch as an Arrow array, parsed by `format_` if it is stored as text."""
    if format_ is None or kind_of(batch.arrays[name].type) is not Kind.TEXT:
        return batch.arrays[name]
    from shoalwork.tables.parsing.string_columns import parse_string_column

    return parse_string_column(name, format_, batch)


def _set_nan(target: Array, mask: Array) -> bool:
    """Set `target` to NaN where `mask` is true, and return whether it is anywhere."""
    if any_masked := bool(mask.any()):
        np.copyto(target, np.nan, where=mask)
    return any_masked
