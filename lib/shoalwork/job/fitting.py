"""The stages of `run` and of `predict` that follow reading."""

from dataclasses import replace
from typing import Any

from shoalwork.algorithms.kmeans.centres import Centres, label_all
from shoalwork.algorithms.scores.geometry import measure
from shoalwork.engine.block import Block, Step
from shoalwork.engine.progress import Progress
from shoalwork.job.centres import cluster_by_centres
from shoalwork.job.checkpoints import Checkpoints
from shoalwork.job.clustering import Clustering
from shoalwork.job.folder import Staging
from shoalwork.job.hints import shift_hints
from shoalwork.job.model import Model
from shoalwork.job.preparing import Prepared, prepare
from shoalwork.job.publishing import SUMMARY
from shoalwork.job.reading import Rows
from shoalwork.job.result import Result
from shoalwork.job.rules import BY_CENTRES
from shoalwork.job.settings import Common, Settings
from shoalwork.job.starts import given_starts
from shoalwork.job.storage import load_model, save_model
from shoalwork.job.summary import write_results
from shoalwork.tables.arrow_types import Kind
from shoalwork.tables.encoding import Encoding


def fit_and_write(
    inputs: list[Any], rows: Rows, settings: Settings, staging: Staging, checkpoints: Checkpoints
) -> None:
    progress, prepared = checkpoints.progress, prepare(rows, settings, checkpoints)
    with progress.stage("cluster"):
        if saved := checkpoints.load("cluster"):
            model = load_model(staging.result / "model")
            found = replace(_assign(rows, model), details=saved.arrays, **saved.facts)
        else:
            model, found = _cluster(rows, prepared, settings, staging, progress)
            save_model(model, staging.result / "model")
            plain = {name: getattr(found, name) for name in ("chosen", "facts", "approximations")}
            checkpoints.save("cluster", plain, found.details)
    write_results(staging, inputs, settings, rows, model, found, progress)


def predict_and_write(
    inputs: list[Any], rows: Rows, options: Common, source: Result, staging: Staging, progress: Progress
) -> None:
    with progress.stage("assign"):
        found = _assign(rows, source.model)
    fitted = source.summary["clusters"] if (source.path / SUMMARY).exists() else []
    for hint in shift_hints(fitted, found.geometry.mass, rows.stats.rows):
        progress.warn(hint)
    write_results(staging, inputs, options, rows, source.model, found, progress)


def _cluster(
    rows: Rows, prepared: Prepared, settings: Settings, staging: Staging, progress: Progress
) -> tuple[Model, Clustering]:
    steps: tuple[Step, ...] = tuple(prepared.steps)
    if settings.algorithm in BY_CENTRES:
        starts = given_starts(settings.init, rows.encoding, staging.scratch / "starts")
        found = cluster_by_centres(rows, prepared, settings, starts, progress)
    else:
        from shoalwork.job.neighbours import METHODS

        found = METHODS[settings.algorithm](rows, prepared, settings, progress)
        steps += (prepared.space,)
    model = _model(rows, steps, found, settings)
    facts, approximations = prepared.facts | found.facts, (*prepared.approximations, *found.approximations)
    return model, replace(found, facts=facts, approximations=approximations, details=prepared.details | found.details)


def _model(rows: Rows, steps: tuple[Step, ...], found: Clustering, settings: Settings) -> Model:
    table, kept, gaps = rows.table, rows.selection.kept, rows.gaps
    features = (replace(own, missing_share=gaps.get(own.name, 0) / table.rows) for own in rows.encoding.features)
    encoding = Encoding(tuple(features), rows.encoding.missing)
    # Text must stay text, though the new rows may hold only digits. Numbers that are merely copied may become anything.
    texts = {name: table.columns[name].format for name in kept if table.columns[name].kind is Kind.TEXT}
    columns = {name: own for name, own in texts.items() if name not in encoding.formats} | table.format.columns
    format_ = replace(table.format, columns=columns, detects_missing_codes=settings.missing_values is None)
    return Model(
        encoding, rows.dtype.name, steps, found.labeller, len(found.geometry.mass), kept, settings.sql, format_
    )


def _assign(rows: Rows, model: Model) -> Clustering:
    points, labeller = rows.raw.then(*model.steps), model.labeller
    if isinstance(labeller, Centres) and len(set(labeller.numbers)) == len(labeller.numbers):
        labelled = label_all(points, labeller.points, labeller.numbers)
        return Clustering(labeller, labelled.labels, labelled.geometry)
    points = points.map(Block.settled).keep(8 * rows.encoding.width)
    labels = labeller.label_blocks(points).hold()
    return Clustering(labeller, labels, measure(points, labels, model.clusters))
