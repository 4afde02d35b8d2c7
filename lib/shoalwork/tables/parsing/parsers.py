"""The parsers for a column of text, one for each notation. Each converts all of its cells or raises."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shoalwork.tables.arrow.numbers import null_mask
from shoalwork.tables.options import ValueType
from shoalwork.tables.parsing.tokens import MISSING_TOKENS, MISSING_TOKENS_IN_TEXT

_SPACES = " \u00a0\u202f\u2009"
_THOUSANDS_SEPARATORS = f"{_SPACES}'\u2019"
_UNITS = "$€£¥%"


@dataclass(frozen=True)
class Parser:
    """One way to parse a column of text, such as numbers with a decimal comma, or dates with the day first."""

    name: str
    """The notation, which a model saves in `ColumnFormat.notation`. Two parsers may share one."""
    type: ValueType | None
    """None for the parser of a column without values."""
    parse: Callable[[Any], Any]
    """Converts an Arrow array of strings, or raises `pa.ArrowInvalid` if any cell does not fit."""
    alternative: str = ""
    """The name of a parser that could accept the same cells but give other values."""
    drops_units: bool = False
    """Whether it strips currency and percent signs."""

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is the parser itself, as parsers are told apart by identity."""
        return _parser_at, (_ALL_PARSERS.index(self),)


def _parser_at(index: int) -> Parser:
    return _ALL_PARSERS[index]


def number_pattern(mark: str) -> str:
    """Return a regex for a number with the decimal `mark`, and maybe thousands marks and a currency or percent sign."""
    separators = _THOUSANDS_SEPARATORS + ("," if mark == "." else ".")
    integer_part = rf"\d+|[1-9]\d{{0,2}}([{separators}]\d{{3}})+|[1-9]\d?([{separators}]\d\d)+[{separators}]\d{{3}}"
    unit = f"[{_SPACES}]*([{_UNITS}][{_SPACES}]*)?"
    amount = rf"{unit}(({integer_part})([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?{unit}"
    return rf"^({unit}[-+\x{{2212}}]?{amount}|{unit}\({amount}\)|{amount}-|[-+]?(?i:inf|infinity))$"


def all_end_in_digits(cells: Any) -> bool:
    """Whether every cell starts with a visible ASCII character and ends in a digit.

    This is a fast test on the raw buffers. Such cells need no trimming, and none is a token for a missing value.
    """
    _, offsets, text = cells.buffers()
    if not text or not text.size or not pa.types.is_string(cells.type):
        return False
    bounds, data = np.frombuffer(offsets, np.int32, len(cells) + 1, 4 * cells.offset), np.frombuffer(text, np.uint8)
    first, last = data.take(bounds[:-1], mode="clip"), data.take(bounds[1:] - 1, mode="clip")
    plain = (bounds[1:] > bounds[:-1]) & (first - np.uint8(33) < 94) & (last - np.uint8(ord("0")) < 10)
    return bool((plain | null_mask(cells)).all())


def trim_cells(cells: Any) -> Any:
    """Strip whitespace from both ends of each cell, and make the empty cells null."""
    if all_end_in_digits(cells):
        return cells
    cells = pc.utf8_trim_whitespace(cells)
    return _null_where(pc.equal(pc.binary_length(cells), 0), cells)


def nullify_tokens(cells: Any, tokens: Sequence[str]) -> Any:
    """Replace the cells that equal any of `tokens` with nulls."""
    return _null_where(pc.is_in(cells, pa.array(tokens, cells.type)), cells) if tokens else cells


def _null_where(mask: Any, cells: Any) -> Any:
    return pc.if_else(mask, pa.nulls(len(cells), cells.type), cells) if mask.true_count else cells


def nullify_missing(cells: Any, in_text: bool = False) -> Any:
    """Replace the usual tokens for a missing value with nulls. With `in_text`, only those that apply to text."""
    return cells if all_end_in_digits(cells) else _null_where(pc.is_in(cells, _missing_tokens(in_text)), cells)


def all_match(cells: Any, pattern: str) -> bool:
    """Whether the regex `pattern` is found in every cell that is not null."""
    return not pc.match_substring_regex(cells, pattern).false_count


@cache
def _missing_tokens(in_text: bool) -> Any:
    return pa.array(list(MISSING_TOKENS_IN_TEXT if in_text else MISSING_TOKENS))


def _require(condition: bool) -> None:
    if not condition:
        raise pa.ArrowInvalid("not this reading")


def _parse_empty(cells: Any) -> Any:
    _require(
        nullify_missing(cells[:16]).null_count == len(cells[:16]) and nullify_missing(cells).null_count == len(cells)
    )
    return pa.nulls(len(cells))


def _cast(cells: Any, type_: Any) -> Any:
    # A failing cast goes on to the end, slowly, so a few cells are tried first.
    nullify_missing(cells[:16]).cast(type_)
    return nullify_missing(cells).cast(type_)


def _parse_integers(cells: Any) -> Any:
    numbers = _cast(cells, pa.int64())
    _require(not pc.starts_with(cells, "0x").true_count)
    return numbers


def _parse_formatted_numbers(cells: Any, mark: str) -> Any:
    """Parse numbers that match `number_pattern(mark)`. Parentheses or a trailing minus make a number negative."""
    cells = nullify_missing(cells)
    _require(all_match(cells[:16], number_pattern(mark)) and all_match(cells, number_pattern(mark)))
    if not all_match(cells, rf"^-?\d*[{mark}]?\d*$"):
        cells = pc.replace_substring_regex(cells, f"[{_THOUSANDS_SEPARATORS}{_UNITS}{',' if mark == '.' else '.'}]", "")
        cells = pc.replace_substring_regex(cells, r"^(?:\((.*)\)|(.*)-|\x{2212}(.*))$", r"-\1\2\3")
    return pc.replace_substring(cells, mark, ".").cast(pa.float64())


def units_in(cells: Any) -> set[str]:
    """Return the currency and percent signs in `cells`, and also "" if any value is not a percentage."""
    if not pc.match_substring_regex(cells, f"[{_UNITS}]").true_count:
        return {""} if nullify_missing(cells).null_count < len(cells) else set()
    signs = {unit: pc.match_substring(nullify_missing(cells), unit) for unit in _UNITS}
    return {unit for unit, has_sign in signs.items() if has_sign.true_count} | (
        {""} if signs["%"].false_count else set()
    )


def _parse_booleans(cells: Any) -> Any:
    return _cast(cells, pa.bool_())


def _parse_dates(cells: Any, day: str, month: str, year: str) -> Any:
    """Parse dates of three numbers, with or without a time. `day`, `month` and `year` are positions, "1" to "3"."""
    order = {day: r"(\d\d?)", month: r"(\d\d?)", year: r"(\d{4})"}
    pattern = (
        "^" + "[-./]".join(order[position] for position in "123") + r"(?:,? (\d\d?:\d\d(?::\d\d)?)|T(\d\d:\d\d:\d\d))?$"
    )
    cells = nullify_missing(cells)
    _require(all_match(cells[:16], pattern) and all_match(cells, pattern))
    cells = pc.replace_substring_regex(cells, pattern, rf"\{year}-\{month}-\{day} \4\5")
    cells = pc.replace_substring_regex(cells, r"\b(\d)\b", r"0\1")
    return pc.utf8_rtrim_whitespace(cells).cast(pa.timestamp("us"))


def _parse_local_times(cells: Any) -> Any:
    """Parse ISO timestamps as wall-clock times, ignoring their zone."""
    return _cast(
        pc.replace_substring_regex(cells, r"(:\d\d(?:\.\d+)?) ?(?:Z|UTC|[-+]\d\d:?\d*)$", r"\1"), pa.timestamp("us")
    )


def _parse_times_of_day(cells: Any) -> Any:
    _require(all_match(cells := nullify_missing(cells), r"^\d\d?:\d\d"))
    stamps = pc.replace_substring_regex(pc.replace_substring_regex(cells, r"^(\d):", r"0\1:"), "^(.)", r"1970-01-01 \1")
    return stamps.cast(pa.timestamp("us")).cast(pa.time64("us"))


def _parse_vectors(cells: Any) -> Any:
    """Parse lists of numbers as Python, NumPy, JSON and PostgreSQL write them."""
    cells = nullify_missing(cells)
    _require(all_match(cells, r"(?s)^(\[.*\]|\{.*\})$"))
    if pc.match_substring(cells, "np.").true_count:
        cells = pc.replace_substring_regex(cells, r"np\.\w+\(|\)", "")
    cells = _null_where(pc.equal(inner := pc.utf8_trim(cells, "[]{} \n"), ""), inner)
    has_commas = pc.match_substring(cells, ",").true_count
    lists = pc.split_pattern(cells, ",") if has_commas else pc.ascii_split_whitespace(cells)
    numbers = _cast(pc.utf8_trim_whitespace(lists.values), pa.float64())
    return pa.ListArray.from_arrays(lists.offsets, numbers, mask=lists.is_null())


def _parse_two_letter_codes(cells: Any) -> Any:
    """Keep a column of two-letter codes verbatim, so that "NA" stays a value."""
    _require(all_match(cells, "^[A-Z]{2}$"))
    return cells


TEXT = Parser("text", "text", partial(nullify_missing, in_text=True))
VERBATIM = Parser("verbatim", "text", lambda cells: cells)
PLAIN_NUMBERS = Parser("point", "number", partial(_cast, type_=pa.float64()), "comma")
PARSERS = (
    Parser("empty", None, _parse_empty),
    Parser("whole", "number", _parse_integers),
    PLAIN_NUMBERS,
    Parser("point", "number", partial(_parse_formatted_numbers, mark="."), "comma", True),
    Parser("comma", "number", partial(_parse_formatted_numbers, mark=","), "point", True),
    Parser("boolean", "boolean", _parse_booleans),
    Parser("iso", "time", partial(_cast, type_=pa.timestamp("us"))),
    Parser("utc", "time", partial(_cast, type_=pa.timestamp("us", "UTC"))),
    Parser("year first", "time", partial(_parse_dates, day="3", month="2", year="1")),
    Parser("day first", "time", partial(_parse_dates, day="1", month="2", year="3"), "month first"),
    Parser("month first", "time", partial(_parse_dates, day="2", month="1", year="3"), "day first"),
    Parser("vectors", "vector", _parse_vectors),
    Parser("verbatim", "text", _parse_two_letter_codes),
    TEXT,
)
"""The candidates for a column, in the order in which they are tried."""
CLOCK_PARSERS = (Parser("local", "time", _parse_local_times), Parser("time of day", "time", _parse_times_of_day))
"""Further candidates for a column that the user asked for as numbers or as a cycle."""
_ALL_PARSERS = (*PARSERS, *CLOCK_PARSERS, VERBATIM)
