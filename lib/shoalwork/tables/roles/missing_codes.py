"""Detecting sentinels such as -999 that stand for "missing": customary codes far from a column's other values."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from shoalwork.engine.progress import current_progress
from shoalwork.engine.sizes import SizedByFields
from shoalwork.errors import join_names
from shoalwork.kernels.arrays import Array
from shoalwork.tables.arrow.batch import Batch
from shoalwork.tables.arrow.numbers import as_floats, code_variants
from shoalwork.tables.arrow.types import Kind
from shoalwork.tables.features.blocks import summarize
from shoalwork.tables.features.feature import values_in
from shoalwork.tables.options import ColumnFormat, MissingValues
from shoalwork.tables.roles.by_name import NameHint, is_money_name, name_hint
from shoalwork.tables.table import Table

_NINES = [float("9" * digits + tail) for digits in range(2, 11) for tail in ("", ".9", ".99")]
_SURVEY_CODES = [97.0, 98.0, 777.0, 888.0, 997.0, 998.0, 7777.0, 8888.0, 9997.0, 9998.0]
_TYPE_LIMITS = [2.0**15 - 1, 2.0**15, 2.0**31 - 1, 2.0**31]
_FILL_VALUES = [1e20, 1e30, 9.969209968386869e36, 3.4028234663852886e38, 3.4028235e38, 1.7976931348623157e308]
_EITHER_SIGN = _NINES + _SURVEY_CODES + _TYPE_LIMITS + _FILL_VALUES
_CODES = [*_EITHER_SIGN, *(-code for code in _EITHER_SIGN), 2.0**16 - 1, 2.0**32 - 1, -7.0, -8.0, -9.0, -200.0, -999.25]
# A code has a second representation if storing it as float32 rounds it.
_CODE_OF = {value: code for code in _CODES for value in code_variants(code)}
_CODE_VALUES = np.array(sorted(_CODE_OF))
_N_EXTREMES, _FEW_VALUES = 64, 10
_MAX_FULL_SCAN_VALUES, _MAX_FULL_SCAN_COLUMNS = 2**20, 256


@dataclass(frozen=True)
class _CodeStats(SizedByFields):
    """A mergeable summary of one column: how often it holds each customary code, and what other values it holds."""

    counts: Array
    """The occurrences of each entry of `_CODE_VALUES`."""
    near_counts: Array
    """For each entry of `_CODE_VALUES`, the number of other values within 1% of it."""
    lowest: Array
    """The lowest values that are not codes, in ascending order; at most `_N_EXTREMES`."""
    highest: Array
    """The highest such values, in ascending order."""
    distinct: Array
    """Enough distinct such values to tell whether there are more than `_FEW_VALUES`."""

    @classmethod
    def from_values(cls, values: Array) -> _CodeStats:
        values = np.sort(values[~np.isnan(values)])
        starts, stops = (np.searchsorted(values, _CODE_VALUES, side) for side in ("left", "right"))
        tolerance = 0.01 * np.minimum(np.abs(_CODE_VALUES), 1e15)
        n_near = np.searchsorted(values, _CODE_VALUES + tolerance, "right") - np.searchsorted(
            values, _CODE_VALUES - tolerance
        )
        is_other = np.ones(len(values), bool)
        for start, stop in zip(starts[stops > starts], stops[stops > starts], strict=True):
            is_other[start:stop] = False
        others = values[is_other]
        distinct = others[np.flatnonzero(np.diff(others, prepend=np.nan) != 0)[: _FEW_VALUES + 1]]
        return cls(stops - starts, n_near - (stops - starts), others[:_N_EXTREMES], others[-_N_EXTREMES:], distinct)

    def merge(self, other: _CodeStats) -> _CodeStats:
        return _CodeStats(
            self.counts + other.counts,
            self.near_counts + other.near_counts,
            np.sort(np.append(self.lowest, other.lowest))[:_N_EXTREMES],
            np.sort(np.append(self.highest, other.highest))[-_N_EXTREMES:],
            np.union1d(self.distinct, other.distinct)[: _FEW_VALUES + 1],
        )

    @property
    def present_codes(self) -> set[float]:
        return {_CODE_OF[value] for value in _CODE_VALUES[self.counts > 0].tolist()}

    def count(self, code: float, counts: Array | None = None) -> int:
        """Sum `counts`, by default the occurrences, over the representations of `code`."""
        return int((self.counts if counts is None else counts)[np.isin(_CODE_VALUES, list(code_variants(code)))].sum())

    def extent(self, code: float) -> tuple[float, float, float]:
        """Return the minimum and the range of the other values, and the distance by which `code` lies beyond them.

        The more common the code, the more extreme values are trimmed first, so that a few outliers do not hide it.
        """
        n_trimmed = min(self.count(code) // 10, len(self.lowest) // 8)
        low, high = float(self.lowest[n_trimmed]), float(self.highest[-1 - n_trimmed])
        return low, high - low, low - code if code < 0 else code - high


def resolve_missing_codes(
    table: Table,
    names: Sequence[str],
    given: MissingValues | None,
    parsed: Mapping[str, ColumnFormat] | None = None,
    exempt: Collection[float] = (),
) -> None:
    """Set `Column.missing` on those of the columns `names` that lack it, and warn of any codes that were detected.

    Parameters
    ----------
    given : MissingValues or None
        The codes from --missing-values. If it is given, nothing is detected.
    parsed : mapping of str to ColumnFormat, optional
        The formats of the columns whose numbers are stored as text.
    exempt : collection of float
        Numbers that are never detected as codes.
    """
    names = [name for name in names if table.columns[name].missing is None]
    if given:
        given.require_columns(table.columns)
    present, possible = ({}, {}) if given else find_missing_codes(table, names, parsed or {}, exempt)
    for name in names:
        table.columns[name].missing = (
            given.codes_for(name) if given else (*present.get(name, ()), *possible.get(name, ()))
        )
    if present:
        current_progress().warn(
            f"Taken as codes for a missing value: {describe_codes(present)}. If they are real values, give "
            "--missing-values none, or the right list."
        )


def without_keys(table: Table, names: Sequence[str]) -> list[str]:
    """Return `names` without the keys, codes and targets, in which 99 is a value like any other.

    It goes by names and metadata alone, for use when the columns' roles are not known, as before a query.
    """
    columns = (
        table.columns[name] for name in names if name_hint(name) not in (NameHint.KEY, NameHint.CODE, NameHint.TARGET)
    )
    return [column.name for column in columns if not (column.is_partition or column.is_index or column.is_categorical)]


def describe_codes(codes: Mapping[str, Sequence[float]]) -> str:
    """Describe each column's codes for a message, grouped by code, as in "-999 in a, b; 99 in c"."""
    columns: dict[float, list[str]] = {}
    for name, column_codes in codes.items():
        for code in column_codes:
            columns.setdefault(code, []).append(name)
    return "; ".join(f"{code:.15g} in {join_names(names)}" for code, names in columns.items())


def find_missing_codes(
    table: Table, names: Sequence[str], parsed: Mapping[str, ColumnFormat], exempt: Collection[float] = ()
) -> tuple[dict[str, list[float]], dict[str, list[float]]]:
    """Detect the missing-value codes of the numeric columns among `names`.

    `parsed` has the formats of those stored as text, and `exempt` the numbers never to take for codes.

    Returns
    -------
    present : dict of str to list of float
        The codes that each column holds.
    possible : dict of str to list of float
        The codes of other columns that a column does not hold, but that could not be real values of it either.
    """
    names = [name for name in names if name in parsed or table.columns[name].kind is Kind.NUMBER]
    names = [name for name in names if not (table.columns[name].is_boolean or table.columns[name].has_many_kinds)]
    is_small = len(names) <= _MAX_FULL_SCAN_COLUMNS and table.n_rows * len(names) <= _MAX_FULL_SCAN_VALUES
    column_stats = _scan_columns(table, names if is_small else _suspect_columns(table, names, parsed), parsed)
    table_codes = {
        code for name, stats in column_stats.items() for code in stats.present_codes if _is_code(code, stats, name)
    } - set(exempt)
    if not table_codes:
        return {}, {}
    column_stats |= _scan_columns(table, [name for name in names if name not in column_stats], parsed)
    present: dict[str, list[float]] = {}
    possible: dict[str, list[float]] = {}
    for name, stats in column_stats.items():
        for code in sorted(table_codes):
            if _is_code(code, stats, name, is_shared=True):
                (present if code in stats.present_codes else possible).setdefault(name, []).append(code)
    return present, possible


def _is_code(code: float, stats: _CodeStats, name: str, is_shared: bool = False) -> bool:
    """Whether `code` stands for "missing" in the column `name`.

    Less evidence is needed if the code `is_shared`, that is, known to be used by some column of the table.
    """
    count, magnitude, is_varied = stats.count(code), abs(code), len(stats.distinct) > _FEW_VALUES
    if not len(stats.lowest):
        return is_shared and count > 0 and magnitude >= 999
    low, value_range, distance = stats.extent(code)
    if is_money_name(name) and (magnitude < 999 or 0 < code < 9999 or (code < 0 and stats.count(-code))):
        return False  # a price, or its refund
    if code > 0:
        if distance < magnitude / 2 or (len(stats.distinct) > 1 and (stats.distinct % 10 == 9).all()):
            return False  # the top of a scale, or of prices that all end in 9
        if is_shared and count and distance > value_range > 0:
            return True
        return distance > 3 * value_range > 0 and (
            count >= 3 or (magnitude >= 999 and (count == 2 or is_shared or distance > 10 * value_range))
        )
    if magnitude < 99:
        return low >= 0 and distance > value_range > 0 and count >= (1 if is_shared else 3)
    if is_shared and distance > max(0.1 * value_range if count else value_range, magnitude / 10):
        return True
    if code == -200 and not (is_varied and count >= 2):
        return False
    is_spike = magnitude >= 999 and is_varied and count >= max(5, 10 * stats.count(code, stats.near_counts))
    return (
        is_spike
        or (distance > max(value_range, magnitude / 10) and (count >= 2 or magnitude >= 999))
        or (low >= 0 and count >= 2 and (is_varied or magnitude >= 999))
    )


def _suspect_columns(table: Table, names: Sequence[str], parsed: Mapping[str, ColumnFormat]) -> list[str]:
    """Return the columns of a large table that are worth a full scan for codes.

    These have a code as a row group's minimum or maximum (or, without such statistics, in their first rows) that is
    -99 or less, or that lies further from the first rows' other values than their range.
    """
    extreme_codes: dict[str, set[float] | None] = {}
    for name in names:
        extremes = None if name in parsed else table.footer_extremes(name)
        codes = None if extremes is None else {_CODE_OF.get(float(extreme), 0.0) for extreme in extremes} - {0.0}
        if codes is None or codes:
            extreme_codes[name] = codes
    suspects = []
    for name, head in table.head(list(extreme_codes)).items():
        stats = _CodeStats.from_values(np.concatenate([[], *(_float_values(batch, name, parsed) for batch in head)]))
        for code in extreme_codes[name] or stats.present_codes:
            if code <= -99 or not len(stats.lowest) or stats.extent(code)[2] > stats.extent(code)[1]:
                suspects.append(name)
                break
    return suspects


def _scan_columns(table: Table, names: Sequence[str], parsed: Mapping[str, ColumnFormat]) -> dict[str, _CodeStats]:
    """Summarize the columns `names` in one pass over the table."""
    return summarize(table, names, partial(_batch_stats, parsed), _merge_stats) if names else {}


def _batch_stats(parsed: Mapping[str, ColumnFormat], batch: Batch) -> dict[str, _CodeStats]:
    return {name: _CodeStats.from_values(_float_values(batch, name, parsed)) for name in batch.arrays}


def _merge_stats(left: dict[str, _CodeStats], right: dict[str, _CodeStats]) -> dict[str, _CodeStats]:
    return left | {name: left[name].merge(stats) if name in left else stats for name, stats in right.items()}


def _float_values(batch: Batch, name: str, parsed: Mapping[str, ColumnFormat]) -> Array:
    return as_floats(values_in(batch, name, parsed.get(name)))
