"""`--sql`: one DuckDB query over the table `input`, staged to Parquet."""

import errno
import json
from collections.abc import Callable, Collection, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa

from shoalwork.engine.places import local_scratch
from shoalwork.engine.retrying import retried
from shoalwork.errors import InputError, is_disk_full
from shoalwork.tables.duck import complaint, connect
from shoalwork.tables.files import staged_file
from shoalwork.tables.reading import span_batches
from shoalwork.tables.schema import Column, folded
from shoalwork.tables.staging import group_rows, scratch_writer
from shoalwork.tables.table import Table


@dataclass
class _Stream:
    """Rows that DuckDB can scan as often as a query needs, through our reader and so by our rules."""

    schema: Any
    batches: Callable[[], Iterator[Any]]
    failures: list[InputError] = field(default_factory=list)

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return pa.RecordBatchReader.from_batches(self.schema, self._recording()).__arrow_c_stream__()

    def _recording(self) -> Iterator[Any]:
        try:
            yield from self.batches()
        except InputError as error:
            self.failures.append(error)
            raise


@retried
def run_query(table: Table, query: str, scratch: Path) -> Table:
    import duckdb

    stream, path = _stream_of(table), scratch / "query.parquet"
    with local_scratch(scratch) as local, closing(connect(local, reads_files=False)) as connection:
        try:
            result = _bound(connection, stream, query)
            # Parquet has no intervals, and a number of seconds can be a feature.
            spans = [
                _quoted(name) for name, type_ in zip(result.columns, result.types, strict=True) if type_ == "INTERVAL"
            ]
            if spans:
                result = result.project(f"* REPLACE ({', '.join(f'epoch({name}) AS {name}' for name in spans)})")
            batches = result.to_arrow_reader(group_rows(len(result.columns)))
            with scratch_writer(path, batches.schema) as writer:
                for batch in batches:
                    writer.write_batch(batch)
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            if is_disk_full(error):
                raise OSError(errno.ENOSPC, "while running --sql") from None
            raise stream.failures[0] if stream.failures else InputError(f"--sql failed: {complaint(error)}.") from None
    return Table([staged_file(path, "the result of --sql")])


def fits(query: str, schema: Any) -> bool:
    """Whether the query could run on a table of this schema."""
    import duckdb

    with TemporaryDirectory() as scratch, closing(connect(Path(scratch), reads_files=False)) as connection:
        try:
            return _bound(connection, _Stream(schema, lambda: iter(())), query) is not None
        except duckdb.Error:
            return False


def defines(query: str, names: Collection[str]) -> bool:
    """Whether the query gives one of `names` to an expression, so that a column of that name may not be what it was."""
    aliases: set[str] = set()

    def note(node: dict[str, Any]) -> None:
        given = [node.get("alias"), node.get("key"), node.get("value"), *(node.get("column_name_alias") or ())]
        aliases.update(folded(name) for name in (*given, *(node.get("aliases") or ())) if isinstance(name, str))

    with TemporaryDirectory() as scratch, closing(connect(Path(scratch), reads_files=False)) as connection:
        json.loads(connection.execute("SELECT json_serialize_sql(?)", [query]).fetchall()[0][0], object_hook=note)
    return not aliases.isdisjoint(map(folded, names))


def query_schema(table: Table) -> Any:
    return pa.schema([(name, _common_type(column)) for name, column in table.columns.items()])


def _bound(connection: Any, stream: _Stream, query: str) -> Any:
    statements = connection.extract_statements(query)
    if len(statements) != 1 or statements[0].type.name != "SELECT":
        raise InputError("--sql takes one SELECT query over the table `input`, as in: SELECT * FROM input WHERE x > 0")
    connection.register("input", stream)
    return connection.sql(query)


def _common_type(column: Column) -> Any:
    """Text where the files disagree, which the query can then mend."""
    try:
        type_ = column.type
    except InputError:
        return pa.string()
    return pa.float32() if pa.types.is_float16(type_) else pa.float64() if pa.types.is_null(type_) else type_


def _stream_of(table: Table) -> _Stream:
    schema = query_schema(table)

    def batches() -> Iterator[Any]:
        for span in table.spans(schema.names, 8 * len(schema)):
            for batch in span_batches(span, schema.names, 16 * len(schema)):
                yield pa.record_batch([batch.array_as(field.name, field.type) for field in schema], schema=schema)

    return _Stream(schema, batches)


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
