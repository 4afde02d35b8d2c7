"""How a table is to be read: what the user says, and what a model has learnt from its own input."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Literal

from shoalwork.tables.names import matching_names, resolve

ValueType = Literal["number", "boolean", "time", "vector", "text"]
Code = float | str
"""A value that stands for "missing"."""


@dataclass(frozen=True)
class ColumnFormat:
    """What a column held and how it was written, so that new rows can be parsed alike."""

    type: ValueType
    notation: str | None = None
    """The name of the notation in which its text was parsed, such as "comma" or "day first"."""
    missing: tuple[Code, ...] = ()
    """The codes that stand for a missing value in it."""


@dataclass(frozen=True)
class TableFormat:
    """What a model remembers of its input, so as to read new rows alike."""

    columns: dict[str, ColumnFormat] = field(default_factory=dict)
    delimiter: str | None = None
    quote: str | None = None
    encoding: str | None = None
    sheet: tuple[str, ...] = ()
    has_header: bool = True
    skip_rows: int | None = None
    skipped_numbers: bool = False
    """Whether the skipped rows looked like data. If not, new rows that do are never skipped."""
    detects_missing_codes: bool = True


@dataclass(frozen=True)
class MissingValues:
    """The `--missing-values` option: codes that stand for a missing value, and the columns that they apply to."""

    entries: tuple[tuple[str, Code], ...]
    """Pairs of (column name or glob, code)."""

    @classmethod
    def parse(cls, given: Iterable[str | float]) -> MissingValues:
        """Parse entries of the form `CODE` or `COLUMN=CODE`. The entry "none" adds no code."""
        entries = [str(entry).rpartition("=") for entry in given if entry != "none"]
        return cls(tuple((pattern or "*", _as_code(value.strip())) for pattern, _, value in entries))

    def require_columns(self, known: Collection[str]) -> None:
        """Raise `InputError` if an entry matches none of the `known` columns."""
        resolve((pattern for pattern, _ in self.entries), known, "--missing-values")

    def codes_for(self, name: str) -> tuple[Code, ...]:
        """Return the codes that apply to the column `name`."""
        return tuple(code for pattern, code in self.entries if matching_names(pattern, [name]))


@dataclass(frozen=True)
class ReadOptions:
    """The options for reading input files. What is left unset is detected, or taken from `learnt`."""

    delimiter: str | None = None
    quote: str | None = None
    header: int | Literal["none"] | None = None
    skip_rows: int | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: tuple[str, ...] = ()
    missing_values: MissingValues | None = None
    learnt: TableFormat = field(default_factory=TableFormat)
    """The format of the input that a model was fitted on, when new rows are read for it."""
    local_times: tuple[str, ...] = ()
    """Columns whose times count as written, and not as the same instant in UTC."""
    cells_are_typed: bool = False
    """Whether the text comes from a workbook, where a cell with leading zeros was text on purpose."""
    preview: bool = False
    """Whether the first few megabytes of each file that has to be converted will do."""


def _as_code(text: str) -> Code:
    """Parse a finite number; anything else stays text."""
    try:
        number = float(text)
    except ValueError:
        return text
    return number if number - number == 0 else text
