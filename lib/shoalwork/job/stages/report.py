"""The files that describe a finished job: its summary, its table of clusters and its report."""

import json
from typing import Any

import msgspec
import pyarrow as pa

from shoalwork import __version__
from shoalwork.algorithms.neighbors.label_index import NearestLabelIndex
from shoalwork.algorithms.preprocessing.cyclic import cyclic_encoding_of
from shoalwork.engine.progress import Progress
from shoalwork.engine.retrying import retried
from shoalwork.errors import without_credentials
from shoalwork.job.config.parsing import absolute
from shoalwork.job.config.resolution import BY_DENSITY
from shoalwork.job.config.settings import MACHINE_OPTIONS, Common, Settings
from shoalwork.job.model.model import Model
from shoalwork.job.model.records import save_arrays
from shoalwork.job.runtime.folder import DETAILS, INDEX, Staging
from shoalwork.job.runtime.publishing import SUMMARY
from shoalwork.job.stages.cluster import ClusterResult
from shoalwork.job.stages.describe import special_uses
from shoalwork.job.stages.label import write_labels
from shoalwork.job.stages.read import FeatureTable
from shoalwork.report.circular import CircularStats
from shoalwork.report.clusters import cluster_records, density_advice, overall_scores, with_traits, write_clusters_csv
from shoalwork.report.data import ReportData
from shoalwork.report.details import details_of
from shoalwork.tables.context_columns import categorical_columns
from shoalwork.tables.features.feature import Feature
from shoalwork.tables.labels import write_index
from shoalwork.tables.options import ColumnFormat
from shoalwork.tables.sources.frames import pandas_index

FORMAT = 1
_MOST_SHOWN_KEPT = 4


def write_results(
    staging: Staging,
    inputs: list[Any],
    settings: Common,
    rows: FeatureTable,
    model: Model,
    found: ClusterResult,
    progress: Progress,
) -> None:
    reports = isinstance(settings, Settings) and not settings.no_report
    with progress.stage("label"):
        categorical = categorical_columns(rows.table, rows.selection) if reports else []
        kept = rows.selection.kept[:_MOST_SHOWN_KEPT] if reports else ()
        data = _label(staging, rows, model, found, getattr(settings, "seed", 0), list({*categorical, *kept}))
        if not settings.sql and (index := pandas_index(inputs)) is not None:
            retried(write_index)(staging.result / INDEX, index)
    with progress.stage("score"):
        algorithm = getattr(settings, "algorithm", "")
        if algorithm in BY_DENSITY and (advice := density_advice(algorithm, data.profiles.mass)):
            progress.warn(advice)
        records = cluster_records(data)
        retried(write_clusters_csv)(staging.result / "clusters.csv", records, data)
        summary: dict[str, Any] = _summary(inputs, settings, rows, found, data, progress) | {
            "clusters": with_traits(records, data)
        }
        details = found.details | (details_of(data) if records else {})
        save_arrays(staging.result / DETAILS, details)
    if reports:
        with progress.stage("report"):
            from shoalwork.report.findings import cautions
            from shoalwork.report.page import report_page
            from shoalwork.report.portraits import add_portraits

            add_portraits(summary["clusters"], data, categorical, kept)
            repeatable = {name: own for name, own in summary["settings"].items() if name not in MACHINE_OPTIONS}
            page = report_page(
                summary | {"seconds": progress.seconds, "settings": repeatable},
                details,
                list(cautions(summary, data)),
            )
            (staging.result / "report.html").write_text(page, "utf-8", errors="replace")
    summary["seconds"] = {stage: round(seconds, 3) for stage, seconds in progress.seconds.items()}
    (staging.result / SUMMARY).write_text(json.dumps(summary, indent=1, allow_nan=False), "utf-8")


def _label(
    staging: Staging, rows: FeatureTable, model: Model, found: ClusterResult, seed: int, context: list[str]
) -> ReportData:
    cyclic = cyclic_encoding_of(rows.encoding.per_column(feature.period or 0 for feature in rows.encoding.features))
    gathered = write_labels(rows, found.labels, found.dispersion.mass, staging, seed, context, cyclic)
    kinds = rows.encoding.per_column(_shown_as(feature, rows) for feature in rows.encoding.features)
    cheap = rows.encoding.n_columns == 2 and not (
        isinstance(model.labeller, NearestLabelIndex) and model.labeller.is_large
    )
    return ReportData(
        rows.encoding,
        kinds,
        rows.stats,
        model.steps,
        model.metric,
        found.dispersion,
        gathered.profiles,
        gathered.sample,
        gathered.context,
        CircularStats(cyclic, gathered.circular, gathered.sample.raw) if cyclic and gathered.circular else None,
        model.label if cheap else None,
    )


def _shown_as(feature: Feature, rows: FeatureTable) -> str:
    column = rows.table.columns[feature.name]
    if feature.cycle:
        return (feature.cycle.unit if feature.format.type == "time" else None) or "number"
    if feature.kind == "category" or feature.format.type == "boolean":
        return "share"
    is_span = any(pa.types.is_time(type_) or pa.types.is_duration(type_) for type_ in column.types)
    return "date" if feature.kind == "time" and not is_span and feature.format.notation != "time of day" else "number"


def _summary(
    inputs: list[Any], settings: Common, rows: FeatureTable, found: ClusterResult, data: ReportData, progress: Progress
) -> dict[str, Any]:
    scores, estimates = overall_scores(data)
    named = [absolute(item) if isinstance(item, str) else f"<{type(item).__name__}>" for item in inputs]
    resolved = (
        msgspec.structs.asdict(settings)
        | found.chosen
        | {"keep": list(rows.selection.kept), "out": absolute(str(settings.out))}
    )
    return {
        "format": FORMAT,
        "written_by": f"shoalwork {__version__}",
        "rows": rows.table.n_rows,
        "rows_labelled": int(data.profiles.rows.sum()),
        "features": rows.encoding.feature_names,
        "taken_as": special_uses(rows),
        "left_out": rows.selection.left_out,
        "missing": rows.missing_counts,
        "missing_values": {name: own.missing for name, own in _formats(rows).items() if own.missing},
        "n_clusters": int((data.profiles.rows[:-1] > 0).sum()),
        "noise_rows": int(data.profiles.rows[-1]),
        **progress.facts,
        **found.facts,
        **scores,
        "approximations": [*found.approximations, *estimates],
        "warnings": _redacted(progress.warnings),
        "settings": _redacted({"input": named, **resolved}),
    }


def _formats(rows: FeatureTable) -> dict[str, ColumnFormat]:
    return rows.encoding.formats | rows.table.format.columns


def _redacted(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _redacted(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_redacted(item) for item in value]
    return without_credentials(value) if isinstance(value, str) else value
