"""Decoding a huge row group once, into a scratch file for each of its parts.

Parquet can be decoded only from the start of a row group, so each part would else decode all the rows before it.
"""

import shutil
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import pyarrow as pa

from shoalwork.engine.blocks import Blocks
from shoalwork.engine.dask_backend.blocks import from_recipes
from shoalwork.engine.filesystem import is_remote
from shoalwork.tables.parquet.column_chunks import chunks_of
from shoalwork.tables.parquet.reader import FileSlice, stored_batches
from shoalwork.tables.sources.staging import whole_file
from shoalwork.tables.table import BlockSpec, Table

# Decoding half of a group twice is quicker than copying it.
_FEWEST_PARTS = 3


def with_copies(table: Table, spans: Sequence[BlockSpec], in_bands: bool) -> Blocks[BlockSpec]:
    """The spans as blocks. One that is a part of a huge row group waits for a task that copies that group."""
    blocks = from_recipes(spans, [span.n_rows for span in spans])
    groups = _huge_groups(spans)
    if not groups or table.scratch is None or not _has_room(table, table.scratch, groups):
        return blocks
    copies = from_recipes(groups, [0] * len(groups)).map(_copy_group, table.scratch, uuid.uuid4().hex, in_bands)
    places = {id(part): (group, slot) for group, parts in enumerate(groups) for slot, part in enumerate(parts)}
    wanted = [[places[id(piece)] for piece in span.slices if id(piece) in places] for span in spans]
    return blocks.zip(copies.select(wanted)).map(_using_copies)


def _huge_groups(spans: Sequence[BlockSpec]) -> list[list[FileSlice]]:
    """The parts of each."""
    groups: list[list[FileSlice]] = []
    for piece in (piece for span in spans for piece in span.slices if piece.is_part and piece.paths):
        if not piece.skip:
            groups.append([])
        groups[-1].append(piece)
    return [parts for parts in groups if len(parts) >= _FEWEST_PARTS]


def _has_room(table: Table, scratch: Path, groups: list[list[FileSlice]]) -> bool:
    footers = {id(footer.file): footer for footer in table.footers}
    size = sum(
        chunks_of(footers[id(first.file)].metadata, first.stored(first.paths)).least_bytes(first.groups[0])
        for first, *_ in groups
    )
    return bool(is_remote(scratch)) or 2 * size < shutil.disk_usage(scratch).free


def _copy_group(parts: list[FileSlice], scratch: Path, token: str, in_bands: bool) -> list[FileSlice]:
    """Return the parts with their copies, which only the first pass makes."""
    if not (is_remote(scratch) or scratch.exists()):  # the folder of `read_parquet` is on another machine
        return parts
    stem = f"{token}-{uuid.uuid5(uuid.NAMESPACE_URL, f'{parts[0].file.path} {parts[0].first_row}').hex}"
    if not (done := scratch / f"{stem}.bands").exists():
        for (band, at), placed in groupby(_batches_by_part(parts, in_bands), itemgetter(0)):
            first = next(batches := map(itemgetter(1), placed))
            path = scratch / f"{stem}-{at}-{band}.arrows"
            with whole_file(path, scratch) as file, pa.ipc.new_stream(file, first.schema) as writer:
                for batch in chain([first], batches):
                    writer.write_batch(batch)
        with whole_file(done, scratch) as file:
            file.write(b"%d" % (band + 1))
    bands = range(int(done.read_bytes()))
    return [
        replace(part, copies=tuple(scratch / f"{stem}-{at}-{band}.arrows" for band in bands))
        for at, part in enumerate(parts)
    ]


def _batches_by_part(parts: list[FileSlice], in_bands: bool) -> Iterator[tuple[tuple[int, int], Any]]:
    """Each batch after the numbers of its band and its part."""
    whole, band = replace(parts[0], n_rows=sum(part.n_rows for part in parts)), -1
    for done, batch in stored_batches(whole, whole.stored(whole.paths), parts[0].n_rows, in_bands=in_bands):
        band += not done
        for at, part in enumerate(parts):
            first, stop = max(part.skip - done, 0), min(part.skip + part.n_rows - done, len(batch))
            if first < stop:
                yield (band, at), batch.slice(first, stop - first)


def _using_copies(pair: tuple[BlockSpec, list[FileSlice]]) -> BlockSpec:
    span, copied = pair
    by_place = {(part.file.path, part.first_row): part for part in copied}
    return replace(span, slices=tuple(by_place.get((own.file.path, own.first_row), own) for own in span.slices))
