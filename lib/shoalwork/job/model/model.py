"""What a job has learnt: how to encode rows, the steps to apply, and how to label the outcome."""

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
    encoding: Encoding
    dtype: str
    """The precision in which the steps were fitted; narrower input is widened to it."""
    steps: tuple[Step, ...]
    labeller: Labeller
    n_clusters: int
    kept: tuple[str, ...]
    sql: str | None
    format: TableFormat
    """Of the input, with the columns that were kept as text and those that the query read."""

    @property
    def input_format(self) -> TableFormat:
        """The same, with the features."""
        return replace(self.format, columns=self.encoding.formats | self.format.columns)

    @property
    def metric(self) -> Metric:
        """How distances are measured after the steps."""
        return last if isinstance(last := self.steps[-1], Metric) else EUCLIDEAN

    def label(self, raw: Block) -> Array:
        return np.concatenate(self.labeller.predict_blocks(from_numpy(raw.stored).then(*self.steps)).collect())

    def predict(self, frame: Any, missing: str | None = None) -> Any:
        """The cluster of each row of a pandas or Dask frame, as a series of the same kind."""
        if missing not in (None, "impute", "skip", "error"):
            raise InputError(f"missing cannot be {missing!r}: choose from impute, skip, error.")
        if self.sql and not isinstance(frame, np.ndarray):
            self._refuse_rows_before_query(self.sql, frame)
        model = replace(self, encoding=replace(self.encoding, missing=missing or self.encoding.missing))
        if not is_dask_frame(frame):
            return model._labels(frame, checks=missing != "impute")
        if missing != "impute":
            model._require_features_in(frame)
        return frame.map_partitions(model._labels, meta=("cluster", "Int32"))

    def _labels(self, frame: Any, checks: bool = False) -> Any:
        import pandas as pd

        raw = frame_block(frame, self.encoding, self.dtype)
        if checks:
            self.encoding.require_present(_empty_columns(raw), len(raw))
        unplaced = np.zeros(len(raw), bool) if raw.valid is None else ~raw.valid
        index = frame.index if isinstance(frame, pd.DataFrame) else None
        return pd.Series(pd.arrays.IntegerArray(self.label(raw), unplaced), index, name="cluster")

    def _require_features_in(self, frame: Any) -> None:
        """Look at a Dask frame's partitions until each feature has shown a value, as the first usually does."""
        is_empty, n_rows = np.ones(self.encoding.n_columns, bool), 0
        for partition in frame.partitions:
            raw = frame_block(partition.compute(), self.encoding, self.dtype)
            is_empty, n_rows = is_empty & _empty_columns(raw), n_rows + len(raw)
            if not any(is_empty[span].all() for span in self.encoding.column_slices):
                return
        self.encoding.require_present(is_empty, n_rows)

    def _refuse_rows_before_query(self, sql: str, frame: Any) -> None:
        from shoalwork.tables.sql.query import can_run_on
        from shoalwork.tables.sql.query_text import QueryText

        query = QueryText(sql)
        if any(map(query.defines, self.encoding.inputs)) and can_run_on(query, frame_batches(_start_of(frame)).schema):
            raise InputError(
                "This model's features come from its sql query, which may add or drop rows. Use "
                "sw.predict(result, frame), which runs the query, or add sql='none' there if it has been run."
            )


def _start_of(frame: Any) -> Any:
    if is_dask_frame(frame):
        from shoalwork.engine.dask_internals import nonempty_meta_of

        return nonempty_meta_of(frame)
    return frame[:100] if hasattr(frame, "__getitem__") else frame


def _empty_columns(raw: Block) -> Array:
    """Which are all NaN. Only those that start with one need a look."""
    is_empty = np.asarray(np.isnan(raw.stored[:1]).all(axis=0))
    is_empty[is_empty] = np.isnan(raw.stored[:, is_empty]).all(axis=0)
    return is_empty
