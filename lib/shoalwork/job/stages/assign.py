"""The assign stage, which `predict` runs in place of scale, reduce and cluster."""

from shoalwork.job.config.settings import Common
from shoalwork.job.methods.interface import ClusterResult
from shoalwork.job.result import Result
from shoalwork.job.runtime.publishing import SUMMARY
from shoalwork.job.stages.context import Job
from shoalwork.job.stages.hints import shift_hints
from shoalwork.job.stages.read import FeatureTable


def assign(job: Job[Common], features: FeatureTable, run: Result) -> ClusterResult:
    """Label `features` with the model of an earlier `run`, and warn if the clusters' sizes have shifted a lot."""
    job.progress.facts["model"] = str(run.path)
    with job.progress.stage("assign"):
        clusters = ClusterResult.of_model(run.model, features)
    fitted = run.summary["clusters"] if (run.path / SUMMARY).exists() else []
    for hint in shift_hints(fitted, clusters.dispersion.mass, features.stats.n_rows):
        job.progress.warn(hint)
    return clusters
