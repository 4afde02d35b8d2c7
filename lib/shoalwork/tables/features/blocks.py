"""Reading a table lazily as blocks of its feature matrix, or as a stream of batches."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks, starts_of
from shoalwork.engine.dask_backend.blocks import from_recipes
from shoalwork.engine.retrying import retried
from shoalwork.errors import InputError
from shoalwork.tables.arrow.batch import Batch
from shoalwork.tables.arrow.types import MAX_ENCODED_COLUMNS
from shoalwork.tables.features.encoding import Encoding
from shoalwork.tables.parquet.group_copies import with_copies
from shoalwork.tables.parquet.reader import FileSlice, read_batches
from shoalwork.tables.sources.partitions import partition_array
from shoalwork.tables.table import MAX_BLOCK_ROWS, BlockSpec, Table

_MAX_PREVIEW_VALUES = 2**24
_MAX_VALUES_IN_PROCESS = 2**20
_BATCH_VALUES = 2**23
_MAX_TREE_BYTES = 2**26


def matrix_dtype(table: Table, encoding: Encoding) -> np.dtype[Any]:
    """Return float32 if that holds the table's features exactly, and otherwise float64."""
    return encoding.dtype_for({name: column.types for name, column in table.columns.items()})


def require_encodable(table: Table, encoding: Encoding) -> None:
    """Raise `InputError` unless the table has every feature's column, readable and of a suitable type."""
    for feature in encoding.features:
        if (column := table.columns.get(feature.name)) and (feature.kind != "category" or column.is_repeated):
            column.require_readable()
    encoding.require_inputs({name: column.types for name, column in table.columns.items()})


def block_row_limit(encoding: Encoding, uses_trees: bool) -> int:
    """Return the most rows that a block may have.

    `uses_trees` is for methods that search for neighbours. Their trees hold a block twice more, and in float64, so
    their blocks are smaller.
    """
    return (
        max(1, min(MAX_BLOCK_ROWS, _MAX_TREE_BYTES // (8 * encoding.n_columns + 32))) if uses_trees else MAX_BLOCK_ROWS
    )


def feature_block_specs(
    table: Table,
    encoding: Encoding,
    dtype: np.dtype[Any],
    names: Sequence[str],
    max_rows: int = MAX_BLOCK_ROWS,
    in_bands: bool = False,
) -> Blocks[BlockSpec]:
    """Return specs for reading the columns `names`, with the same rows in each block as `feature_blocks` gives.

    `in_bands` lets huge row groups be copied a few columns at a time, if the reader of the blocks can take that.
    """
    specs = table.block_specs(names, encoding.n_columns * dtype.itemsize, len(encoding.inputs), max_rows)
    return with_copies(table, specs, in_bands)


def feature_blocks(
    table: Table, encoding: Encoding, dtype: np.dtype[Any], max_rows: int = MAX_BLOCK_ROWS
) -> Blocks[Block]:
    """Return the table's feature matrix as lazy blocks, each of shape `(n_block_rows, encoding.n_columns)`.

    The values are not yet scaled, and missing ones are NaN.
    """
    if encoding.n_columns > MAX_ENCODED_COLUMNS:
        raise InputError(
            f"The features make {encoding.n_columns:,} columns, over the limit of {MAX_ENCODED_COLUMNS:,}. "
            "Choose fewer with --columns."
        )
    return feature_block_specs(table, encoding, dtype, encoding.inputs, max_rows, in_bands=True).map(
        _read_block, encoding, dtype
    )


def summarize[Summary](
    table: Table,
    names: Sequence[str],
    summary_of: Callable[[Batch], Summary],
    merge: Callable[[Summary, Summary], Summary],
) -> Summary:
    """Map `summary_of` over the batches of the columns `names`, and reduce the results with `merge`.

    `summary_of` must accept an empty batch with no columns. A small table is read in this process, and so is a
    preview, of which only the first rows are read.
    """
    if table.is_preview or table.n_rows * len(names) <= _MAX_VALUES_IN_PROCESS:
        return retried(lambda: _summarize(first_batches(table, names, len(names), 8 * len(names)), summary_of, merge))()
    specs = table.block_specs(names, 32 * len(names), len(names), None)
    batches = from_recipes(specs, [spec.n_rows for spec in specs]).map(block_batches, names, 8 * len(names))
    summaries: Blocks[Summary] = batches.map(_summarize, summary_of, merge)
    return summaries.reduce(merge)


def first_batches(table: Table, names: Sequence[str], values_per_row: int, row_width: int) -> Iterator[Batch]:
    """Yield batches from the start of the table, until they hold as many values as a preview looks at.

    A row counts as `values_per_row` towards that limit. `row_width` sizes the batches, as in `slice_batches`.
    """
    n_rows = 0
    for batch in slice_batches(table.file_slices(names), names, row_width):
        yield batch
        if (n_rows := n_rows + batch.n_rows) * values_per_row > _MAX_PREVIEW_VALUES:
            return


def block_batches(
    spec: BlockSpec, names: Sequence[str], row_width: int, as_stored: Collection[str] = ()
) -> Iterator[Batch]:
    """Yield the batches of one block; see `slice_batches`."""
    return slice_batches(spec.slices, names, row_width, as_stored)


def slice_batches(
    slices: Iterable[FileSlice], names: Sequence[str], row_width: int, as_stored: Collection[str] = ()
) -> Iterator[Batch]:
    """Yield the columns `names` of each slice in batches, including any partition keys among them.

    Parameters
    ----------
    row_width
        What one row costs the caller, counted in numbers. The more, the fewer rows a batch has. A caller that may meet
        text counts each column as 8 or 16 numbers.
    as_stored
        Columns to leave in their stored Arrow type, rather than convert to a plain one.
    """
    for file_slice in slices:
        keys = [key for key in file_slice.file.partition if key in names and key not in file_slice.paths]
        for batch in read_batches(file_slice, names, _batch_rows(row_width), as_stored):
            constants = {key: partition_array(file_slice.file, key, batch.n_rows) for key in keys}
            yield replace(batch, arrays=constants | {**batch.arrays}) if keys else batch


def _batch_rows(row_width: int) -> int:
    return max(256, _BATCH_VALUES // max(row_width, 1))


def _read_block(spec: BlockSpec, encoding: Encoding, dtype: Any) -> Block:
    return encoding.encode_block(_banded_batches(spec, encoding), spec.n_rows, spec.start, dtype)


def _banded_batches(spec: BlockSpec, encoding: Encoding) -> Iterator[tuple[int, Batch]]:
    """Yield (position in the block, batch) pairs, where a batch may hold only some of the columns.

    Together they give every input column once for each row, as nulls if the file lacks it.
    """
    batch_rows = _batch_rows(encoding.n_columns)
    for file_slice, start in zip(
        spec.slices, starts_of([file_slice.n_rows for file_slice in spec.slices]), strict=True
    ):
        unstored = [name for name in encoding.inputs if name not in file_slice.paths]
        key_batches = slice_batches([file_slice], unstored, encoding.n_columns) if unstored else ()
        filled = (
            replace(batch, arrays=dict.fromkeys(unstored, pa.nulls(batch.n_rows)) | {**batch.arrays})
            for batch in key_batches
        )
        for batch in chain(read_batches(file_slice, encoding.inputs, batch_rows, in_bands=True), filled):
            yield start + batch.first_row - file_slice.first_row, batch


def _summarize[Summary](
    batches: Iterable[Batch], summary_of: Callable[[Batch], Summary], merge: Callable[[Summary, Summary], Summary]
) -> Summary:
    return reduce(merge, map(summary_of, batches), summary_of(Batch(0, {}, "", 0)))
