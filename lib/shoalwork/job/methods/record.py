"""The records that describe a job's methods. Options, help, validation, `evaluate` and the report all read them.

`shoalwork --help` imports every record, so a method's module imports its algorithm only inside its `fit`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from shoalwork.job.model.tags import Tag
from shoalwork.report.advice import Advice

if TYPE_CHECKING:
    from shoalwork.algorithms.preprocessing.scaling import Scaling
    from shoalwork.algorithms.stats.column_stats import ColumnStats
    from shoalwork.algorithms.stats.ranges import Ranges
    from shoalwork.engine.block import Block, Step
    from shoalwork.engine.blocks import Blocks
    from shoalwork.job.config.settings import Settings
    from shoalwork.job.methods.interface import ClusterInput, ClusterResult
    from shoalwork.job.stages.reduce import ReduceInput, Reduction

type Options = Mapping[str, Any]
"""One method's options by name, with its defaults filled in."""


@dataclass(frozen=True, eq=False)
class Option:
    """An option that only some methods take. It becomes a flag, a key of job files and a keyword of `sw.run`."""

    name: str
    type: Any
    """A type that msgspec can check. `bool` makes a flag without a value."""
    help: str
    placeholder: str = ""

    def given(self, settings: Settings) -> Any:
        """The option's value in `settings`, or None if it is not set."""
        value = getattr(settings, self.name)
        return None if value is False else value


@dataclass(frozen=True, kw_only=True)
class Method:
    """One choice for `--algorithm`, `--reduce`, `--scale` or `--metric`."""

    name: str
    defaults: Mapping[Option, Any] = field(default_factory=dict)
    """The options that it takes, each with its default. None leaves the value to be chosen from the data."""
    validate: Callable[[Options, Settings], Options] = lambda options, settings: {}
    """Runs before any row is read. It raises `InputError`, or returns the options that it has put in standard form."""
    tags: tuple[Tag, ...] = ()
    """How to save any step or labeller that is not in `tags.SHARED_TAGS`."""

    def options(self, settings: Settings) -> Options:
        """Its options as `settings` has them, or else its defaults."""
        values = {option: option.given(settings) for option in self.defaults}
        return {option.name: self.defaults[option] if value is None else value for option, value in values.items()}


@dataclass(frozen=True, kw_only=True)
class Clusterer(Method):
    """A choice for `--algorithm`."""

    fit: Callable[[ClusterInput], ClusterResult]
    metrics: tuple[str, ...] | None = None
    """The names of the metrics that it takes. None means all."""
    takes_weights: bool = True
    uses_trees: bool = False
    """Whether it searches for neighbours among the metric's float64 points, which takes smaller blocks."""
    reduces_itself: bool = False
    """Whether it projects wide rows in its own way, so that the job adds no PCA by default."""
    default_missing: str = "impute"
    refit_options: Callable[[Options, float, int], Options | None] = lambda options, fraction, n_clusters: options
    """`(options, fraction, n_clusters)` gives the options that repeat a fit on that fraction of the rows, to measure
    its stability. `options` include those that were chosen. None means that so few rows cannot tell."""
    advice: Advice = field(default_factory=Advice)


@dataclass(frozen=True, kw_only=True)
class Reducer(Method):
    """A choice for `--reduce`."""

    fit: Callable[[ReduceInput], Reduction]
    estimator: Callable[..., Any]
    """`(options, seed)` gives the same method as an estimator, for `evaluate`."""
    takes_ratio: bool = False
    """Whether `--components` may be a ratio of the variance, and not only a count."""
    needs_nonnegative: bool = False
    undoes_scaling: bool = False
    """Whether its result ignores the columns' scales."""


@dataclass(frozen=True, kw_only=True)
class Scaler(Method):
    """A choice for `--scale`. It runs `before`, then a linear scaling of each column, and then `after`."""

    estimator: Callable[..., Any] | None
    """`(nonnegative)` gives the same method as an estimator, for `evaluate`. If asked, it keeps its result from going
    below zero on new rows, where it can."""
    before: Callable[[Options], Step] | None = None
    compresses: bool = False
    """Whether heavy-tailed columns are compressed first."""
    fit_spread: Callable[[Blocks[Block], ColumnStats], Scaling] | None = None
    """For a scaler that divides by each column's spread."""
    fit_range: Callable[[Ranges, Options], Scaling] | None = None
    """For a scaler that goes by each column's extremes."""
    after: Callable[[], Step] | None = None
    keeps_embeddings: bool = False
    """Whether the columns of an embedding share one scale, which keeps its shape."""
