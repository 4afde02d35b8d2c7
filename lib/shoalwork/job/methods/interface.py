"""What a clustering method's `fit` is given, and what it returns."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shoalwork.algorithms.cluster.labels import LabelColumns, Labeller, as_columns
from shoalwork.algorithms.metrics.dispersion import ClusterDispersion, cluster_dispersion
from shoalwork.algorithms.metrics.distance import Metric
from shoalwork.algorithms.metrics.stability import Stability
from shoalwork.algorithms.sampling.coreset import CoresetReference
from shoalwork.algorithms.stats.column_stats import ColumnStats
from shoalwork.algorithms.stats.likeness import MANY_COLUMNS, are_alike
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.progress import Progress
from shoalwork.errors import count_with_noun
from shoalwork.job.config.settings import Settings
from shoalwork.job.methods.record import Options
from shoalwork.job.model.model import Model
from shoalwork.job.stages.context import Job
from shoalwork.job.stages.preprocessing import Preprocessing
from shoalwork.job.stages.read import FeatureTable
from shoalwork.kernels.arrays import Array

if TYPE_CHECKING:
    from shoalwork.algorithms.cluster.graph.fit import GraphResult
    from shoalwork.job.model.earlier import EarlierLabels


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
    graph: GraphResult | None = None
    """The graph clustering that `--algorithm auto` fitted to make its choice."""
    earlier: EarlierLabels | None = None
    """For a refit, the labels of the earlier run's model, from which a method may start."""

    @classmethod
    def of(cls, job: Job[Settings], features: FeatureTable, preprocessing: Preprocessing) -> ClusterInput:
        """The input for the job's method. Unless that uses trees, the metric's `centre_steps` join the steps."""
        settings, method, metric = job.settings, job.settings.clusterer, job.settings.resolved_metric
        if not method.uses_trees:
            preprocessing = replace(preprocessing, steps=(*preprocessing.steps, *metric.centre_steps))
        options = method.options(settings)
        return cls(features, preprocessing, metric, options, settings.seed, job.progress, job.staging.scratch)

    @property
    def columns_are_alike(self) -> bool:
        """Whether the input's measurements are many, or several of one kind, and few if any columns are codes."""
        encoding = self.features.encoding
        is_measured = encoding.per_column(feature.kind in ("number", "vector") for feature in encoding.features)
        is_mostly_measured = is_measured.all() or is_measured.sum() >= MANY_COLUMNS
        return bool(is_mostly_measured) and are_alike(self.features.stats.variance[is_measured])

    @property
    def n_features(self) -> int:
        """The number of columns after preprocessing."""
        return self.preprocessing.n_features

    def rows(self, few_passes: bool = False) -> Blocks[Block]:
        """The preprocessed rows, in the input's precision. If the fit makes `few_passes`, it may skip a copy."""
        return self.preprocessing.transformed(self.features, few_passes)

    def lazy_rows(self) -> Blocks[Block]:
        """The preprocessed rows, computed anew in each pass and never copied."""
        return self.features.raw.then(*self.preprocessing.steps)

    def coreset_source(self, rows: Blocks[Block]) -> tuple[Blocks[Block], CoresetReference]:
        """Those of `rows` that a fit should see, and their mean and inertia, from which a coreset is drawn."""
        if not self.metric.zero_is_noise:
            return rows, self.preprocessing.coreset_reference(self.features, rows)
        rows, stats = self._without_degenerate(rows)
        return rows, CoresetReference.of(stats)

    def points(self, persist: bool = True) -> tuple[Blocks[Block], ColumnStats]:
        """The preprocessed rows as the metric's points, and statistics that say how many count and what they weigh."""
        points = self.lazy_rows().map(self.metric.embed)
        if persist:
            points = points.persist_if_fits(8 * self.metric.n_coordinates(self.n_features))
        return self._without_degenerate(points) if self.metric.zero_is_noise else (points, self.features.stats)

    def warn_if_fewer(self, n_found: int, n_asked: int) -> None:
        """Tell the user if there are fewer clusters than they asked for."""
        if n_found < n_asked:
            self.progress.warn(
                f"Found {count_with_noun(n_found, 'cluster')}, not {n_asked:,}: the rows hold no more distinct groups."
            )

    def warn_of_no_groups(self, consequence: str) -> None:
        """Tell the user that the rows have no more structure than random ones."""
        self.progress.warn(f"Found no real groups: structureless rows would cluster as well as these. {consequence}")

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
    """Entries for the summary. Like `chosen`, they must be plain Python values that JSON can hold."""
    approximations: tuple[str, ...] = ()
    """A sentence for each thing that is not exact."""
    details: dict[str, Array] = field(default_factory=dict)
    """Arrays from which the report draws figures, such as a hierarchy's linkage matrix."""
    stability: Stability | None = None
    """Set by a method that makes its own refits."""

    @classmethod
    def of_labels(
        cls, labeller: Labeller, points: Blocks[Block], labels: Blocks[Array], n_clusters: int, **fields: Any
    ) -> ClusterResult:
        """The result of a fit that has labelled its rows already, and has no extra columns. This takes two passes."""
        return cls(labeller, labels.map(as_columns), cluster_dispersion(points, labels, n_clusters), **fields)

    @classmethod
    def of_labeller(
        cls, labeller: Labeller, rows: Blocks[Block], n_features: int, n_clusters: int, **fields: Any
    ) -> ClusterResult:
        """The result of labelling preprocessed `rows` with `labeller`, which gives its default extra columns too."""
        return cls(labeller, *labeller.label_and_measure(rows, n_features, n_clusters), **fields)

    @classmethod
    def of_model(cls, model: Model, features: FeatureTable) -> ClusterResult:
        """The result of labelling `features` with a fitted model."""
        rows = features.raw.then(*model.steps)
        return cls.of_labeller(model.labeller, rows, features.encoding.n_columns, model.n_clusters)

    def with_k_choice(self, reason: str, curves: dict[str, Array]) -> ClusterResult:
        """Record how the number of clusters was chosen. `curves` has the `counts` tried, and their scores."""
        estimated = "The number of clusters was chosen by trying each count on a sample."
        return replace(
            self,
            facts=self.facts | {"k_reason": reason},
            approximations=(*self.approximations, estimated),
            details=self.details | {f"k_{name}": curve for name, curve in curves.items()},
        )
