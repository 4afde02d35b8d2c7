"""The steps between raw rows and the space that is clustered."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from shoalwork.algorithms.circling import Circling
from shoalwork.algorithms.column_stats import ColumnStats, column_stats
from shoalwork.algorithms.compressing import Compressing
from shoalwork.algorithms.kmeans.sample import Reference
from shoalwork.algorithms.normalizing import Normalizing, OnSphere
from shoalwork.algorithms.projection import Projection
from shoalwork.algorithms.scaling import Scaling
from shoalwork.algorithms.spaces import Space
from shoalwork.engine.block import Block, Step
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.progress import Progress
from shoalwork.job.checkpoints import Checkpoints
from shoalwork.job.reading import Rows
from shoalwork.job.reducing import fit_reducer
from shoalwork.job.rules import BY_CENTRES
from shoalwork.job.scaling import scaling_steps
from shoalwork.job.settings import Settings
from shoalwork.kernels.arrays import Array
from shoalwork.report.details import loading_details

_MOST_REPROJECTED_COLUMNS = 48


@dataclass
class Prepared:
    steps: list[Step]
    width: int
    space: Space
    facts: dict[str, Any] = field(default_factory=dict)
    """Entries for the summary."""
    approximations: list[str] = field(default_factory=list)
    details: dict[str, Array] = field(default_factory=dict)

    def blocks(self, rows: Rows, few_passes: bool) -> Blocks[Block]:
        if self._is_identity(rows):
            return rows.raw
        blocks = rows.raw.then(*self.steps)
        # For a few passes, linear steps cost less to repeat than a second copy of the table costs to hold.
        if few_passes and rows.raw.is_kept and self._is_cheap(rows):
            return blocks
        settled = blocks.map(Block.settled).keep(self.width * rows.dtype.itemsize)
        # If each pass must repeat the steps anyway, it can run them on a few rows at a time and hold no second block.
        return blocks if not settled.is_kept and _runs_by_row(self.steps) else settled

    def reference(self, rows: Rows, blocks: Blocks[Block]) -> Reference:
        """The mean and inertia of `blocks`. After scaling and PCA alone, those of the raw rows give them."""
        scaling, last, shares = self.steps[0], self.steps[-1], self.facts.get("explained_variance_ratio")
        if not isinstance(scaling, Scaling) or len(self.steps) > (2 if shares else 1):
            return Reference.of(column_stats(blocks))
        mean, inertia = (rows.stats.mean - scaling.origin) * scaling.factor, rows.stats.squares @ scaling.factor**2
        if isinstance(last, Projection):
            mean, inertia = np.zeros(self.width), inertia * (np.sum(last.matrix**2, axis=0) @ shares)
        return Reference(mean[None], float(inertia), rows.stats.weight, rows.stats.rows)

    def points(self, rows: Rows, keep: bool = True) -> Blocks[Block]:
        """The rows in the metric's space, for the methods that work on distances between rows."""
        points = rows.raw.then(*self.steps).map(self.space.carry)
        return points.keep(8 * self.space.width(self.width)) if keep else points

    def typical_row(self, stats: ColumnStats) -> Array:
        """The means, but the medians of compressed columns."""
        row = stats.mean.copy()
        if isinstance(first := self.steps[0], Compressing):
            row[first.columns] = first.centre
        return row

    def _is_cheap(self, rows: Rows) -> bool:
        if all(isinstance(step, Scaling | Normalizing) for step in self.steps):
            return True
        linear = all(isinstance(step, Scaling | Projection) for step in self.steps)
        return linear and rows.encoding.width <= min(3 * self.width, _MOST_REPROJECTED_COLUMNS)

    def _is_identity(self, rows: Rows) -> bool:
        """Whether the steps leave the raw rows as they are."""
        scaling = self.steps[0]
        if len(self.steps) > 1 or not isinstance(scaling, Scaling) or rows.stats.gaps.any():
            return False
        return bool(not scaling.origin.any() and (scaling.factor == 1).all())


def _runs_by_row(steps: Sequence[Step]) -> bool:
    """Whether the steps round a row alike whichever rows are beside it, as BLAS need not."""
    return all(isinstance(step, Scaling | Normalizing | Compressing | Circling | Projection) for step in steps)


def prepare(rows: Rows, settings: Settings, checkpoints: Checkpoints) -> Prepared:
    progress = checkpoints.progress
    prepared = Prepared([], rows.encoding.width, Space(settings.metric, settings.p or 2.0, degrees=True))
    for stage, extend in (("scale", _scale), ("reduce", _reduce))[: 1 if settings.reduce == "none" else 2]:
        with progress.stage(stage):
            if saved := checkpoints.load(stage):
                prepared = Prepared(saved.steps, space=prepared.space, details=saved.arrays, **saved.facts)
            else:
                extend(prepared, rows, settings, progress)
                plain = {name: getattr(prepared, name) for name in ("width", "facts", "approximations")}
                checkpoints.save(stage, plain, prepared.details, prepared.steps)
    if settings.metric == "cosine" and settings.algorithm in BY_CENTRES:
        prepared.steps.append(OnSphere())
    return prepared


def _scale(prepared: Prepared, rows: Rows, settings: Settings, progress: Progress) -> None:
    prepared.steps, prepared.facts = scaling_steps(rows, settings, progress)
    prepared.width = rows.encoding.scaled_width


def _reduce(prepared: Prepared, rows: Rows, settings: Settings, progress: Progress) -> None:
    reduction = fit_reducer(rows.raw.then(*prepared.steps), rows, settings)
    prepared.steps.append(reduction.step)
    prepared.width = reduction.width
    prepared.facts |= reduction.facts
    prepared.approximations += reduction.approximations
    if reduction.loadings is not None:
        prepared.details |= loading_details(reduction.loadings, rows.encoding.scaled_column_names)
    if shares := reduction.facts.get("explained_variance_ratio"):
        prepared.details["variance_shares"] = np.array(shares)
    progress.note(reduction.note)
    if not reduction.converged:
        unsettled = f"--reduce {settings.reduce} stopped at --max-iter before it had converged."
        prepared.approximations.append(unsettled)
        progress.warn(f"{unsettled} Raise that, or ask for fewer --components.")
