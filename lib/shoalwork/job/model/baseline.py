"""The baseline: what a model remembers of its run's rows, for scores, drift and the comparison of runs."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from shoalwork.algorithms.cluster.matching import ClusterOutlines
from shoalwork.algorithms.scores.outlier_model import OutlierModel
from shoalwork.algorithms.scores.row_scores import RowScorer
from shoalwork.algorithms.stats.distributions import ColumnDistributions
from shoalwork.engine.block import Block
from shoalwork.errors import InputError
from shoalwork.job.model.model import Model
from shoalwork.job.model.records import load_arrays, save_arrays, step_from_record, step_record
from shoalwork.job.model.storage import reporting_damage
from shoalwork.job.model.tags import BASELINE_TAGS
from shoalwork.kernels.arrays import Array

_FILE = "baseline.npz"


@dataclass(frozen=True)
class Baseline:
    """Summaries of a sample of the run's rows."""

    outliers: OutlierModel
    distributions: ColumnDistributions
    outlines: ClusterOutlines
    usual: Array
    """`(n_groups, 3, n_columns)`: the 10th, 50th and 90th percentiles of the raw columns, by group of `outliers`."""
    n_scaling_steps: int
    """How many of the model's steps lead to the space of `outliers`."""

    def scorer(self, model: Model) -> RowScorer:
        """Return the scorer for the model that this belongs to."""
        scaling, later = model.steps[: self.n_scaling_steps], model.steps[self.n_scaling_steps :]
        by_centre = model.labeller.has_one_centre_per_cluster
        return RowScorer(scaling, later, model.metric, self.outliers, self.outlines.centres, by_centre)

    def save(self, folder: Path) -> None:
        """Write it into a model's folder."""
        arrays = {"usual": self.usual, "scaling_steps": np.array(self.n_scaling_steps)}
        for index, part in enumerate((self.outliers, self.distributions, self.outlines)):
            step_record(part, index, arrays)
        save_arrays(folder / _FILE, arrays)


def load_baseline(folder: Path, model: Model) -> Baseline | None:
    """Read the baseline of the model in `folder`, or return None if that is from a release that kept none."""
    if not (folder / _FILE).exists():
        return None
    with reporting_damage(folder):
        arrays = load_arrays(folder / _FILE)
        outliers, distributions, outlines = (
            step_from_record({"step": tag.name}, index, arrays) for index, tag in enumerate(BASELINE_TAGS)
        )
        baseline = Baseline(outliers, distributions, outlines, arrays["usual"], int(arrays["scaling_steps"]))
        rows = Block(np.zeros((2, model.encoding.n_columns), model.dtype, order="F"))
        if len(outlines.centres) != model.n_clusters or len(distributions.means) != model.encoding.n_columns:
            raise ValueError("The baseline is that of another model.")
        outliers.check(model.n_clusters)
        baseline.scorer(model).oddness(rows.stored)  # shapes that disagree fail here
    return baseline


def required(baseline: Baseline | None) -> Baseline:
    """Return `baseline`, for scores, or say how to get one."""
    if baseline is None:
        raise InputError(
            "This model keeps no baseline of its rows, which scores need: it is from an earlier Shoalwork. Refit it "
            "with `shoalwork run INPUT --from OLD`, which keeps its clusters' numbers."
        )
    return baseline
