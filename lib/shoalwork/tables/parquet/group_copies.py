"""Decoding a huge row group once, into a scratch file for each of its parts.

Parquet can be decoded only from the start of a row group, so each part would otherwise decode all the rows before it.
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
from shoalwork.tables.sources.staging import atomic_write
from shoalwork.tables.table import BlockSpec, Table

# Decoding half of a group twice is quicker than copying it.
_MIN_PARTS = 3


def with_copies(table: Table, specs: Sequence[BlockSpec], in_bands: bool) -> Blocks[BlockSpec]:
    """Turn `specs` into lazy blocks, in which the parts of huge row groups point at scratch copies of their rows.

    Such a block waits for one task that copies its whole row group, a band of columns at a time if `in_bands`.
    Nothing is copied if the table has no scratch folder, or that has too little room.
    """
    blocks = from_recipes(specs, [spec.n_rows for spec in specs])
    groups = _huge_groups(specs)
    if not groups or table.scratch is None or not _has_room(table, table.scratch, groups):
        return blocks
    copies = from_recipes(groups, [0] * len(groups)).map(_copy_group, table.scratch, uuid.uuid4().hex, in_bands)
    positions = {id(part): (group, slot) for group, parts in enumerate(groups) for slot, part in enumerate(parts)}
    wanted = [
        [positions[id(file_slice)] for file_slice in spec.slices if id(file_slice) in positions] for spec in specs
    ]
    return blocks.zip(copies.select(wanted)).map(_using_copies)


def _huge_groups(specs: Sequence[BlockSpec]) -> list[list[FileSlice]]:
    """Return the parts of each row group that is split into enough of them to be worth copying."""
    groups: list[list[FileSlice]] = []
    for file_slice in (
        file_slice for spec in specs for file_slice in spec.slices if file_slice.is_part and file_slice.paths
    ):
        if not file_slice.skip:
            groups.append([])
        groups[-1].append(file_slice)
    return [parts for parts in groups if len(parts) >= _MIN_PARTS]


def _has_room(table: Table, scratch: Path, groups: list[list[FileSlice]]) -> bool:
    footers = {id(footer.file): footer for footer in table.footers}
    size = sum(
        chunks_of(footers[id(first.file)].metadata, first.stored_paths(first.paths)).min_decoded_bytes(first.groups[0])
        for first, *_ in groups
    )
    return bool(is_remote(scratch)) or 2 * size < shutil.disk_usage(scratch).free


def _copy_group(parts: list[FileSlice], scratch: Path, token: str, in_bands: bool) -> list[FileSlice]:
    """Copy one row group's parts to scratch, unless an earlier pass has, and return them with `copies` set."""
    if not (is_remote(scratch) or scratch.exists()):  # the folder of `read_parquet` is on another machine
        return parts
    stem = f"{token}-{uuid.uuid5(uuid.NAMESPACE_URL, f'{parts[0].file.path} {parts[0].first_row}').hex}"
    if not (marker := scratch / f"{stem}.bands").exists():
        for (band, part_index), keyed_batches in groupby(_batches_by_part(parts, in_bands), itemgetter(0)):
            first = next(batches := map(itemgetter(1), keyed_batches))
            path = scratch / f"{stem}-{part_index}-{band}.arrows"
            with atomic_write(path, scratch) as file, pa.ipc.new_stream(file, first.schema) as writer:
                for batch in chain([first], batches):
                    writer.write_batch(batch)
        with atomic_write(marker, scratch) as file:
            file.write(b"%d" % (band + 1))
    bands = range(int(marker.read_bytes()))
    return [
        replace(part, copies=tuple(scratch / f"{stem}-{part_index}-{band}.arrows" for band in bands))
        for part_index, part in enumerate(parts)
    ]


def _batches_by_part(parts: list[FileSlice], in_bands: bool) -> Iterator[tuple[tuple[int, int], Any]]:
    """Decode a row group once, yielding ((band index, part index), record batch) pairs."""
    group_slice, band = replace(parts[0], n_rows=sum(part.n_rows for part in parts)), -1
    for offset, batch in stored_batches(
        group_slice, group_slice.stored_paths(group_slice.paths), parts[0].n_rows, in_bands=in_bands
    ):
        band += not offset
        for part_index, part in enumerate(parts):
            first, stop = max(part.skip - offset, 0), min(part.skip + part.n_rows - offset, len(batch))
            if first < stop:
                yield (band, part_index), batch.slice(first, stop - first)


def _using_copies(pair: tuple[BlockSpec, list[FileSlice]]) -> BlockSpec:
    """Replace a spec's slices with those of the same rows that have copies."""
    spec, copied = pair
    by_start = {(part.file.path, part.first_row): part for part in copied}
    return replace(
        spec,
        slices=tuple(
            by_start.get((file_slice.file.path, file_slice.first_row), file_slice) for file_slice in spec.slices
        ),
    )
