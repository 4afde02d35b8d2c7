"""CSV and other delimited text, converted in one pass unless a late cell changes what a column is."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from shoalwork.engine.filesystem import local_scratch
from shoalwork.engine.progress import Postponed, current_progress
from shoalwork.tables.csv.cells import QuoteError, TextFile
from shoalwork.tables.csv.decoding import write_as_utf8
from shoalwork.tables.csv.dialect import Dialect, find_dialect
from shoalwork.tables.csv.opening import open_text
from shoalwork.tables.formats.base import BaseReader, Conversion, warn_of_preview
from shoalwork.tables.names import folded, match_names, matching
from shoalwork.tables.options import ReadOptions, TableFormat
from shoalwork.tables.parsing.columns import TextColumn, notations_of, settle_ambiguities
from shoalwork.tables.parsing.rows import RowParser
from shoalwork.tables.roles.by_name import may_be_code
from shoalwork.tables.schema import repeated_name
from shoalwork.tables.sources.files import InputFile
from shoalwork.tables.sources.staging import scratch_writer
from shoalwork.tables.sql.connection import connect


class Reader(BaseReader):
    def as_parquet(self, files: Sequence[InputFile], conversion: Conversion) -> list[InputFile]:
        targets, options = [conversion.new_target() for _ in files], self.adapted(conversion.options)
        with local_scratch(conversion.scratch) as local, closing(connect(local, reads_files=True)) as connection:
            converter = _Converter(self, connection, local / "utf-8.csv", options)
            while not (written := converter.convert_all(files, targets)):
                pass
        converter.remarks.tell(current_progress())
        conversion.format = converter.format
        return [own.stand_in(file, target, options) for own, file, target in zip(written, files, targets, strict=True)]

    def adapted(self, options: ReadOptions) -> ReadOptions:
        """The options for reading what `write_text` writes."""
        return options

    def write_text(self, file: InputFile, copy: Path, options: ReadOptions) -> None:
        if not write_as_utf8(file, copy, options, may_stop_early=options.preview):
            warn_of_preview(file)


@dataclass
class _Written:
    readings_left: dict[TextColumn, int] = field(default_factory=dict)
    """When the file was begun. With fewer now, it has to be converted again."""
    repeated: dict[TextColumn, str] = field(default_factory=dict)
    """Columns that share a name in the file, with that name."""

    def stand_in(self, file: InputFile, target: Path, options: ReadOptions) -> InputFile:
        doubts = {folded(column.name): doubt for column in self.readings_left if (doubt := column.final_doubt())}
        for column, name in self.repeated.items():
            if column.readings[0].type == "number":
                doubts[folded(column.name)] = repeated_name(name, file.name)
        notations = {folded(own.name): name for own, name in notations_of(self.readings_left, options.decimal).items()}
        return file.converted_to(target, doubts=doubts, notations=notations)


class _Converter:
    def __init__(self, reader: Reader, connection: Any, copy: Path, options: ReadOptions) -> None:
        self._reader, self._connection, self._copy, self._options = reader, connection, copy, options
        # Files of one dialect share their columns, so that all read them alike.
        self._columns: defaultdict[str, dict[str, TextColumn]] = defaultdict(dict)
        self.format = TableFormat()

    def convert_all(self, files: Sequence[InputFile], targets: Sequence[Path]) -> list[_Written] | None:
        """None if another pass is needed."""
        self.remarks, self._last_names = Postponed(), list[str]()
        for column in (column for columns in self._columns.values() for column in columns.values()):
            column.begin_pass()
        written = list(map(self._convert, files, targets, strict=True))
        for delimiter, columns in self._columns.items():
            settle_ambiguities(list(columns.values()), delimiter, self._options.learnt.delimiter)
        is_settled = all(len(column.readings) == left for own in written for column, left in own.readings_left.items())
        return written if is_settled else None

    def _convert(self, file: InputFile, target: Path) -> _Written:
        self._reader.write_text(file, self._copy, self._options)
        dialect = find_dialect(self._copy, self._options)
        try:
            return self._write(file.name, dialect, target)
        except QuoteError:
            if dialect.delimiter != "\t" or not dialect.quote or self._options.quote:
                raise
        self._reader.write_text(file, self._copy, self._options)
        return self._write(file.name, replace(dialect, quote="", escape=""), target)  # TSV as defined has no quoting

    def _write(self, origin: str, dialect: Dialect, target: Path) -> _Written:
        options, written = self._options, _Written()
        if not (text := open_text(self._copy, dialect, options, origin)):
            with scratch_writer(target, pa.schema([])):
                return written
        given, layout = self._names(text), text.layout
        self.format = TableFormat(
            delimiter=dialect.delimiter,
            quote=options.quote,
            encoding=options.encoding,
            has_header=bool(self._last_names),
            skip_rows=options.skip_rows,
            skipped_numbers=layout.skipped_numbers,
        )
        names, counts = _numbered(given), Counter(given)
        columns = self._columns_named(names, dialect.delimiter)
        written.repeated = {column: name for column, name in zip(columns, given, strict=True) if counts[name] > 1}
        with ExitStack() as stack:
            for arrays in RowParser(columns, origin, self.remarks).values(text.cells(self._connection, self.remarks)):
                # A delimiter at the end of each line makes no column.
                shown = [
                    at
                    for at, own in enumerate(arrays)
                    if own.type != pa.null() or layout.names[at] or not layout.header
                ]
                batch = pa.record_batch([arrays[at] for at in shown], [names[at] for at in shown])
                if not written.readings_left:
                    written.readings_left = {column: len(column.readings) for column in columns}
                    writer = stack.enter_context(scratch_writer(target, batch.schema))
                if batch.schema == writer.schema:  # else this file will be converted again
                    writer.write_batch(batch)
            if not written.readings_left:
                stack.enter_context(scratch_writer(target, pa.schema([(name, pa.null()) for name in names])))
        return written

    def _names(self, text: TextFile) -> list[str]:
        layout, origin = text.layout, text.origin
        if sum(map(any, text.first_rows[: layout.start])) > bool(layout.header):
            tell = self.remarks.warn if layout.header[1:] else self.remarks.note
            tell(f"The data of {origin} starts in row {layout.start + 1}. See --header and --skip-rows.")
        if layout.header:
            blanks = ["Unnamed: 0", *(f"column {at + 1}" for at in range(1, len(layout.names)))]
            self._last_names = [name or blank for name, blank in zip(layout.names, blanks, strict=True)]
        elif len(self._last_names) != len(layout.names):  # or else it goes on from the file before
            if self._options.header is None and self._options.learnt.has_header:
                self.remarks.warn(f"{origin} has no header, so its columns are x0, x1... If it has one, give --header.")
            return [f"x{at}" for at in range(len(layout.names))]
        return self._last_names

    def _columns_named(self, names: list[str], delimiter: str) -> list[TextColumn]:
        known, options = self._columns[delimiter], self._options
        spellings, learnt = match_names(names, list(known)), match_names(names, list(options.learnt.columns))
        for name in (name for name in names if spellings[name] not in known):
            own = options.learnt.columns.get(learnt[name])
            missing = options.missing_values.of(name) if options.missing_values else own.missing if own else ()
            known[name] = TextColumn(name, options.decimal, missing, may_be_code(name), own, options.cells_are_typed)
            if (own and own.notation == "local") or any(matching(pattern, [name]) for pattern in options.local_times):
                known[name].rule_out("utc")
        return [known[spellings[name]] for name in names]


def _numbered(names: list[str]) -> list[str]:
    """A name that repeats gets a number, as in pandas."""
    seen, distinct = Counter[str](), []
    for name in names:
        distinct.append(f"{name}.{seen[name]}" if seen[name] else name)
        seen[name] += 1
    return distinct
