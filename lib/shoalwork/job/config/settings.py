"""Every option of a job, once: the command line, job files and `sw.run` all derive from these classes."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Count = Annotated[int, Meta(ge=1)]
Finite = Annotated[float, Meta(ge=-1e308, le=1e308)]
Seed = Annotated[int, Meta(ge=0, lt=2**32)]
Names = list[str] | None
Scale = Literal["auto", "standard", "minmax", "maxabs", "robust", "l1", "l2", "max", "binarize", "none"]
Algorithm = Literal["kmeans", "minibatch", "dask-ml", "dbscan", "hdbscan", "agglomerative"]
MetricName = Literal["euclidean", "cosine", "manhattan", "chebyshev", "minkowski", "haversine"]
Reducer = Literal["pca", "nmf", "factor", "ica", "lle", "none"]

MACHINE_OPTIONS = (
    "cluster",
    "workers",
    "threads_per_worker",
    "memory_limit",
    "performance_report",
    "overwrite",
    "quiet",
    "verbose",
)
"""They change how a job runs, but not its result."""


def described(text: str, placeholder: str = "") -> Meta:
    return Meta(description=text, title=placeholder)


Verbose = Annotated[bool, described("show logs, versions and tracebacks, to send with a report of a fault")]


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
    missing: Annotated[Literal["impute", "skip", "error"] | None, described("what to do with gaps and infinities")] = (
        None
    )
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


class Settings(Common, kw_only=True):
    """None means that the option was not given."""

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

    scale: Annotated[Scale | None, described("default: auto, which is standard after compressing wild columns")] = None
    feature_range: Annotated[tuple[Finite, Finite] | None, described("of minmax (default: 0,1)", "LOW,HIGH")] = None
    threshold: Annotated[Finite | None, described("of binarize (default: 0)", "X")] = None
    reduce: Annotated[Reducer | None, described("default: pca with --components or over 10 features")] = None
    components: Annotated[int | float | None, described("a count, or PCA's share of variance (default: 0.95)", "N")] = (
        None
    )
    whiten: Annotated[bool, described("give every principal component unit variance")] = False
    n_neighbors: Annotated[Count | None, described("of lle (default: 12)", "N")] = None

    algorithm: Annotated[Algorithm, described("default: kmeans")] = "kmeans"
    clusters: Annotated[
        int | str | None, described("a count, a range such as 2..30, or auto (default: auto, 2..20)", "K")
    ] = None
    metric: Annotated[MetricName, described("default: euclidean")] = "euclidean"
    p: Annotated[Annotated[float, Meta(ge=1, le=1e3)] | None, described("the power of minkowski (default: 2)", "X")] = (
        None
    )
    init: Annotated[
        str | list[list[float]] | None,
        described("search (default), k-means++, random, farthest, or a table of centres in the input's units", "START"),
    ] = None
    n_init: Annotated[Count | None, described("independent restarts, of which the best is kept", "N")] = None
    max_iter: Annotated[Count | None, described("the most passes over all rows", "N")] = None
    tol: Annotated[Annotated[float, Meta(ge=0)] | None, described("the tolerance at which iteration stops", "X")] = None
    batch_size: Annotated[Count | None, described("rows in a mini-batch (default: 4096)", "N")] = None
    eps: Annotated[float | str | None, described("dbscan's radius, such as 0.3 or 25km (default: chosen)", "X")] = None
    min_samples: Annotated[
        Count | Annotated[float, Meta(gt=0, le=1e300)] | None,
        described("rows that make a neighbourhood dense (default: chosen)", "N"),
    ] = None
    min_cluster_size: Annotated[Count | None, described("hdbscan's smallest cluster (default: 1% of rows)", "N")] = None
    linkage: Annotated[Literal["ward", "single", "complete", "average"] | None, described("default: ward")] = None
    distance_threshold: Annotated[float | str | None, described("cut the hierarchy here, instead of at -k", "X")] = None
    sample: Annotated[
        int | str | None, described("rows that a density or hierarchical method is fitted on", "N|all")
    ] = None
    seed: Annotated[Seed, described("default: 0", "N")] = 0
    no_report: Annotated[bool, described("write no report.html")] = False
