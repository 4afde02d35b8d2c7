"""A zip archive, which is read as the folder that it holds."""

import zipfile
from dataclasses import replace

from fsspec.implementations.zip import ZipFileSystem

from shoalwork.tables.formats.base import BaseReader
from shoalwork.tables.options import ReadOptions
from shoalwork.tables.sources.files import InputFile
from shoalwork.tables.sources.listing import files_in_archive


class Reader(BaseReader):
    """Expands an archive into its member files, each of which is read in its own format."""

    errors = (zipfile.BadZipFile, RuntimeError)  # the second is for a password or an unknown compression

    def expand(self, file: InputFile, options: ReadOptions) -> list[InputFile]:
        members = files_in_archive(ZipFileSystem(file.filesystem.open(file.path, "rb")), file.name)
        names = [f"{file.name}/{member.path}" if members[1:] else file.name for member in members]
        return [
            replace(member, name=name, source=name, partition=file.partition | member.partition)
            for member, name in zip(members, names, strict=True)
        ]
