"""`run`, `predict` and `read_parquet`: the Python interface to jobs."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from shoalwork.engine.block import Block
from shoalwork.engine.dask_backend.blocks import to_dask_array
from shoalwork.errors import InputError, suggestion
from shoalwork.job.config.parsing import merge_job_file, parse_options
from shoalwork.job.config.refit import with_earlier_options
from shoalwork.job.config.requests import column_request, read_options
from shoalwork.job.config.settings import Common, Output, Reading, Settings
from shoalwork.job.pipeline import predict_job, run_job
from shoalwork.job.result import Result
from shoalwork.job.runtime.console import ConsoleProgress
from shoalwork.job.runtime.logs import verbose_logging
from shoalwork.tables.features.blocks import feature_blocks, matrix_dtype
from shoalwork.tables.features.encoding import Encoding
from shoalwork.tables.roles.selection import select_columns
from shoalwork.tables.sources.inputs import Inputs

_READ_OPTIONS = {"exclude", "categorical", "numeric", *Reading.__struct_fields__} - set(Output.__struct_fields__)


def run(*inputs: Any, **options: Any) -> Result:
    """Cluster a table and write the result to a folder, as `shoalwork run` does.

    The job reads the input, scales it, reduces it if it is wide, clusters it, and writes the labels, a model and a
    report. It uses the current Dask client if there is one, and otherwise starts a `LocalCluster`.

    Parameters
    ----------
    *inputs : path, frame or array, or a list of them
        Files, folders, globs or fsspec URLs; pandas, Polars or Dask frames; Arrow tables or datasets; NumPy or Dask
        arrays. If the first is a `.toml` job file, it supplies the options that are not given here, and also the
        inputs unless more follow it.
    **options
        The options of `shoalwork run`, with underscores for hyphens. A list may also be a comma-separated string,
        and None means the default. The most common ones follow; `shoalwork run --help` lists them all.
    out : path, optional
        The folder for the result. By default it is a temporary folder that lasts until Python exits.
    overwrite : bool, default False
        Replace an earlier result in `out`.
    columns, exclude : list of str, optional
        Names or globs of the columns to use as features, and to leave out. By default the features are the numbers
        and embeddings.
    categorical : list of str, optional
        Columns to one-hot encode.
    weight : str, optional
        A column of row weights.
    truth : str, optional
        A column of known classes. It is never a feature, and `summary["truth"]` scores the clusters against it.
    keep : list of str, "all" or "none", optional
        Columns to copy beside the labels. By default these are the keys and known classes.
    missing : {"impute", "skip", "error"}, optional
        What to do with a row that has a missing or infinite value: fill in the column's mean, leave the row
        unlabelled, or raise. The default is "skip" for mixtures and the density methods, and otherwise "impute".
    sql : str, optional
        A DuckDB query over the table `input`, which is run first.
    scale : str, optional
        "auto", "standard", "minmax", "maxabs", "robust", "l1", "l2", "max", "binarize" or "none". The usual default,
        "auto", compresses heavy tails and then standardizes.
    reduce : {"pca", "nmf", "factor", "ica", "lle", "none"}, optional
        By default, PCA is used if `components` is given, or if the metric is Euclidean and there are over 10
        feature columns.
    algorithm : {"auto", "kmeans", "graph", "minibatch", "dask-ml", "gmm", "dbscan", "hdbscan", "agglomerative"}
        The clustering method. The default, "auto", is "kmeans" if `clusters` is given, and otherwise chooses between
        that and "graph".
    clusters : int, range or str, optional
        The number of clusters, or the numbers to choose among, as in `range(2, 31)` or "2..30". The default is
        "auto". `k` and `n_clusters` are synonyms. The density methods do not take it.
    metric : {"euclidean", "cosine", "manhattan", "chebyshev", "minkowski", "haversine"}, optional
        The distance between rows. Not every algorithm takes every metric. The default is "euclidean", but "auto" and
        "graph" use "cosine" for embeddings.
    scores : bool, default False
        Add `cluster_distance`, `cluster_confidence` and `outlier_score` to the labels.
    outliers, exemplars : int, optional
        List that many of the oddest rows, and of each cluster's most typical ones. See `Result.outliers`.
    from_ : Result or path, optional
        An earlier run. Its settings become the defaults, and its clusters keep their numbers and names.
    seed : int, default 0
        The seed of all random choices.
    cluster : str, optional
        The address of a Dask scheduler, or a cluster profile.
    quiet : bool, default False
        Show no progress, only warnings.

    Returns
    -------
    Result
        The labels, the table of clusters, the summary, the figures and the model.

    Raises
    ------
    InputError
        If there is a mistake in the input or the options. It is a `ValueError`.
    ClusterError
        If the Dask cluster cannot finish the job.

    See Also
    --------
    load : Open the result again later.
    predict : Label new rows with its model.

    Notes
    -----
    `workers` and `memory_limit` start processes, so a script that passes them needs `if __name__ == "__main__":`.

    Examples
    --------
    ::

        result = sw.run("flights/", out="results/delays", columns=["dep_delay", "distance"], clusters=5)
        result.clusters  # a pandas frame with a row for each cluster
        result.labels.cluster.compute()  # the cluster of each input row
    """
    flat_inputs, options = merge_job_file(flatten_inputs(inputs), options)
    settings = parse_options(
        Settings, with_earlier_options(options) | {"out": options.get("out") or temporary_folder()}
    )
    with verbose_logging(settings.verbose):
        return run_job(flat_inputs, settings, ConsoleProgress(settings.quiet))


def predict(result: Result | str | os.PathLike[str], /, *inputs: Any, **options: Any) -> Result:
    """Label new rows with the model of an earlier run and write them to a folder, as `shoalwork predict` does.

    The new rows are read as the run read its input, and go through its `sql` query if it had one. To label a frame
    without writing files or starting a cluster, use `Result.predict`.

    Parameters
    ----------
    result : Result or path
        The earlier run, its folder, or its `model` folder.
    *inputs : path, frame or array, or a list of them
        The new rows, in any form that `run` takes except a job file.
    **options
        The options of `shoalwork predict`, with underscores for hyphens: those below, and those of `run` for reading
        files, for the Dask cluster and for the output.
    out : path, optional
        The folder for the labels. By default it is a temporary folder that lasts until Python exits.
    keep : list of str, "all" or "none", optional
        Columns to copy beside the labels. By default these are the ones that the run kept, if the input has them.
    missing : {"impute", "skip", "error"}, optional
        As in `run`; the default is the run's choice. Only an explicit "impute" accepts a feature that is missing
        from all of the new rows.
    sql : str, optional
        A query to run in place of the model's, or "none" to run no query.
    scores, outliers, exemplars
        As in `run`. An outlier score compares a new row with the rows of the run.

    Returns
    -------
    Result
        The labels, the table of clusters and the summary for the new rows. It has no model and no report.
        `summary["drift"]` says how the new rows differ from the run's.

    Raises
    ------
    InputError
        If the model is absent or damaged, the input lacks one of its features, or an option is wrong.
    ClusterError
        If the Dask cluster cannot finish the job.

    Examples
    --------
    ::

        december = sw.predict("results/delays", "flights/2013-12.parquet", out="results/december")
        december.labels.cluster.value_counts().compute()
    """
    settings = parse_options(Common, options | {"out": options.get("out") or temporary_folder()})
    model_folder = str(result.path if isinstance(result, Result) else result)
    with verbose_logging(settings.verbose):
        return predict_job(model_folder, flatten_inputs(inputs), settings, ConsoleProgress(settings.quiet))


def read_parquet(path: Any, columns: Sequence[str] | str | None = None, **options: Any) -> Any:
    """Read the columns that a job would use as features into a lazy Dask array.

    The values are not scaled or imputed, so the array is ready for a pipeline of estimators.

    Parameters
    ----------
    path : path, frame or array, or a list of them
        A table in any form that `run` takes except a job file. It need not be Parquet.
    columns : list of str or str, optional
        Names or globs of the columns to read. By default these are the numbers and embeddings.
    **options
        `exclude`, `categorical` and `numeric`, and the options for reading files: `missing_values`, `delimiter`,
        `quote`, `header`, `skip_rows`, `decimal`, `encoding` and `sheet`. They mean what they do in `run`.

    Returns
    -------
    dask.array.Array of shape (n_rows, n_features)
        Floats, with known chunk sizes and NaN for missing values. An embedding or a one-hot encoded category takes
        several columns.

    Raises
    ------
    InputError
        If the input cannot be read, no column can be a feature, or an option is wrong.

    Examples
    --------
    ::

        X = sw.read_parquet("flights/", columns=["sched_dep_time", "distance"])
        labels = make_pipeline(sw.StandardScaler(), sw.KMeans(8)).fit_predict(X).compute()
    """
    for name in options.keys() - _READ_OPTIONS:
        raise InputError(f"read_parquet has no option {name!r}.{suggestion(name, _READ_OPTIONS)}")
    settings = parse_options(Settings, options | {"columns": columns})
    with ConsoleProgress(quiet=True).stage("read"):
        sources = Inputs(flatten_inputs([path]), read_options(settings))
        table = sources.open(Path(temporary_folder()))
        selection = select_columns(table, column_request(settings, sources.options))
    selection.require_features()
    encoding = Encoding(selection.features, "impute")
    dtype = matrix_dtype(table, encoding)
    blocks = feature_blocks(table, encoding, dtype)
    return to_dask_array(blocks.map(_stored_values), dtype, encoding.n_columns)


def _stored_values(block: Block) -> np.ndarray:
    return block.stored


def flatten_inputs(inputs: Sequence[Any]) -> list[Any]:
    """Unpack any lists and tuples among `inputs`, one level deep, and turn path objects into strings."""
    items = [item for given in inputs for item in (given if isinstance(given, list | tuple) else [given])]
    return [os.fspath(item) if isinstance(item, os.PathLike) else item for item in items]


def temporary_folder() -> str:
    """Make a folder that is removed when Python exits."""
    folder = tempfile.mkdtemp(prefix="shoalwork-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
