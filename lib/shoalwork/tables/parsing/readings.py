"""The ways in which a column of text can stand for values. Each reads all of its cells or raises."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shoalwork.tables.arrow.numbers import null_mask
from shoalwork.tables.options import ValueType
from shoalwork.tables.parsing.words import GAPS, MISSING_IN_TEXT

_SPACES = " \u00a0\u202f\u2009"
_GROUPERS = f"{_SPACES}'\u2019"
_UNITS = "$€£¥%"


@dataclass(frozen=True)
class Reading:
    name: str
    type: ValueType | None
    read: Callable[[Any], Any]
    rival: str = ""
    """A reading that could take the same cells for other values."""
    drops_units: bool = False


def number_pattern(mark: str) -> str:
    """A number as people write it, with the decimal `mark`, groups of thousands, and a currency or percent sign."""
    groupers = _GROUPERS + ("," if mark == "." else ".")
    whole = rf"\d+|[1-9]\d{{0,2}}([{groupers}]\d{{3}})+|[1-9]\d?([{groupers}]\d\d)+[{groupers}]\d{{3}}"
    unit = f"[{_SPACES}]*([{_UNITS}][{_SPACES}]*)?"
    amount = rf"{unit}(({whole})([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?{unit}"
    return rf"^({unit}[-+\x{{2212}}]?{amount}|{unit}\({amount}\)|{amount}-|[-+]?(?i:inf|infinity))$"


def end_in_digits(cells: Any) -> bool:
    """Whether every cell ends in a digit and starts with no space. Such cells need no trimming, and spell no gap."""
    _, offsets, text = cells.buffers()
    if not text or not text.size or not pa.types.is_string(cells.type):
        return False
    edges, codes = np.frombuffer(offsets, np.int32, len(cells) + 1, 4 * cells.offset), np.frombuffer(text, np.uint8)
    first, last = codes.take(edges[:-1], mode="clip"), codes.take(edges[1:] - 1, mode="clip")
    plain = (edges[1:] > edges[:-1]) & (first - np.uint8(33) < 94) & (last - np.uint8(ord("0")) < 10)
    return bool((plain | null_mask(cells)).all())


def trimmed(cells: Any) -> Any:
    """Without spaces at their ends, and null if that leaves nothing."""
    if end_in_digits(cells):
        return cells
    cells = pc.utf8_trim_whitespace(cells)
    return _null_where(pc.equal(pc.binary_length(cells), 0), cells)


def without_words(cells: Any, words: Sequence[str]) -> Any:
    return _null_where(pc.is_in(cells, pa.array(words, cells.type)), cells) if words else cells


def _null_where(mask: Any, cells: Any) -> Any:
    return pc.if_else(mask, pa.nulls(len(cells), cells.type), cells) if mask.true_count else cells


def without_gaps(cells: Any, in_text: bool = False) -> Any:
    return cells if end_in_digits(cells) else _null_where(pc.is_in(cells, _gap_words(in_text)), cells)


def all_match(cells: Any, pattern: str) -> bool:
    return not pc.match_substring_regex(cells, pattern).false_count


@cache
def _gap_words(in_text: bool) -> Any:
    return pa.array(list(MISSING_IN_TEXT if in_text else GAPS))


def _require(holds: bool) -> None:
    if not holds:
        raise pa.ArrowInvalid("not this reading")


def _empty(cells: Any) -> Any:
    _require(without_gaps(cells[:16]).null_count == len(cells[:16]) and without_gaps(cells).null_count == len(cells))
    return pa.nulls(len(cells))


def _cast(cells: Any, type_: Any) -> Any:
    # A failing cast goes on to the end, slowly, so a few cells are tried first.
    without_gaps(cells[:16]).cast(type_)
    return without_gaps(cells).cast(type_)


def _whole(cells: Any) -> Any:
    numbers = _cast(cells, pa.int64())
    _require(not pc.starts_with(cells, "0x").true_count)
    return numbers


def _marked(cells: Any, mark: str) -> Any:
    cells = without_gaps(cells)
    _require(all_match(cells[:16], number_pattern(mark)) and all_match(cells, number_pattern(mark)))
    if not all_match(cells, rf"^-?\d*[{mark}]?\d*$"):
        cells = pc.replace_substring_regex(cells, f"[{_GROUPERS}{_UNITS}{',' if mark == '.' else '.'}]", "")
        cells = pc.replace_substring_regex(cells, r"^(?:\((.*)\)|(.*)-|\x{2212}(.*))$", r"-\1\2\3")
    return pc.replace_substring(cells, mark, ".").cast(pa.float64())


def units_in(cells: Any) -> set[str]:
    """The currency and percent signs of numbers, and "" if some are not percentages."""
    if not pc.match_substring_regex(cells, f"[{_UNITS}]").true_count:
        return {""} if without_gaps(cells).null_count < len(cells) else set()
    signs = {unit: pc.match_substring(without_gaps(cells), unit) for unit in _UNITS}
    return {unit for unit, found in signs.items() if found.true_count} | ({""} if signs["%"].false_count else set())


def _boolean(cells: Any) -> Any:
    return _cast(cells, pa.bool_())


def _dated(cells: Any, day: str, month: str, year: str) -> Any:
    """Dates of three numbers in the order given, with or without a time."""
    order = {day: r"(\d\d?)", month: r"(\d\d?)", year: r"(\d{4})"}
    pattern = "^" + "[-./]".join(order[place] for place in "123") + r"(?:,? (\d\d?:\d\d(?::\d\d)?)|T(\d\d:\d\d:\d\d))?$"
    cells = without_gaps(cells)
    _require(all_match(cells[:16], pattern) and all_match(cells, pattern))
    cells = pc.replace_substring_regex(cells, pattern, rf"\{year}-\{month}-\{day} \4\5")
    cells = pc.replace_substring_regex(cells, r"\b(\d)\b", r"0\1")
    return pc.utf8_rtrim_whitespace(cells).cast(pa.timestamp("us"))


def _local_times(cells: Any) -> Any:
    """ISO timestamps as the clock showed them, whatever their zone."""
    return _cast(
        pc.replace_substring_regex(cells, r"(:\d\d(?:\.\d+)?) ?(?:Z|UTC|[-+]\d\d:?\d*)$", r"\1"), pa.timestamp("us")
    )


def _times_of_day(cells: Any) -> Any:
    _require(all_match(cells := without_gaps(cells), r"^\d\d?:\d\d"))
    stamps = pc.replace_substring_regex(pc.replace_substring_regex(cells, r"^(\d):", r"0\1:"), "^(.)", r"1970-01-01 \1")
    return stamps.cast(pa.timestamp("us")).cast(pa.time64("us"))


def _vectors(cells: Any) -> Any:
    """As Python, NumPy, JSON and PostgreSQL write them."""
    cells = without_gaps(cells)
    _require(all_match(cells, r"(?s)^(\[.*\]|\{.*\})$"))
    if pc.match_substring(cells, "np.").true_count:
        cells = pc.replace_substring_regex(cells, r"np\.\w+\(|\)", "")
    cells = _null_where(pc.equal(inner := pc.utf8_trim(cells, "[]{} \n"), ""), inner)
    has_commas = pc.match_substring(cells, ",").true_count
    lists = pc.split_pattern(cells, ",") if has_commas else pc.ascii_split_whitespace(cells)
    numbers = _cast(pc.utf8_trim_whitespace(lists.values), pa.float64())
    return pa.ListArray.from_arrays(lists.offsets, numbers, mask=lists.is_null())


def _two_letter_codes(cells: Any) -> Any:
    _require(all_match(cells, "^[A-Z]{2}$"))
    return cells


TEXT = Reading("text", "text", partial(without_gaps, in_text=True))
VERBATIM = Reading("verbatim", "text", lambda cells: cells)
PLAIN_NUMBERS = Reading("point", "number", partial(_cast, type_=pa.float64()), "comma")
READINGS = (
    Reading("empty", None, _empty),
    Reading("whole", "number", _whole),
    PLAIN_NUMBERS,
    Reading("point", "number", partial(_marked, mark="."), "comma", True),
    Reading("comma", "number", partial(_marked, mark=","), "point", True),
    Reading("boolean", "boolean", _boolean),
    Reading("iso", "time", partial(_cast, type_=pa.timestamp("us"))),
    Reading("utc", "time", partial(_cast, type_=pa.timestamp("us", "UTC"))),
    Reading("year first", "time", partial(_dated, day="3", month="2", year="1")),
    Reading("day first", "time", partial(_dated, day="1", month="2", year="3"), "month first"),
    Reading("month first", "time", partial(_dated, day="2", month="1", year="3"), "day first"),
    Reading("vectors", "vector", _vectors),
    Reading("verbatim", "text", _two_letter_codes),
    TEXT,
)
"""In the order in which they are tried."""
CLOCK_READINGS = (Reading("local", "time", _local_times), Reading("time of day", "time", _times_of_day))
"""For a column that was asked for as a cycle."""
