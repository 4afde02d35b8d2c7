"""Whatever a user gave as input, as one table."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from shoalwork.engine.progress import BufferedProgress, current_progress
from shoalwork.errors import InputError
from shoalwork.tables.formats import load_reader
from shoalwork.tables.formats.base import Conversion
from shoalwork.tables.options import ReadOptions
from shoalwork.tables.sources.files import InputFile
from shoalwork.tables.sources.frames import stage_frame
from shoalwork.tables.sources.listing import find_files, roots_of
from shoalwork.tables.sources.live_files import LiveFiles
from shoalwork.tables.sources.partitions import with_typed_keys
from shoalwork.tables.table import Table

_FORMATS_OF_OPTION = {
    "delimiter": {"csv"},
    "quote": {"csv"},
    "encoding": {"csv", "jsonl"},
    "header": {"csv", "excel"},
    "skip_rows": {"csv", "excel"},
    "decimal": {"csv", "excel"},
    "sheet": {"excel"},
}


class Inputs:
    """A job's inputs (paths, globs, URLs and frames), which `open` turns into one `Table`.

    Files are listed on construction, so that a mistake shows before any work.
    """

    def __init__(self, given: Sequence[Any], options: ReadOptions | None = None) -> None:
        if not given:
            raise InputError("No input was given. Name a file, a folder, a glob or a URL.")
        self._given, self.options, self._messages = given, options or ReadOptions(), BufferedProgress()
        with self._messages.stage("list"):
            self._files = {
                index: find_files(item, self.options) for index, item in enumerate(given) if isinstance(item, str)
            }
            if len(self.files) > 1 or any(file.partition for file in self.files):  # a lone file is wanted, live or not
                live = LiveFiles(self.options)
                self._files = {index: live.among(files) for index, files in self._files.items()}
                live.report()
        for name, count in Counter(file.name for file in self.files).most_common(1):
            if count > 1:
                self._messages.warn(f"The inputs name {name} {count} times, so its rows count {count} times.")

    @property
    def files(self) -> list[InputFile]:
        """The files that the paths, globs and URLs stand for, in order. Frames have none."""
        return [file for files in self._files.values() for file in files]

    @property
    def locations(self) -> list[Path]:
        """Every file and folder that the inputs name or read, which output must not overwrite."""
        roots = (root for item in self._given if isinstance(item, str) for root in roots_of(item))
        return [*roots, *(file.location for file in self.files if not file.needs_scratch_copy)]

    @property
    def probe_files(self) -> list[InputFile]:
        """The first and last file of each input, if workers read them directly, for checking that they can."""
        ends = (file for files in self._files.values() for file in (*files[:1], *files[-1:]))
        return [file for file in ends if file.format == "parquet" and not file.needs_scratch_copy]

    @property
    def stamps(self) -> list[tuple[Any, ...]] | None:
        """A fingerprint that changes when any input file does, or None if an input is a frame."""
        if len(self._files) < len(self._given):
            return None
        schemas = [files[0].logical_names for files in self._files.values() if files]
        return [*((file.name, file.stamp) for file in self.files), tuple(schemas)]

    def open(self, scratch: Path, spellings: Sequence[str] = ()) -> Table:
        """Convert whatever is not Parquet into `scratch`, and return the table.

        Columns that loosely match one of `spellings` take that name.
        """
        self._messages.replay(current_progress())
        files: list[InputFile] = []
        for index, item in enumerate(self._given):
            files += self._files[index] if index in self._files else stage_frame(item, scratch / f"frame-{index}")
        formats = dict.fromkeys(file.format for file in files)
        self._require_options_apply(set(formats))
        conversion = Conversion(scratch, self.options)
        converted = {
            format_: iter(
                load_reader(format_).as_parquet([file for file in files if file.format == format_], conversion)
            )
            for format_ in formats
        }
        text_keys = [
            name for name, column_format in self.options.learnt.columns.items() if column_format.type == "text"
        ]
        heads = [next(converted[file.format]) for file in files]
        files = with_typed_keys(
            [part for head in heads for part in (replace(head, later_parts=()), *head.later_parts)], text_keys
        )
        return Table(files, spellings, conversion.format, self.options.preview, scratch)

    def _require_options_apply(self, formats: set[str]) -> None:
        """Raise `InputError` for a read option that none of these formats takes."""
        for name, applicable_formats in _FORMATS_OF_OPTION.items():
            if getattr(self.options, name) not in (None, ()) and not formats & applicable_formats:
                where = "workbooks" if name == "sheet" else "CSV and other text files"
                raise InputError(f"--{name.replace('_', '-')} applies only to {where}. Drop it.")
