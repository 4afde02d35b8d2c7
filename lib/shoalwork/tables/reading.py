"""A table's rows as lazy blocks of features."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import reduce
from typing import Any, TypeVar

import numpy as np

from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.graph import from_recipes
from shoalwork.engine.retrying import retried
from shoalwork.errors import InputError
from shoalwork.tables.arrow_types import MOST_ENCODED_COLUMNS
from shoalwork.tables.batch import Batch
from shoalwork.tables.encoding import Encoding
from shoalwork.tables.group_copies import with_copies
from shoalwork.tables.parquet import Piece, read_batches
from shoalwork.tables.partitions import partition_array
from shoalwork.tables.table import Span, Table

Summary = TypeVar("Summary")

_MOST_PREVIEW_VALUES = 2**24
_MOST_VALUES_READ_HERE = 2**20
_BATCH_VALUES = 2**23


def matrix_dtype(table: Table, encoding: Encoding) -> np.dtype[Any]:
    return encoding.dtype_for({name: column.types for name, column in table.columns.items()})


def require_encodable(table: Table, encoding: Encoding) -> None:
    for feature in encoding.features:
        if (column := table.columns.get(feature.name)) and (feature.kind != "category" or column.is_repeated):
            column.require_no_doubt()
    encoding.require_inputs({name: column.types for name, column in table.columns.items()})


def feature_spans(table: Table, encoding: Encoding, dtype: np.dtype[Any], names: Sequence[str]) -> Blocks[Span]:
    """Where the columns `names` are, for the same rows as each of the feature blocks."""
    return with_copies(table, table.spans(names, encoding.width * dtype.itemsize, len(encoding.inputs)))


def feature_blocks(table: Table, encoding: Encoding, dtype: np.dtype[Any]) -> Blocks[Block]:
    if encoding.width > MOST_ENCODED_COLUMNS:
        raise InputError(
            f"The features make {encoding.width:,} columns, over the limit of {MOST_ENCODED_COLUMNS:,}. "
            "Choose fewer with --columns."
        )
    return feature_spans(table, encoding, dtype, encoding.inputs).map(_read_block, encoding, dtype)


def summarize(
    table: Table,
    names: Sequence[str],
    summary_of: Callable[[Batch], Summary],
    merge: Callable[[Summary, Summary], Summary],
) -> Summary:
    """One pass over the columns `names`; over their first values only if the table is a preview."""
    if table.is_preview or table.rows * len(names) <= _MOST_VALUES_READ_HERE:
        return retried(lambda: _summarize(first_batches(table, names, len(names), 8 * len(names)), summary_of, merge))()
    spans = table.spans(names, 32 * len(names), len(names), whole_groups=True)
    batches = from_recipes(spans, [span.rows for span in spans]).map(span_batches, names, 8 * len(names))
    summaries: Blocks[Summary] = batches.map(_summarize, summary_of, merge)
    return summaries.reduce(merge)


def first_batches(table: Table, names: Sequence[str], row_values: int, width: int) -> Iterator[Batch]:
    """As much of the table as a preview looks at."""
    rows = 0
    for batch in piece_batches(table.pieces(names), names, width):
        yield batch
        if (rows := rows + batch.rows) * row_values > _MOST_PREVIEW_VALUES:
            return


def span_batches(span: Span, names: Sequence[str], width: int, as_stored: Collection[str] = ()) -> Iterator[Batch]:
    return piece_batches(span.pieces, names, width, as_stored)


def piece_batches(
    pieces: Iterable[Piece], names: Sequence[str], width: int, as_stored: Collection[str] = ()
) -> Iterator[Batch]:
    """`width` is the number of values that the caller makes of a row."""
    for piece in pieces:
        first_row, keys = piece.first_row, [key for key in piece.file.partition if key in names]
        for rows, arrays in read_batches(piece, names, max(256, _BATCH_VALUES // max(width, 1)), as_stored):
            constants = {key: partition_array(piece.file, key, rows) for key in keys if key not in arrays}
            yield Batch(rows, constants | arrays, piece.file.name, first_row)
            first_row += rows


def _read_block(span: Span, encoding: Encoding, dtype: Any) -> Block:
    return encoding.block(span_batches(span, encoding.inputs, encoding.width), span.rows, span.start, dtype)


def _summarize(
    batches: Iterable[Batch], summary_of: Callable[[Batch], Summary], merge: Callable[[Summary, Summary], Summary]
) -> Summary:
    return reduce(merge, map(summary_of, batches), summary_of(Batch(0, {}, "", 0)))
