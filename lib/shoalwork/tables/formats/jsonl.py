"""JSON Lines, and a JSON list of records."""

from glob import escape
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from shoalwork.errors import InputError
from shoalwork.tables.duck import complaint, connect, quoted
from shoalwork.tables.files import InputFile
from shoalwork.tables.formats.base import BaseReader
from shoalwork.tables.options import ReadOptions
from shoalwork.tables.text.decoding import write_as_utf8

# Types come from every record, so a key that is rare or late is not lost. No order of day and month is guessed.
_READ = """FROM read_json($path, sample_size = -1, map_inference_threshold = -1, field_appearance_threshold = 0,
    records = true, dateformat = '%Y-%m-%d', timestampformat = 'iso', hive_partitioning = false)"""
_BATCH_ROWS = 8192


class Reader(BaseReader):
    errors = (duckdb.Error,)

    def batches(self, file: InputFile, local: Path, options: ReadOptions) -> Any:
        write_as_utf8(file, copy := local / "copy.json", options, may_stop_early=False)
        if not copy.stat().st_size:  # as Spark writes an empty partition
            return pa.table({}).to_reader()
        try:
            records = connect(local, reads_files=True).sql(_READ, params={"path": escape(str(copy))})
        except duckdb.Error as error:
            reason = complaint(error).replace(f' in file "{copy}"', "").split(". Try ")[0]
            raise InputError(f"Cannot read {file.name} as JSON Lines, with an object a line: {reason}.") from None
        # A key whose values differ in type is given as text, as it would be in a CSV file.
        columns = (
            f"{quoted(name)} ->> '$' AS {quoted(name)}" if str(type_) == "JSON" else quoted(name)
            for name, type_ in zip(records.columns, records.types, strict=True)
        )
        return records.project(", ".join(columns)).to_arrow_reader(_BATCH_ROWS)
