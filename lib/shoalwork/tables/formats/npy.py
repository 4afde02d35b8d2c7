"""NumPy's `.npy`, which is read as the array itself would be."""

from pathlib import Path
from typing import Any

import numpy as np

from shoalwork.tables.formats.base import BaseReader, copy_file
from shoalwork.tables.options import ReadOptions
from shoalwork.tables.sources.files import InputFile
from shoalwork.tables.sources.frames import array_batches


class Reader(BaseReader):
    """Reads the array through a memory map, from a local copy if the file is remote."""

    def batches(self, file: InputFile, local: Path, options: ReadOptions) -> Any:
        # Only an array of plain values can be mapped, so a pickle is never loaded.
        array = np.lib.format.open_memmap(file.path if file.is_local else copy_file(file, local / "copy.npy"), "r")
        return array_batches(array, file.name)
