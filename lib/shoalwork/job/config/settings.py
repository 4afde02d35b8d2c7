"""Every option of a job, once: the command line, job files and `sw.run` all derive from these classes.

The options that only some methods take are declared in those methods' records, in `job.methods`.
"""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from msgspec import Meta, Struct, defstruct

from shoalwork.job.methods import CLUSTERERS, METHODS, MINKOWSKI_P, REDUCERS, SCALERS
from shoalwork.job.methods.options import Count
from shoalwork.job.methods.record import Clusterer, Method, Option

if TYPE_CHECKING:
    from shoalwork.algorithms.metrics.distance import Metric

    ScalerName = str
    ReducerName = str
    AlgorithmName = str
else:
    ScalerName, ReducerName, AlgorithmName = Literal[*SCALERS], Literal[*REDUCERS, "none"], Literal["auto", *CLUSTERERS]
MetricName = Literal["euclidean", "cosine", "manhattan", "chebyshev", "minkowski", "haversine"]
Seed = Annotated[int, Meta(ge=0, lt=2**32)]
Names = list[str] | None

MACHINE_OPTIONS = (
    "cluster",
    "workers",
    "threads_per_worker",
    "memory_limit",
    "performance_report",
    "overwrite",
    "quiet",
    "verbose",
    "json",
)
"""They change how a job runs, but not its result."""


def described(text: str, placeholder: str = "") -> Meta:
    """An option's help, and what stands for its value there."""
    return Meta(description=text, title=placeholder)


Verbose = Annotated[bool, described("show logs, versions and tracebacks, to send with a report of a fault")]


AsJson = Annotated[bool, described("print one JSON document, even on a failure, in place of the text")]


class Output(Struct, kw_only=True, forbid_unknown_fields=True):
    """The options of every command that writes a folder."""

    out: Annotated[str | None, described("the folder for the results", "DIR")] = None
    overwrite: Annotated[bool, described("replace an earlier result in --out")] = False
    quiet: Annotated[bool, described("show no progress, only warnings")] = False
    verbose: Verbose = False


class Reading(Output, kw_only=True):
    """The options of every command that reads a table."""

    missing_values: Annotated[
        list[str | float] | None,
        described("what stands for missing, as in -999,COLUMN=0 (default: detected)", "LIST|none"),
    ] = None
    delimiter: Annotated[str | None, described("a text file's: one character, tab or space", "X")] = None
    quote: Annotated[str | None, described("what encloses a text file's cells (default: \")", "X|none")] = None
    header: Annotated[int | str | None, described("the row with the columns' names, from 1", "ROW|none")] = None
    skip_rows: Annotated[
        Annotated[int, Meta(ge=0)] | None, described("rows under the header that are not data", "N")
    ] = None
    decimal: Annotated[Literal["point", "comma"] | None, described("a text file's decimal mark, if in doubt")] = None
    encoding: Annotated[str | None, described("a text file's, unless Unicode or Western: cp1251, gbk", "NAME")] = None
    sheet: Annotated[Names, described("names or globs of a workbook's sheets (default: its one table)")] = None


class Common(Reading, kw_only=True):
    """The options that `run` and `predict` share."""

    keep: Annotated[Names, described("columns copied beside the labels, all or none (default: identifiers)")] = None
    missing: Annotated[
        Literal["impute", "skip", "error"] | None, described("what to do with missing and infinite values")
    ] = None
    scores: Annotated[bool, described("add each row's distance, confidence and outlier score to the labels")] = False
    outliers: Annotated[
        Annotated[int, Meta(ge=1, le=100_000)] | None, described("list the N oddest rows, with reasons", "N")
    ] = None
    exemplars: Annotated[Count | None, described("list each cluster's N most typical rows", "N")] = None
    sql: Annotated[str | None, described("a DuckDB query over the table `input`, run first", "QUERY")] = None
    param: Annotated[
        dict[str, str | bool | int | float] | None,
        described("the value of $NAME in --sql; may be repeated", "NAME=VALUE"),
    ] = None
    cluster: Annotated[
        str | None, described("a scheduler's address, or a profile (default: a LocalCluster)", "WHERE")
    ] = None
    workers: Annotated[Count | None, described("worker processes of the LocalCluster", "N")] = None
    threads_per_worker: Annotated[
        Count | None, described("threads of each worker (default: all cores in all)", "N")
    ] = None
    memory_limit: Annotated[str | None, described("memory of each worker, such as 4GB", "SIZE")] = None
    performance_report: Annotated[bool | str, described("save Dask's, in --out or as FILE.html", "FILE")] = False
    json: AsJson = False

    @property
    def needs_scores(self) -> bool:
        """Whether each row has to be scored."""
        return bool(self.scores or self.outliers or self.exemplars)


class _RunOptions(Common, kw_only=True):
    """The options of `run` that do not depend on the method. None means that an option was not given."""

    from_: Annotated[
        str | None, described("refit with an earlier run's settings, and keep its clusters' numbers and names", "OLD")
    ] = None
    columns: Annotated[Names, described("names or globs of the features (default: numbers and embeddings)")] = None
    exclude: Annotated[Names, described("names or globs of columns that are not features")] = None
    categorical: Annotated[Names, described("columns to one-hot encode, such as numbers that are really codes")] = None
    numeric: Annotated[Names, described("columns that are measurements, though they look like keys or codes")] = None
    cyclic: Annotated[Names, described("columns that lie on a circle", "COLUMN:hour|weekday|month|PERIOD")] = None
    importance: Annotated[
        dict[str, Annotated[float, Meta(gt=0, le=1e12)]] | None,
        described("how many times as much a column counts in squared distance", "COLUMN=X,..."),
    ] = None
    weight: Annotated[str | None, described("a column of row weights", "COLUMN")] = None
    truth: Annotated[str | None, described("a column of known classes, to score the clusters against", "COLUMN")] = None

    scale: Annotated[ScalerName | None, described("default: auto, which is standard after compressing heavy tails")] = (
        None
    )
    reduce: Annotated[ReducerName | None, described("default: pca with --components or over 10 features")] = None
    algorithm: Annotated[AlgorithmName, described("default: auto, which is kmeans with -k and else chosen")] = "auto"
    metric: Annotated[MetricName | None, described("default: euclidean, or cosine for embeddings without -k")] = None
    seed: Annotated[Seed, described("default: 0", "N")] = 0
    no_report: Annotated[bool, described("write no report.html")] = False

    @property
    def clusterer(self) -> Clusterer:
        """The record of `algorithm`. Until auto has chosen, rows are read and scaled as for the graph."""
        return CLUSTERERS["graph" if self.algorithm == "auto" else self.algorithm]

    @property
    def resolved_metric(self) -> Metric:
        """The metric that `metric` and `p` name."""
        from shoalwork.algorithms.metrics.distance import Metric  # it loads NumPy, which --help does without

        return Metric.named(self.metric or "euclidean", MINKOWSKI_P.given(self) or 2.0, degrees=True)


def _method_fields() -> list[tuple[str, Any, Any]]:
    """A field for each option in the methods' records."""
    takers: dict[Option, list[Method]] = {}
    for method in (method for methods in METHODS.values() for method in methods.values()):
        for option in method.defaults:
            takers.setdefault(option, []).append(method)
    names = [*_RunOptions.__struct_fields__, *(option.name for option in takers)]
    for name in (name for name in names if names.count(name) > 1):
        raise TypeError(f"Two options are named {name!r}. Rename the new one, or share the `Option` that exists.")
    fields = []
    for option, methods in takers.items():
        type_, unset = (bool, False) if option.type is bool else (option.type | None, None)
        help_ = described(f"{option.help} ({_defaults_text(option, methods)})", option.placeholder)
        fields.append((option.name, Annotated[type_, help_], unset))
    return fields


def _defaults_text(option: Option, methods: list[Method]) -> str:
    """The methods that take `option`, with their defaults, as in "for kmeans: default 300; for nmf: default 9"."""
    names_by_default: dict[str, list[str]] = {}
    for method in methods:
        default = method.defaults[option]
        shown = ",".join(f"{end:g}" for end in default) if isinstance(default, tuple) else default
        text = "" if default is None or default is False else f": default {shown}"
        names_by_default.setdefault(text, []).append(method.name)
    return "; ".join(f"for {', '.join(names)}{default}" for default, names in names_by_default.items())


if TYPE_CHECKING:
    Settings = _RunOptions  # a method's options are read through its record
else:
    Settings = defstruct("Settings", _method_fields(), bases=(_RunOptions,), kw_only=True, module=__name__)
