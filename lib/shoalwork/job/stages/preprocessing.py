"""The fitted steps that lead from raw rows to the space in which they are clustered."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from shoalwork.algorithms.sampling.coreset import CoresetReference
from shoalwork.algorithms.stats.column_stats import column_stats
from shoalwork.engine.block import Block, Step
from shoalwork.engine.blocks import Blocks
from shoalwork.job.runtime.checkpoints import Checkpoints
from shoalwork.job.stages.read import FeatureTable
from shoalwork.kernels.arrays import Array

_MAX_REPROJECTED_COLUMNS = 48


@dataclass(frozen=True)
class Preprocessing:
    """What the scale and reduce stages have fitted."""

    steps: tuple[Step, ...]
    n_features: int
    """The number of columns after the steps."""
    facts: dict[str, Any] = field(default_factory=dict)
    """Entries for the summary."""
    approximations: list[str] = field(default_factory=list)
    """A sentence for each thing that is not exact."""
    details: dict[str, Array] = field(default_factory=dict)
    """Arrays from which the report draws figures."""
    inertia_ratio: float | None = None
    """If the last step is PCA: the inertia after it over the inertia before."""

    def save(self, checkpoints: Checkpoints, stage: str) -> None:
        """Save this as the checkpoint of `stage`."""
        plain = {name: value for name, value in vars(self).items() if name not in ("steps", "details")}
        checkpoints.save(stage, plain, self.details, self.steps)

    @classmethod
    def resume(cls, checkpoints: Checkpoints, stage: str) -> Preprocessing | None:
        """What an earlier attempt at this job saved after `stage`, if it got that far."""
        saved = checkpoints.load(stage)
        return cls(tuple(saved.steps), details=saved.arrays, **saved.facts) if saved else None

    def transformed(self, features: FeatureTable, few_passes: bool) -> Blocks[Block]:
        """The rows after the steps: persisted, or with the steps queued if repeating them in each pass is better."""
        if all(step.is_identity for step in self.steps) and not features.stats.n_missing.any():
            return features.raw
        blocks = features.raw.then(*self.steps)
        # For a few passes, cheap steps cost less to repeat than a second copy of the table costs to hold.
        if few_passes and features.raw.is_persisted and self._is_worth_repeating(features.encoding.n_columns):
            return blocks
        materialized = blocks.map(Block.materialized).persist_if_fits(self.n_features * features.dtype.itemsize)
        # If each pass must repeat the steps anyway, it can run them chunk by chunk and hold no second block.
        runs_in_chunks = not materialized.is_persisted and all(step.is_batch_invariant for step in self.steps)
        return blocks if runs_in_chunks else materialized

    def coreset_reference(self, features: FeatureTable, transformed: Blocks[Block]) -> CoresetReference:
        """The mean and inertia of the transformed rows. After scaling and PCA alone, this needs no pass."""
        (first, *later), stats = self.steps, features.stats
        moments = first.transform_moments(stats.mean, stats.sum_squares)
        is_only_pca_later = len(later) == 1 and self.inertia_ratio is not None
        if moments is None or (later and not is_only_pca_later):
            return CoresetReference.of(column_stats(transformed))
        mean, inertia = moments
        if self.inertia_ratio is not None:
            mean, inertia = np.zeros(self.n_features), inertia * self.inertia_ratio
        return CoresetReference(mean[None], inertia, stats.total_weight, stats.n_rows)

    def _is_worth_repeating(self, n_raw_columns: int) -> bool:
        """Whether the steps are cheap enough to repeat in each pass. Linear steps are if the table is narrow."""
        if all(step.is_cheap for step in self.steps):
            return True
        is_narrow = n_raw_columns <= min(3 * self.n_features, _MAX_REPROJECTED_COLUMNS)
        return is_narrow and all(step.is_linear for step in self.steps)
