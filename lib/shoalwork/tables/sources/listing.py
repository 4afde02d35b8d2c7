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
from shoalwork.errors import InputError, count_with_noun, join_names, without_credentials
from shoalwork.tables.formats import FORMAT_TITLES, FORMATS, load_reader
from shoalwork.tables.options import ReadOptions
from shoalwork.tables.sources.files import InputFile, listed_file, name_of, natural_order
from shoalwork.tables.sources.live_files import table_format
from shoalwork.tables.sources.partitions import PARTITION_FOLDERS

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_COMPRESSED_TEXT = re.compile(r"(?<!\.parquet)\.(gz|bz2|xz|zst)$")
_NON_DATA_FILES = re.compile(
    r"(readme|licen[cs]e|notice|changelog)(\.\w+)?|.*\.(md|pdf|html|crc|names)|thumbs\.db|desktop\.ini"
)
_TABLE_FORMATS = ("delta", "iceberg")


def find_files(given: str, options: ReadOptions) -> list[InputFile]:
    """List the files to read for one path, folder, glob or URL, in natural order.

    Archives, workbooks and Delta Lake or Iceberg tables are expanded into their parts.
    """
    with first_contact(f"open {without_credentials(given)}"):
        return _find_files(given, options)


@retried
def _find_files(given: str, options: ReadOptions) -> list[InputFile]:
    display_name, (filesystem, path) = without_credentials(given), _filesystem_of(given)
    filesystem.invalidate_cache()  # an earlier job in this process may have listed the folder
    if filesystem.isfile(path):
        root = re.sub(rf"{PARTITION_FOLDERS}/[^/]*$", "", path)
        return _expand(_input_file(filesystem, path, root, _format_of_named_file(filesystem, path)), options)
    is_folder = filesystem.isdir(path)
    root = (path if is_folder else _glob_prefix(path)).rstrip("/")
    if not (matches := _matches(filesystem, path)):
        raise InputError(f"Nothing was found at {display_name}. Check the path.")
    candidates = dict(entry for match in matches for entry in _walk(filesystem, match.rstrip("/"), root, ()))
    files = _choose_data_files(filesystem, candidates, root, display_name, is_folder)
    return [part for file in files for part in _expand(file, options)]


def _filesystem_of(given: str) -> tuple[Any, str]:
    filesystem, path = filesystem_of(given)
    if given.startswith(("http://", "https://")) and "::" not in given:
        from shoalwork.tables.sources.web import web_filesystem

        return web_filesystem(path), path
    return filesystem, path


def files_in_archive(filesystem: Any, display_name: str) -> list[InputFile]:
    """List the files to read in an archive that is open as `filesystem`, and that messages call `display_name`."""
    candidates = dict(_walk(filesystem, "", "", ()))
    if set(candidates.values()) & set(_TABLE_FORMATS):
        raise InputError(f"{display_name} holds a Delta Lake or Iceberg table. Unpack it, and name the table's folder.")
    if len(candidates) == 1:
        return [_input_file(filesystem, path, "", _format_of_named_file(filesystem, path)) for path in candidates]
    return _choose_data_files(filesystem, candidates, "", display_name, is_folder=True)


def roots_of(given: str) -> list[Path]:
    """Return the files and folders that a path or glob matches, without entering the folders."""
    filesystem, path = filesystem_of(given)
    return [InputFile(filesystem, match, "", None).location for match in retried(_matches)(filesystem, path)]


def _matches(filesystem: Any, path: str) -> list[str]:
    return [path] if filesystem.exists(path) else filesystem.glob(path) if has_magic(path) else []


def _glob_prefix(path: str) -> str:
    """The folders of `path` that come before any wildcard."""
    return path[: re.split(r"[*?\[]", path)[0].rfind("/") + 1] if has_magic(path) else path


def _expand(file: InputFile, options: ReadOptions) -> list[InputFile]:
    """Expand a file into what it holds: an archive's members, a workbook's sheets or a table's live files."""
    if file.format in ("parquet", "csv"):  # spares importing their readers
        return [file]
    reader = load_reader(file.format)
    with reader.translate_errors(file):
        parts = reader.expand(file, options)
    if file.format == "zip":
        return [part for member in parts for part in _expand(member, options)]
    return [replace(part, partition=file.partition | part.partition) for part in parts]


def _walk(filesystem: Any, path: str, root: str, ancestors: tuple[str, ...]) -> Iterator[tuple[str, str | None]]:
    """Yield (path, None) for each file under `path`, and (path, format) for each folder that is a table.

    It follows links to folders, except to its `ancestors`, and skips hidden and scratch names.
    """
    names = path[len(root) :].split("/")
    if any((name.startswith((".", "_", "~$")) and "=" not in name) or name.endswith("_$folder$") for name in names):
        if (
            names[-1].startswith("_")
            and _format_by_suffix(path)
            and not any(name[:1] in "._" for name in names[:-1] if name)
        ):
            current_progress().warn(f"Not read, as its name starts with '_': {name_of(filesystem, path)}.")
        return
    if not filesystem.isdir(path):
        yield path, None
    elif (real_path := _real_path(filesystem, path)) not in ancestors:
        entries = [entry.rstrip("/") for entry in filesystem.ls(path, detail=False)]
        if format_ := table_format(filesystem, path, entries):
            yield path, format_
            return
        for entry in entries:
            if entry != path:
                yield from _walk(filesystem, entry, root, (*ancestors, real_path))


def _real_path(filesystem: Any, path: str) -> str:
    return os.path.realpath(path) if isinstance(filesystem, LocalFileSystem) else path


def _choose_data_files(
    filesystem: Any, candidates: dict[str, str | None], root: str, display_name: str, is_folder: bool
) -> list[InputFile]:
    """Choose the files that hold rows from what `_walk` found, and warn of those of other formats."""
    formats = {
        path: candidates[path] or _format_of(filesystem, path)
        for path in _without_duplicates(filesystem, list(candidates))
    }
    formats = {
        path: format_
        for path, format_ in formats.items()
        if format_ or not _NON_DATA_FILES.fullmatch(_lowercase_name(path))
    }
    if not any(formats.values()):
        formats = {path: _format_by_suffix(path, vague=True) for path in formats}
    # A zipped CSV file goes with the plain ones.
    kinds = {
        path: _format_by_suffix(path.removesuffix(".zip")) or format_ for path, format_ in formats.items() if format_
    }
    if not (wanted := set(kinds.values())):
        raise InputError(
            f"{display_name} holds no file of a known format ({FORMAT_TITLES}). Check the path, or name the file "
            "itself."
        )
    if is_folder:
        # Beside Parquet or CSV files, a workbook or an array is more often their description than more rows.
        wanted = wanted & {"parquet", "csv", *_TABLE_FORMATS} or wanted
        if len(wanted) > 1:
            titles = " and ".join(FORMATS[name].title for name in FORMATS if name in wanted)
            example = next(spec.suffixes[0] for name, spec in FORMATS.items() if name in wanted and spec.suffixes)
            raise InputError(
                f"{display_name} holds both {titles} files, which may be copies of each other. "
                f"Name the ones to read, as in '{display_name.rstrip('/')}/*{example}'."
            )
    if others := [path[len(root) :].lstrip("/") for path in formats if kinds.get(path) not in wanted]:
        current_progress().warn(
            f"Not read: {count_with_noun(len(others), 'file')} of another format in {display_name}: "
            f"{join_names(others, 5)}. Name any that hold rows of this table as further inputs."
        )
    return [_input_file(filesystem, path, root, str(formats[path])) for path in kinds if kinds[path] in wanted]


def _without_duplicates(filesystem: Any, paths: list[str]) -> list[str]:
    """Sort paths in natural order, dropping second routes to a file, as a link such as `latest` gives."""
    real = {path: _real_path(filesystem, path) for path in sorted(paths, key=natural_order)}
    if len(set(real.values())) == len(real):
        return list(real)
    first: dict[str, str] = {}
    for path in sorted(real, key=lambda path: _count_symlinks(filesystem, path)):
        first.setdefault(real[path], path)
    links = [path for path in real if first[real[path]] != path]
    current_progress().warn(f"Not read, as links to files that are read already: {join_names(links, 3)}.")
    return [path for path in real if first[real[path]] == path]


def _count_symlinks(filesystem: Any, path: str) -> int:
    is_local = isinstance(filesystem, LocalFileSystem)
    return sum(step.is_symlink() for step in (Path(path), *Path(path).parents)) if is_local else 0


def _input_file(filesystem: Any, path: str, root: str, format_: str) -> InputFile:
    """Make a file's record, with partition keys from the `key=value` folders below `root`."""
    is_folder = format_ in _TABLE_FORMATS and not path.endswith(".json")
    pairs = (
        folder.split("=", 1) for folder in path[len(root) :].split("/")[: None if is_folder else -1] if "=" in folder
    )
    partition = {unquote(key): None if value == _NULL_PARTITION else unquote(value) for key, value in pairs}
    if is_folder:
        return InputFile(filesystem, path, name := name_of(filesystem, path), name, partition, format_)
    return listed_file(filesystem, path, format_, partition=partition)


def _lowercase_name(path: str) -> str:
    return (path.split("?")[0] if "://" in path else path).rpartition("/")[2].lower()


def _format_by_suffix(path: str, vague: bool = False) -> str | None:
    name = _COMPRESSED_TEXT.sub("", _lowercase_name(path))
    suffixes = {format_: spec.ambiguous_suffixes if vague else spec.suffixes for format_, spec in FORMATS.items()}
    return next((format_ for format_, endings in suffixes.items() if name.endswith(endings)), None)


def _format_by_signature(filesystem: Any, path: str) -> str | None:
    with filesystem.open(path, "rb", block_size=8) as file:
        start = file.read(8)
    return next(
        (format_ for format_, spec in FORMATS.items() if spec.signature and start.startswith(spec.signature)), None
    )


def _format_of(filesystem: Any, path: str) -> str | None:
    """Detect the format of a file that was found in a folder or by a glob; None if it is unknown."""
    # Hive gives its files no suffix.
    return _format_by_suffix(path) or ("parquet" if _format_by_signature(filesystem, path) == "parquet" else None)


def _format_of_named_file(filesystem: Any, path: str) -> str:
    """Detect the format of a file that was named alone. It is a table whatever it is called, by default CSV."""
    named = _format_by_suffix(path)
    if named not in (None, "csv"):
        return named
    return _format_by_signature(filesystem, path) or named or _format_by_suffix(path, vague=True) or "csv"
