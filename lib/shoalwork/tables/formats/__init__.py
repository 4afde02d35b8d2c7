"""The registry of input formats. Each has a module here, with a `Reader` that is imported only when needed."""

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

from shoalwork.errors import InputError

if TYPE_CHECKING:
    from shoalwork.tables.formats.base import BaseReader


@dataclass(frozen=True)
class Format:
    """How to recognize a file format, and what reading it requires."""

    title: str
    """The format's name in messages."""
    suffixes: tuple[str, ...] = ()
    ambiguous_suffixes: tuple[str, ...] = ()
    """Suffixes that other kinds of file have too, so they count only in a folder that holds no other table."""
    signature: bytes | None = None
    """The magic bytes at the start of a file."""
    extra: str | None = None
    """The optional extra of the package that installs the format's library."""


FORMATS = {
    "parquet": Format("Parquet", (".parquet", ".parq", ".pq"), signature=b"PAR1"),
    "csv": Format("CSV", (".csv", ".tsv", ".tab"), (".txt", ".data", ".dat", ".psv")),
    "jsonl": Format("JSON Lines", (".jsonl", ".ndjson"), (".json",)),
    "arrow": Format("Arrow", (".arrow", ".arrows", ".feather", ".ipc"), signature=b"ARROW1"),
    "npy": Format("NumPy", (".npy",), signature=b"\x93NUMPY"),
    "excel": Format("Excel", (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), extra="excel"),
    "zip": Format("zip", (".zip",), signature=b"PK\x03\x04"),
    "delta": Format("Delta Lake", extra="delta"),
    "iceberg": Format("Iceberg", (".metadata.json",), extra="iceberg"),
}
FORMAT_TITLES = ", ".join(format_.title for format_ in FORMATS.values())


def load_reader(format_: str) -> BaseReader:
    """Import and return the reader for a key of `FORMATS`. If its library is missing, name the extra to install."""
    entry = FORMATS[format_]
    try:
        reader: BaseReader = import_module(f"shoalwork.tables.formats.{format_}").Reader()
    except ModuleNotFoundError as error:
        if not entry.extra:
            raise
        raise InputError(
            f"Reading {entry.title} needs the package {error.name}. Install Shoalwork with its extra "
            f"'{entry.extra}' or 'all', as in: pip install '.[{entry.extra}]'"
        ) from None
    return reader
