"""A text file as plain UTF-8 on this machine, which is what DuckDB reads."""

import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import IO, Any

import charset_normalizer
import pyarrow as pa
from fsspec.compression import compr

from shoalwork.engine.places import without_credentials
from shoalwork.engine.retrying import retried
from shoalwork.errors import InputError, is_disk_full
from shoalwork.tables.files import InputFile

END_MARK = "(end of file)"
"""A last line, whose absence shows that DuckDB has dropped what follows a quote that is never closed."""

_CHUNK = 2**20
# Scoring a table as if it were prose misreads even UTF-8, so the first encoding that decodes the bytes wins.
_DETECTION: dict[str, Any] = {"cp_isolation": ["utf_8", "utf_16", "cp1252"], "steps": 1, "chunk_size": 1}
_NOT_WESTERN = re.compile(rb"[\x81-\xff]{4}|\0.\0.\0")


@retried
def write_as_utf8(file: InputFile, target: Path, encoding: str | None, most_chunks: int | None) -> bool:
    """Decompress and decode `file`, with every line ending as a line feed. Say whether all of it was written."""
    try:
        encoding = encoding or _encoding_of(file, most_chunks)
        with _opened(file) as source, target.open("w", encoding="utf-8", newline="") as copy:
            text = io.TextIOWrapper(source, encoding)
            copy.write(text.read(1).removeprefix("\ufeff"))
            copy.writelines(islice(iter(lambda: text.read(_CHUNK), ""), most_chunks))
            copy.write(f"{text.readline()}\n{END_MARK}\n")
            file.require_unchanged()
            return not text.read(1)
    except (UnicodeError, LookupError) as error:
        raise InputError(f"Cannot decode {file.name}: {error}. Save it as UTF-8, or name its --encoding.") from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        if is_disk_full(error):
            raise
        raise InputError(f"Cannot read {file.name}: {without_credentials(str(error))}.") from None


def _encoding_of(file: InputFile, most_chunks: int | None) -> str:
    with _opened(file) as source:
        chunks = islice(iter(lambda: source.read(_CHUNK) + source.readline(_CHUNK), b""), most_chunks)
        sample = next((chunk for chunk in chunks if not chunk.isascii()), b"")
    # In UTF-16, a line feed is only half of its character.
    sample = sample[: len(sample) // 2 * 2] if b"\0" in sample and len(sample) > _CHUNK else sample
    match = charset_normalizer.from_bytes(sample, **_DETECTION).best()
    if match is None or (match.encoding == "cp1252" and _NOT_WESTERN.search(sample)):
        raise UnicodeError("it is not UTF-8, UTF-16 with a byte-order mark, or Western Windows text")
    return match.encoding


@contextmanager
def _opened(file: InputFile) -> Iterator[IO[bytes]]:
    suffix = PurePosixPath(file.name.lower()).suffix
    with file.filesystem.open(file.path, "rb") as stored:
        if suffix == ".zst":
            yield io.BufferedReader(pa.input_stream(stored, "zstd"))
        elif codec := {".gz": "gzip", ".bz2": "bz2", ".xz": "xz", ".zip": "zip"}.get(suffix):
            yield compr[codec](stored, mode="rb")
        else:
            yield io.BufferedReader(stored)
