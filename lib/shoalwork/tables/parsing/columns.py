"""Finding out, batch by batch, which reading suits a column of text, and what stands in the way of one."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from shoalwork.tables.arrow.batch import place_in
from shoalwork.tables.options import Code, ColumnFormat
from shoalwork.tables.parsing.readings import (
    PLAIN_NUMBERS,
    READINGS,
    TEXT,
    VERBATIM,
    Reading,
    number_pattern,
    units_in,
    without_gaps,
    without_words,
)
from shoalwork.tables.sources.files import Doubt

_MOSTLY = 0.8
_ENOUGH_CELLS = 1000
_WITH_UNIT = r"^-?\d[\d.,]*( [\pL°/²³]{1,4}|[kcm]?[gml]|m?s|min|h|°[CF]?)$"
_LETTERS_THEN_DIGITS = r"^[A-Z]{1,3}-?\d{3,}$"
_ABBREVIATED_VECTOR = r"(?s)^\[[-\d\s.,e+]*\d[\s.,]+\.\.\.[\s,][-\d\s.,e+]*\]$"
_MARKS = {"point", "comma"}


@dataclass
class Strays:
    """How many cells are numbers with one decimal mark, and the first that is not."""

    mark: str
    cells: int = 0
    numbers: int = 0
    fractions: int = 0
    codes: int = 0
    """Cells such as C536379, which show that the numbers are codes too."""
    first: str = ""

    def see(self, cells: Any, origin: str, first_row: int) -> None:
        if self.cells < _ENOUGH_CELLS or 2 * self.numbers > self.cells:
            fits = pc.match_substring_regex(without_gaps(cells), number_pattern(self.mark))
            self.cells += len(fits) - fits.null_count
            self.numbers += fits.true_count + pc.match_substring_regex(cells, _WITH_UNIT).true_count
            self.fractions += pc.and_(fits, pc.match_substring(cells, self.mark)).true_count
            self.codes += pc.match_substring_regex(cells, _LETTERS_THEN_DIGITS).true_count
            if fits.false_count and not self.first:
                self.first = _example(cells, pc.invert(fits), origin, first_row)


class TextColumn:
    def __init__(
        self,
        name: str,
        decimal: str | None = None,
        missing: Collection[Code] = (),
        is_code: bool = False,
        learnt: ColumnFormat | None = None,
        keeps_zeros: bool = False,
    ) -> None:
        """A column that `is_code` stays text if a number would lose zeros or digits. `learnt` is a model's format."""
        self.name, self.learnt = name, learnt
        self.is_code = is_code and not learnt
        self._keeps_zeros = keeps_zeros and not learnt
        self.readings = list(READINGS)
        """Those not yet ruled out, of which the first is in use."""
        self.doubt: Doubt | None = None
        self._missing_words = [code for code in missing if isinstance(code, str)]
        if learnt and learnt.type == "text":
            self.readings = [VERBATIM if learnt.notation == VERBATIM.name else TEXT]
        if decimal:
            self.rule_out("comma" if decimal == "point" else "point")
        self.begin_pass()

    def begin_pass(self) -> None:
        self._rival_fits, self._strays = True, (Strays("."), Strays(","))
        self._units: set[str] = set()
        self._ambiguous = ""  # a cell that the reading in use and its rival take for different values

    def read(self, cells: Any, origin: str, first_row: int) -> Any:
        present = without_words(cells, self._missing_words)
        while (values := self.attempt(self.readings[0], cells if self.readings[0].type == "text" else present)) is None:
            del self.readings[0]
            self.begin_pass()
        reading = self.readings[0]
        if reading.rival and self._rival_fits:
            rivals = [rival for rival in self.readings if rival.name == reading.rival]
            other = self.attempt(rivals[-1], present) if rivals else None
            self._rival_fits = other is not None
            if self._rival_fits and not self._ambiguous and (differs := pc.not_equal(values, other)).true_count:
                self._ambiguous = _example(cells, differs, origin, first_row)
        if reading is TEXT and not self.doubt:
            for strays in self._strays:
                strays.see(present, origin, first_row)
            if (cut := pc.match_substring_regex(cells[:16], _ABBREVIATED_VECTOR)).true_count:
                self.doubt = Doubt(
                    f"Column {self.name!r} holds vectors that NumPy cut short with '...', as in "
                    f"{_example(cells, cut, origin, first_row)}. Save them as lists or in Parquet, or --exclude them."
                )
        return values

    def attempt(self, reading: Reading, cells: Any) -> Any:
        if reading.type == "number" and (self.is_code or self._keeps_zeros):
            lossy = r"^0\d+$" + r"|^0\d|^\d{16,}$" * (self.is_code and reading.name != "whole")
            if pc.match_substring_regex(cells, lossy).true_count:
                return None
        try:
            values = reading.read(cells)
        except pa.ArrowInvalid:
            return None
        # Amounts in two currencies, or percentages among fractions, are not one quantity.
        self._units |= units_in(cells) if reading.drops_units else set()
        return None if len(self._units - {""}) > 1 or self._units >= {"", "%"} else values

    @property
    def is_undecided(self) -> bool:
        return bool(self.readings[0].rival and self._rival_fits and self._ambiguous)

    @property
    def evidence(self) -> str | None:
        """The reading that this column's own cells prefer to its rival."""
        return self.readings[0].name if self.readings[0].rival and not self._rival_fits else None

    @property
    def strays(self) -> Strays:
        return max(self._strays, key=lambda strays: strays.numbers)

    def rule_out(self, name: str) -> None:
        self.readings = [reading for reading in self.readings if reading.name != name]

    def give_up(self) -> None:
        """Leave an ambiguous column as text, with the message for whoever needs its values."""
        start = f"Column {self.name!r} is ambiguous: {self._ambiguous} could have"
        if self.readings[0].type == "number":
            self.doubt = Doubt(f"{start} a decimal mark or a thousands mark. Add --decimal point or --decimal comma.")
        else:
            fix = "Write dates as 2024-01-31, or convert them with strptime in --sql."
            self.doubt = Doubt(f"{start} the day or the month first. {fix}", is_number=False)
        self.readings = [TEXT]

    def final_doubt(self) -> Doubt | None:
        strays = self.strays
        are_codes = not strays.fractions and (self.is_code or strays.codes)
        are_codes = are_codes or (self._keeps_zeros and not strays.first and not strays.fractions)
        if self.doubt or not strays.numbers or strays.numbers < _MOSTLY * strays.cells or are_codes:
            return self.doubt
        problem = f"also {strays.first}" if strays.first else "in different units"
        above = " If that row is no data, use --skip-rows or --header." * (" in row 0 " in strays.first)
        return Doubt(
            f"Column {self.name!r} holds numbers, but {problem}. Name such cells in --missing-values, convert them "
            f"with TRY_CAST in --sql, or name the column in --exclude or --categorical.{above}"
        )


def settle_ambiguities(columns: list[TextColumn], delimiter: str, learnt_delimiter: str | None = None) -> None:
    """Read 1,234 or 01/02/2024 as the model did, or else as the file's other columns read their like."""
    evidence = {column.evidence for column in columns}
    for column in (column for column in columns if column.is_undecided):
        reading = column.readings[0]
        shown = evidence & {reading.name, reading.rival}
        # With nothing against it, 1.234 is a plain number, except where semicolons make room for decimal commas.
        if reading is PLAIN_NUMBERS and delimiter != ";" and (delimiter == "," or shown != {reading.rival}):
            shown = {reading.name}
        if column.learnt and (learnt := column.learnt.notation) in (reading.name, reading.rival):
            if delimiter == learnt_delimiter:
                shown = {learnt}
            elif not shown & evidence:  # a file of another dialect may be written another way, so all must agree
                shown |= {learnt}
        if shown == {reading.rival}:
            column.rule_out(reading.name)
        elif shown != {reading.name}:
            column.give_up()


def notations_of(columns: Collection[TextColumn], decimal: str | None) -> dict[TextColumn, str]:
    """The reading that each column took. One of whole numbers gets the decimal mark of the others."""
    marks = {column.readings[0].name for column in columns} & _MARKS
    shared = decimal or (marks.pop() if len(marks) == 1 else "whole")
    return {column: shared if column.readings[0].name == "whole" else column.readings[0].name for column in columns}


def _example(cells: Any, marked: Any, origin: str, first_row: int) -> str:
    row = pc.index(marked, True).as_py()
    return f"{cells[row].as_py()[:40]!r} in {place_in(origin, first_row + row)}"
