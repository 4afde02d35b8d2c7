"""A DuckDB connection that gives the same answers everywhere and stays inside a scratch folder."""

from pathlib import Path
from typing import Any

from shoalwork.engine.places import without_credentials


def connect(scratch: Path, *, reads_files: bool) -> Any:
    import duckdb

    connection = duckdb.connect(
        config={
            # With more threads, the order of groups and the rounding of sums would vary from run to run.
            "threads": 1,
            "memory_limit": "2GB",
            "temp_directory": str(scratch / "spill"),
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
        }
    )
    connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false; SELECT setseed(0)").fetchall()
    if not reads_files:
        connection.execute("SET enable_external_access = false")
    return connection


def complaint(error: Exception) -> str:
    """DuckDB's message on one line, without its picture of the query or its advice on its own options."""
    text = str(error).split("\n\nLINE ")[0].split("Possible ")[0].split("The search space")[0]
    return without_credentials(" ".join(text.split())).rstrip(".")[:600]


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
