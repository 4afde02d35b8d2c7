"""A text file as plain UTF-8 on this machine, which is what DuckDB reads."""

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
from shoalwork.tables.formats import TITLES
from shoalwork.tables.options import ReadOptions
from shoalwork.tables.sources.files import InputFile

_CHUNK, _SAMPLE, _PREVIEW_CHARACTERS = 2**20, 2**16, 2**22
# Among all encodings, a table's few words are too little to go by.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]
_GARBLED = re.compile(rb"[\x81-\xff]{4}")


@retried
def write_as_utf8(file: InputFile, target: Path, options: ReadOptions, may_stop_early: bool) -> bool:
    """Decompress and decode `file`, with every line ending as a line feed. Say whether all of it was written."""
    try:
        encoding = options.encoding or _encoding_of(file, options)
        with _opened(file) as source, target.open("w", encoding="utf-8", newline="") as copy:
            text = io.TextIOWrapper(source, encoding)
            copy.write(text.read(_PREVIEW_CHARACTERS).removeprefix("\ufeff"))
            copy.writelines([text.readline()] if may_stop_early else iter(lambda: text.read(_CHUNK), ""))
            file.require_unchanged()
            return not text.read(1)
    except (UnicodeError, LookupError) as error:
        raise InputError(f"Cannot decode {file.name}: {error}. Save it as UTF-8, or name its --encoding.") from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        if is_disk_full(error):
            raise
        raise InputError(f"Cannot read {file.name}: {without_credentials(str(error))}.") from None


def _encoding_of(file: InputFile, options: ReadOptions) -> str:
    with _opened(file) as source:
        chunks = iter(lambda: source.read(_SAMPLE) + source.readline(_SAMPLE), b"")
        start = next(chunks, b"")
        sample = (
            start if not start.isascii() or b"\0" in start else next((own for own in chunks if not own.isascii()), b"")
        )
    encoding = chardet.detect(sample, include_encodings=_ENCODINGS, compat_names=False)["encoding"]
    if encoding is None:
        raise UnicodeError(f"it is not text with a known encoding, nor of a known format ({TITLES})")
    if encoding == "cp1252" and not options.learnt.encoding and _GARBLED.search(sample):
        raise UnicodeError("it is not UTF-8, UTF-16 with a byte-order mark, or Western Windows text")
    return options.learnt.encoding or encoding if encoding == "cp1252" else encoding


@contextmanager
def _opened(file: InputFile) -> Iterator[IO[bytes]]:
    suffix = PurePosixPath(file.path.partition("?")[0].lower()).suffix
    with file.filesystem.open(file.path, "rb") as stored:
        if suffix == ".zst":
            yield io.BufferedReader(pa.input_stream(stored, "zstd"))
        elif codec := {".gz": "gzip", ".bz2": "bz2", ".xz": "xz"}.get(suffix):
            yield compr[codec](stored, mode="rb")
        else:
            yield io.BufferedReader(stored)
