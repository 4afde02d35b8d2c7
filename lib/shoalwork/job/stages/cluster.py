"""The cluster stage: fit the chosen method to the preprocessed rows, and save the model."""

from dataclasses import replace

from shoalwork.engine.block import Step
from shoalwork.job.config.settings import Settings
from shoalwork.job.methods import CLUSTERERS
from shoalwork.job.methods.interface import ClusterInput, ClusterResult
from shoalwork.job.model.model import Model
from shoalwork.job.model.storage import load_model, save_model
from shoalwork.job.stages.context import Job
from shoalwork.job.stages.preprocessing import Preprocessing
from shoalwork.job.stages.read import FeatureTable
from shoalwork.tables.arrow.types import Kind
from shoalwork.tables.features.encoding import Encoding


def cluster(job: Job[Settings], features: FeatureTable, preprocessing: Preprocessing) -> tuple[Model, ClusterResult]:
    """Fit the method and save the model. A resumed job loads the model, and only labels the rows again."""
    folder = job.staging.result / "model"
    with job.progress.stage("cluster"):
        if saved := job.checkpoints.load("cluster"):
            model = load_model(folder)
            return model, replace(ClusterResult.of_model(model, features), details=saved.arrays, **saved.facts)
        model, result = _fit(job, features, preprocessing)
        save_model(model, folder)
        plain = {"chosen": result.chosen, "facts": result.facts, "approximations": result.approximations}
        job.checkpoints.save("cluster", plain, result.details)
    return model, result


def _fit(job: Job[Settings], features: FeatureTable, preprocessing: Preprocessing) -> tuple[Model, ClusterResult]:
    settings, method, metric = job.settings, CLUSTERERS[job.settings.algorithm], job.settings.resolved_metric
    if method.uses_trees:  # `ClusterInput.points` embeds the rows itself, as it also masks the degenerate ones
        steps = (*preprocessing.steps, metric)
    else:
        steps = (*preprocessing.steps, *metric.centre_steps)
        preprocessing = replace(preprocessing, steps=steps)
    options = method.options(settings)
    result = method.fit(
        ClusterInput(features, preprocessing, metric, options, settings.seed, job.progress, job.staging.scratch)
    )
    result = replace(
        result,
        facts=preprocessing.facts | result.facts,
        approximations=(*preprocessing.approximations, *result.approximations),
        details=preprocessing.details | result.details,
    )
    return _model(features, steps, result, settings), result


def _model(features: FeatureTable, steps: tuple[Step, ...], result: ClusterResult, settings: Settings) -> Model:
    """Put together all that `predict` needs to treat new rows as these were treated."""
    table, kept, n_missing = features.table, features.selection.kept, features.missing_counts
    with_shares = (
        replace(feature, missing_share=n_missing.get(feature.name, 0) / table.n_rows)
        for feature in features.encoding.features
    )
    encoding = Encoding(tuple(with_shares), features.encoding.missing)
    # Text must stay text, though the new rows may hold only digits. Numbers that are merely copied may become anything.
    texts = [name for name in kept if table.columns[name].kind is Kind.TEXT and name not in encoding.formats]
    columns = {name: table.columns[name].format for name in texts} | table.format.columns
    format_ = replace(table.format, columns=columns, detects_missing_codes=settings.missing_values is None)
    n_clusters = len(result.dispersion.mass)
    return Model(encoding, features.dtype.name, steps, result.labeller, n_clusters, kept, settings.sql, format_)
