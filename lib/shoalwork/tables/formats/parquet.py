"""Parquet, which is read in place."""

import zipfile
import zlib
from collections.abc import Sequence

from shoalwork.tables.formats.base import BaseReader, Conversion, copy_file
from shoalwork.tables.sources.files import InputFile


class Reader(BaseReader):
    errors = (zipfile.BadZipFile, zlib.error)

    def as_parquet(self, files: Sequence[InputFile], conversion: Conversion) -> list[InputFile]:
        return [self._unpacked(file, conversion) if file.is_packed else file for file in files]

    def _unpacked(self, file: InputFile, conversion: Conversion) -> InputFile:
        with self.explaining(file):
            return file.converted_to(copy_file(file, conversion.new_target()))
