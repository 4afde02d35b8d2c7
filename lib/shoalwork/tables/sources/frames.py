"""Frames, arrays and datasets as input."""

import sys
from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from shoalwork.engine.block import Block
from shoalwork.errors import InputError, is_disk_full
from shoalwork.tables.arrow.batch import Batch
from shoalwork.tables.features.encoding import Encoding
from shoalwork.tables.names import match_names, normalize_name
from shoalwork.tables.parquet.reader import column_at
from shoalwork.tables.schema import leaves, pandas_style_metadata, repeated_names
from shoalwork.tables.sources.files import InputFile, staged_file
from shoalwork.tables.sources.staging import group_rows, write_batches

_PLAIN_DTYPES = "biufmM"


def is_dask_frame(value: Any) -> bool:
    """Whether `value` is a Dask DataFrame, checked without importing Dask."""
    return _is_instance(value, "dask.dataframe", "DataFrame")


def is_dask_array(value: Any) -> bool:
    """Whether `value` is a Dask array, checked without importing Dask."""
    return _is_instance(value, "dask.array", "Array")


def dask_meta(collection: Any) -> Any:
    """Return a Dask collection's meta: an empty frame or array of the same type as its partitions."""
    from shoalwork.engine.dask_internals import meta_of  # only Dask input is worth the import

    return meta_of(collection)


def is_dask(value: Any) -> bool:
    """Whether `value` is any Dask collection."""
    return hasattr(type(value), "__dask_graph__")


def _is_instance(value: Any, module: str, name: str) -> bool:
    """Test `isinstance` without importing `module`: if a value of its class exists, it is imported already."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def stage_frame(frame: Any, folder: Path) -> list[InputFile]:
    """Write a frame or array to Parquet in `folder`, a file for each partition, so that a job has one way to read."""
    folder.mkdir(exist_ok=True)
    if is_dask_frame(frame) or is_dask_array(frame):
        import dask

        parts = frame.to_delayed() if is_dask_frame(frame) else frame.rechunk({1: -1}).to_delayed().ravel()
        paths = [folder / f"{index}.parquet" for index in range(len(parts))]
        dask.compute(*(dask.delayed(partial(_write, path=path))(part) for part, path in zip(parts, paths, strict=True)))
    else:
        _write(frame, *(paths := [folder / "0.parquet"]))
    return [
        staged_file(path, f"partition {position} of the frame" if paths[1:] else "the frame")
        for position, path in enumerate(paths)
    ]


def frame_block(frame: Any, encoding: Encoding, min_dtype: str) -> Block:
    """Encode an in-memory frame as one block of shape `(n_rows, encoding.n_columns)`, in `min_dtype` or wider.

    Columns are matched by name, or by position for a 2-D NumPy array with one for each of `encoding.inputs`.
    """
    if isinstance(frame, np.ndarray) and frame.ndim == 2 and frame.shape[1] == len(encoding.inputs):
        import pandas as pd

        frame = pd.DataFrame(frame, columns=encoding.inputs, copy=False)
    table = frame_batches(frame, encoding.inputs).read_all()
    stored = leaves(table.schema, "The frame")
    by_name = {known: stored[name] for name, known in match_names(list(stored), encoding.inputs).items()}
    for name, problem in repeated_names(table.schema, "The frame").items():
        if name in encoding.inputs:
            raise InputError(problem.message)
    types = {name: [leaf.type] for name, leaf in by_name.items()}
    encoding.require_inputs(types)
    batches, first = [], 0
    for batch in table.to_batches():
        arrays = {name: column_at(batch, by_name[name].path) for name in encoding.inputs}
        batches.append((first, Batch(len(batch), arrays, "the frame", first)))
        first += len(batch)
    return encoding.encode_block(batches, len(table), 0, np.promote_types(encoding.dtype_for(types), min_dtype))


def _write(frame: Any, path: Path) -> None:
    try:
        write_batches(path, frame_batches(frame))
    except (pa.ArrowException, *_polars_errors()) as error:
        if is_disk_full(error) or isinstance(error, MemoryError):
            raise
        raise _unreadable(frame, error) from None


def frame_batches(frame: Any, wanted: Collection[str] = ()) -> Any:
    """Return a frame's rows as an Arrow `RecordBatchReader`.

    If only some columns are `wanted`, others that are expensive to convert may come as nulls.
    """
    try:
        if isinstance(frame, np.ndarray):
            return array_batches(frame, "The array")
        if _is_instance(frame, "pandas", "DataFrame"):
            return _from_pandas(frame, wanted).to_reader()
        if _is_instance(frame, "polars", "LazyFrame") or _is_instance(frame, "polars", "DataFrame"):
            return _from_polars(frame.lazy())
        if _is_instance(frame, "pyarrow.dataset", "Dataset"):
            return frame.scanner(batch_readahead=2, fragment_readahead=1).to_reader()
        if _is_instance(frame, "pyarrow.dataset", "Scanner"):
            return frame.to_reader()
        is_stream = hasattr(frame, "__arrow_c_stream__")
        return pa.RecordBatchReader.from_stream(frame) if is_stream else pa.table(frame).to_reader()
    except InputError:
        raise
    except (ValueError, TypeError, pa.ArrowException, *_polars_errors()) as error:
        raise _unreadable(frame, error) from None


def array_batches(array: Any, origin: str) -> Any:
    """Return a NumPy array's rows as a `RecordBatchReader`, with columns x0, x1... or a structured array's fields."""
    import pandas as pd

    rows = array[:, None] if array.ndim == 1 and not array.dtype.names else array
    if rows.ndim != (1 if array.dtype.names else 2):
        raise InputError(f"{origin} has the shape {array.shape}. Reshape it to rows and columns.")
    if array.dtype.kind not in _PLAIN_DTYPES:
        names = None if array.dtype.names else [f"x{index}" for index in range(rows.shape[1])]
        return _from_pandas(pd.DataFrame(rows.astype(rows.dtype.newbyteorder("=")), columns=names), ()).to_reader()

    def batch_of(part: Any) -> Any:
        columns = np.asanyarray(part.T, part.dtype.newbyteorder("="), "C")
        columns = columns if np.ma.isMaskedArray(columns) else np.asarray(columns)
        return pa.record_batch(
            [pa.array(column) for column in columns], [f"x{position}" for position in range(len(columns))]
        )

    batch_rows = group_rows(rows.shape[1])
    batches = (batch_of(rows[first : first + batch_rows]) for first in range(0, len(rows), batch_rows))
    return pa.RecordBatchReader.from_batches(batch_of(rows[:0]).schema, batches)


def _from_pandas(frame: Any, wanted: Collection[str]) -> Any:
    """Convert a pandas frame to an Arrow table. If any level of its index is named, the levels become columns."""
    import pandas as pd

    names = [str(name) for name in frame.columns]
    frame = frame.set_axis(range(len(names)), axis=1)
    roots = {normalize_name(spelling) for name in wanted for spelling in (name, name.partition(".")[0])}
    for position, dtype in enumerate(frame.dtypes):
        if not (isinstance(dtype, np.dtype) and dtype.kind in _PLAIN_DTYPES):
            frame[position] = (
                _convertible(frame[position]) if not wanted or normalize_name(names[position]) in roots else None
            )
    levels = [
        (position, str(name))
        for position, name in enumerate(frame.index.names)
        if name is not None and name not in names
    ]
    if any(name is not None for name in frame.index.names):
        levels += [
            (position, f"__index_level_{position}__") for position, name in enumerate(frame.index.names) if name is None
        ]
    for position, name in levels:
        frame[len(names)] = _convertible(pd.Series(frame.index.get_level_values(position))).array
        names.append(name)
    table = pa.Table.from_pandas(frame.rename(columns=str), preserve_index=False).rename_columns(names)
    categorical = [name for name, dtype in zip(names, frame.dtypes, strict=True) if dtype == "category"]
    return table.replace_schema_metadata(pandas_style_metadata([name for _, name in levels], categorical))


def _convertible(column: Any) -> Any:
    """Return the series in a type that Arrow takes. Intervals, and values of mixed or foreign types, become text."""
    import pandas as pd

    if isinstance(column.dtype, pd.SparseDtype):
        return column.sparse.to_dense()
    if isinstance(column.dtype, pd.CategoricalDtype):
        categories = _convertible(pd.Series(column.cat.categories))
        return column.cat.rename_categories(list(categories)) if categories.is_unique else column.astype("str")
    if isinstance(column.dtype, pd.IntervalDtype) or column.dtype.kind == "c":
        return column.astype("str")
    if column.dtype != object:
        return column
    try:
        return pd.Series(pd.arrays.ArrowExtensionArray(pa.array(column, from_pandas=True)), column.index)
    except pa.ArrowException, OverflowError, TypeError, ValueError:
        return column.map(_as_text, na_action="ignore").astype("str")


def _as_text(value: Any) -> str:
    return str(value.tolist() if isinstance(value, np.ndarray) else value)


def _from_polars(frame: Any) -> Any:
    import polars as pl

    schema = frame.collect_schema()
    # Arrow has no type for these.
    frame = frame.with_columns(pl.col(pl.Int128, pl.UInt128).cast(pl.Decimal(38, 0)))
    frame = frame.with_columns(pl.lit(None).alias(name) for name, dtype in schema.items() if dtype == pl.Object)
    batches = (batch for part in frame.collect_batches() for batch in part.to_arrow().to_batches())
    return pa.RecordBatchReader.from_batches(frame.clear().collect().to_arrow().schema, batches)


def _polars_errors() -> tuple[type[Exception], ...]:
    return (sys.modules["polars"].exceptions.PolarsError,) if "polars" in sys.modules else ()


def _unreadable(frame: Any, error: Exception) -> InputError:
    return InputError(f"Cannot read this {type(frame).__name__} as a table: {'; '.join(map(str, error.args))}")


def pandas_index(inputs: list[Any]) -> Any:
    """Return the concatenated index of the inputs if they are all pandas frames, and otherwise None."""
    if all(_is_instance(item, "pandas", "DataFrame") for item in inputs):
        return inputs[0].index.append([frame.index for frame in inputs[1:]])
    return None
