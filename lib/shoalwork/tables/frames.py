"""In-memory and Dask frames as input."""

import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from shoalwork.engine.block import Block
from shoalwork.errors import InputError
from shoalwork.tables.features import Batch, Encoding
from shoalwork.tables.files import InputFile, staged_file
from shoalwork.tables.parquet import descend
from shoalwork.tables.schema import leaves, match_names
from shoalwork.tables.staging import group_rows, scratch_writer


def is_dask_frame(value: Any) -> bool:
    return "dask.dataframe" in sys.modules and isinstance(value, sys.modules["dask.dataframe"].DataFrame)


def is_dask_array(value: Any) -> bool:
    return "dask.array" in sys.modules and isinstance(value, sys.modules["dask.array"].Array)


def is_dask(value: Any) -> bool:
    return hasattr(type(value), "__dask_graph__")


def stage_frame(frame: Any, folder: Path) -> list[InputFile]:
    """Write a frame or array to Parquet, so that a job has one way to read."""
    folder.mkdir(exist_ok=True)
    if is_dask_frame(frame) or is_dask_array(frame):
        import dask

        parts = frame.to_delayed() if is_dask_frame(frame) else frame.rechunk({1: -1}).to_delayed().ravel()
        paths = [folder / f"{index}.parquet" for index in range(len(parts))]
        dask.compute(*(dask.delayed(partial(_write, path=path))(part) for part, path in zip(parts, paths, strict=True)))
    else:
        _write(frame, *(paths := [folder / "0.parquet"]))
    return [
        staged_file(path, f"partition {at} of the frame" if paths[1:] else "the frame") for at, path in enumerate(paths)
    ]


def frame_block(frame: Any, encoding: Encoding, least_dtype: str) -> Block:
    """Encode an in-memory frame, whose columns are matched by name."""
    if isinstance(frame, np.ndarray) and frame.ndim == 2 and frame.shape[1] == len(encoding.inputs):
        table = pa.table(dict(zip(encoding.inputs, frame.T, strict=True)))
    else:
        table = as_arrow(frame)
    stored = leaves(table.schema, "The frame")
    found = {known: stored[name] for name, known in match_names(list(stored), encoding.inputs).items()}
    types = {name: [type_] for name, (_, type_) in found.items()}
    encoding.require_inputs(types)
    batches, first = [], 0
    for batch in table.to_batches():
        arrays = {name: descend(batch.column(found[name][0][0]), found[name][0][1:]) for name in encoding.inputs}
        batches.append(Batch(len(batch), arrays, "the frame", first))
        first += len(batch)
    return encoding.block(batches, len(table), 0, np.promote_types(encoding.dtype_for(types), least_dtype))


def _write(frame: Any, path: Path) -> None:
    table = as_arrow(frame)
    with scratch_writer(path, table.schema) as writer:
        writer.write_table(table, group_rows(max(table.num_columns, table.nbytes // (8 * len(table) + 1))))


def as_arrow(frame: Any) -> Any:
    import pandas as pd

    if isinstance(frame, np.ndarray):
        if frame.ndim != 2:
            raise InputError(f"An array must have rows and columns, but this one has the shape {frame.shape}.")
        frame = pd.DataFrame(frame, columns=[f"x{index}" for index in range(frame.shape[1])], copy=False)
    try:
        if isinstance(frame, pd.DataFrame):
            named_index = any(name is not None for name in frame.index.names)
            return pa.Table.from_pandas(frame.rename(columns=str), preserve_index=named_index)
        return pa.table(frame)
    except (ValueError, TypeError, pa.ArrowException) as error:
        reason = "; ".join(map(str, error.args))
        raise InputError(f"Cannot read this {type(frame).__name__} as a table: {reason}") from None


def own_index(inputs: list[Any]) -> Any:
    """The index of the inputs' rows if they are all pandas frames, or else None."""
    pandas = sys.modules.get("pandas")
    if pandas and all(isinstance(item, pandas.DataFrame) for item in inputs):
        return inputs[0].index.append([frame.index for frame in inputs[1:]])
    return None
