"""The choose stage: `--algorithm auto` picks graph clustering or k-means, and says why."""

from dataclasses import replace
from typing import TYPE_CHECKING

import msgspec

from shoalwork.algorithms.sampling.uniform import uniform_sample
from shoalwork.algorithms.stats.likeness import SEVERAL_COLUMNS, columns_are_continuous
from shoalwork.engine.block import Block
from shoalwork.job.config.resolution import resolve_settings
from shoalwork.job.config.settings import Settings
from shoalwork.job.methods.graph import fit_sample
from shoalwork.job.methods.interface import ClusterInput
from shoalwork.job.stages.context import Job
from shoalwork.job.stages.preprocessing import Preprocessing
from shoalwork.job.stages.read import FeatureTable
from shoalwork.job.stages.reduce import reduce

if TYPE_CHECKING:
    from shoalwork.algorithms.cluster.graph.fit import GraphResult

_SAMPLE_ROWS, _TRIAL_ROWS = 4096, 8000


def choose(
    job: Job[Settings], given: Settings, features: FeatureTable, preprocessing: Preprocessing
) -> tuple[Job[Settings], Preprocessing, GraphResult | None]:
    """Return the job with its method settled, the steps for that method, and the graph if one was fitted on the way.

    The graph's examples have been through those steps.
    """
    if job.settings.algorithm != "auto":
        return job, preprocessing, None
    with job.progress.stage("choose"):
        algorithm, reason, graph = _choice(ClusterInput.of(job, features, preprocessing))
    job.progress.facts["algorithm_reason"] = reason
    job.progress.note(f"The algorithm is {algorithm}, because {reason}.")
    settings = resolve_settings(msgspec.structs.replace(given, algorithm=algorithm), features.encoding.n_columns)
    is_reduced_now, job = settings.reduce != job.settings.reduce, replace(job, settings=settings)
    if is_reduced_now:  # k-means has a default for --reduce that the graph has not
        n_earlier, preprocessing = len(preprocessing.steps), reduce(job, features, preprocessing)
        graph = graph and replace(graph, examples=Block(graph.examples).then(*preprocessing.steps[n_earlier:]).values)
    return job, preprocessing, graph


def _choice(inputs: ClusterInput) -> tuple[str, str, GraphResult | None]:
    from shoalwork.algorithms.cluster.choose_method import choose_method

    is_alike = inputs.columns_are_alike
    if not is_alike and _has_discrete_column(inputs.features):
        return "kmeans", "the columns are unlike quantities with repeated values, which compact segments suit", None
    # Unlike columns get the graph only for a few firm groups, which a smaller sample shows.
    is_trial = not is_alike and inputs.features.stats.n_rows > _TRIAL_ROWS
    graph = fit_sample(inputs, {"sample": _TRIAL_ROWS} if is_trial else {})
    algorithm, reason = choose_method(graph, is_alike, inputs.metric, inputs.seed)
    return algorithm, reason, None if is_trial and algorithm == "graph" else graph


def _has_discrete_column(features: FeatureTable) -> bool:
    """Whether a column has codes, or one of a few columns has counts, which would cut a graph into slices."""
    if any(feature.kind == "category" for feature in features.encoding.features):
        return True
    if features.encoding.n_columns >= SEVERAL_COLUMNS:
        return False
    return not columns_are_continuous(uniform_sample(features.raw, _SAMPLE_ROWS, 0, features.stats.n_rows).rows)
