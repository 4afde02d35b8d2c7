"""The interface of every format: its input becomes Parquet files, in place or in a scratch folder."""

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
    """What the files of one input share while they are converted."""

    scratch: Path
    options: ReadOptions
    format: TableFormat = field(default_factory=TableFormat)
    """What the readers found out, for the model to remember."""
    targets: int = 0

    def new_target(self) -> Path:
        self.targets += 1
        return self.scratch / f"input-{self.targets}.parquet"


class BaseReader:
    """A format needs only `batches`, unless it holds other files or can be read in place."""

    errors: ClassVar[tuple[type[Exception], ...]] = ()
    """What its library raises for a file that it cannot read."""

    def parts(self, file: InputFile, options: ReadOptions) -> list[InputFile]:
        """What `file` stands for, such as a table's live files or a workbook's sheets."""
        return [file]

    def as_parquet(self, files: Sequence[InputFile], conversion: Conversion) -> list[InputFile]:
        """A Parquet stand-in for each of `files`, with the same rows in the same order."""
        return [self._convert(file, conversion.new_target(), conversion) for file in files]

    def batches(self, file: InputFile, local: Path, options: ReadOptions) -> Any:
        """The rows as an Arrow `RecordBatchReader`. `local` is a scratch folder on this machine."""
        raise NotImplementedError

    @contextmanager
    def explaining(self, file: InputFile) -> Iterator[None]:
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
        with self.explaining(file), local_scratch(conversion.scratch) as local:
            batches = self.batches(file, local, options)
            if not write_batches(target, batches, PREVIEW_BYTES if options.preview else None):
                warn_of_preview(file)
            if not file.filesystem.isdir(file.path):
                file.require_unchanged()
        return file.converted_to(target)


def warn_of_preview(file: InputFile) -> None:
    current_progress().warn(f"Only the start of {file.name} was read, so counts are of those rows.")


def copy_file(file: InputFile, target: Path) -> Path:
    with file.filesystem.open(file.path, "rb") as source, target.open("wb") as copy:
        shutil.copyfileobj(source, copy, 2**22)
    return target
