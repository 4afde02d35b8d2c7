"""What the clustering stage hands on, whichever method ran."""

from dataclasses import dataclass, field, replace
from typing import Any

from shoalwork.algorithms.cluster.choose_k import KChoice
from shoalwork.algorithms.metrics.dispersion import ClusterDispersion
from shoalwork.engine.blocks import Blocks
from shoalwork.job.model.model import Labeller
from shoalwork.kernels.arrays import Array


@dataclass(frozen=True)
class ClusterResult:
    labeller: Labeller
    labels: Blocks[Array]
    dispersion: ClusterDispersion
    chosen: dict[str, Any] = field(default_factory=dict)
    """Settings that were resolved from the data."""
    facts: dict[str, Any] = field(default_factory=dict)
    approximations: tuple[str, ...] = ()
    details: dict[str, Array] = field(default_factory=dict)
    """Arrays that explain the result, such as a hierarchy's linkage matrix."""

    def with_choice(self, choice: KChoice | None) -> ClusterResult:
        if choice is None:
            return self
        curves = {"k_counts": choice.counts, "k_inertias": choice.inertias, "k_silhouettes": choice.silhouettes}
        estimated = "The number of clusters was chosen by trying each count on a sample."
        facts, approximations = self.facts | {"k_reason": choice.reason}, (*self.approximations, estimated)
        return replace(self, facts=facts, approximations=approximations, details=self.details | curves)
