"""Numbers such as -999 that stand for "missing": a customary code, lying far from the column's other values."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from shoalwork.engine.progress import current_progress
from shoalwork.engine.sizes import SizedByFields
from shoalwork.errors import listing
from shoalwork.kernels.arrays import Array
from shoalwork.tables.arrow.batch import Batch
from shoalwork.tables.arrow.numbers import as_floats, spellings
from shoalwork.tables.arrow.types import Kind
from shoalwork.tables.features.blocks import summarize
from shoalwork.tables.features.feature import values_in
from shoalwork.tables.options import ColumnFormat, MissingValues
from shoalwork.tables.roles.by_name import Hint, hint_of, names_money
from shoalwork.tables.table import Table

_NINES = [float("9" * digits + tail) for digits in range(2, 11) for tail in ("", ".9", ".99")]
_BESIDE_NINES = [97.0, 98.0, 777.0, 888.0, 997.0, 998.0, 7777.0, 8888.0, 9997.0, 9998.0]
_TYPE_LIMITS = [2.0**15 - 1, 2.0**15, 2.0**31 - 1, 2.0**31]
_FILL_VALUES = [1e20, 1e30, 9.969209968386869e36, 3.4028234663852886e38, 3.4028235e38, 1.7976931348623157e308]
_EITHER_SIGN = _NINES + _BESIDE_NINES + _TYPE_LIMITS + _FILL_VALUES
_CODES = [*_EITHER_SIGN, *(-code for code in _EITHER_SIGN), 2.0**16 - 1, 2.0**32 - 1, -7.0, -8.0, -9.0, -200.0, -999.25]
_CODE_OF = {spelling: code for code in _CODES for spelling in spellings(code)}
_SPELLINGS = np.array(sorted(_CODE_OF))
_EXTREMES, _FEW_VALUES = 64, 10
_MOST_VALUES_READ_WHOLE, _MOST_COLUMNS_READ_WHOLE = 2**20, 256


@dataclass(frozen=True)
class _Census(SizedByFields):
    """How often a column holds each customary code, and what it holds besides."""

    counts: Array
    near: Array
    """The values within 1% of each code, apart from itself."""
    lowest: Array
    highest: Array
    distinct: Array
    """Enough of the other values to tell whether they are few."""

    @classmethod
    def of(cls, values: Array) -> _Census:
        values = np.sort(values[~np.isnan(values)])
        starts, stops = (np.searchsorted(values, _SPELLINGS, side) for side in ("left", "right"))
        reach = 0.01 * np.minimum(np.abs(_SPELLINGS), 1e15)
        near = np.searchsorted(values, _SPELLINGS + reach, "right") - np.searchsorted(values, _SPELLINGS - reach)
        is_other = np.ones(len(values), bool)
        for start, stop in zip(starts[stops > starts], stops[stops > starts], strict=True):
            is_other[start:stop] = False
        others = values[is_other]
        distinct = others[np.flatnonzero(np.diff(others, prepend=np.nan) != 0)[: _FEW_VALUES + 1]]
        return cls(stops - starts, near - (stops - starts), others[:_EXTREMES], others[-_EXTREMES:], distinct)

    def merge(self, other: _Census) -> _Census:
        return _Census(
            self.counts + other.counts,
            self.near + other.near,
            np.sort(np.append(self.lowest, other.lowest))[:_EXTREMES],
            np.sort(np.append(self.highest, other.highest))[-_EXTREMES:],
            np.union1d(self.distinct, other.distinct)[: _FEW_VALUES + 1],
        )

    @property
    def held(self) -> set[float]:
        return {_CODE_OF[spelling] for spelling in _SPELLINGS[self.counts > 0].tolist()}

    def count(self, code: float, of: Array | None = None) -> int:
        return int((self.counts if of is None else of)[np.isin(_SPELLINGS, list(spellings(code)))].sum())

    def extent(self, code: float) -> tuple[float, float, float]:
        """The other values' low end and width, and the gap to `code`. A common code outweighs a few wild readings."""
        spared = min(self.count(code) // 10, len(self.lowest) // 8)
        low, high = float(self.lowest[spared]), float(self.highest[-1 - spared])
        return low, high - low, low - code if code < 0 else code - high


def settle_missing_codes(
    table: Table,
    names: Sequence[str],
    given: MissingValues | None,
    parsed: Mapping[str, ColumnFormat] | None = None,
    spared: Collection[float] = (),
) -> None:
    """Set and announce `missing` on those of the columns `names` that lack it. `parsed` are the ones stored as text."""
    names = [name for name in names if table.columns[name].missing is None]
    if given:
        given.require_columns(table.columns)
    held, possible = ({}, {}) if given else find_missing_codes(table, names, parsed or {}, spared)
    for name in names:
        table.columns[name].missing = given.of(name) if given else (*held.get(name, ()), *possible.get(name, ()))
    if held:
        current_progress().warn(
            f"Taken as codes for a missing value: {describe_codes(held)}. If they are real values, give "
            "--missing-values none, or the right list."
        )


def without_keys(table: Table, names: Sequence[str]) -> list[str]:
    """For columns whose roles are not known, as before a query: in a key or a code, 99 is a value like any other."""
    columns = (table.columns[name] for name in names if hint_of(name) not in (Hint.KEY, Hint.CODE, Hint.ANSWER))
    return [column.name for column in columns if not (column.is_partition or column.is_index or column.is_categorical)]


def describe_codes(codes: Mapping[str, Sequence[float]]) -> str:
    columns: dict[float, list[str]] = {}
    for name, own in codes.items():
        for code in own:
            columns.setdefault(code, []).append(name)
    return "; ".join(f"{code:.15g} in {listing(names)}" for code, names in columns.items())


def find_missing_codes(
    table: Table, names: Sequence[str], parsed: Mapping[str, ColumnFormat], spared: Collection[float] = ()
) -> tuple[dict[str, list[float]], dict[str, list[float]]]:
    """The codes that each column holds, and the table's other codes that would be none of its values."""
    names = [name for name in names if name in parsed or table.columns[name].kind is Kind.NUMBER]
    names = [name for name in names if not (table.columns[name].is_boolean or table.columns[name].has_many_kinds)]
    is_small = len(names) <= _MOST_COLUMNS_READ_WHOLE and table.n_rows * len(names) <= _MOST_VALUES_READ_WHOLE
    censuses = _take(table, names if is_small else _suspects(table, names, parsed), parsed)
    shared = {code for name, own in censuses.items() for code in own.held if _is_code(code, own, name)} - set(spared)
    if not shared:
        return {}, {}
    censuses |= _take(table, [name for name in names if name not in censuses], parsed)
    held: dict[str, list[float]] = {}
    possible: dict[str, list[float]] = {}
    for name, census in censuses.items():
        for code in sorted(shared):
            if _is_code(code, census, name, is_shared=True):
                (held if code in census.held else possible).setdefault(name, []).append(code)
    return held, possible


def _is_code(code: float, census: _Census, name: str, is_shared: bool = False) -> bool:
    """A code `is_shared` if some column of the table is known to use it."""
    count, size, is_varied = census.count(code), abs(code), len(census.distinct) > _FEW_VALUES
    if not len(census.lowest):
        return is_shared and count > 0 and size >= 999
    low, width, gap = census.extent(code)
    if names_money(name) and (size < 999 or 0 < code < 9999 or (code < 0 and census.count(-code))):
        return False  # a price, or its refund
    if code > 0:
        if gap < size / 2 or (len(census.distinct) > 1 and (census.distinct % 10 == 9).all()):
            return False  # the top of a scale, or of prices that all end in 9
        if is_shared and count and gap > width > 0:
            return True
        return gap > 3 * width > 0 and (count >= 3 or (size >= 999 and (count == 2 or is_shared or gap > 10 * width)))
    if size < 99:
        return low >= 0 and gap > width > 0 and count >= (1 if is_shared else 3)
    if is_shared and gap > max(0.1 * width if count else width, size / 10):
        return True
    if code == -200 and not (is_varied and count >= 2):
        return False
    is_spike = size >= 999 and is_varied and count >= max(5, 10 * census.count(code, census.near))
    return (
        is_spike
        or (gap > max(width, size / 10) and (count >= 2 or size >= 999))
        or (low >= 0 and count >= 2 and (is_varied or size >= 999))
    )


def _suspects(table: Table, names: Sequence[str], parsed: Mapping[str, ColumnFormat]) -> list[str]:
    """Of a large table, the columns in which a row group ends at a code that the first rows do not lead up to."""
    ends: dict[str, set[float] | None] = {}
    for name in names:
        extremes = None if name in parsed else table.footer_extremes(name)
        codes = None if extremes is None else {_CODE_OF.get(float(end), 0.0) for end in extremes} - {0.0}
        if codes is None or codes:
            ends[name] = codes
    suspects = []
    for name, head in table.head(list(ends)).items():
        census = _Census.of(np.concatenate([[], *(_values(batch, name, parsed) for batch in head)]))
        for code in ends[name] or census.held:
            if code <= -99 or not len(census.lowest) or census.extent(code)[2] > census.extent(code)[1]:
                suspects.append(name)
                break
    return suspects


def _take(table: Table, names: Sequence[str], parsed: Mapping[str, ColumnFormat]) -> dict[str, _Census]:
    return summarize(table, names, partial(_censuses, parsed), _merge) if names else {}


def _censuses(parsed: Mapping[str, ColumnFormat], batch: Batch) -> dict[str, _Census]:
    return {name: _Census.of(_values(batch, name, parsed)) for name in batch.arrays}


def _merge(left: dict[str, _Census], right: dict[str, _Census]) -> dict[str, _Census]:
    return left | {name: left[name].merge(own) if name in left else own for name, own in right.items()}


def _values(batch: Batch, name: str, parsed: Mapping[str, ColumnFormat]) -> Array:
    return as_floats(values_in(batch, name, parsed.get(name)))
