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


def parse_query(sql: str | None, options: Common) -> QueryText | None:
    """Parse `sql`, if there is any, and check its `--param` values before any work is done."""
    if sql is None:
        if options.param:
            raise InputError("--param gives values to a --sql query, and there is none. Drop it.")
        return None
    (query := QueryText(sql)).values_for(options.param or {})
    return query


def apply_query(
    table: Table, query: QueryText | None, options: Common, reading: ReadOptions, scratch: Path, progress: Progress
) -> Table:
    """Return the result of `query` on `table`, staged in `scratch`, or `table` itself if there is no query.

    Raise `InputError` if either has no rows.
    """
    table.require_rows()
    if query is None:
        return table
    names, missing_values = query.columns_among(table.columns), reading.missing_values
    # A number that appears in the query is not detected as a missing-value code: the query deals with it.
    resolve_missing_codes(
        table, names if missing_values else without_keys(table, names), missing_values, exempt=query.numbers
    )
    result = run_query(table, query, options.param or {}, scratch)
    if not result.n_rows:
        raise InputError(f"--sql leaves 0 of {table.n_rows:,} rows. There is nothing to cluster.")
    values = join_names(f"${name} = {value}" for name, value in (options.param or {}).items())
    progress.note(f"--sql{f' with {values}' * bool(values)}: {table.n_rows:,} rows in, {result.n_rows:,} rows out")
    progress.facts["rows_before_sql"] = table.n_rows
    return result


def query_for_new_rows(
    table: Table, options: Common, saved_sql: str | None, needed: Sequence[str], progress: Progress
) -> QueryText | None:
    """Choose the query that `predict` runs, if any.

    A given `--sql` wins, and "none" turns the query off. Otherwise it is the model's `saved_sql`, unless the table
    looks like that query's output: it has the `needed` feature columns, and the query cannot run on it.
    """
    if options.sql or not saved_sql:
        return parse_query(None if options.sql == "none" else options.sql, options)
    query = QueryText(saved_sql)
    if set(needed) <= set(table.columns) and not can_run_on(
        query, query_schema(table, query.columns_among(table.columns))
    ):
        progress.note("The model's --sql is not run: the input has the columns that it makes, not those that it needs.")
        return None
    query.values_for(options.param or {})  # a missing --param is refused before any row is read
    return query
