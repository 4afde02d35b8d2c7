"""A finished job's folder, as Python sees it."""

import io
import json
import os
from functools import cached_property, partialmethod
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shoalwork.engine.filesystem import as_path
from shoalwork.errors import InputError
from shoalwork.job.runtime.folder import DETAILS, INDEX, recover
from shoalwork.job.runtime.publishing import SUMMARY
from shoalwork.report.text import cluster_table, headline, result_text

if TYPE_CHECKING:
    from shoalwork.job.model.model import Model


class Result:
    """Each part is read when first used."""

    def __init__(self, path: Path, index: Any = None) -> None:
        self.path, self._index = path, index

    @cached_property
    def summary(self) -> dict[str, Any]:
        try:
            return dict(json.loads((self.path / SUMMARY).read_text("utf-8")))
        except (OSError, ValueError) as error:
            raise InputError(f"{self.path} holds no whole result: {error}") from None

    @property
    def labels(self) -> Any:
        """A Dask DataFrame with one row for each input row, in input order.

        Its index counts the rows or, after a job on pandas frames, is theirs.
        """
        from shoalwork.tables.labels import read_index, read_labels

        index = read_index(self.path / INDEX) if self._index is None else self._index
        return read_labels(self.path / "labels", self.summary["rows"], index)

    @cached_property
    def clusters(self) -> Any:
        """`clusters.csv` as a pandas DataFrame."""
        import pandas as pd

        return pd.read_csv(io.BytesIO((self.path / "clusters.csv").read_bytes()), index_col="cluster")

    @cached_property
    def model(self) -> Model:
        from shoalwork.job.model.storage import DESCRIPTION, load_model

        return load_model(self.path if (self.path / DESCRIPTION).exists() else self.path / "model")

    @cached_property
    def _details(self) -> dict[str, Any]:
        from shoalwork.job.model.records import load_arrays

        return load_arrays(self.path / DETAILS)

    @property
    def linkage_matrix(self) -> Any:
        """An agglomerative job's hierarchy, as `scipy.cluster.hierarchy.dendrogram` takes it."""
        if "linkage" not in self._details:
            raise AttributeError("Only a result of the agglomerative algorithm has a linkage matrix.")
        return self._details["linkage"]

    def plot(self, figure: str = "map") -> Any:
        """One of the report's figures, as a Matplotlib figure; `plot_map()` and so on are short for this."""
        from shoalwork.report.figures import FIGURES

        available = [name for name, kind in FIGURES.items() if kind.needs in self._details]
        if figure not in available:
            raise InputError(f"This result has no figure {figure!r}. It has {', '.join(available) or 'none'}.")
        return FIGURES[figure].picture(self.summary, self._details)

    plot_map = partialmethod(plot, "map")
    plot_heat_map = partialmethod(plot, "heat_map")
    plot_silhouettes = partialmethod(plot, "silhouettes")
    plot_elbow = partialmethod(plot, "elbow")
    plot_variance = partialmethod(plot, "variance")
    plot_loadings = partialmethod(plot, "loadings")
    plot_k_distances = partialmethod(plot, "k_distances")
    plot_dendrogram = partialmethod(plot, "dendrogram")

    def predict(self, frame: Any, missing: str | None = None) -> Any:
        """The cluster of each row of a pandas or Dask frame, as a series of the same kind."""
        return self.model.predict(frame, missing)

    def __repr__(self) -> str:
        return result_text(self.summary) if (self.path / SUMMARY).exists() else f"<model at {self.path}>"

    def _repr_html_(self) -> str | None:
        if not (self.path / SUMMARY).exists():
            return None
        header, *lines = cluster_table(self.summary)
        cells = [
            [f"<th>{cell}</th>" for cell in header],
            *([f"<td>{escape(cell)}</td>" for cell in line] for line in lines),
        ]
        table = "".join(f"<tr>{''.join(line)}</tr>" for line in cells)
        return f"<p>{headline(self.summary)}</p><table>{table}</table>"


def load(path: str | os.PathLike[str]) -> Result:
    """Open the folder of an earlier run, or just its `model` folder."""
    result = Result(as_path(os.fspath(path)))
    recover(result.path)
    if (result.path / "model").exists() or not (result.path / SUMMARY).exists():
        _ = result.model  # a missing or damaged one is reported now
    return result
