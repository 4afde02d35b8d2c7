"""Detecting how a text file separates and quotes its cells."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from shoalwork.tables.options import ReadOptions
from shoalwork.tables.parsing.tokens import NUMBER

MAX_LINE_LENGTH = 2**22
_SAMPLE_CHARACTERS = 2**15
_PLAIN_NUMBER = r"[-+]?\d[\d.]*([eE][-+]?\d+)?"
_QUOTED_OR_BRACKETED = re.compile(r'"[^"]*"|\[[^\]\n]*\]|\{[^}\n]*\}')


@dataclass(frozen=True)
class Dialect:
    """The delimiter, quote and escape characters of a text file."""

    delimiter: str
    quote: str = '"'
    """Empty if cells are never quoted."""
    escape: str = ""
    """The character that escapes a quote inside a cell. Empty if such a quote is doubled instead."""

    def records(self, path: Path) -> Iterator[tuple[int, list[str]]]:
        """Yield the line number (from 1) at which each record starts, and its trimmed cells.

        If the delimiter is a space, any run of spaces and tabs counts as one delimiter.
        """
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_LENGTH))
        with path.open(encoding="utf-8", newline="") as file:
            reader = csv.reader(
                (line.strip().replace("\t", " ") + "\n" for line in file) if self.delimiter == " " else file,
                delimiter=self.delimiter,
                quotechar=self.quote or None,
                quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
                escapechar=self.escape or None,
                skipinitialspace=True,
            )
            line = 1
            for row in reader:
                yield line, [cell.strip() for cell in row]
                line = reader.line_num + 1


def find_dialect(path: Path, options: ReadOptions) -> Dialect:
    """Detect the dialect from the start of the file. What the user gave in `options` takes precedence."""
    with path.open(encoding="utf-8", newline="") as file:
        sample = file.read(_SAMPLE_CHARACTERS) + file.readline(_SAMPLE_CHARACTERS)
    candidates = [options.delimiter] if options.delimiter else _candidate_delimiters(sample, options.learnt.delimiter)
    quote = options.quote or options.learnt.quote or '"'
    delimiter, escape = candidates[0], ""
    if len(candidates) > 1 or f"\\{quote}" in sample:
        import clevercsv

        if detected := clevercsv.Detector().detect(re.sub(r"(?m)^ +|(?<= ) +", "", sample), delimiters=candidates):
            delimiter, escape = detected.delimiter or delimiter, "\\" * (detected.escapechar == "\\")
    return Dialect(delimiter, "" if quote == "none" else quote, escape)


def _candidate_delimiters(sample: str, learnt: str | None) -> list[str]:
    """Return the plausible delimiters: those that over a third of the lines hold outside quotes and brackets.

    The first wins a tie, and the comma is tried late because it may be a decimal mark. `learnt` is the delimiter of a
    model's own input, and is the only candidate if it is plausible.
    """
    lines = [line for line in _QUOTED_OR_BRACKETED.sub("x", sample).splitlines() if line.strip()]

    def on_many_lines(pattern: str) -> bool:
        return 3 * sum(bool(re.search(pattern, line)) for line in lines) > len(lines)

    if lines and "," not in lines[0] and all(NUMBER.fullmatch(line.strip()) for line in lines[1:]):
        return [
            next((delimiter for delimiter in ";|" if delimiter in lines[0]), "\t")
        ]  # one column, perhaps with decimal commas
    candidates = [
        delimiter
        for delimiter in (learnt, *"\t;|,")
        if delimiter and delimiter != " " and on_many_lines(re.escape(delimiter))
    ]
    if candidates in ([], ["\t"]) and on_many_lines(
        r"\d  +-?\d" if candidates else rf"(^| ){_PLAIN_NUMBER} +\S|\S +{_PLAIN_NUMBER}$"
    ):
        return [" "]
    candidates += [" "] * on_many_lines(r"(^| )-?[\d.,]+ +-?[\d.,]+( |$)")
    return [learnt] if learnt and learnt in candidates else candidates or ["\t"]
