"""Which files an input stands for, in input order."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from glob import has_magic
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from fsspec.implementations.local import LocalFileSystem

from shoalwork.engine.filesystem import filesystem_of
from shoalwork.engine.progress import current_progress
from shoalwork.engine.retrying import first_contact, retried
from shoalwork.errors import InputError, counted, listing, without_credentials
from shoalwork.tables.formats import FORMATS, TITLES, reader_of
from shoalwork.tables.options import ReadOptions
from shoalwork.tables.sources.files import InputFile, listed_file, name_of, natural_order
from shoalwork.tables.sources.live_files import table_format
from shoalwork.tables.sources.partitions import PARTITION_FOLDERS

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_COMPRESSED_TEXT = re.compile(r"(?<!\.parquet)\.(gz|bz2|xz|zst)$")
_PAPERWORK = re.compile(
    r"(readme|licen[cs]e|notice|changelog)(\.\w+)?|.*\.(md|pdf|html|crc|names)|thumbs\.db|desktop\.ini"
)
_TABLES = ("delta", "iceberg")


def find_files(given: str, options: ReadOptions) -> list[InputFile]:
    with first_contact(f"open {without_credentials(given)}"):
        return _find_files(given, options)


@retried
def _find_files(given: str, options: ReadOptions) -> list[InputFile]:
    shown, (filesystem, path) = without_credentials(given), _filesystem_of(given)
    filesystem.invalidate_cache()  # an earlier job in this process may have listed the folder
    if filesystem.isfile(path):
        root = re.sub(rf"{PARTITION_FOLDERS}/[^/]*$", "", path)
        return _parts(_input_file(filesystem, path, root, _format_of_one(filesystem, path)), options)
    is_folder = filesystem.isdir(path)
    root = (path if is_folder else _fixed_part(path)).rstrip("/")
    if not (matches := _matches(filesystem, path)):
        raise InputError(f"Nothing was found at {shown}. Check the path.")
    found = dict(entry for match in matches for entry in _walk(filesystem, match.rstrip("/"), root, ()))
    files = _tables_among(filesystem, found, root, shown, is_folder)
    return [part for file in files for part in _parts(file, options)]


def _filesystem_of(given: str) -> tuple[Any, str]:
    filesystem, path = filesystem_of(given)
    if given.startswith(("http://", "https://")) and "::" not in given:
        from shoalwork.tables.sources.web import web_filesystem

        return web_filesystem(path), path
    return filesystem, path


def files_in_archive(filesystem: Any, shown: str) -> list[InputFile]:
    found = dict(_walk(filesystem, "", "", ()))
    if set(found.values()) & set(_TABLES):
        raise InputError(f"{shown} holds a Delta Lake or Iceberg table. Unpack it, and name the table's folder.")
    if len(found) == 1:
        return [_input_file(filesystem, path, "", _format_of_one(filesystem, path)) for path in found]
    return _tables_among(filesystem, found, "", shown, is_folder=True)


def roots_of(given: str) -> list[Path]:
    """The files and folders that `given` names."""
    filesystem, path = filesystem_of(given)
    return [InputFile(filesystem, match, "", None).place for match in retried(_matches)(filesystem, path)]


def _matches(filesystem: Any, path: str) -> list[str]:
    return [path] if filesystem.exists(path) else filesystem.glob(path) if has_magic(path) else []


def _fixed_part(path: str) -> str:
    """The folders of `path` that come before any wildcard."""
    return path[: re.split(r"[*?\[]", path)[0].rfind("/") + 1] if has_magic(path) else path


def _parts(file: InputFile, options: ReadOptions) -> list[InputFile]:
    if file.format in ("parquet", "csv"):  # spares importing their readers
        return [file]
    reader = reader_of(file.format)
    with reader.explaining(file):
        parts = reader.parts(file, options)
    if file.format == "zip":
        return [part for member in parts for part in _parts(member, options)]
    return [replace(part, partition=file.partition | part.partition) for part in parts]


def _walk(filesystem: Any, path: str, root: str, above: tuple[str, ...]) -> Iterator[tuple[str, str | None]]:
    """Each file, and each folder that is a table with its format. It enters linked folders, but not scratch ones."""
    names = path[len(root) :].split("/")
    if any((name.startswith((".", "_", "~$")) and "=" not in name) or name.endswith("_$folder$") for name in names):
        if (
            names[-1].startswith("_")
            and _format_by_suffix(path)
            and not any(own[:1] in "._" for own in names[:-1] if own)
        ):
            current_progress().warn(f"Not read, as its name starts with '_': {name_of(filesystem, path)}.")
        return
    if not filesystem.isdir(path):
        yield path, None
    elif (identity := _identity(filesystem, path)) not in above:
        entries = [entry.rstrip("/") for entry in filesystem.ls(path, detail=False)]
        if format_ := table_format(filesystem, path, entries):
            yield path, format_
            return
        for entry in entries:
            if entry != path:
                yield from _walk(filesystem, entry, root, (*above, identity))


def _identity(filesystem: Any, path: str) -> str:
    return os.path.realpath(path) if isinstance(filesystem, LocalFileSystem) else path


def _tables_among(
    filesystem: Any, found: dict[str, str | None], root: str, shown: str, is_folder: bool
) -> list[InputFile]:
    formats = {path: found[path] or _format_of(filesystem, path) for path in _each_once(filesystem, list(found))}
    formats = {path: own for path, own in formats.items() if own or not _PAPERWORK.fullmatch(_name(path))}
    if not any(formats.values()):
        formats = {path: _format_by_suffix(path, vague=True) for path in formats}
    # A zipped CSV file goes with the plain ones.
    kinds = {path: _format_by_suffix(path.removesuffix(".zip")) or own for path, own in formats.items() if own}
    if not (wanted := set(kinds.values())):
        raise InputError(
            f"{shown} holds no file of a known format ({TITLES}). Check the path, or name the file itself."
        )
    if is_folder:
        # Beside Parquet or CSV files, a workbook or an array is more often their description than more rows.
        wanted = wanted & {"parquet", "csv", *_TABLES} or wanted
        if len(wanted) > 1:
            titles = " and ".join(FORMATS[own].title for own in FORMATS if own in wanted)
            example = next(own.suffixes[0] for name, own in FORMATS.items() if name in wanted and own.suffixes)
            raise InputError(
                f"{shown} holds both {titles} files, which may be copies of each other. "
                f"Name the ones to read, as in '{shown.rstrip('/')}/*{example}'."
            )
    if others := [path[len(root) :].lstrip("/") for path in formats if kinds.get(path) not in wanted]:
        current_progress().warn(
            f"Not read: {counted(len(others), 'file')} of another format in {shown}: {listing(others, 5)}. "
            "Name any that hold rows of this table as further inputs."
        )
    return [_input_file(filesystem, path, root, str(formats[path])) for path in kinds if kinds[path] in wanted]


def _each_once(filesystem: Any, paths: list[str]) -> list[str]:
    """In natural order, without the second way to a file that a link such as `latest` gives."""
    real = {path: _identity(filesystem, path) for path in sorted(paths, key=natural_order)}
    if len(set(real.values())) == len(real):
        return list(real)
    first: dict[str, str] = {}
    for path in sorted(real, key=lambda path: _links_in(filesystem, path)):
        first.setdefault(real[path], path)
    links = [path for path in real if first[real[path]] != path]
    current_progress().warn(f"Not read, as links to files that are read already: {listing(links, 3)}.")
    return [path for path in real if first[real[path]] == path]


def _links_in(filesystem: Any, path: str) -> int:
    is_local = isinstance(filesystem, LocalFileSystem)
    return sum(own.is_symlink() for own in (Path(path), *Path(path).parents)) if is_local else 0


def _input_file(filesystem: Any, path: str, root: str, format_: str) -> InputFile:
    is_folder = format_ in _TABLES and not path.endswith(".json")
    pairs = (
        folder.split("=", 1) for folder in path[len(root) :].split("/")[: None if is_folder else -1] if "=" in folder
    )
    partition = {unquote(key): None if value == _NULL_PARTITION else unquote(value) for key, value in pairs}
    if is_folder:
        return InputFile(filesystem, path, name := name_of(filesystem, path), name, partition, format_)
    return listed_file(filesystem, path, format_, partition=partition)


def _name(path: str) -> str:
    return (path.split("?")[0] if "://" in path else path).rpartition("/")[2].lower()


def _format_by_suffix(path: str, vague: bool = False) -> str | None:
    name = _COMPRESSED_TEXT.sub("", _name(path))
    suffixes = {format_: own.vague_suffixes if vague else own.suffixes for format_, own in FORMATS.items()}
    return next((format_ for format_, own in suffixes.items() if name.endswith(own)), None)


def _format_by_signature(filesystem: Any, path: str) -> str | None:
    with filesystem.open(path, "rb", block_size=8) as file:
        start = file.read(8)
    return next(
        (format_ for format_, own in FORMATS.items() if own.signature and start.startswith(own.signature)), None
    )


def _format_of(filesystem: Any, path: str) -> str | None:
    # Hive gives its files no suffix.
    return _format_by_suffix(path) or ("parquet" if _format_by_signature(filesystem, path) == "parquet" else None)


def _format_of_one(filesystem: Any, path: str) -> str:
    """A file that was named alone is a table, whatever it is called."""
    named = _format_by_suffix(path)
    if named not in (None, "csv"):
        return named
    return _format_by_signature(filesystem, path) or named or _format_by_suffix(path, vague=True) or "csv"
