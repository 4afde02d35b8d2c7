"""Running `--sql` before anything else reads the table."""

from collections.abc import Sequence
from pathlib import Path

from shoalwork.engine.progress import Progress
from shoalwork.errors import InputError, join_names
from shoalwork.job.config.settings import Common
from shoalwork.tables.options import ReadOptions
from shoalwork.tables.roles.missing_codes import resolve_missing_codes, without_keys
from shoalwork.tables.sql.query import can_run_on, query_schema, run_query
from shoalwork.tables.sql.query_text import QueryText
from shoalwork.tables.table import Table


def query_of(sql: str | None, options: Common) -> QueryText | None:
    """Parse the query and check its parameters, before any work."""
    if sql is None:
        if options.param:
            raise InputError("--param gives values to a --sql query, and there is none. Drop it.")
        return None
    (query := QueryText(sql)).values_for(options.param or {})
    return query


def queried(
    table: Table, query: QueryText | None, options: Common, reading: ReadOptions, scratch: Path, progress: Progress
) -> Table:
    table.require_rows()
    if query is None:
        return table
    names, given = query.columns_among(table.columns), reading.missing_values
    # A code that the query spells out is the query's to deal with.
    resolve_missing_codes(table, names if given else without_keys(table, names), given, exempt=query.numbers)
    result = run_query(table, query, options.param or {}, scratch)
    if not result.n_rows:
        raise InputError(f"--sql leaves 0 of {table.n_rows:,} rows. There is nothing to cluster.")
    values = join_names(f"${name} = {value}" for name, value in (options.param or {}).items())
    progress.note(f"--sql{f' with {values}' * bool(values)}: {table.n_rows:,} rows in, {result.n_rows:,} rows out")
    progress.facts["rows_before_sql"] = table.n_rows
    return result


def query_for_new_rows(
    table: Table, options: Common, saved: str | None, needed: Sequence[str], progress: Progress
) -> QueryText | None:
    """The given query, else the model's own, unless the table is plainly its result already."""
    if options.sql or not saved:
        return query_of(None if options.sql == "none" else options.sql, options)
    query = QueryText(saved)
    if set(needed) <= set(table.columns) and not can_run_on(
        query, query_schema(table, query.columns_among(table.columns))
    ):
        progress.note("The model's --sql is not run: the input has the columns that it makes, not those that it needs.")
        return None
    query.values_for(options.param or {})  # a lacking one is refused before any row is read
    return query
