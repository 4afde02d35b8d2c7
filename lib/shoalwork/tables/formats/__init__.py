"""The formats that can be read. Each has a module here, with a `Reader` that is imported only when needed."""

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

from shoalwork.errors import InputError

if TYPE_CHECKING:
    from shoalwork.tables.formats.base import BaseReader


@dataclass(frozen=True)
class Format:
    title: str
    suffixes: tuple[str, ...] = ()
    vague_suffixes: tuple[str, ...] = ()
    """Shared with files that are no tables, so they count only in a folder that holds no other table."""
    signature: bytes | None = None
    extra: str | None = None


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
TITLES = ", ".join(own.title for own in FORMATS.values())


def reader_of(format_: str) -> BaseReader:
    own = FORMATS[format_]
    try:
        reader: BaseReader = import_module(f"shoalwork.tables.formats.{format_}").Reader()
    except ModuleNotFoundError as error:
        if not own.extra:
            raise
        raise InputError(
            f"Reading {own.title} needs the package {error.name}. Install Shoalwork with its extra '{own.extra}' or "
            f"'all', as in: pip install '.[{own.extra}]'"
        ) from None
    return reader
