"""`Result` and `load`: the folder of a finished job as a Python object."""

import json
import os
from functools import cached_property
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shoalwork.engine.filesystem import as_path
from shoalwork.errors import InputError
from shoalwork.job.runtime.folder import CLUSTERS, DETAILS, INDEX, recover
from shoalwork.job.runtime.publishing import SUMMARY
from shoalwork.report.csv_files import read_csv
from shoalwork.report.text import cluster_table, default_name, headline, is_clustering, result_text

if TYPE_CHECKING:
    from shoalwork.job.model.baseline import Baseline
    from shoalwork.job.model.model import Model


class Result:
    """The output of a finished job, as returned by `run`, `predict` and `load`.

    It is a view of the job's folder: each part is read when it is first used. It prints as a table of the clusters,
    in a terminal or a notebook. Clusters are numbered from 0, the largest in the run, and -1 is noise. A refit keeps
    the numbers of the earlier run.

    Attributes
    ----------
    path : Path
        The folder.

    Examples
    --------
    ::

        result = sw.run(frame, clusters=5)
        result.summary["silhouette"]
        frame.join(result.labels.cluster.compute())
        result.plot_map()
        result.predict(new_frame)
    """

    def __init__(self, path: Path, index: Any = None) -> None:
        self.path, self._index = path, index

    def refresh(self) -> None:
        """Forget the parts that have been read, as after another program has changed the folder."""
        self.__dict__ = {"path": self.path, "_index": self._index}

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The contents of `summary.json`, as a dict.

        Among its keys are "rows", "features", "left_out", "n_clusters", "noise_rows", "silhouette", "clusters",
        "warnings", "approximations" (a sentence for each thing that is not exact), "settings" (every option as it was
        resolved) and "seconds" (for each stage).

        Raises
        ------
        InputError
            If the folder has no readable summary, as when only a `model` folder was loaded.
        """
        try:
            return dict(json.loads((self.path / SUMMARY).read_text("utf-8")))
        except (OSError, ValueError) as error:
            raise InputError(f"{self.path} holds no whole result: {error}") from None

    @property
    def labels(self) -> Any:
        """A lazy Dask DataFrame with one row for each input row, in input order.

        Its columns are `source_file` and `source_row`, which say where the row came from, then the kept columns, and
        then `cluster`, which is -1 for noise and null for a row that could not be labelled.

        Its index counts the rows from 0. After a job on pandas frames without `sql`, it is the index of those frames.
        """
        from shoalwork.tables.labels import read_index, read_labels

        index = read_index(self.path / INDEX) if self._index is None else self._index
        return read_labels(self.path / "labels", self.summary["rows"], index)

    @cached_property
    def clusters(self) -> Any:
        """`clusters.csv` as a pandas DataFrame, indexed by cluster, with the noise as -1 if there is any.

        Its columns are `name`, `size`, `weight` (if rows were weighted), `share`, `radius`, `density`, `silhouette` and
        `imputed_share`, and then `mean_COLUMN` and `median_COLUMN` for each feature column, in the input's units.
        """
        clusters = read_csv(self.path / CLUSTERS, ["name"], index_col="cluster")
        if "name" not in clusters:  # as in format 1
            clusters.insert(0, "name", clusters.index.map(default_name))
        return clusters

    @property
    def outliers(self) -> Any:
        """`outliers.csv` as a pandas DataFrame: the oddest rows, each with a `reason`. The job needs `outliers=N`."""
        return self._optional_table("outliers")

    @property
    def exemplars(self) -> Any:
        """`exemplars.csv` as a pandas DataFrame: each cluster's most typical rows. The job needs `exemplars=N`."""
        return self._optional_table("exemplars")

    def _optional_table(self, option: str) -> Any:
        if not (path := self.path / f"{option}.csv").exists():
            raise InputError(f"This result lists no {option}. Run the job with {option}=N, or --{option} N.")
        from shoalwork.tables.labels import kept_kinds

        texts, integers = kept_kinds(self.path / "labels")
        categories = [name for name, use in self.summary["taken_as"].items() if use.startswith("a category")]
        return read_csv(path, [*texts, *(name for name in categories if name not in integers)], dtype=integers)

    @cached_property
    def model(self) -> Model:
        """The fitted model, which `predict` uses: the column encoding, the preprocessing steps and the labeller.

        Raises
        ------
        InputError
            If the model is damaged, has a newer format, or is absent, as it is from the result of `sw.predict`.
        """
        from shoalwork.job.model.storage import load_model

        return load_model(self.model_folder)

    @property
    def model_folder(self) -> Path:
        """The folder that holds the model."""
        from shoalwork.job.model.storage import DESCRIPTION

        return self.path if (self.path / DESCRIPTION).exists() else self.path / "model"

    @cached_property
    def baseline(self) -> Baseline | None:
        """What the model remembers of the run's rows, for scores and drift. A model of format 1 has None."""
        from shoalwork.job.model.baseline import load_baseline

        return load_baseline(self.model_folder, self.model)

    @cached_property
    def _details(self) -> dict[str, Any]:
        """The arrays from which the figures are drawn."""
        from shoalwork.job.model.records import load_arrays

        return load_arrays(self.path / DETAILS)

    @property
    def linkage_matrix(self) -> Any:
        """An agglomerative job's hierarchy, as `scipy.cluster.hierarchy.dendrogram` takes it.

        Its shape is `(n_leaves - 1, 4)`. For a large table, the leaves are not the input's individual rows.

        Raises
        ------
        AttributeError
            If the job used another algorithm.
        """
        if "linkage" not in self._details:
            raise AttributeError("Only a result of the agglomerative algorithm has a linkage matrix.")
        return self._details["linkage"]

    def plot(self, figure: str = "map") -> Any:
        """Draw one of the report's figures.

        Each has a shorthand method: `plot_map()` is `plot("map")`, `plot_heat_map()` is `plot("heat_map")`, and so on.

        Parameters
        ----------
        figure : str, default "map"
            Which figure to draw:

            - "map": a sample of the rows, coloured by cluster; on two principal axes if there are over two columns.
            - "heat_map": how far each cluster's means lie from the table's, in standard deviations.
            - "silhouettes": the distribution of silhouettes in each cluster, if there are two clusters or more.
            - "elbow": the scores of each number of clusters that was tried, if the job chose that number.
            - "variance": the share of the variance in each principal component, after PCA.
            - "loadings": the weight of each feature in the first components, if the job's reducer has loadings.
            - "k_distances": the sorted distances to the k-th neighbour, if DBSCAN's radius was chosen from them.
            - "dendrogram": the top of an agglomerative job's hierarchy.

        Returns
        -------
        matplotlib.figure.Figure
            It displays itself in a notebook. It is not registered with pyplot, so elsewhere use its `savefig`.

        Raises
        ------
        InputError
            If this result has no such figure. The message lists those that it has.

        Examples
        --------
        ::

            result.plot("heat_map").savefig("heat_map.png")
        """
        from shoalwork.report.figures import FIGURES

        available = [name for name, spec in FIGURES.items() if spec.required_detail in self._details]
        if figure not in available:
            raise InputError(f"This result has no figure {figure!r}. It has {', '.join(available) or 'none'}.")
        return FIGURES[figure].picture(self.summary, self._details)

    def plot_map(self) -> Any:
        """A sample of the rows in two dimensions, coloured by cluster, as a Matplotlib figure."""
        return self.plot("map")

    def plot_heat_map(self) -> Any:
        """How far each cluster's means lie from the table's, as a Matplotlib figure."""
        return self.plot("heat_map")

    def plot_silhouettes(self) -> Any:
        """The distribution of each cluster's silhouettes, as a Matplotlib figure."""
        return self.plot("silhouettes")

    def plot_elbow(self) -> Any:
        """The scores by which the number of clusters was chosen, as a Matplotlib figure."""
        return self.plot("elbow")

    def plot_variance(self) -> Any:
        """The variance that each principal component explains, as a Matplotlib figure."""
        return self.plot("variance")

    def plot_loadings(self) -> Any:
        """How much each feature counts in the first components, as a Matplotlib figure."""
        return self.plot("loadings")

    def plot_k_distances(self) -> Any:
        """The k-distance curve from which DBSCAN's `eps` was chosen, as a Matplotlib figure."""
        return self.plot("k_distances")

    def plot_dendrogram(self) -> Any:
        """The top of an agglomerative job's hierarchy, as a Matplotlib figure."""
        return self.plot("dendrogram")

    def predict(self, frame: Any, missing: str | None = None) -> Any:
        """Return the cluster of each row of a frame, without writing files or starting a Dask cluster.

        Parameters
        ----------
        frame : pandas.DataFrame, dask.dataframe.DataFrame or ndarray
            Rows with the run's feature columns, in their original units. A frame's columns are matched by name, and
            others are ignored. Those of a 2-D array are matched by position.
        missing : {"impute", "skip", "error"}, optional
            What to do with a row that has a missing value; the default is the run's choice. Only an explicit "impute"
            accepts a feature that is missing from all rows. Otherwise, to check for one, the first partition of a Dask
            frame is computed at once, and later ones if need be.

        Returns
        -------
        pandas.Series or dask.dataframe.Series
            Nullable integers named "cluster", on the frame's index: -1 for noise, and NA for a row that was skipped.
            The series is lazy if `frame` is a Dask frame.

        Raises
        ------
        InputError
            If a feature is absent, or if the model's features come from a `sql` query that `frame` has not been
            through. `sw.predict` runs that query.

        Examples
        --------
        ::

            new = pd.DataFrame({"dep_delay": [0, 240], "distance": [200, 2500]})
            new["cluster"] = sw.load("results/delays").predict(new)
        """
        return self.model.predict(frame, missing)

    def scores(self, frame: Any, missing: str | None = None) -> Any:
        """Do as `predict` does, but return a frame that also has the columns that `scores=True` adds to the labels.

        They are `cluster_distance`, `cluster_confidence` and `outlier_score`.

        Examples
        --------
        ::

            odd = new[result.scores(new).outlier_score > 0.999]
        """
        from shoalwork.job.model.baseline import required
        from shoalwork.job.model.frames import predict_frame

        return predict_frame(self.model, frame, missing, required(self.baseline).scorer(self.model))

    def transform(self, frame: Any, missing: str | None = None) -> Any:
        """Return the rows as the run clustered them: encoded, filled in, scaled and reduced.

        It takes what `predict` takes.

        Returns
        -------
        pandas.DataFrame or dask.dataframe.DataFrame
            On the frame's index. Its columns have the features' names or, after a reducer, are `component_0` and so
            on. A row that `predict` would skip is all NaN.

        Examples
        --------
        ::

            result.transform(new).plot.scatter("component_0", "component_1", c=result.predict(new))
        """
        from shoalwork.job.model.frames import transform_frame

        return transform_frame(self.model, frame, missing)

    def __repr__(self) -> str:
        return result_text(self.summary) if (self.path / SUMMARY).exists() else f"<model at {self.path}>"

    def _repr_html_(self) -> str | None:
        if not ((self.path / SUMMARY).exists() and is_clustering(self.summary)):
            return None
        header, *rows = cluster_table(self.summary)
        cells = [
            [f"<th>{cell}</th>" for cell in header],
            *([f"<td>{escape(cell)}</td>" for cell in row] for row in rows),
        ]
        table = "".join(f"<tr>{''.join(row)}</tr>" for row in cells)
        return f"<p>{headline(self.summary)}</p><table>{table}</table>"


def load(path: str | os.PathLike[str]) -> Result:
    """Open the result of an earlier job.

    If the job was interrupted while it moved its finished files into place, this completes the move.

    Parameters
    ----------
    path : str or path
        The job's `out` folder, as a path or an fsspec URL. It may also be just the `model` folder, in which case only
        `Result.model` and `Result.predict` work.

    Returns
    -------
    Result
        The job's labels, clusters, summary and model. Loading runs no code from the files.

    Raises
    ------
    InputError
        If there is neither a result nor a model at `path`, or if the model is damaged or has a newer format.

    Examples
    --------
    ::

        result = sw.load("results/delays")
        result.predict(new_frame)
    """
    result = Result(as_path(os.fspath(path)))
    recover(result.path)
    if (result.path / "model").exists() or not (result.path / SUMMARY).exists():
        _ = result.model  # a missing or damaged one is reported now
    return result


def reopened(result: Any, purpose: str) -> Result:
    """Open a result that is given as itself or as its folder. `purpose` is the command or option that takes it."""
    if not isinstance(result, Result | str | os.PathLike):
        raise InputError(f"{purpose} takes a result or its folder, not a {type(result).__name__}.")
    return load(str(result.path) if isinstance(result, Result) else result)


def load_run(result: Any, purpose: str) -> Result:
    """Do as `reopened` does, for what must be the whole result of a run."""
    run = reopened(result, purpose)
    if not ((run.path / SUMMARY).exists() and (run.path / "model").exists()):
        raise InputError(
            f"{purpose} needs the --out folder of a run, with its model and summary. {run.path} is not one."
        )
    return run
