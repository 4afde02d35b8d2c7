"""The options of the commands other than `run` and `predict`."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from shoalwork.job.config.settings import (
    AlgorithmName,
    AsJson,
    Names,
    Output,
    Reading,
    ReducerName,
    ScalerName,
    Seed,
    Settings,
    Verbose,
    described,
)
from shoalwork.job.methods.options import Count

RUN_OUTPUT_OPTIONS = ("out", "overwrite")
"""In a job file, these are for its run. `compare` must not write over that."""
_ALGORITHMS_HELP = described("the methods to try (default: kmeans,gmm,graph)")


class EvaluateSettings(Reading, kw_only=True):
    """The options of `shoalwork evaluate` and `sw.evaluate`. None means that an option was not given."""

    target: Annotated[str | None, described("the column to predict", "COLUMN")] = None
    task: Annotated[Literal["classify", "regress"] | None, described("default: from the target's values and name")] = (
        None
    )
    model: Annotated[Literal["knn", "svm", "tree", "forest", "mlp"], described("default: knn")] = "knn"
    params: Annotated[
        str | dict[str, Any] | None, described("the model's, as in 'C=100, gamma=0.1'", "NAME=VALUE,...")
    ] = None
    columns: Annotated[Names, described("names or globs of the features (default: as in run)")] = None
    exclude: Annotated[Names, described("names or globs of columns that are not features")] = None
    categorical: Annotated[Names, described("columns to one-hot encode")] = None
    numeric: Annotated[Names, described("columns that are measurements, as in run")] = None
    scale: Annotated[
        list[ScalerName] | None, described("scalers to compare (default: none,standard,minmax,robust)")
    ] = None
    reduce: Annotated[list[ReducerName] | None, described("reducers to compare (default: pca with --components)")] = (
        None
    )
    components: Annotated[list[int | float | str] | None, described("counts, ranges or shares: 2..8,20,0.9")] = None
    whiten: Annotated[bool, described("give every principal component unit variance")] = False
    folds: Annotated[Annotated[int, Meta(ge=2)] | None, described("of cross-validation (default: 5)", "N")] = None
    holdout: Annotated[Annotated[float, Meta(gt=0, lt=1)] | None, described("test on this share, once", "X")] = None
    no_shuffle: Annotated[bool, described("split the rows in their order")] = False
    sample: Annotated[Count, described("the most rows to use (default: 10000)", "N")] = 10_000
    cluster: Annotated[str | None, described("as in run", "WHERE")] = None
    seed: Annotated[Seed, described("default: 0", "N")] = 0


class ExportSettings(Struct, kw_only=True, forbid_unknown_fields=True):
    """The options of `shoalwork export` and `sw.export`."""

    dialect: Annotated[
        Literal["duckdb", "postgres", "bigquery", "snowflake", "spark"], described("default: duckdb")
    ] = "duckdb"
    table: Annotated[str, described("the table to label (default: input)", "NAME")] = "input"
    sql: Annotated[Literal["none"] | None, described("says that the table has been through the run's --sql")] = None
    verbose: Verbose = False


class DiffSettings(Output, kw_only=True):
    """The options of `shoalwork diff` and `sw.diff`."""

    on: Annotated[Names, described("the kept columns that identify a row in both", "KEY")] = None
    json: AsJson = False


class CompareSettings(Settings, kw_only=True):
    """The options of `shoalwork compare` and `sw.compare`: those of `run`, with lists for two of them."""

    algorithm: Annotated[list[AlgorithmName] | None, _ALGORITHMS_HELP] = None  # type: ignore[assignment]
    clusters: Annotated[
        list[int | str] | None, described("counts and ranges to try: 4..12,20 (default: auto)", "K")
    ] = None


class PaletteSettings(Output, kw_only=True):
    """The options of `shoalwork palette`."""

    seed: Annotated[Seed, described("default: 0", "N")] = 0
    colors: Annotated[Annotated[int, Meta(ge=1, le=256)], described("colours in each palette (default: 8)", "N")] = 8
    groups: Annotated[Count | None, described("groups of images with like palettes (default: chosen)", "N")] = None
