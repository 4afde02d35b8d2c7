"""The assign stage, which `predict` runs in place of scale, reduce and cluster."""

from shoalwork.job.config.settings import Common
from shoalwork.job.methods.interface import ClusterResult
from shoalwork.job.result import Result
from shoalwork.job.stages.context import Job
from shoalwork.job.stages.read import FeatureTable


def assign(job: Job[Common], features: FeatureTable, run: Result) -> ClusterResult:
    """Label `features` with the model of an earlier `run`."""
    job.progress.facts["model"] = str(run.path)
    with job.progress.stage("assign"):
        return ClusterResult.of_model(run.model, features)
