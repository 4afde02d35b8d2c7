"""Converting the middle of a large text file on the workers, in pieces that are cut at line feeds.

The file's head and tail take the careful route, which finds titles, headers and totals. A piece is accepted only if it
is plain: one full row on each line, and nothing in its cells that a message would have to point to.
"""

import codecs
import copy
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from shoalwork.engine.dask_backend.blocks import from_recipes
from shoalwork.errors import InputError
from shoalwork.kernels.arrays import Array
from shoalwork.tables.csv.cells import TextFile, drop_repeated_header, nonempty_indices
from shoalwork.tables.csv.dialect import MAX_LINE_LENGTH, Dialect
from shoalwork.tables.csv.layout import Row
from shoalwork.tables.parsing.parsers import all_match, trim_cells
from shoalwork.tables.parsing.rows import column_sum
from shoalwork.tables.parsing.tokens import MISSING_TOKENS
from shoalwork.tables.parsing.type_inference import TextColumn
from shoalwork.tables.sources.files import InputFile
from shoalwork.tables.sources.staging import write_table

_MIN_FILE_BYTES, _HEAD_BYTES, _TAIL_BYTES = 2**23, 2**20, 2**16
_PIECE_BYTES_RANGE, _PREFERRED_PIECES = (2**21, 2**25), 64


@dataclass(frozen=True)
class Piece:
    """A converted piece, and what its cells have shown."""

    path: Path
    n_rows: int
    sums: list[float]
    columns: list[TextColumn]
    """Copies of the columns, which have now seen this piece too."""


def cut_points(file: InputFile) -> list[int]:
    """Return the byte offsets of the lines at which the head and each piece end, or none for a small file."""
    if file.needs_scratch_copy or (size := file.filesystem.size(file.path)) < _MIN_FILE_BYTES:
        return []
    step = int(np.clip(size // _PREFERRED_PIECES, *_PIECE_BYTES_RANGE))
    targets = np.linspace(_HEAD_BYTES, size - _TAIL_BYTES, max(2, size // step)).astype(int).tolist()
    with file.filesystem.open(file.path, "rb", block_size=_TAIL_BYTES) as source:
        lines = [(source.seek(target), source.readline()) for target in targets]
    cuts = [target + len(line) for target, (_, line) in zip(targets, lines, strict=True)]
    return cuts if all(len(line) < _TAIL_BYTES / 2 for _, line in lines) else []


def convert_pieces(
    file: InputFile, cuts: Sequence[int], head: TextFile, columns: list[TextColumn], names: dict[int, str], stem: Path
) -> list[Piece] | None:
    """Write the columns with the indices in `names` to a file for each piece. Return None if any is not plain."""
    recipes = [(stem.with_name(f"{stem.stem}-{index}.parquet"), *span) for index, span in enumerate(pairwise(cuts))]
    pieces = (
        from_recipes(recipes, [0] * len(recipes))
        .map(_convert, file, head.dialect, head.header_row, columns, names)
        .collect()
    )
    return [piece for piece in pieces if piece] if all(pieces) else None


def _convert(
    recipe: tuple[Path, int, int],
    file: InputFile,
    dialect: Dialect,
    header: Row,
    columns: list[TextColumn],
    names: dict[int, str],
) -> Piece | None:
    path, start, stop = recipe
    try:
        with pa.input_stream(file.open(), compression=None) as source:
            source.seek(start)
            text = source.read_buffer(stop - start)  # from Arrow's pool, which spares the page faults
        file.require_unchanged()
    except OSError, InputError:  # the workers need not see what the driver does
        return None
    types, characters = [column.plain_type for column in columns], np.frombuffer(text, np.uint8)
    if not _is_well_formed(characters, dialect):
        return None
    if pa.int64() in types and _count(characters, "x") + _count(characters, "X"):  # Arrow takes 0x1F for an integer
        types = [None if type_ == pa.int64() else type_ for type_ in types]
    if not ((arrays := _split(text, dialect, types)) and any(types)):
        arrays = arrays or _split(text, dialect, types := [None] * len(types))
        arrays = arrays and drop_repeated_header(arrays, header)  # so that the rows fall short of the lines
    if not arrays or len(nonempty_indices(arrays)) != _count(characters, "\n"):
        return None
    seen = copy.deepcopy(columns)
    values = [
        array if type_ else column.parse(array, file.name, 0)
        for array, type_, column in zip(arrays, types, seen, strict=True)
    ]
    write_table(path, pa.table([values[index] for index in names], list(names.values())))
    return Piece(path, len(values[0]), list(map(column_sum, seen, values, strict=True)), seen)


def _is_well_formed(characters: Array, dialect: Dialect) -> bool:
    """Whether quotes only enclose whole cells of one line, and so on. Arrow and DuckDB differ on anything else."""
    if characters[:3].tobytes() == codecs.BOM_UTF8:
        return False
    if not any(_count(characters, character) for character in "\r" + dialect.quote):
        return True
    delimiter, quote = (rf"\x{ord(character):02x}" for character in (dialect.delimiter, dialect.quote or "\r"))
    cell = rf"[^{quote}{delimiter}\r\n]*" + rf"|{quote}(?:[^{quote}\r\n]|{quote}{quote})*{quote}" * bool(dialect.quote)
    offsets = pa.py_buffer(np.array([0, len(characters)], np.int32))
    whole = pa.Array.from_buffers(pa.binary(), 1, [None, offsets, pa.py_buffer(characters)])
    return all_match(whole, rf"^(?:(?:{cell})(?:{delimiter}|\r?\n))*$")


def _count(characters: Array, character: str) -> int:
    chunks = (characters[start : start + _HEAD_BYTES] for start in range(0, len(characters), _HEAD_BYTES))
    return sum(int(np.count_nonzero(chunk == ord(character))) for chunk in chunks)


def _split(text: Any, dialect: Dialect, types: Sequence[Any]) -> list[Any] | None:
    """Return an array of its type for each column, or of trimmed cells where that is None. Return None on any doubt."""
    keys = list(map(str, range(len(types))))
    try:
        table = pa.csv.read_csv(
            pa.BufferReader(text),
            pa.csv.ReadOptions(use_threads=False, block_size=MAX_LINE_LENGTH // 4, column_names=keys),
            pa.csv.ParseOptions(
                delimiter=dialect.delimiter, quote_char=dialect.quote or False, ignore_empty_lines=False
            ),
            pa.csv.ConvertOptions(
                column_types={key: type_ or pa.string() for key, type_ in zip(keys, types, strict=True)},
                null_values=list(MISSING_TOKENS),
            ),
        )
    except pa.ArrowInvalid:
        return None
    arrays = [column.combine_chunks() for column in table.columns]
    return [array if type_ else trim_cells(array) for array, type_ in zip(arrays, types, strict=True)]
