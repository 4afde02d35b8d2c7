"""The interface of every format's reader, which presents its input as Parquet files, in place or in scratch space."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import pyarrow as pa

from shoalwork.engine.filesystem import local_scratch
from shoalwork.engine.progress import current_progress
from shoalwork.engine.retrying import retried
from shoalwork.errors import InputError, is_disk_full, one_line
from shoalwork.tables.formats import FORMATS
from shoalwork.tables.options import ReadOptions, TableFormat
from shoalwork.tables.sources.files import InputFile
from shoalwork.tables.sources.staging import PREVIEW_BYTES, write_batches


@dataclass
class Conversion:
    """The state that the files of one input share while they are converted to Parquet."""

    scratch: Path
    options: ReadOptions
    format: TableFormat = field(default_factory=TableFormat)
    """What the readers detected, such as the delimiter, for the model to remember."""
    n_targets: int = 0

    def new_target(self) -> Path:
        """Return an unused path in the scratch folder for a converted file."""
        self.n_targets += 1
        return self.scratch / f"input-{self.n_targets}.parquet"


class BaseReader:
    """Base class of the format readers.

    Most formats override only `batches`. One that contains other files overrides `expand`, and one that can be read in
    place, or converts its files together, overrides `as_parquet`.
    """

    errors: ClassVar[tuple[type[Exception], ...]] = ()
    """The exceptions that the format's library raises for a file that it cannot read."""

    def expand(self, file: InputFile, options: ReadOptions) -> list[InputFile]:
        """Expand `file` into the inputs that it stands for, such as a table's live files or a workbook's sheets."""
        return [file]

    def as_parquet(self, files: Sequence[InputFile], conversion: Conversion) -> list[InputFile]:
        """Return a Parquet file for each of `files`, with the same rows in the same order."""
        return [self._convert(file, conversion.new_target(), conversion) for file in files]

    def batches(self, file: InputFile, local: Path, options: ReadOptions) -> Any:
        """Return the rows as an Arrow `RecordBatchReader`. `local` is a scratch folder on this machine."""
        raise NotImplementedError

    @contextmanager
    def translate_errors(self, file: InputFile) -> Iterator[None]:
        """Turn a library's errors into an `InputError` that names `file`. A full disk or memory is not translated."""
        try:
            yield
        except InputError, MemoryError:
            raise
        except (OSError, ValueError, pa.ArrowException, *self.errors) as error:
            if is_disk_full(error):
                raise
            raise InputError(f"Cannot read {file.name} as {FORMATS[file.format].title}: {one_line(error)}.") from None

    @retried
    def _convert(self, file: InputFile, target: Path, conversion: Conversion) -> InputFile:
        options = conversion.options
        with self.translate_errors(file), local_scratch(conversion.scratch) as local:
            batches = self.batches(file, local, options)
            if not write_batches(target, batches, PREVIEW_BYTES if options.preview else None):
                warn_of_preview(file)
            if not file.filesystem.isdir(file.path):
                file.require_unchanged()
        return file.converted_to(target)


def warn_of_preview(file: InputFile) -> None:
    """Warn that a preview read only the start of `file`."""
    current_progress().warn(f"Only the start of {file.name} was read, so counts are of those rows.")


def copy_file(file: InputFile, target: Path) -> Path:
    """Copy the bytes of `file` from its file system to `target`, and return `target`."""
    with file.filesystem.open(file.path, "rb") as source, target.open("wb") as copy:
        shutil.copyfileobj(source, copy, 2**22)
    return target
