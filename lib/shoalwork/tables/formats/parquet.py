"""Parquet, which is read in place."""

import zipfile
import zlib
from collections.abc import Sequence

from shoalwork.tables.formats.base import BaseReader, Conversion, copy_file
from shoalwork.tables.sources.files import InputFile


class Reader(BaseReader):
    """Leaves files in place, and copies out only those that cannot be read in part, such as a zip's members."""

    errors = (zipfile.BadZipFile, zlib.error)

    def as_parquet(self, files: Sequence[InputFile], conversion: Conversion) -> list[InputFile]:
        return [self._copy_to_scratch(file, conversion) if file.needs_scratch_copy else file for file in files]

    def _copy_to_scratch(self, file: InputFile, conversion: Conversion) -> InputFile:
        with self.translate_errors(file):
            return file.converted_to(copy_file(file, conversion.new_target()))
