"""The fitted model: how to encode rows, which steps to apply to them, and how to label the outcome."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shoalwork.algorithms.cluster.labels import Labeller
from shoalwork.algorithms.metrics.distance import EUCLIDEAN, Metric
from shoalwork.engine.block import Block, Step
from shoalwork.engine.memory_backend import from_numpy
from shoalwork.errors import InputError
from shoalwork.kernels.arrays import Array
from shoalwork.tables.features.encoding import Encoding
from shoalwork.tables.options import TableFormat
from shoalwork.tables.sources.frames import frame_batches, frame_block, is_dask_frame


@dataclass(frozen=True)
class Model:
    """All that is needed to label new rows as a run labelled its input."""

    encoding: Encoding
    """Turns the input's columns into a matrix of raw values."""
    dtype: str
    """The precision in which the steps were fitted; narrower input is widened to it."""
    steps: tuple[Step, ...]
    """The fitted preprocessing, which leads from raw values to the space in which the labeller works."""
    labeller: Labeller
    n_clusters: int
    kept: tuple[str, ...]
    """The columns that the run copied beside its labels."""
    sql: str | None
    """The query that the run's input went through first."""
    format: TableFormat
    """How the input was written, with the formats of the kept text columns and of the columns that the query read."""

    @property
    def input_format(self) -> TableFormat:
        """`format`, extended by the formats of the feature columns."""
        return replace(self.format, columns=self.encoding.formats | self.format.columns)

    @property
    def metric(self) -> Metric:
        """How distances are measured after the steps."""
        return last if isinstance(last := self.steps[-1], Metric) else EUCLIDEAN

    def label(self, raw: Block) -> Array:
        """Return the cluster of each row of a block of raw values, with shape `(n_rows,)`."""
        return np.concatenate(self.labeller.predict_blocks(from_numpy(raw.stored).then(*self.steps)).collect())

    def predict(self, frame: Any, missing: str | None = None) -> Any:
        """Return the cluster of each row of a pandas or Dask frame, as a series of that kind. See `Result.predict`."""
        if missing not in (None, "impute", "skip", "error"):
            raise InputError(f"missing cannot be {missing!r}: choose from impute, skip, error.")
        if self.sql and not isinstance(frame, np.ndarray):
            self._refuse_rows_before_query(self.sql, frame)
        model = replace(self, encoding=replace(self.encoding, missing=missing or self.encoding.missing))
        if not is_dask_frame(frame):
            return model._predict_in_memory(frame, check_features=missing != "impute")
        if missing != "impute":
            model._require_features_in(frame)
        return frame.map_partitions(model._predict_in_memory, meta=("cluster", "Int32"))

    def _predict_in_memory(self, frame: Any, check_features: bool = False) -> Any:
        import pandas as pd

        raw = frame_block(frame, self.encoding, self.dtype)
        if check_features:
            self.encoding.require_present(_empty_columns(raw), len(raw))
        is_unlabelled = np.zeros(len(raw), bool) if raw.valid is None else ~raw.valid
        index = frame.index if isinstance(frame, pd.DataFrame) else None
        return pd.Series(pd.arrays.IntegerArray(self.label(raw), is_unlabelled), index, name="cluster")

    def _require_features_in(self, frame: Any) -> None:
        """Raise `InputError` if a feature is missing from all rows of a Dask frame.

        Partitions are computed only until each feature has shown a value, so the first is usually enough.
        """
        is_empty, n_rows = np.ones(self.encoding.n_columns, bool), 0
        for partition in frame.partitions:
            raw = frame_block(partition.compute(), self.encoding, self.dtype)
            is_empty, n_rows = is_empty & _empty_columns(raw), n_rows + len(raw)
            if not any(is_empty[column_slice].all() for column_slice in self.encoding.column_slices):
                return
        self.encoding.require_present(is_empty, n_rows)

    def _refuse_rows_before_query(self, sql: str, frame: Any) -> None:
        """Raise `InputError` if `frame` looks like the query's input, and the query defines one of the features."""
        from shoalwork.tables.sql.query import can_run_on
        from shoalwork.tables.sql.query_text import QueryText

        query = QueryText(sql)
        if any(map(query.defines, self.encoding.inputs)) and can_run_on(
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
