"""How a text file separates and quotes its cells."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from shoalwork.tables.options import ReadOptions
from shoalwork.tables.parsing.words import NUMBER

LONGEST_LINE = 2**22
_SAMPLE_CHARACTERS = 2**15
_PLAIN = r"[-+]?\d[\d.]*([eE][-+]?\d+)?"
_ENCLOSED = re.compile(r'"[^"]*"|\[[^\]\n]*\]|\{[^}\n]*\}')


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quote: str = '"'
    """Empty if cells are never quoted."""
    escape: str = ""
    """What comes before a quote in a cell, unless the quote is doubled."""

    def records(self, path: Path) -> Iterator[tuple[int, list[str]]]:
        """Each record's first line, counting from 1, and its trimmed cells. A run of spaces is one delimiter."""
        csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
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
    with path.open(encoding="utf-8", newline="") as file:
        sample = file.read(_SAMPLE_CHARACTERS) + file.readline(_SAMPLE_CHARACTERS)
    candidates = [options.delimiter] if options.delimiter else _candidates(sample, options.learnt.delimiter)
    quote = options.quote or options.learnt.quote or '"'
    delimiter, escape = candidates[0], ""
    if len(candidates) > 1 or f"\\{quote}" in sample:
        import clevercsv

        if found := clevercsv.Detector().detect(re.sub(r"(?m)^ +|(?<= ) +", "", sample), delimiters=candidates):
            delimiter, escape = found.delimiter or delimiter, "\\" * (found.escapechar == "\\")
    return Dialect(delimiter, "" if quote == "none" else quote, escape)


def _candidates(sample: str, learnt: str | None) -> list[str]:
    """What many lines hold outside quotes and brackets. The first wins a tie, as a comma may be a decimal mark."""
    lines = [line for line in _ENCLOSED.sub("x", sample).splitlines() if line.strip()]

    def on_many_lines(pattern: str) -> bool:
        return 3 * sum(bool(re.search(pattern, line)) for line in lines) > len(lines)

    if lines and "," not in lines[0] and all(NUMBER.fullmatch(line.strip()) for line in lines[1:]):
        return [next((own for own in ";|" if own in lines[0]), "\t")]  # one column, perhaps with decimal commas
    found = [own for own in (learnt, *"\t;|,") if own and own != " " and on_many_lines(re.escape(own))]
    if found in ([], ["\t"]) and on_many_lines(r"\d  +-?\d" if found else rf"(^| ){_PLAIN} +\S|\S +{_PLAIN}$"):
        return [" "]
    found += [" "] * on_many_lines(r"(^| )-?[\d.,]+ +-?[\d.,]+( |$)")
    return [learnt] if learnt and learnt in found else found or ["\t"]
