"""The score stage: measure the clusters, and write `clusters.csv`, `details.npz` and `summary.json`."""

from typing import Any

import msgspec

from shoalwork import __version__
from shoalwork.algorithms.metrics.stability import Stability
from shoalwork.engine.progress import Progress
from shoalwork.engine.retrying import retried
from shoalwork.errors import join_names, without_credentials
from shoalwork.job.config.parsing import absolute_path
from shoalwork.job.config.settings import Common, Settings
from shoalwork.job.methods.interface import ClusterResult
from shoalwork.job.model.records import save_arrays
from shoalwork.job.runtime.folder import CLUSTERS, DETAILS
from shoalwork.job.runtime.publishing import save_summary
from shoalwork.job.stages.context import Job
from shoalwork.job.stages.describe import special_uses
from shoalwork.job.stages.read import FeatureTable
from shoalwork.kernels.arrays import Array
from shoalwork.report.clusters import (
    cluster_records,
    imbalance_warning,
    overall_scores,
    with_traits,
    write_clusters_csv,
)
from shoalwork.report.data import ReportData
from shoalwork.report.details import Details, details_of
from shoalwork.report.truth import truth_record, truth_text
from shoalwork.tables.options import ColumnFormat
from shoalwork.tables.truth import ClassCounts

FORMAT = 1


def score(
    job: Job[Common], features: FeatureTable, clusters: ClusterResult, data: ReportData
) -> tuple[dict[str, Any], Details]:
    """Write the table of clusters and the figures' arrays. Return the summary, still unwritten, and the arrays."""
    with job.progress.stage("score"):
        if isinstance(job.settings, Settings):
            advice = job.settings.clusterer.advice
            if warning := imbalance_warning(advice, data.profiles.mass):
                job.progress.warn(warning)
        records = cluster_records(data, clusters.stability, lists_stability=isinstance(job.settings, Settings))
        retried(write_clusters_csv)(job.staging.result / CLUSTERS, records, data)
        summary = _summary(job.inputs, job.settings, features, clusters, data, job.progress)
        if isinstance(job.settings, Settings):
            summary |= _stability_entries(clusters.stability, data.numbers, job.progress)
        if data.truth:
            summary["truth"] = _truth_entry(*data.truth, job.progress)
        summary["clusters"] = with_traits(records, data)
        details = details_of(data, clusters.details) if records else clusters.details
        save_arrays(job.staging.result / DETAILS, details)
    return summary, details


def write_summary(job: Job[Common], summary: dict[str, Any]) -> None:
    """Write `summary.json`, with the time that each stage took."""
    seconds = {stage: round(seconds, 3) for stage, seconds in job.progress.seconds.items()}
    save_summary(job.staging.result, summary | {"seconds": seconds})


def _stability_entries(stability: Stability | None, numbers: Array, progress: Progress) -> dict[str, Any]:
    if stability is None:
        return {"stability": None, "unstable_clusters": []}
    unstable = numbers[stability.unstable_clusters].tolist()
    named = f" Unstable clusters: {join_names(map(str, unstable))}." if unstable else ""
    progress.note(f"Refits on resamples agree at {stability.overall:.2f}.{named}")
    return {"stability": stability.overall, "unstable_clusters": unstable}


def _truth_entry(column: str, counts: ClassCounts, progress: Progress) -> dict[str, Any]:
    record = truth_record(column, counts)
    progress.note(truth_text(record))
    return record


def _summary(
    inputs: list[Any],
    settings: Common,
    features: FeatureTable,
    clusters: ClusterResult,
    data: ReportData,
    progress: Progress,
) -> dict[str, Any]:
    """Build the contents of `summary.json`, apart from the clusters' records and the timings."""
    scores, estimates = overall_scores(data)
    return {
        "format": FORMAT,
        "written_by": f"shoalwork {__version__}",
        "rows": features.table.n_rows,
        "rows_labelled": int(data.profiles.n_rows.sum()),
        "features": features.encoding.feature_names,
        "taken_as": special_uses(features),
        "left_out": features.selection.left_out,
        "missing": features.missing_counts,
        "missing_values": {
            name: format_.missing for name, format_ in _column_formats(features).items() if format_.missing
        },
        "n_clusters": int((data.profiles.n_rows[:-1] > 0).sum()),
        "noise_rows": int(data.profiles.n_rows[-1]),
        **progress.facts,
        **clusters.facts,
        **scores,
        "chosen": _chosen_options(settings, clusters),
        "approximations": [*clusters.approximations, *estimates],
        "warnings": _redacted(progress.warnings),
        "settings": resolved_settings(inputs, settings, features, clusters),
    }


def resolved_settings(
    inputs: list[Any], settings: Common, features: FeatureTable, clusters: ClusterResult
) -> dict[str, Any]:
    """Return the options that repeat the job, as a job file has them."""
    input_names = [absolute_path(item) if isinstance(item, str) else f"<{type(item).__name__}>" for item in inputs]
    options = {name.rstrip("_"): value for name, value in msgspec.structs.asdict(settings).items()}
    paths = {name: absolute_path(options[name]) for name in ("out", "from") if options.get(name)}
    return dict(
        _redacted({"input": input_names} | options | clusters.chosen | {"keep": list(features.selection.kept)} | paths)
    )


def _chosen_options(settings: Common, clusters: ClusterResult) -> list[str]:
    """The options that the job took from the data, and that a refit therefore takes from its own."""
    is_open = {name: getattr(settings, name, None) in (None, "auto") for name in ("keep", *clusters.chosen)}
    return [name for name in is_open if is_open[name]]


def _column_formats(features: FeatureTable) -> dict[str, ColumnFormat]:
    return features.encoding.formats | features.table.format.columns


def _redacted(value: Any) -> Any:
    """Remove the credentials from all URLs in a JSON-like value."""
    if isinstance(value, dict):
        return {name: _redacted(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_redacted(item) for item in value]
    return without_credentials(value) if isinstance(value, str) else value
