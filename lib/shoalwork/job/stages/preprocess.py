"""The steps between raw rows and the space that is clustered."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from shoalwork.algorithms.decomposition.projection import Projection
from shoalwork.algorithms.metrics.distance import Metric
from shoalwork.algorithms.preprocessing.asinh import AsinhTransform
from shoalwork.algorithms.preprocessing.cyclic import CyclicEncoding
from shoalwork.algorithms.preprocessing.normalization import Normalization, OnSphere
from shoalwork.algorithms.preprocessing.scaling import Scaling
from shoalwork.algorithms.sampling.coreset import CoresetReference
from shoalwork.algorithms.stats.column_stats import ColumnStats, column_stats
from shoalwork.engine.block import Block, Step
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.progress import Progress
from shoalwork.job.config.resolution import BY_CENTRES
from shoalwork.job.config.settings import Settings
from shoalwork.job.runtime.checkpoints import Checkpoints
from shoalwork.job.stages.read import FeatureTable
from shoalwork.job.stages.reduce import fit_reducer
from shoalwork.job.stages.scale import scaling_steps
from shoalwork.kernels.arrays import Array
from shoalwork.report.details import loading_details

_MOST_REPROJECTED_COLUMNS = 48


@dataclass
class Preprocessing:
    steps: list[Step]
    n_features: int
    metric: Metric
    facts: dict[str, Any] = field(default_factory=dict)
    """Entries for the summary."""
    approximations: list[str] = field(default_factory=list)
    details: dict[str, Array] = field(default_factory=dict)

    def blocks(self, rows: FeatureTable, few_passes: bool) -> Blocks[Block]:
        if self._is_identity(rows):
            return rows.raw
        blocks = rows.raw.then(*self.steps)
        # For a few passes, linear steps cost less to repeat than a second copy of the table costs to hold.
        if few_passes and rows.raw.is_persisted and self._is_cheap(rows):
            return blocks
        settled = blocks.map(Block.materialized).persist_if_fits(self.n_features * rows.dtype.itemsize)
        # If each pass must repeat the steps anyway, it can run them on a few rows at a time and hold no second block.
        return blocks if not settled.is_persisted and _runs_by_row(self.steps) else settled

    def reference(self, rows: FeatureTable, blocks: Blocks[Block]) -> CoresetReference:
        """The mean and inertia of `blocks`. After scaling and PCA alone, those of the raw rows give them."""
        scaling, last, shares = self.steps[0], self.steps[-1], self.facts.get("explained_variance_ratio")
        if not isinstance(scaling, Scaling) or len(self.steps) > (2 if shares else 1):
            return CoresetReference.of(column_stats(blocks))
        mean, inertia = (rows.stats.mean - scaling.origin) * scaling.factor, rows.stats.sum_squares @ scaling.factor**2
        if isinstance(last, Projection):
            mean, inertia = np.zeros(self.n_features), inertia * (np.sum(last.matrix**2, axis=0) @ shares)
        return CoresetReference(mean[None], float(inertia), rows.stats.total_weight, rows.stats.n_rows)

    def points(self, rows: FeatureTable, keep: bool = True) -> Blocks[Block]:
        """The rows in the metric's space, for the methods that work on distances between rows."""
        points = rows.raw.then(*self.steps).map(self.metric.embed)
        return points.persist_if_fits(8 * self.metric.n_coordinates(self.n_features)) if keep else points

    def typical_row(self, stats: ColumnStats) -> Array:
        """The means, but the medians of compressed columns."""
        row = stats.mean.copy()
        if isinstance(first := self.steps[0], AsinhTransform):
            row[first.columns] = first.centre
        return row

    def _is_cheap(self, rows: FeatureTable) -> bool:
        if all(isinstance(step, Scaling | Normalization) for step in self.steps):
            return True
        linear = all(isinstance(step, Scaling | Projection) for step in self.steps)
        return linear and rows.encoding.n_columns <= min(3 * self.n_features, _MOST_REPROJECTED_COLUMNS)

    def _is_identity(self, rows: FeatureTable) -> bool:
        """Whether the steps leave the raw rows as they are."""
        scaling = self.steps[0]
        if len(self.steps) > 1 or not isinstance(scaling, Scaling) or rows.stats.n_missing.any():
            return False
        return bool(not scaling.origin.any() and (scaling.factor == 1).all())


def _runs_by_row(steps: Sequence[Step]) -> bool:
    """Whether the steps round a row alike whichever rows are beside it, as BLAS need not."""
    return all(
        isinstance(step, Scaling | Normalization | AsinhTransform | CyclicEncoding | Projection) for step in steps
    )


def prepare(rows: FeatureTable, settings: Settings, checkpoints: Checkpoints) -> Preprocessing:
    progress = checkpoints.progress
    preprocessing = Preprocessing([], rows.encoding.n_columns, Metric(settings.metric, settings.p or 2.0, degrees=True))
    for stage, extend in (("scale", _scale), ("reduce", _reduce))[: 1 if settings.reduce == "none" else 2]:
        with progress.stage(stage):
            if saved := checkpoints.load(stage):
                preprocessing = Preprocessing(
                    saved.steps, metric=preprocessing.metric, details=saved.arrays, **saved.facts
                )
            else:
                extend(preprocessing, rows, settings, progress)
                plain = {name: getattr(preprocessing, name) for name in ("n_features", "facts", "approximations")}
                checkpoints.save(stage, plain, preprocessing.details, preprocessing.steps)
    if settings.metric == "cosine" and settings.algorithm in BY_CENTRES:
        preprocessing.steps.append(OnSphere())
    return preprocessing


def _scale(preprocessing: Preprocessing, rows: FeatureTable, settings: Settings, progress: Progress) -> None:
    preprocessing.steps, preprocessing.facts = scaling_steps(rows, settings, progress)
    preprocessing.n_features = rows.encoding.n_scaled_columns


def _reduce(preprocessing: Preprocessing, rows: FeatureTable, settings: Settings, progress: Progress) -> None:
    reduction = fit_reducer(rows.raw.then(*preprocessing.steps), rows, settings)
    preprocessing.steps.append(reduction.step)
    preprocessing.n_features = reduction.n_components
    preprocessing.facts |= reduction.facts
    preprocessing.approximations += reduction.approximations
    if reduction.loadings is not None:
        preprocessing.details |= loading_details(reduction.loadings, rows.encoding.scaled_column_names)
    if shares := reduction.facts.get("explained_variance_ratio"):
        preprocessing.details["variance_shares"] = np.array(shares)
    progress.note(reduction.note)
    if not reduction.converged:
        unsettled = f"--reduce {settings.reduce} stopped at --max-iter before it had converged."
        preprocessing.approximations.append(unsettled)
        progress.warn(f"{unsettled} Raise that, or ask for fewer --components.")
