"""JSON Lines, and a JSON list of records."""

from glob import escape
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from shoalwork.errors import InputError
from shoalwork.tables.csv.decoding import write_as_utf8
from shoalwork.tables.formats.base import BaseReader
from shoalwork.tables.options import ReadOptions
from shoalwork.tables.sources.files import InputFile
from shoalwork.tables.sql.connection import arrow_batches, connect, duckdb_message, quoted

# Only ISO dates are recognized, so that the order of day and month is never guessed.
_READ_QUERY = """FROM read_json($path, {}, records = true, dateformat = '%Y-%m-%d', timestampformat = 'iso',
    hive_partitioning = false)"""
# Types come from every record, so a key that is rare or late is not lost.
_INFERENCE_OPTIONS = "sample_size = -1, map_inference_threshold = -1, field_appearance_threshold = 0"


class Reader(BaseReader):
    """Reads JSON records with DuckDB, which infers their types."""

    errors = (duckdb.Error,)

    def batches(self, file: InputFile, local: Path, options: ReadOptions) -> Any:
        write_as_utf8(file, copy := local / "copy.json", options, may_stop_early=False)
        if not copy.stat().st_size:  # as Spark writes an empty partition
            return pa.table({}).to_reader()
        connection, params = connect(local, reads_files=True), {"path": escape(str(copy))}
        try:
            records = connection.sql(_READ_QUERY.format(_INFERENCE_OPTIONS), params=params)
        except duckdb.Error as error:
            reason = duckdb_message(error).replace(f' in file "{copy}"', "").split(". Try ")[0]
            raise InputError(f"Cannot read {file.name} as JSON Lines, with an object a line: {reason}.") from None
        types = dict(zip(records.columns, map(str, records.types), strict=True))
        # Pass the types, or DuckDB would infer them again. That is not possible if it has renamed a key that differs
        # from another only in case, as in A_1.
        lowered = {name.lower() for name in types}
        if not any(name.lower().rpartition("_")[0] in lowered for name in types):
            records = connection.sql(_READ_QUERY.format("columns = $types"), params=params | {"types": types})
        # A key whose values differ in type is given as text, as it would be in a CSV file.
        columns = (
            f"{quoted(name)} ->> '$' AS {quoted(name)}" if type_ == "JSON" else quoted(name)
            for name, type_ in types.items()
        )
        return arrow_batches(records.project(", ".join(columns)))
