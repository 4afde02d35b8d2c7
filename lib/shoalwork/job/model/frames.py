"""Applying a model to a pandas or Dask frame, or an array, without a job."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from shoalwork.algorithms.cluster.labels import CLUSTER, LabelColumns, relabel
from shoalwork.engine.block import Block
from shoalwork.errors import InputError
from shoalwork.kernels.arrays import Array
from shoalwork.tables.sources.frames import frame_batches, frame_block, is_dask_frame

if TYPE_CHECKING:
    from shoalwork.algorithms.scores.row_scores import RowScorer
    from shoalwork.job.model.model import Model

type RowFunction = Callable[[Model, Block], LabelColumns]


def predict_frame(model: Model, frame: Any, missing: str | None, scorer: RowScorer | None = None) -> Any:
    """Return a frame with each row's `cluster` and, with a `scorer`, its scores."""
    return _map_rows(partial(_labels, scorer), model, frame, missing)


def transform_frame(model: Model, frame: Any, missing: str | None) -> Any:
    """Return a frame with each row's coordinates in the space that was clustered."""
    return _map_rows(_coordinates, model, frame, missing)


def _labels(scorer: RowScorer | None, model: Model, raw: Block) -> LabelColumns:
    columns = model.label_columns(raw, model.labeller.default_extras if scorer else ())
    scores = scorer.as_columns(scorer.score(raw, columns)) if scorer else {}
    return {CLUSTER: relabel(columns[CLUSTER], model.numbers)} | scores


def _coordinates(model: Model, raw: Block) -> LabelColumns:
    points, names = raw.then(*model.steps).values, model.encoding.scaled_column_names
    if points.shape[1] != len(names) or any(step.mixes_columns for step in model.steps):
        names = [f"component_{index}" for index in range(points.shape[1])]
    else:  # a cycle has a cosine and a sine
        names = [*model.encoding.column_names, *(f"{name}_sine" for name in names[model.encoding.n_columns :])]
    return dict(zip(names, points.T, strict=True))


def _map_rows(function: RowFunction, model: Model, frame: Any, missing: str | None) -> Any:
    if missing not in (None, "impute", "skip", "error"):
        raise InputError(f"missing cannot be {missing!r}: choose from impute, skip, error.")
    if model.sql and not isinstance(frame, np.ndarray):
        _refuse_rows_before_query(model, model.sql, frame)
    model = replace(model, encoding=replace(model.encoding, missing=missing or model.encoding.missing))
    if not is_dask_frame(frame):
        return _in_memory(function, model, frame, check_features=missing != "impute")
    if missing != "impute":
        _require_features_in(model, frame)
    meta = _as_frame(function(model, Block(np.zeros((1, model.encoding.n_columns), model.dtype))), None, None)
    return frame.map_partitions(partial(_in_memory, function, model), meta=dict(meta.dtypes))


def _in_memory(function: RowFunction, model: Model, frame: Any, check_features: bool = False) -> Any:
    import pandas as pd

    raw = frame_block(frame, model.encoding, model.dtype)
    if check_features:
        model.encoding.require_present(_empty_columns(raw), len(raw))
    return _as_frame(function(model, raw), raw.valid, frame.index if isinstance(frame, pd.DataFrame) else None)


def _as_frame(columns: LabelColumns, valid: Array | None, index: Any) -> Any:
    """Rows that are not `valid` get NA or NaN."""
    import pandas as pd

    def masked(values: Array) -> Any:
        if values.dtype.kind == "i":
            return pd.arrays.IntegerArray(values, np.zeros(len(values), bool) if valid is None else ~valid)
        return values if valid is None else np.where(valid, values, np.nan)

    return pd.DataFrame({name: masked(values) for name, values in columns.items()}, index, copy=False)


def _require_features_in(model: Model, frame: Any) -> None:
    """Raise `InputError` if a feature is missing from all rows of a Dask frame.

    Partitions are computed only until each feature has shown a value, so the first is usually enough.
    """
    is_empty, n_rows = np.ones(model.encoding.n_columns, bool), 0
    for partition in frame.partitions:
        raw = frame_block(partition.compute(), model.encoding, model.dtype)
        is_empty, n_rows = is_empty & _empty_columns(raw), n_rows + len(raw)
        if not any(is_empty[column_slice].all() for column_slice in model.encoding.column_slices):
            return
    model.encoding.require_present(is_empty, n_rows)


def _refuse_rows_before_query(model: Model, sql: str, frame: Any) -> None:
    """Raise `InputError` if `frame` looks like the query's input, and the query defines one of the features."""
    from shoalwork.tables.sql.query import can_run_on
    from shoalwork.tables.sql.query_text import QueryText

    query = QueryText(sql)
    if any(map(query.defines, model.encoding.inputs)) and can_run_on(
        query, frame_batches(_schema_sample(frame)).schema
    ):
        raise InputError(
            "This model's features come from its sql query, which may add or drop rows. Use "
            "sw.predict(result, frame), which runs the query, or add sql='none' there if it has been run."
        )


def _schema_sample(frame: Any) -> Any:
    """Return a few rows, real or made up, that have the frame's column types."""
    if is_dask_frame(frame):
        from shoalwork.engine.dask_internals import nonempty_meta_of

        return nonempty_meta_of(frame)
    return frame[:100] if hasattr(frame, "__getitem__") else frame


def _empty_columns(raw: Block) -> Array:
    """Return a mask of the columns that are all NaN. Only those that start with NaN are scanned."""
    is_empty = np.asarray(np.isnan(raw.stored[:1]).all(axis=0))
    is_empty[is_empty] = np.isnan(raw.stored[:, is_empty]).all(axis=0)
    return is_empty
