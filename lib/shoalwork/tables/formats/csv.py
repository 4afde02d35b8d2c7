"""CSV and other delimited text, converted in one pass unless a late cell changes a column's inferred type."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from shoalwork.engine.filesystem import local_scratch
from shoalwork.engine.progress import BufferedProgress, current_progress
from shoalwork.errors import InputError
from shoalwork.tables.csv.cells import QuoteError, TextFile
from shoalwork.tables.csv.decoding import codec_of, write_as_utf8, write_span
from shoalwork.tables.csv.dialect import Dialect, find_dialect
from shoalwork.tables.csv.layout import Layout
from shoalwork.tables.csv.opening import open_text
from shoalwork.tables.csv.pieces import convert_pieces, cut_points
from shoalwork.tables.formats.base import BaseReader, Conversion, warn_of_preview
from shoalwork.tables.names import match_names, matching_names, normalize_name
from shoalwork.tables.options import ReadOptions, TableFormat
from shoalwork.tables.parsing.rows import RowParser
from shoalwork.tables.parsing.type_inference import TextColumn, column_notations, resolve_ambiguities
from shoalwork.tables.roles.by_name import may_be_code
from shoalwork.tables.schema import repeated_name
from shoalwork.tables.sources.files import InputFile
from shoalwork.tables.sources.staging import scratch_writer
from shoalwork.tables.sql.connection import connect


class Reader(BaseReader):
    """Converts delimited text files to Parquet together, so that they agree on each column's type."""

    def as_parquet(self, files: Sequence[InputFile], conversion: Conversion) -> list[InputFile]:
        targets, options = [conversion.new_target() for _ in files], self.adapt_options(conversion.options)
        with local_scratch(conversion.scratch) as local, closing(connect(local, reads_files=True)) as connection:
            converter = _Converter(self, connection, local / "utf-8.csv", options)
            while not (results := converter.convert_all(files, targets)):
                pass
        converter.remarks.replay(current_progress())
        conversion.format = converter.format
        return [
            result.staged_file(file, target, options)
            for result, file, target in zip(results, files, targets, strict=True)
        ]

    def adapt_options(self, options: ReadOptions) -> ReadOptions:
        """Return the options for reading the text that `write_text` writes. A hook for subclasses."""
        return options

    def write_text(self, file: InputFile, copy: Path, options: ReadOptions) -> None:
        """Write `file` to the local path `copy` as delimited UTF-8 text. A hook for subclasses."""
        if not write_as_utf8(file, copy, options, may_stop_early=options.preview):
            warn_of_preview(file)


@dataclass
class _FileResult:
    """What the conversion of one file found out about its columns."""

    parser_counts: dict[TextColumn, int] = field(default_factory=dict)
    """Each column's number of candidate parsers after the first batch. If it drops, the file is converted again."""
    repeated: dict[TextColumn, str] = field(default_factory=dict)
    """Columns that share a name in the file, with that name."""
    later_parts: list[tuple[Path, int]] = field(default_factory=list)
    """If it was converted in pieces: each further scratch file, and the position of its first row."""

    def staged_file(self, file: InputFile, target: Path, options: ReadOptions) -> InputFile:
        """Return the Parquet file `target` in place of `file`, with its columns' notations and problems."""
        problems = {
            normalize_name(column.name): problem for column in self.parser_counts if (problem := column.final_problem())
        }
        for column, name in self.repeated.items():
            if column.parsers[0].type == "number":
                problems[normalize_name(column.name)] = repeated_name(name, file.name)
        notations = {
            normalize_name(column.name): notation
            for column, notation in column_notations(self.parser_counts, options.decimal).items()
        }
        head = file.converted_to(target, read_problems=problems, notations=notations)
        parts = tuple(head.converted_to(path, first_row=first_row) for path, first_row in self.later_parts)
        return replace(head, later_parts=parts)


class _Converter:
    """Converts text files to Parquet, keeping what it has inferred about their columns from pass to pass."""

    def __init__(self, reader: Reader, connection: Any, copy: Path, options: ReadOptions) -> None:
        self._reader, self._connection, self._copy, self._options = reader, connection, copy, options
        # Files of one dialect share their columns, so that all parse them alike. The key is the delimiter.
        self._columns: defaultdict[str, dict[str, TextColumn]] = defaultdict(dict)
        self.format = TableFormat()

    def convert_all(self, files: Sequence[InputFile], targets: Sequence[Path]) -> list[_FileResult] | None:
        """Make one pass over all files. Return None if a column changed its parser, so that another pass is needed."""
        self.remarks, self._previous_names = BufferedProgress(), list[str]()
        for column in (column for columns in self._columns.values() for column in columns.values()):
            column.begin_pass()
        results = list(map(self._convert, files, targets, strict=True))
        for delimiter, columns in self._columns.items():
            resolve_ambiguities(list(columns.values()), delimiter, self._options.learnt.delimiter)
        is_stable = all(
            len(column.parsers) == n_parsers for result in results for column, n_parsers in result.parser_counts.items()
        )
        return results if is_stable else None

    def _convert(self, file: InputFile, target: Path) -> _FileResult:
        """Convert one file. A TSV file with unbalanced quotes is tried again without quoting."""
        with suppress(InputError, UnicodeError):  # reading it whole will say where the fault is
            if result := self._convert_in_pieces(file, target):
                return result
        self._reader.write_text(file, self._copy, self._options)
        dialect = find_dialect(self._copy, self._options)
        try:
            return self._write(file.name, dialect, target)
        except QuoteError:
            if dialect.delimiter != "\t" or not dialect.quote or self._options.quote:
                raise
        self._reader.write_text(file, self._copy, self._options)
        return self._write(file.name, replace(dialect, quote="", escape=""), target)  # TSV as defined has no quoting

    def _convert_in_pieces(self, file: InputFile, target: Path) -> _FileResult | None:
        """Convert a large file's ends here, and its middle on the workers. Return None unless that is plain."""
        options, tail = self._options, self._copy.with_name("tail.csv")
        may_cut = file.format == "csv" and not (options.preview or options.encoding or codec_of(file))
        if not (cuts := cut_points(file) if may_cut else []):
            return None
        write_span(file, self._copy, 0, cuts[0])
        write_span(file, tail, cuts[-1], None)
        dialect = find_dialect(self._copy, options)
        text = open_text(self._copy, dialect, options, file.name)
        if (
            not text
            or text.dialect != dialect
            or dialect.escape
            or not text.layout.numeric
            or not (dialect.delimiter + dialect.quote).isascii()
            or len(dialect.delimiter) > 1
        ):
            return None
        result, columns, names = self._begin(text, dialect.delimiter)
        parser = RowParser(columns, file.name, self.remarks)
        stored = _write_rows(
            parser.parse_head(text.cells(self._connection, self.remarks)), text.layout, names, result, columns, target
        )
        if not (pieces := result.parser_counts and convert_pieces(file, cuts, text, columns, stored, target)):
            return None
        if not all(column.learn_from([piece.columns[col] for piece in pieces]) for col, column in enumerate(columns)):
            return None
        result.later_parts = [(piece.path, parser.skip(piece.n_rows, piece.sums)) for piece in pieces]
        result.later_parts.append(
            (tail_target := target.with_stem(f"{target.stem}-tail"), parser.skip(0, [0] * len(columns)))
        )
        rows = parser.parse_batches(text.continued_in(tail).cells(self._connection, self.remarks))
        _write_rows(rows, text.layout, names, _FileResult(), columns, tail_target)
        return result

    def _write(self, origin: str, dialect: Dialect, target: Path) -> _FileResult:
        """Parse the local UTF-8 copy, and write its values to `target`."""
        if not (text := open_text(self._copy, dialect, self._options, origin)):
            with scratch_writer(target, pa.schema([])):
                return _FileResult()
        result, columns, names = self._begin(text, dialect.delimiter)
        rows = RowParser(columns, origin, self.remarks).parse_batches(text.cells(self._connection, self.remarks))
        _write_rows(rows, text.layout, names, result, columns, target)
        return result

    def _begin(self, text: TextFile, delimiter: str) -> tuple[_FileResult, list[TextColumn], list[str]]:
        """Record the file's format, and return its result so far, its columns and their names."""
        options, raw_names = self._options, self._column_names(text)
        self.format = TableFormat(
            delimiter=delimiter,
            quote=options.quote,
            encoding=options.encoding,
            has_header=bool(self._previous_names),
            skip_rows=options.skip_rows,
            skipped_numbers=text.layout.skipped_numbers,
        )
        names, counts = _deduplicate_names(raw_names), Counter(raw_names)
        columns = self._get_or_create_columns(names, delimiter)
        repeated = {column: name for column, name in zip(columns, raw_names, strict=True) if counts[name] > 1}
        return _FileResult(repeated=repeated), columns, names

    def _column_names(self, text: TextFile) -> list[str]:
        """Return the column names: from the header, else from a previous file with as many columns, else x0, x1..."""
        layout, origin = text.layout, text.origin
        if sum(map(any, text.first_rows[: layout.start])) > bool(layout.header):
            report = self.remarks.warn if layout.header[1:] else self.remarks.note
            report(f"The data of {origin} starts in row {layout.start + 1}. See --header and --skip-rows.")
        if layout.header:
            default_names = ["Unnamed: 0", *(f"column {col + 1}" for col in range(1, len(layout.names)))]
            self._previous_names = [name or default for name, default in zip(layout.names, default_names, strict=True)]
        elif len(self._previous_names) != len(layout.names):  # otherwise it continues the previous file
            if self._options.header is None and self._options.learnt.has_header:
                self.remarks.warn(f"{origin} has no header, so its columns are x0, x1... If it has one, give --header.")
            return [f"x{col}" for col in range(len(layout.names))]
        return self._previous_names

    def _get_or_create_columns(self, names: list[str], delimiter: str) -> list[TextColumn]:
        """Return the shared `TextColumn` for each name, creating those that no earlier file had."""
        known, options = self._columns[delimiter], self._options
        spellings, learnt_names = match_names(names, list(known)), match_names(names, list(options.learnt.columns))
        for name in (name for name in names if spellings[name] not in known):
            learnt = options.learnt.columns.get(learnt_names[name])
            missing = (
                options.missing_values.codes_for(name) if options.missing_values else learnt.missing if learnt else ()
            )
            known[name] = TextColumn(name, options.decimal, missing, may_be_code(name), learnt, options.cells_are_typed)
            if (learnt and learnt.notation == "local") or any(
                matching_names(pattern, [name]) for pattern in options.local_times
            ):
                known[name].rule_out("utc")
        return [known[spellings[name]] for name in names]


def _write_rows(
    rows: Iterable[list[Any]],
    layout: Layout,
    names: list[str],
    result: _FileResult,
    columns: list[TextColumn],
    target: Path,
) -> dict[int, str]:
    """Write batches of values, and set `result.parser_counts`. Return the stored columns' names by their index."""
    stored = dict(enumerate(names))
    with ExitStack() as stack:
        for arrays in rows:
            # A delimiter at the end of each line makes no column.
            stored = {
                col: names[col]
                for col, array in enumerate(arrays)
                if array.type != pa.null() or layout.names[col] or not layout.header
            }
            batch = pa.record_batch([arrays[col] for col in stored], list(stored.values()))
            if not result.parser_counts:
                result.parser_counts = {column: len(column.parsers) for column in columns}
                writer = stack.enter_context(scratch_writer(target, batch.schema))
            if batch.schema == writer.schema:  # else this file will be converted again
                writer.write_batch(batch)
        if not result.parser_counts:
            stack.enter_context(scratch_writer(target, pa.schema([(name, pa.null()) for name in names])))
    return stored


def _deduplicate_names(names: list[str]) -> list[str]:
    """Make names unique as pandas does: the repeats of "a" become "a.1", "a.2" and so on."""
    seen, taken, distinct = Counter[str](), set(names), []
    for name in names:
        while seen[name] and f"{name}.{seen[name]}" in taken:  # another column may have that name already
            seen[name] += 1
        distinct.append(f"{name}.{seen[name]}" if seen[name] else name)
        seen[name] += 1
    return distinct
