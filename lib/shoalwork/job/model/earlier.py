"""Applying one run's model to rows that were encoded for another."""

from dataclasses import dataclass

import numpy as np

from shoalwork.algorithms.cluster.matching import without_far
from shoalwork.algorithms.metrics.agreement import Contingency
from shoalwork.algorithms.metrics.dispersion import cluster_dispersion
from shoalwork.engine.block import Block, Step
from shoalwork.engine.blocks import Blocks
from shoalwork.errors import InputError, join_names
from shoalwork.job.model.baseline import Baseline
from shoalwork.job.model.model import Model
from shoalwork.kernels.arrays import Array
from shoalwork.tables.features.encoding import Encoding


@dataclass(frozen=True)
class Reencoding(Step):
    """Turns raw rows of one encoding into those of another. A feature that they lack is missing, and gets imputed."""

    source: Encoding
    target: Encoding
    dtype: str

    def apply(self, rows: Array) -> Array:
        result = np.full((len(rows), self.target.n_columns), np.nan, np.promote_types(rows.dtype, self.dtype), "F")
        known = dict(zip(self.source.column_names, rows.T, strict=True))
        for feature, columns in self.target.feature_slices:
            values = result[:, columns]
            for position, name in enumerate(feature.column_names):
                values[:, position] = known.get(name, np.nan)
            if feature.kind == "category" and (has_value := ~np.isnan(values).all(axis=1)).any():
                values[has_value] = np.nan_to_num(values[has_value])
                values[:, len(feature.categories) :] = 1 - values[:, : len(feature.categories)].sum(1, keepdims=True)
        return result


@dataclass(frozen=True)
class EarlierLabels:
    """The labels that an earlier model gives to a later run's rows."""

    model: Model
    baseline: Baseline | None
    points: Blocks[Block]
    """The rows, in the earlier model's space."""
    labels: Blocks[Array]

    @classmethod
    def of(cls, model: Model, baseline: Baseline | None, raw: Blocks[Block], encoding: Encoding) -> EarlierLabels:
        """Label `raw`, which has the columns of `encoding`."""
        if not set(encoding.column_names) & set(model.encoding.column_names):
            raise InputError(
                f"The earlier run's features ({join_names(model.encoding.feature_names)}) are not among the later "
                "one's, so their clusters cannot be matched."
            )
        points = raw.then(Reencoding(encoding, model.encoding, model.dtype), *model.steps)
        return cls(model, baseline, points, model.labeller.predict_blocks(points).persist())

    def without_far(self, shared: Contingency, labels: Blocks[Array], n_clusters: int) -> Contingency:
        """Apply `matching.without_far`, given the later `labels`. Without a baseline, nothing is known to be far."""
        if self.baseline is None:
            return shared
        return without_far(shared, self.baseline.outlines, cluster_dispersion(self.points, labels, n_clusters))
