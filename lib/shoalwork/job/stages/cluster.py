"""The cluster stage: fit the chosen method to the preprocessed rows, and save the model."""

import hashlib
from dataclasses import replace
from typing import TYPE_CHECKING

from shoalwork.algorithms.metrics.stability import Stability
from shoalwork.engine.block import Step
from shoalwork.job.config.settings import Settings
from shoalwork.job.methods.interface import ClusterInput, ClusterResult
from shoalwork.job.model.earlier import EarlierLabels
from shoalwork.job.model.identities import ClusterIdentities
from shoalwork.job.model.model import Model
from shoalwork.job.model.storage import load_model, save_model
from shoalwork.job.result import Result
from shoalwork.job.stages.context import Job
from shoalwork.job.stages.continuity import continued_identities
from shoalwork.job.stages.preprocessing import Preprocessing
from shoalwork.job.stages.read import FeatureTable
from shoalwork.tables.arrow.types import Kind
from shoalwork.tables.features.encoding import Encoding

if TYPE_CHECKING:
    from shoalwork.algorithms.cluster.graph.fit import GraphResult


def cluster(
    job: Job[Settings],
    features: FeatureTable,
    preprocessing: Preprocessing,
    graph: GraphResult | None,
    earlier_run: Result | None,
) -> tuple[Model, ClusterResult]:
    """Fit the method and save the model. A resumed job loads the model, and only labels the rows again.

    Clusters that continue those of an `earlier_run` take their numbers and names.
    """
    folder = job.staging.result / "model"
    with job.progress.stage("cluster"):
        if saved := job.checkpoints.load("cluster"):
            model, overall = load_model(folder), saved.facts.pop("stability")
            stability = None if overall is None else Stability(overall, saved.arrays.pop("stability"))
            result = ClusterResult.of_model(model, features)
            return model, replace(result, details=saved.arrays, stability=stability, **saved.facts)
        earlier = None
        if earlier_run:
            earlier = EarlierLabels.of(earlier_run.model, earlier_run.baseline, features.raw, features.encoding)
        inputs = replace(ClusterInput.of(job, features, preprocessing), graph=graph, earlier=earlier)
        model, result = fit_model(job.settings, inputs)
        if earlier:
            model = replace(
                model, identities=continued_identities(earlier, result, str(model.identities.numbering), job.progress)
            )
        save_model(model, folder)
        plain = {"chosen": result.chosen, "facts": result.facts, "approximations": result.approximations}
        arrays = result.details | ({"stability": result.stability.by_cluster} if result.stability else {})
        job.checkpoints.save("cluster", plain | {"stability": result.stability and result.stability.overall}, arrays)
    return model, result


def fit_model(settings: Settings, inputs: ClusterInput) -> tuple[Model, ClusterResult]:
    """Fit the method of `settings`, and save nothing."""
    method, preprocessing, features = settings.clusterer, inputs.preprocessing, inputs.features
    # `ClusterInput.points` embeds the rows itself, as it also masks the degenerate ones.
    steps = (*preprocessing.steps, inputs.metric) if method.uses_trees else preprocessing.steps
    result = method.fit(inputs)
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
    token = hashlib.sha256(result.dispersion.centres.tobytes()).hexdigest()[:12]
    identities = ClusterIdentities(numbering=token)
    return Model(
        encoding, features.dtype.name, steps, result.labeller, n_clusters, kept, settings.sql, format_, identities
    )
