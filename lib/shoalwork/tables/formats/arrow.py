"""Arrow's IPC format, as a file (also known as Feather) or as a stream."""

from pathlib import Path
from typing import Any

import pyarrow as pa

from shoalwork.tables.formats import FORMATS
from shoalwork.tables.formats.base import BaseReader
from shoalwork.tables.options import ReadOptions
from shoalwork.tables.sources.files import InputFile


class Reader(BaseReader):
    """Reads either IPC variant, telling them apart by the file's signature."""

    def batches(self, file: InputFile, local: Path, options: ReadOptions) -> Any:
        # Mapped, so that a file of one huge batch need not fit in memory.
        source = pa.memory_map(file.path) if file.is_local else file.open()
        is_stream = source.read(6) != FORMATS["arrow"].signature
        source.seek(0)
        if is_stream:
            return pa.ipc.open_stream(source)
        file_reader = pa.ipc.open_file(source)
        return pa.RecordBatchReader.from_batches(
            file_reader.schema, map(file_reader.get_batch, range(file_reader.num_record_batches))
        )
