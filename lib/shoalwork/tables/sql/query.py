"""`--sql`: one DuckDB query over the table `input`, staged to Parquet."""

import errno
import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa

from shoalwork.engine.blocks import starts_of
from shoalwork.engine.dask_backend.blocks import from_recipes
from shoalwork.engine.filesystem import local_scratch
from shoalwork.engine.retrying import retried
from shoalwork.errors import InputError, is_disk_full
from shoalwork.tables.arrow.numbers import as_floats, code_mask, stored_values
from shoalwork.tables.arrow.types import Kind, kind_of
from shoalwork.tables.features.blocks import slice_batches
from shoalwork.tables.names import match_names
from shoalwork.tables.options import Code
from shoalwork.tables.parquet.reader import FileSlice, read_footer
from shoalwork.tables.schema import Column
from shoalwork.tables.sources.files import staged_file
from shoalwork.tables.sources.staging import write_batches
from shoalwork.tables.sql.connection import arrow_batches, connect, duckdb_message, quoted
from shoalwork.tables.sql.query_text import Params, QueryText
from shoalwork.tables.table import Table

_MAX_DECIMAL_DIGITS = 38
# What would differ from block to block: the clock's keywords, and functions and macros that are not repeatable.
_CHANGING = re.compile(r"(?i)\b(current_\w+|localtime\w*|get_current_\w+|now|random|uuid\w*)\b")
_CHANGING_FUNCTIONS = """SELECT 1 FROM duckdb_functions()
    WHERE function_name IN ? AND (stability != 'CONSISTENT' OR regexp_matches(macro_definition, ?))"""


@dataclass
class _Stream:
    """An Arrow stream that DuckDB can scan as often as a query needs.

    The rows come through Shoalwork's reader, so they follow its rules on names, types and missing values.
    """

    schema: Any
    batches: Callable[[], Iterator[Any]]
    failures: list[Exception] = field(default_factory=list)
    """The exceptions raised while reading, of which DuckDB passes on only the text."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return pa.RecordBatchReader.from_batches(self.schema, self._batches_recording_failures()).__arrow_c_stream__()

    def _batches_recording_failures(self) -> Iterator[Any]:
        try:
            yield from self.batches()
        except Exception as error:
            self.failures.append(error)
            raise


@dataclass(frozen=True)
class _Query:
    """A query with all that it takes to run it on some of the input's rows."""

    sql: str
    values: dict[str, Any]
    names: Sequence[str]
    """The input's columns that it may read. `schema` and `codes` have their types and missing-value codes."""
    schema: Any
    codes: Sequence[Sequence[Code]]
    row_bytes: int

    def write(self, recipe: tuple[Sequence[FileSlice], Path]) -> int:
        """Run it on the rows of some slices, write the result to a path, and return its number of rows."""
        import duckdb

        slices, path = recipe
        stream = _Stream(self.schema, lambda: self._batches(slices))
        with local_scratch(path.parent) as local, closing(connect(local, reads_files=False)) as connection:
            try:
                connection.register("input", stream)
                result = connection.sql(self.sql, params=self.values)
                # Parquet has no intervals, and a number of seconds can be a feature.
                columns = zip(result.columns, result.types, strict=True)
                if intervals := [quoted(name) for name, type_ in columns if type_ == "INTERVAL"]:
                    result = result.project(
                        f"* REPLACE ({', '.join(f'epoch({name}) AS {name}' for name in intervals)})"
                    )
                write_batches(path, arrow_batches(result, self.row_bytes))
            except (duckdb.Error, pa.ArrowException, OSError) as error:
                if is_disk_full(error):
                    raise OSError(errno.ENOSPC, "while running --sql") from None
                if stream.failures:  # DuckDB keeps only the text, but retrying needs the cause to recognise an outage
                    failure = stream.failures[0]
                    raise failure from failure.__cause__ or failure.__context__
                is_conversion = bool(self.values) and "convert" in str(error)
                hint = " To compare a --param with text, write $NAME::VARCHAR." * is_conversion
                raise InputError(f"--sql failed: {duckdb_message(error)}.{hint}") from None
        return int(read_footer(staged_file(path, path.name)).metadata.num_rows)

    def _batches(self, slices: Sequence[FileSlice]) -> Iterator[Any]:
        for batch in slice_batches(slices, self.names, 16 * len(self.schema)):
            arrays = (batch.array_as(field.name, field.type) for field in self.schema)
            yield pa.record_batch(list(map(_with_nulls, arrays, self.codes, strict=True)), schema=self.schema)


def _works_row_by_row(task: _Query, query: QueryText) -> bool:
    """Whether the query's result on a table is its results on the table's parts, one after another."""
    import duckdb

    try:
        with _with_empty_input(task.schema) as connection:
            # The optimizer would turn a list into a join, and hide a sample or a limit in the scan.
            connection.execute("PRAGMA disable_optimizer")
            ((_, plan),) = connection.execute(f"EXPLAIN (FORMAT json) {task.sql}", task.values).fetchall()
            if _CHANGING.search(task.sql) or (
                query.functions
                and connection.execute(_CHANGING_FUNCTIONS, [query.functions, _CHANGING.pattern]).fetchall()
            ):
                return False
    except duckdb.Error, OSError:  # running it will say what is wrong
        return False
    nodes = json.loads(plan)
    while len(nodes) == 1 and nodes[0]["name"].strip().upper() in ("PROJECTION", "FILTER", "UNNEST"):
        nodes = nodes[0]["children"]
    return len(nodes) == 1 and "ARROW" in nodes[0]["name"].upper()


def run_query(table: Table, query: QueryText, params: Params, scratch: Path) -> Table:
    """Run the query over `table`, write its result to Parquet in `scratch`, and return that as a table.

    A query that works row by row runs on the workers, a block at a time. Any other runs here.
    """
    names = query.columns_among(table.columns)
    for name in names:
        table.columns[name].require_unique_name()
    codes = [table.columns[name].missing or () for name in names] or [()]
    task = _Query(
        query.sql, query.values_for(params), names, query_schema(table, names), codes, table.first_row_bytes(names)
    )
    specs = table.block_specs(names, max(8, task.row_bytes), max(1, len(names)), None)
    if len(specs) > 1 and not table.is_preview and _works_row_by_row(task, query):
        paths = [scratch / f"query-{spec.start}.parquet" for spec in specs]
        recipes = [(spec.slices, path) for spec, path in zip(specs, paths, strict=True)]
        sizes = from_recipes(recipes, [spec.n_rows for spec in specs]).map(task.write).collect()
    else:
        paths, sizes = [scratch / "query.parquet"], [0]
        retried(task.write)((list(table.file_slices(names)), paths[0]))
    staged = [
        replace(staged_file(path, "the result of --sql"), first_row=start)
        for path, start in zip(paths, starts_of(sizes), strict=True)
    ]
    formats = {name: table.columns[name].format for name in names if table.columns[name].types}
    result_table = Table(staged, (), replace(table.format, columns=formats), table.is_preview)
    for name, input_name in match_names(list(result_table.columns), names).items():
        if input_name in table.columns and not query.defines(name):
            result_table.columns[name].inherit(table.columns[input_name])
    return result_table


def can_run_on(query: QueryText, schema: Any) -> bool:
    """Whether the query could run on a table of this schema."""
    import duckdb

    try:
        with _with_empty_input(schema) as connection:
            return connection.sql(query.sql, params=dict.fromkeys(query.parameters)) is not None
    except duckdb.Error:
        return False


@contextmanager
def _with_empty_input(schema: Any) -> Iterator[Any]:
    """Yield a connection whose table `input` has this schema and no rows, for planning a query without running it."""
    with TemporaryDirectory() as scratch, closing(connect(Path(scratch), reads_files=False)) as connection:
        yield connection.register("input", _Stream(schema, lambda: iter(())))


def query_schema(table: Table, names: Sequence[str]) -> Any:
    """Return the Arrow schema under which a query sees the columns `names`."""
    # A table needs a column, even to have its rows counted.
    return pa.schema([(name, _type_in_query(table.columns[name])) for name in names] or [("_", pa.bool_())])


def _type_in_query(column: Column) -> Any:
    """Return the column's type, or the nearest one that DuckDB supports."""
    type_ = column.type
    if pa.types.is_decimal(type_):
        fits_duckdb = 0 <= type_.scale <= type_.precision <= _MAX_DECIMAL_DIGITS
        return pa.decimal128(type_.precision, type_.scale) if fits_duckdb else pa.float64()
    if kind_of(type_) is Kind.VECTOR and pa.types.is_float16(type_.value_type):
        return pa.large_list(pa.float32())
    return pa.float32() if pa.types.is_float16(type_) else pa.float64() if pa.types.is_null(type_) else type_


def _with_nulls(array: Any, codes: Sequence[Code]) -> Any:
    """Replace NaN, infinities and missing-value codes with nulls. SQL would take NaN for the greatest number."""
    kind, is_float = kind_of(array.type), pa.types.is_floating(array.type)
    if kind is Kind.TEXT and codes:
        from shoalwork.tables.features.categories import label_of
        from shoalwork.tables.parsing.parsers import nullify_tokens

        return nullify_tokens(array, [label for code in codes if (label := label_of(code))])
    if kind is not Kind.NUMBER or not (is_float or codes) or pa.types.is_boolean(array.type):
        return array
    values = stored_values(array) if is_float else as_floats(array)
    if not (is_missing := ~np.isfinite(values) | code_mask(values, codes)).any():
        return array
    import pyarrow.compute as pc

    return pc.if_else(is_missing, None, array)
