"""Copying a text file to local disk as uncompressed UTF-8, which is what DuckDB reads."""

import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO

import chardet
import pyarrow as pa
from fsspec.compression import compr

from shoalwork.engine.retrying import retried
from shoalwork.errors import InputError, is_disk_full, without_credentials
from shoalwork.tables.formats import FORMAT_TITLES
from shoalwork.tables.options import ReadOptions
from shoalwork.tables.sources.files import InputFile

_CHUNK_CHARACTERS, _SAMPLE_BYTES, _PREVIEW_CHARACTERS = 2**20, 2**16, 2**22
# The candidates are limited because a table has too few words to choose among all encodings.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]
_GARBLED = re.compile(rb"[\x81-\xff]{4}")
"""Four non-ASCII bytes in a row are unlikely in Western text, so they rule out cp1252."""


@retried
def write_as_utf8(file: InputFile, target: Path, options: ReadOptions, may_stop_early: bool) -> bool:
    """Decompress and decode `file` into `target`, with every line ending in a line feed.

    With `may_stop_early`, only the first few megabytes are copied. Returns whether the whole file was written.
    """
    try:
        encoding = options.encoding or _detect_encoding(file, options)
        with _open_decompressed(file) as source, target.open("w", encoding="utf-8", newline="") as copy:
            text = io.TextIOWrapper(source, encoding)
            copy.write(text.read(_PREVIEW_CHARACTERS).removeprefix("\ufeff"))
            copy.writelines([text.readline()] if may_stop_early else iter(lambda: text.read(_CHUNK_CHARACTERS), ""))
            file.require_unchanged()
            return not text.read(1)
    except (UnicodeError, LookupError) as error:
        raise InputError(f"Cannot decode {file.name}: {error}. Save it as UTF-8, or name its --encoding.") from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        if is_disk_full(error):
            raise
        raise InputError(f"Cannot read {file.name}: {without_credentials(str(error))}.") from None


def write_span(file: InputFile, target: Path, start: int, stop: int | None) -> None:
    """Copy some bytes of a file to `target` as `write_as_utf8` would, or raise `UnicodeError` unless they are UTF-8."""
    text = file.filesystem.cat_file(file.path, start, stop).decode("utf-8" if start else "utf-8-sig")
    target.write_text(io.StringIO(text, newline=None).read(), "utf-8", newline="")


def _detect_encoding(file: InputFile, options: ReadOptions) -> str:
    """Detect the encoding from the first chunk that is not plain ASCII. A model's encoding overrides a cp1252 guess."""
    with _open_decompressed(file) as source:
        chunks = iter(lambda: source.read(_SAMPLE_BYTES) + source.readline(_SAMPLE_BYTES), b"")
        first_chunk = next(chunks, b"")
        sample = (
            first_chunk
            if not first_chunk.isascii() or b"\0" in first_chunk
            else next((chunk for chunk in chunks if not chunk.isascii()), b"")
        )
    encoding = chardet.detect(sample, include_encodings=_ENCODINGS, compat_names=False)["encoding"]
    if encoding is None:
        raise UnicodeError(f"it is not text with a known encoding, nor of a known format ({FORMAT_TITLES})")
    if encoding == "cp1252" and not options.learnt.encoding and _GARBLED.search(sample):
        raise UnicodeError("it is not UTF-8, UTF-16 with a byte-order mark, or Western Windows text")
    return options.learnt.encoding or encoding if encoding == "cp1252" else encoding


def codec_of(file: InputFile) -> str | None:
    """Return the compression that the file's suffix names, if any."""
    suffix = PurePosixPath(file.path.partition("?")[0].lower()).suffix
    return {".gz": "gzip", ".bz2": "bz2", ".xz": "xz", ".zst": "zstd"}.get(suffix)


@contextmanager
def _open_decompressed(file: InputFile) -> Iterator[IO[bytes]]:
    """Open `file` for reading bytes, decompressing it if its suffix names a codec."""
    with file.filesystem.open(file.path, "rb") as raw:
        if (codec := codec_of(file)) == "zstd":
            yield io.BufferedReader(pa.input_stream(raw, "zstd"))
        elif codec:
            yield compr[codec](raw, mode="rb")
        else:
            yield io.BufferedReader(raw)
