"""The fitted model: how to encode rows, which steps to apply to them, and how to label the outcome."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from shoalwork.algorithms.cluster.labels import CLUSTER, LabelColumns, Labeller
from shoalwork.algorithms.metrics.distance import EUCLIDEAN, Metric
from shoalwork.engine.block import Block, Step
from shoalwork.engine.memory_backend import from_numpy
from shoalwork.job.model.frames import predict_frame
from shoalwork.job.model.identities import ClusterIdentities
from shoalwork.kernels.arrays import Array
from shoalwork.tables.features.encoding import Encoding
from shoalwork.tables.options import TableFormat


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
    identities: ClusterIdentities = field(default_factory=ClusterIdentities)

    @cached_property
    def numbers(self) -> Array:
        """`(n_clusters + 1,)`: the number of the cluster that the labeller gives each index, and then -1 for noise."""
        return self.identities.number_table(self.n_clusters)

    @cached_property
    def names_by_index(self) -> list[str]:
        """The clusters' names, in the order of `numbers`."""
        return list(map(self.identities.name_of, self.numbers.tolist()))

    @property
    def input_format(self) -> TableFormat:
        """`format`, extended by the formats of the feature columns."""
        return replace(self.format, columns=self.encoding.formats | self.format.columns)

    @property
    def metric(self) -> Metric:
        """How distances are measured after the steps."""
        return last if isinstance(last := self.steps[-1], Metric) else EUCLIDEAN

    def label(self, raw: Block) -> Array:
        """Return the cluster's index for each row of a block of raw values, with shape `(n_rows,)`."""
        return self.label_columns(raw)[CLUSTER]

    def label_columns(self, raw: Block, extras: Sequence[str] = ()) -> LabelColumns:
        """Do as `label` does, and give the labeller's `extras` too."""
        parts = self.labeller.label_blocks(from_numpy(raw.stored).then(*self.steps), extras).collect()
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def predict(self, frame: Any, missing: str | None = None) -> Any:
        """Return the cluster of each row of a pandas or Dask frame, as a series of that kind. See `Result.predict`."""
        return predict_frame(self, frame, missing)[CLUSTER]
