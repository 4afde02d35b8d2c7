"""The drift stage of `predict`: compare the new rows with the run's."""

from shoalwork.job.config.settings import Common
from shoalwork.job.result import Result
from shoalwork.job.runtime.publishing import SUMMARY
from shoalwork.job.stages.context import Job
from shoalwork.report.data import ReportData
from shoalwork.report.drift import cluster_drift, drift_sentences, feature_drift

_MAX_TOLD = 5


def drift(job: Job[Common], run: Result, data: ReportData, n_rows: int) -> None:
    """Add "drift" to the summary, and warn of what shifted. Features need a baseline, and clusters a summary."""
    if not len(data.sample.labels):
        return
    features, clusters = [], []
    with job.progress.stage("drift"):
        if run.baseline:
            features = feature_drift(run.baseline.distributions, data, n_rows)
        if (run.path / SUMMARY).exists():
            sizes = {record["cluster"]: record["size"] for record in run.summary["clusters"]}
            clusters = cluster_drift(sizes, run.summary["rows_labelled"], data)
    has_shifted = any(record["shifted"] for record in (*features, *clusters))
    job.progress.facts["drift"] = found = {"shifted": has_shifted, "features": features, "clusters": clusters}
    for sentence in drift_sentences(found, run.model.identities.names, _MAX_TOLD):
        job.progress.warn(sentence)
    if features and not has_shifted:
        job.progress.note("No drift: the new rows differ from the run's by little, or by no more than chance explains.")
