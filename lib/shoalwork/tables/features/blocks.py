"""A table's rows as lazy blocks of features."""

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
from shoalwork.tables.arrow.types import MOST_ENCODED_COLUMNS
from shoalwork.tables.features.encoding import Encoding
from shoalwork.tables.parquet.group_copies import with_copies
from shoalwork.tables.parquet.reader import FileSlice, read_batches
from shoalwork.tables.sources.partitions import partition_array
from shoalwork.tables.table import MAX_BLOCK_ROWS, BlockSpec, Table

_MOST_PREVIEW_VALUES = 2**24
_MOST_VALUES_READ_HERE = 2**20
_BATCH_VALUES = 2**23
_LARGEST_TREE_BYTES = 2**26


def matrix_dtype(table: Table, encoding: Encoding) -> np.dtype[Any]:
    return encoding.dtype_for({name: column.types for name, column in table.columns.items()})


def require_encodable(table: Table, encoding: Encoding) -> None:
    for feature in encoding.features:
        if (column := table.columns.get(feature.name)) and (feature.kind != "category" or column.is_repeated):
            column.require_no_doubt()
    encoding.require_inputs({name: column.types for name, column in table.columns.items()})


def block_row_limit(encoding: Encoding, in_trees: bool) -> int:
    """The methods that search for neighbours hold a block `in_trees`: twice more, and in float64."""
    return (
        max(1, min(MAX_BLOCK_ROWS, _LARGEST_TREE_BYTES // (8 * encoding.n_columns + 32)))
        if in_trees
        else MAX_BLOCK_ROWS
    )


def feature_block_specs(
    table: Table,
    encoding: Encoding,
    dtype: np.dtype[Any],
    names: Sequence[str],
    most_rows: int = MAX_BLOCK_ROWS,
    in_bands: bool = False,
) -> Blocks[BlockSpec]:
    """Where the columns `names` are, for the same rows as each of the feature blocks."""
    spans = table.block_specs(names, encoding.n_columns * dtype.itemsize, len(encoding.inputs), most_rows)
    return with_copies(table, spans, in_bands)


def feature_blocks(
    table: Table, encoding: Encoding, dtype: np.dtype[Any], most_rows: int = MAX_BLOCK_ROWS
) -> Blocks[Block]:
    if encoding.n_columns > MOST_ENCODED_COLUMNS:
        raise InputError(
            f"The features make {encoding.n_columns:,} columns, over the limit of {MOST_ENCODED_COLUMNS:,}. "
            "Choose fewer with --columns."
        )
    return feature_block_specs(table, encoding, dtype, encoding.inputs, most_rows, in_bands=True).map(
        _read_block, encoding, dtype
    )


def summarize[Summary](
    table: Table,
    names: Sequence[str],
    summary_of: Callable[[Batch], Summary],
    merge: Callable[[Summary, Summary], Summary],
) -> Summary:
    """One pass over the columns `names`; over their first values only if the table is a preview."""
    if table.is_preview or table.n_rows * len(names) <= _MOST_VALUES_READ_HERE:
        return retried(lambda: _summarize(first_batches(table, names, len(names), 8 * len(names)), summary_of, merge))()
    spans = table.block_specs(names, 32 * len(names), len(names), None)
    batches = from_recipes(spans, [span.n_rows for span in spans]).map(block_batches, names, 8 * len(names))
    summaries: Blocks[Summary] = batches.map(_summarize, summary_of, merge)
    return summaries.reduce(merge)


def first_batches(table: Table, names: Sequence[str], row_values: int, width: int) -> Iterator[Batch]:
    """As much of the table as a preview looks at."""
    n_rows = 0
    for batch in slice_batches(table.pieces(names), names, width):
        yield batch
        if (n_rows := n_rows + batch.n_rows) * row_values > _MOST_PREVIEW_VALUES:
            return


def block_batches(
    span: BlockSpec, names: Sequence[str], width: int, as_stored: Collection[str] = ()
) -> Iterator[Batch]:
    return slice_batches(span.slices, names, width, as_stored)


def slice_batches(
    pieces: Iterable[FileSlice], names: Sequence[str], width: int, as_stored: Collection[str] = ()
) -> Iterator[Batch]:
    """`width` is the number of values that the caller makes of a row."""
    for piece in pieces:
        keys = [key for key in piece.file.partition if key in names and key not in piece.paths]
        for batch in read_batches(piece, names, _batch_rows(width), as_stored):
            constants = {key: partition_array(piece.file, key, batch.n_rows) for key in keys}
            yield replace(batch, arrays=constants | {**batch.arrays}) if keys else batch


def _batch_rows(width: int) -> int:
    return max(256, _BATCH_VALUES // max(width, 1))


def _read_block(span: BlockSpec, encoding: Encoding, dtype: Any) -> Block:
    return encoding.block(_banded_batches(span, encoding), span.n_rows, span.start, dtype)


def _banded_batches(span: BlockSpec, encoding: Encoding) -> Iterator[tuple[int, Batch]]:
    """Each batch after its position in the span. Every input comes once for each row, if need be as nulls."""
    n_rows = _batch_rows(encoding.n_columns)
    for piece, start in zip(span.slices, starts_of([piece.n_rows for piece in span.slices]), strict=True):
        unstored = [name for name in encoding.inputs if name not in piece.paths]
        keys = slice_batches([piece], unstored, encoding.n_columns) if unstored else ()
        filled = (replace(own, arrays=dict.fromkeys(unstored, pa.nulls(own.n_rows)) | {**own.arrays}) for own in keys)
        for batch in chain(read_batches(piece, encoding.inputs, n_rows, in_bands=True), filled):
            yield start + batch.first_row - piece.first_row, batch


def _summarize[Summary](
    batches: Iterable[Batch], summary_of: Callable[[Batch], Summary], merge: Callable[[Summary, Summary], Summary]
) -> Summary:
    return reduce(merge, map(summary_of, batches), summary_of(Batch(0, {}, "", 0)))
