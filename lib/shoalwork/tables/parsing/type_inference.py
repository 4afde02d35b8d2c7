"""Inferring, batch by batch, which parser suits a column of text, or why none does."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from shoalwork.tables.arrow.batch import describe_file_row
from shoalwork.tables.options import Code, ColumnFormat
from shoalwork.tables.parsing.parsers import (
    PARSERS,
    PLAIN_NUMBERS,
    TEXT,
    VERBATIM,
    Parser,
    nullify_missing,
    nullify_tokens,
    number_pattern,
    units_in,
)
from shoalwork.tables.sources.files import ReadProblem

_MIN_NUMERIC_FRACTION = 0.8
_MIN_CELLS_TO_JUDGE = 1000
_NUMBER_WITH_UNIT = r"^-?\d[\d.,]*( [\pL°/²³]{1,4}|[kcm]?[gml]|m?s|min|h|°[CF]?)$"
_LETTERS_THEN_DIGITS = r"^[A-Z]{1,3}-?\d{3,}$"
_ABBREVIATED_VECTOR = r"(?s)^\[[-\d\s.,e+]*\d[\s.,]+\.\.\.[\s,][-\d\s.,e+]*\]$"
_DECIMAL_NOTATIONS = {"point", "comma"}


@dataclass
class NumericTextStats:
    """Counts of the numeric cells in a column that stays text, assuming the decimal mark `mark`."""

    mark: str
    n_cells: int = 0
    """The cells seen that are not missing."""
    n_numbers: int = 0
    """The cells that are numbers, with or without a unit such as "kg"."""
    n_fractional: int = 0
    """The numbers that contain the decimal mark."""
    n_codes: int = 0
    """The cells such as C536379, which show that the numbers are codes too."""
    first_invalid: str = ""
    """The first cell that does not parse as a number, with its position, for messages."""

    def update(self, cells: Any, origin: str, first_row: int) -> None:
        """Count a batch of cells, unless enough have been seen to show that the column is not mostly numbers."""
        if self.n_cells < _MIN_CELLS_TO_JUDGE or 2 * self.n_numbers > self.n_cells:
            is_number = pc.match_substring_regex(nullify_missing(cells), number_pattern(self.mark))
            self.n_cells += len(is_number) - is_number.null_count
            self.n_numbers += is_number.true_count + pc.match_substring_regex(cells, _NUMBER_WITH_UNIT).true_count
            self.n_fractional += pc.and_(is_number, pc.match_substring(cells, self.mark)).true_count
            self.n_codes += pc.match_substring_regex(cells, _LETTERS_THEN_DIGITS).true_count
            if is_number.false_count and not self.first_invalid:
                self.first_invalid = _describe_first(cells, pc.invert(is_number), origin, first_row)


class TextColumn:
    """Parses one column of text batch by batch, inferring its type as it goes.

    Every parser starts as a candidate, and the first one left is in use. A parser that fails on a batch is dropped for
    good, and the caller must then parse the earlier batches again.

    Parameters
    ----------
    decimal : "point", "comma" or None
        The decimal mark, if the user gave it.
    missing : collection of float or str
        The column's missing-value codes. Those that are strings become nulls, unless the column stays text.
    is_code : bool
        Whether the column stays text if a number would lose leading zeros or digits.
    learnt : ColumnFormat or None
        The column's format in a model's own input. It overrides `is_code` and `keeps_zeros`.
    keeps_zeros : bool
        Whether the column stays text if an integer has leading zeros, as in a workbook, where they are deliberate.
    """

    def __init__(
        self,
        name: str,
        decimal: str | None = None,
        missing: Collection[Code] = (),
        is_code: bool = False,
        learnt: ColumnFormat | None = None,
        keeps_zeros: bool = False,
    ) -> None:
        self.name, self.learnt = name, learnt
        self.is_code = is_code and not learnt
        self._keeps_zeros = keeps_zeros and not learnt
        self.parsers = list(PARSERS)
        """The candidates not yet ruled out, of which the first is in use."""
        self.problem: ReadProblem | None = None
        self._missing_tokens = [code for code in missing if isinstance(code, str)]
        if learnt and learnt.type == "text":
            self.parsers = [VERBATIM if learnt.notation == VERBATIM.name else TEXT]
        if decimal:
            self.rule_out("comma" if decimal == "point" else "point")
        self.begin_pass()

    def begin_pass(self) -> None:
        """Forget the evidence gathered from earlier batches. Parsers that were ruled out stay so."""
        self.alternative_fits, self._stats_by_mark = True, (NumericTextStats("."), NumericTextStats(","))
        self._units: set[str] = set()
        self._ambiguous_example = ""  # a cell that the current parser and its alternative give different values

    def parse(self, cells: Any, origin: str, first_row: int) -> Any:
        """Parse a batch of strings with the first candidate that accepts it. `origin` and `first_row` locate it."""
        present = nullify_tokens(cells, self._missing_tokens)
        while (values := self.try_parse(self.parsers[0], cells if self.parsers[0].type == "text" else present)) is None:
            del self.parsers[0]
            self.begin_pass()
        parser = self.parsers[0]
        if parser.alternative and self.alternative_fits:
            alternatives = [alternative for alternative in self.parsers if alternative.name == parser.alternative]
            other_values = self.try_parse(alternatives[-1], present) if alternatives else None
            self.alternative_fits = other_values is not None
            if (
                self.alternative_fits
                and not self._ambiguous_example
                and (differs := pc.not_equal(values, other_values)).true_count
            ):
                self._ambiguous_example = _describe_first(cells, differs, origin, first_row)
        if parser is TEXT and not self.problem:
            for stats in self._stats_by_mark:
                stats.update(present, origin, first_row)
            if (is_abbreviated := pc.match_substring_regex(cells[:16], _ABBREVIATED_VECTOR)).true_count:
                self.problem = ReadProblem(
                    f"Column {self.name!r} holds vectors that NumPy cut short with '...', as in "
                    f"{_describe_first(cells, is_abbreviated, origin, first_row)}. Save them as lists or in Parquet, "
                    "or --exclude them."
                )
        return values

    def try_parse(self, parser: Parser, cells: Any) -> Any:
        """Return the values that `parser` makes of `cells`, or None if it fails, loses digits or mixes units."""
        if parser.type == "number" and (self.is_code or self._keeps_zeros):
            lossy_pattern = r"^0\d+$" + r"|^0\d|^\d{16,}$" * (self.is_code and parser.name != "whole")
            if pc.match_substring_regex(cells, lossy_pattern).true_count:
                return None
        try:
            values = parser.parse(cells)
        except pa.ArrowInvalid:
            return None
        # Amounts in two currencies, or percentages among fractions, are not one quantity.
        self._units |= units_in(cells) if parser.drops_units else set()
        return None if len(self._units - {""}) > 1 or self._units >= {"", "%"} else values

    @property
    def plain_type(self) -> Any:
        """The Arrow type to which a CSV library can parse further cells, if they hold no evidence but their fitting."""
        if self._missing_tokens or self.is_code or self._keeps_zeros:
            return None
        if self.parsers[0] is PLAIN_NUMBERS and not self.alternative_fits:
            return pa.float64()
        return pa.int64() if self.parsers[0].name == "whole" else None

    def learn_from(self, copies: Collection[TextColumn]) -> bool:
        """Take over what copies of this column have seen in other cells. Return False if it needs the cells' places."""
        if len(fewest := min((each.parsers for each in copies), key=len)) < len(self.parsers):
            self.parsers = list(fewest)
            self.begin_pass()
            return True
        if any(each.placed_evidence != self.placed_evidence for each in copies):
            return False
        self.alternative_fits = all(each.alternative_fits for each in copies)
        return True

    @property
    def placed_evidence(self) -> tuple[Any, ...]:
        return self._units, self._ambiguous_example, self._stats_by_mark, self.problem

    @property
    def is_ambiguous(self) -> bool:
        """Whether the current parser and its alternative both fit every cell so far, but disagree on a value."""
        return bool(self.parsers[0].alternative and self.alternative_fits and self._ambiguous_example)

    @property
    def confirmed_notation(self) -> str | None:
        """The current parser's name, if it has an alternative that has been ruled out for this column."""
        return self.parsers[0].name if self.parsers[0].alternative and not self.alternative_fits else None

    @property
    def numeric_stats(self) -> NumericTextStats:
        """The counts for the decimal mark under which more cells are numbers."""
        return max(self._stats_by_mark, key=lambda stats: stats.n_numbers)

    def rule_out(self, name: str) -> None:
        """Drop the candidate parsers called `name`."""
        self.parsers = [parser for parser in self.parsers if parser.name != name]

    def mark_ambiguous(self) -> None:
        """Leave an ambiguous column as text, and record the error to raise if its values are needed."""
        prefix = f"Column {self.name!r} is ambiguous: {self._ambiguous_example} could have"
        if self.parsers[0].type == "number":
            self.problem = ReadProblem(
                f"{prefix} a decimal mark or a thousands mark. Add --decimal point or --decimal comma."
            )
        else:
            fix = "Write dates as 2024-01-31, or convert them with strptime in --sql."
            self.problem = ReadProblem(f"{prefix} the day or the month first. {fix}", is_number=False)
        self.parsers = [TEXT]

    def final_problem(self) -> ReadProblem | None:
        """Return the column's problem, if any, once all of it is parsed. Being mostly but not all numbers is one."""
        stats = self.numeric_stats
        are_codes = not stats.n_fractional and (self.is_code or stats.n_codes)
        are_codes = are_codes or (self._keeps_zeros and not stats.first_invalid and not stats.n_fractional)
        if self.problem or not stats.n_numbers or stats.n_numbers < _MIN_NUMERIC_FRACTION * stats.n_cells or are_codes:
            return self.problem
        detail = f"also {stats.first_invalid}" if stats.first_invalid else "in different units"
        header_advice = " If that row is no data, use --skip-rows or --header." * (" in row 0 " in stats.first_invalid)
        return ReadProblem(
            f"Column {self.name!r} holds numbers, but {detail}. Name such cells in --missing-values, convert them "
            f"with TRY_CAST in --sql, or name the column in --exclude or --categorical.{header_advice}"
        )


def resolve_ambiguities(columns: list[TextColumn], delimiter: str, learnt_delimiter: str | None = None) -> None:
    """Choose a parser for each column with ambiguous cells, such as 1,234 or 01/02/2024.

    It follows the model's own input, or else the notation that the other `columns` confirm. If nothing decides, the
    column is left as text.
    """
    confirmed = {column.confirmed_notation for column in columns}
    for column in (column for column in columns if column.is_ambiguous):
        parser = column.parsers[0]
        supported = confirmed & {parser.name, parser.alternative}
        # With nothing against it, 1.234 is a plain number, except where semicolons make room for decimal commas.
        if parser is PLAIN_NUMBERS and delimiter != ";" and (delimiter == "," or supported != {parser.alternative}):
            supported = {parser.name}
        if column.learnt and (learnt := column.learnt.notation) in (parser.name, parser.alternative):
            if delimiter == learnt_delimiter:
                supported = {learnt}
            elif not supported & confirmed:  # a file of another dialect may be written another way, so all must agree
                supported |= {learnt}
        if supported == {parser.alternative}:
            column.rule_out(parser.name)
        elif supported != {parser.name}:
            column.mark_ambiguous()


def column_notations(columns: Collection[TextColumn], decimal: str | None) -> dict[TextColumn, str]:
    """Return the name of each column's parser. Integer columns get the decimal mark that the others agree on."""
    marks = {column.parsers[0].name for column in columns} & _DECIMAL_NOTATIONS
    shared_notation = decimal or (marks.pop() if len(marks) == 1 else "whole")
    return {
        column: shared_notation if column.parsers[0].name == "whole" else column.parsers[0].name for column in columns
    }


def _describe_first(cells: Any, mask: Any, origin: str, first_row: int) -> str:
    """Quote the first cell for which `mask` is true, with its position, for a message."""
    row = pc.index(mask, True).as_py()
    return f"{cells[row].as_py()[:40]!r} in {describe_file_row(origin, first_row + row)}"
