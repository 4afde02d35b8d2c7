"""A DuckDB connection that gives the same answers everywhere and stays inside a scratch folder."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from shoalwork.errors import without_credentials
from shoalwork.tables.arrow.batch_bytes import batch_bytes
from shoalwork.tables.sources.staging import VECTOR_ROWS, group_rows

# Tried in order: with cells of megabytes, a scan of CSV needs more memory the further it gets.
_MEMORY_LIMITS = ("128MB", "384MB", "768MB", "2GB")
_FIXED_WIDTH = re.compile(r"boolean|float|double|decimal|date|time.*|u?(tiny|small|big|huge)int|u?integer")


def connect(scratch: Path, *, reads_files: bool) -> Any:
    """Open a single-threaded connection that spills to `scratch`. Only with `reads_files` may queries open files."""
    import duckdb

    connection = duckdb.connect(
        config={
            # With more threads, the order of groups and the rounding of sums would vary from run to run.
            "threads": 1,
            "memory_limit": _MEMORY_LIMITS[-1],
            "temp_directory": str(scratch / "spill"),
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
        }
    )
    connection.execute("SET TimeZone = 'UTC'; SELECT setseed(0)").fetchall()
    # In Jupyter without ipywidgets the bar is off, and DuckDB refuses to set it at all.
    if connection.execute("SELECT current_setting('enable_progress_bar')").fetchall()[0][0]:
        connection.execute("SET enable_progress_bar = false")
    if not reads_files:
        connection.execute("SET enable_external_access = false")
    return connection


def arrow_batches(relation: Any, row_bytes: int = 0) -> Any:
    """Return a relation's rows as a `RecordBatchReader`.

    DuckDB sizes batches by rows alone, so it is asked for few at a time if they may be long. `row_bytes` is an
    estimate of their size, if there is one.
    """
    is_fixed = all(_FIXED_WIDTH.fullmatch(type_.id) for type_ in relation.types)
    n_columns = len(relation.columns)
    bounded_rows = max(1, min(VECTOR_ROWS, batch_bytes(n_columns) // max(1, row_bytes)))
    return relation.to_arrow_reader(group_rows(n_columns) if is_fixed else bounded_rows)


def scanned_batches(connection: Any, relation: Any) -> Iterator[Any]:
    """Yield the record batches of a plain scan, under the lowest memory limit that is enough.

    DuckDB keeps all the text that its limit allows, so that starts low. If it runs out, the scan resumes under the
    next limit.
    """
    import duckdb

    n_yielded = 0
    for limit in _MEMORY_LIMITS:
        connection.execute(f"SET memory_limit = '{limit}'")
        try:
            for batch in arrow_batches(relation.limit(2**60, n_yielded) if n_yielded else relation):
                n_yielded += len(batch)
                yield batch
            return
        except (duckdb.Error, OSError) as error:
            if "Out of Memory" not in str(error) or limit == _MEMORY_LIMITS[-1]:
                raise


def duckdb_message(error: Exception) -> str:
    """Return DuckDB's message on one line, without its picture of the query or its advice on its own options."""
    text = str(error).split("\n\nLINE ")[0].split("Possible ")[0].split("The search space")[0]
    return without_credentials(" ".join(text.split())).rstrip(".")[:600]


def quoted(name: str) -> str:
    """Quote `name` as an SQL identifier."""
    return '"' + name.replace('"', '""') + '"'
