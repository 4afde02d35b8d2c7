"""The files that describe a finished job: its summary, its table of clusters and its report."""

import json
from typing import Any

import msgspec
import pyarrow as pa

from shoalwork import __version__
from shoalwork.algorithms.circling import circling_of
from shoalwork.algorithms.density.anchors import Anchors
from shoalwork.engine.progress import Progress
from shoalwork.engine.retrying import retried
from shoalwork.errors import without_credentials
from shoalwork.job.clustering import Clustering
from shoalwork.job.describing import special_uses
from shoalwork.job.folder import DETAILS, INDEX, Staging
from shoalwork.job.labelling import write_labels
from shoalwork.job.model import Model
from shoalwork.job.options import absolute
from shoalwork.job.publishing import SUMMARY
from shoalwork.job.reading import Rows
from shoalwork.job.records import save_arrays
from shoalwork.job.rules import BY_DENSITY
from shoalwork.job.settings import MACHINE_OPTIONS, Common, Settings
from shoalwork.report.circles import Circles
from shoalwork.report.clusters import cluster_records, density_advice, overall_scores, with_traits, write_clusters_csv
from shoalwork.report.details import details_of
from shoalwork.report.evidence import Evidence
from shoalwork.tables.features import Feature
from shoalwork.tables.frames import own_index
from shoalwork.tables.labels import write_index
from shoalwork.tables.options import ColumnFormat
from shoalwork.tables.sides import categorical_columns

FORMAT = 1
_MOST_SHOWN_KEPT = 4


def write_results(
    staging: Staging,
    inputs: list[Any],
    settings: Common,
    rows: Rows,
    model: Model,
    found: Clustering,
    progress: Progress,
) -> None:
    reports = isinstance(settings, Settings) and not settings.no_report
    with progress.stage("label"):
        categorical = categorical_columns(rows.table, rows.selection) if reports else []
        kept = rows.selection.kept[:_MOST_SHOWN_KEPT] if reports else ()
        evidence = _label(staging, rows, model, found, getattr(settings, "seed", 0), list({*categorical, *kept}))
        if not settings.sql and (index := own_index(inputs)) is not None:
            retried(write_index)(staging.result / INDEX, index)
    with progress.stage("score"):
        algorithm = getattr(settings, "algorithm", "")
        if algorithm in BY_DENSITY and (advice := density_advice(algorithm, evidence.profiles.mass)):
            progress.warn(advice)
        records = cluster_records(evidence)
        retried(write_clusters_csv)(staging.result / "clusters.csv", records, evidence)
        summary: dict[str, Any] = _summary(inputs, settings, rows, found, evidence, progress) | {
            "clusters": with_traits(records, evidence)
        }
        details = found.details | (details_of(evidence) if records else {})
        save_arrays(staging.result / DETAILS, details)
    if reports:
        with progress.stage("report"):
            from shoalwork.report.findings import cautions
            from shoalwork.report.page import report_page
            from shoalwork.report.portraits import add_portraits

            add_portraits(summary["clusters"], evidence, categorical, kept)
            repeatable = {name: own for name, own in summary["settings"].items() if name not in MACHINE_OPTIONS}
            page = report_page(
                summary | {"seconds": progress.seconds, "settings": repeatable},
                details,
                list(cautions(summary, evidence)),
            )
            (staging.result / "report.html").write_text(page, "utf-8", errors="replace")
    summary["seconds"] = {stage: round(seconds, 3) for stage, seconds in progress.seconds.items()}
    (staging.result / SUMMARY).write_text(json.dumps(summary, indent=1, allow_nan=False), "utf-8")


def _label(staging: Staging, rows: Rows, model: Model, found: Clustering, seed: int, sides: list[str]) -> Evidence:
    circling = circling_of(rows.encoding.per_column(feature.period or 0 for feature in rows.encoding.features))
    gathered = write_labels(rows, found.labels, found.geometry.mass, staging, seed, sides, circling)
    kinds = rows.encoding.per_column(_shown_as(feature, rows) for feature in rows.encoding.features)
    cheap = rows.encoding.width == 2 and not (isinstance(model.labeller, Anchors) and model.labeller.is_large)
    return Evidence(
        rows.encoding,
        kinds,
        rows.stats,
        model.steps,
        model.space,
        found.geometry,
        gathered.profiles,
        gathered.strata,
        gathered.sides,
        Circles(circling, gathered.circular, gathered.strata.raw) if circling and gathered.circular else None,
        model.label if cheap else None,
    )


def _shown_as(feature: Feature, rows: Rows) -> str:
    column = rows.table.columns[feature.name]
    if feature.cycle:
        return (feature.cycle.unit if feature.format.type == "time" else None) or "number"
    if feature.kind == "category" or feature.format.type == "boolean":
        return "share"
    is_span = any(pa.types.is_time(type_) or pa.types.is_duration(type_) for type_ in column.types)
    return "date" if feature.kind == "time" and not is_span and feature.format.notation != "time of day" else "number"


def _summary(
    inputs: list[Any], settings: Common, rows: Rows, found: Clustering, evidence: Evidence, progress: Progress
) -> dict[str, Any]:
    scores, estimates = overall_scores(evidence)
    named = [absolute(item) if isinstance(item, str) else f"<{type(item).__name__}>" for item in inputs]
    resolved = (
        msgspec.structs.asdict(settings)
        | found.chosen
        | {"keep": list(rows.selection.kept), "out": absolute(str(settings.out))}
    )
    return {
        "format": FORMAT,
        "written_by": f"shoalwork {__version__}",
        "rows": rows.table.rows,
        "rows_labelled": int(evidence.profiles.rows.sum()),
        "features": rows.encoding.feature_names,
        "taken_as": special_uses(rows),
        "left_out": rows.selection.left_out,
        "missing": rows.gaps,
        "missing_values": {name: own.missing for name, own in _formats(rows).items() if own.missing},
        "n_clusters": int((evidence.profiles.rows[:-1] > 0).sum()),
        "noise_rows": int(evidence.profiles.rows[-1]),
        **progress.facts,
        **found.facts,
        **scores,
        "approximations": [*found.approximations, *estimates],
        "warnings": _redacted(progress.warnings),
        "settings": _redacted({"input": named, **resolved}),
    }


def _formats(rows: Rows) -> dict[str, ColumnFormat]:
    return rows.encoding.formats | rows.table.format.columns


def _redacted(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _redacted(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_redacted(item) for item in value]
    return without_credentials(value) if isinstance(value, str) else value
