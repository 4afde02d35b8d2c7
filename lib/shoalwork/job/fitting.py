"""The stages of `run` and of `predict` that follow reading."""

from dataclasses import replace
from typing import Any

from shoalwork.algorithms.cluster.kmeans.centres import NearestCentre, assign_to_centres
from shoalwork.algorithms.metrics.dispersion import cluster_dispersion
from shoalwork.engine.block import Block, Step
from shoalwork.engine.progress import Progress
from shoalwork.job.centres import cluster_by_centres
from shoalwork.job.config.resolution import BY_CENTRES
from shoalwork.job.config.settings import Common, Settings
from shoalwork.job.methods.initial_centres import given_starts
from shoalwork.job.model.model import Model
from shoalwork.job.model.storage import load_model, save_model
from shoalwork.job.result import Result
from shoalwork.job.runtime.checkpoints import Checkpoints
from shoalwork.job.runtime.folder import Staging
from shoalwork.job.runtime.publishing import SUMMARY
from shoalwork.job.stages.cluster import ClusterResult
from shoalwork.job.stages.hints import shift_hints
from shoalwork.job.stages.preprocess import Preprocessing, prepare
from shoalwork.job.stages.read import FeatureTable
from shoalwork.job.stages.report import write_results
from shoalwork.tables.arrow.types import Kind
from shoalwork.tables.features.encoding import Encoding


def fit_and_write(
    inputs: list[Any], rows: FeatureTable, settings: Settings, staging: Staging, checkpoints: Checkpoints
) -> None:
    progress, preprocessing = checkpoints.progress, prepare(rows, settings, checkpoints)
    with progress.stage("cluster"):
        if saved := checkpoints.load("cluster"):
            model = load_model(staging.result / "model")
            found = replace(_assign(rows, model), details=saved.arrays, **saved.facts)
        else:
            model, found = _cluster(rows, preprocessing, settings, staging, progress)
            save_model(model, staging.result / "model")
            plain = {name: getattr(found, name) for name in ("chosen", "facts", "approximations")}
            checkpoints.save("cluster", plain, found.details)
    write_results(staging, inputs, settings, rows, model, found, progress)


def predict_and_write(
    inputs: list[Any], rows: FeatureTable, options: Common, source: Result, staging: Staging, progress: Progress
) -> None:
    with progress.stage("assign"):
        found = _assign(rows, source.model)
    fitted = source.summary["clusters"] if (source.path / SUMMARY).exists() else []
    for hint in shift_hints(fitted, found.dispersion.mass, rows.stats.n_rows):
        progress.warn(hint)
    write_results(staging, inputs, options, rows, source.model, found, progress)


def _cluster(
    rows: FeatureTable, preprocessing: Preprocessing, settings: Settings, staging: Staging, progress: Progress
) -> tuple[Model, ClusterResult]:
    steps: tuple[Step, ...] = tuple(preprocessing.steps)
    if settings.algorithm in BY_CENTRES:
        starts = given_starts(settings.init, rows.encoding, staging.scratch / "starts")
        found = cluster_by_centres(rows, preprocessing, settings, starts, progress)
    else:
        from shoalwork.job.neighbours import METHODS

        found = METHODS[settings.algorithm](rows, preprocessing, settings, progress)
        steps += (preprocessing.metric,)
    model = _model(rows, steps, found, settings)
    facts, approximations = preprocessing.facts | found.facts, (*preprocessing.approximations, *found.approximations)
    return model, replace(
        found, facts=facts, approximations=approximations, details=preprocessing.details | found.details
    )


def _model(rows: FeatureTable, steps: tuple[Step, ...], found: ClusterResult, settings: Settings) -> Model:
    table, kept, gaps = rows.table, rows.selection.kept, rows.missing_counts
    features = (replace(own, missing_share=gaps.get(own.name, 0) / table.n_rows) for own in rows.encoding.features)
    encoding = Encoding(tuple(features), rows.encoding.missing)
    # Text must stay text, though the new rows may hold only digits. Numbers that are merely copied may become anything.
    texts = {name: table.columns[name].format for name in kept if table.columns[name].kind is Kind.TEXT}
    columns = {name: own for name, own in texts.items() if name not in encoding.formats} | table.format.columns
    format_ = replace(table.format, columns=columns, detects_missing_codes=settings.missing_values is None)
    return Model(
        encoding, rows.dtype.name, steps, found.labeller, len(found.dispersion.mass), kept, settings.sql, format_
    )


def _assign(rows: FeatureTable, model: Model) -> ClusterResult:
    points, labeller = rows.raw.then(*model.steps), model.labeller
    if isinstance(labeller, NearestCentre) and len(set(labeller.cluster_ids)) == len(labeller.cluster_ids):
        labelled = assign_to_centres(points, labeller.centres, labeller.cluster_ids)
        return ClusterResult(labeller, labelled.labels, labelled.dispersion)
    points = points.map(Block.materialized).persist_if_fits(8 * rows.encoding.n_columns)
    labels = labeller.label_blocks(points).persist()
    return ClusterResult(labeller, labels, cluster_dispersion(points, labels, model.n_clusters))
