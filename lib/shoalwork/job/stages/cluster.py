"""The cluster stage: fit the chosen method to the preprocessed rows, and save the model."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from shoalwork.algorithms.cluster.labels import LabelColumns, Labeller, as_columns
from shoalwork.algorithms.metrics.dispersion import ClusterDispersion, cluster_dispersion
from shoalwork.algorithms.metrics.distance import Metric
from shoalwork.algorithms.preprocessing.asinh import find_asinh
from shoalwork.algorithms.sampling.coreset import CoresetReference
from shoalwork.algorithms.stats.column_stats import ColumnStats
from shoalwork.engine.block import Block, Step
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.progress import Progress
from shoalwork.errors import count_with_noun, join_names
from shoalwork.job.config.settings import Settings
from shoalwork.job.methods import CLUSTERERS
from shoalwork.job.methods.record import Options
from shoalwork.job.model.model import Model
from shoalwork.job.model.storage import load_model, save_model
from shoalwork.job.stages.context import Job
from shoalwork.job.stages.preprocessing import Preprocessing
from shoalwork.job.stages.read import FeatureTable
from shoalwork.kernels.arrays import Array
from shoalwork.report.text import format_number
from shoalwork.tables.arrow.types import Kind
from shoalwork.tables.features.encoding import Encoding

_MAX_DESCRIBED_COLUMNS = 64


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


@dataclass(frozen=True)
class ClusterInput:
    """What a clustering method's `fit` is given. It takes its rows from `rows` or, if it uses trees, from `points`."""

    features: FeatureTable
    preprocessing: Preprocessing
    metric: Metric
    options: Options
    seed: int
    progress: Progress
    scratch: Path

    @property
    def n_features(self) -> int:
        """The number of columns after preprocessing."""
        return self.preprocessing.n_features

    def rows(self, few_passes: bool = False) -> Blocks[Block]:
        """The preprocessed rows, in the input's precision. `few_passes` says that they are hardly worth persisting."""
        return self.preprocessing.transformed(self.features, few_passes)

    def coreset_source(self, rows: Blocks[Block]) -> tuple[Blocks[Block], CoresetReference]:
        """Those of `rows` that a fit should see, and their mean and inertia, from which a coreset is drawn."""
        if not self.metric.zero_is_noise:
            return rows, self.preprocessing.coreset_reference(self.features, rows)
        rows, stats = self._without_degenerate(rows)
        return rows, CoresetReference.of(stats)

    def points(self, persist: bool = True) -> tuple[Blocks[Block], ColumnStats]:
        """The preprocessed rows as the metric's points, and statistics that say how many count and what they weigh."""
        points = self.features.raw.then(*self.preprocessing.steps).map(self.metric.embed)
        if persist:
            points = points.persist_if_fits(8 * self.metric.n_coordinates(self.n_features))
        return self._without_degenerate(points) if self.metric.zero_is_noise else (points, self.features.stats)

    def warn_if_fewer(self, n_found: int, n_asked: int) -> None:
        """Tell the user if there are fewer clusters than they asked for."""
        if n_found < n_asked:
            self.progress.warn(
                f"Found {count_with_noun(n_found, 'cluster')}, not {n_asked:,}: the rows hold no more distinct groups."
            )

    def describe_distance(self, distance: float) -> str:
        """Put a distance between preprocessed rows into words: how far a typical row can move along each column."""
        if intuitive := self.metric.intuitive_distance(distance):
            return intuitive[0].format(format_number(intuitive[1]))
        encoding, stats, steps = self.features.encoding, self.features.stats, self.preprocessing.steps
        is_numeric = encoding.per_column(feature.kind != "category" for feature in encoding.features)
        columns, typical, asinh = (
            np.flatnonzero(is_numeric)[:_MAX_DESCRIBED_COLUMNS],
            stats.mean.copy(),
            find_asinh(steps),
        )
        typical[asinh.columns] = asinh.centre
        # Finite differences, as the steps need not be linear.
        nudges = np.maximum(1e-7 * np.sqrt(stats.variance), 64 * np.spacing(np.abs(typical)))[columns]
        nudged = np.tile(typical, (1 + len(columns), 1))
        nudged[1 + np.arange(len(columns)), columns] += nudges
        points = Block(nudged).then(*steps).values
        moves, names = np.linalg.norm(points[1:] - points[0], self.metric.power, axis=1), encoding.column_names
        amounts = [
            f"{format_number(distance * nudge / move)} in {names[column]}"
            for column, nudge, move in zip(columns, nudges, moves, strict=True)
            if move
        ]
        return (
            f"a difference of about {join_names(amounts)}, each alone" if amounts else "a distance between encoded rows"
        )

    def _without_degenerate(self, points: Blocks[Block]) -> tuple[Blocks[Block], ColumnStats]:
        points, stats = self.metric.without_degenerate(points)
        if n_zeros := self.features.stats.n_rows - stats.n_rows:
            self.progress.warn(
                f"The fit leaves out {count_with_noun(n_zeros, 'row')} of zeros: under cosine, zeros have no direction."
            )
        return points, stats


@dataclass(frozen=True)
class ClusterResult:
    """What a clustering method's `fit` returns. Clusters are numbered from the largest."""

    labeller: Labeller
    """Labels preprocessed rows. It is saved in the model."""
    columns: Blocks[LabelColumns]
    """The label columns of the job's own rows: `cluster`, and the labeller's `default_extras`."""
    dispersion: ClusterDispersion
    chosen: dict[str, Any] = field(default_factory=dict)
    """The values of the options that were chosen from the data."""
    facts: dict[str, Any] = field(default_factory=dict)
    """Entries for the summary."""
    approximations: tuple[str, ...] = ()
    """A sentence for each thing that is not exact."""
    details: dict[str, Array] = field(default_factory=dict)
    """Arrays from which the report draws figures, such as a hierarchy's linkage matrix."""

    @classmethod
    def measuring(
        cls, labeller: Labeller, points: Blocks[Block], labels: Blocks[Array], n_clusters: int, **fields: Any
    ) -> ClusterResult:
        """The result for `labels` that a fit has already, with two passes to measure the clusters."""
        return cls(labeller, labels.map(as_columns), cluster_dispersion(points, labels, n_clusters), **fields)

    @classmethod
    def of_model(cls, model: Model, features: FeatureTable) -> ClusterResult:
        """The result of labelling `features` with a fitted model."""
        blocks, n_columns = features.raw.then(*model.steps), features.encoding.n_columns
        return cls(model.labeller, *model.labeller.label_and_measure(blocks, n_columns, model.n_clusters))

    def with_k_choice(self, reason: str, curves: dict[str, Array]) -> ClusterResult:
        """Record how the number of clusters was chosen. `curves` has the `counts` tried, and their scores."""
        estimated = "The number of clusters was chosen by trying each count on a sample."
        return replace(
            self,
            facts=self.facts | {"k_reason": reason},
            approximations=(*self.approximations, estimated),
            details=self.details | {f"k_{name}": curve for name, curve in curves.items()},
        )


def _fit(job: Job[Settings], features: FeatureTable, preprocessing: Preprocessing) -> tuple[Model, ClusterResult]:
    settings, method, metric = job.settings, CLUSTERERS[job.settings.algorithm], job.settings.distance
    steps = (*preprocessing.steps, *((metric,) if method.uses_trees else metric.centre_steps))
    if not method.uses_trees:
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
