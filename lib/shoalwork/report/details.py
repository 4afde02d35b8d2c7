"""The small arrays from which the figures are drawn. A result keeps them, so that a notebook can draw them again."""

import numpy as np

from shoalwork.algorithms.decomposition.pca.fit import fit_pca
from shoalwork.algorithms.decomposition.pca.krylov import krylov_pca
from shoalwork.engine.block import Block
from shoalwork.engine.memory_backend import from_numpy
from shoalwork.kernels.arrays import Array
from shoalwork.report.data import ReportData

Details = dict[str, Array]

MAX_DRAWN_CLUSTERS = 40
_MAX_MAP_ROWS, _MAX_MAP_VALUES = 8000, 2**19
_MAX_DRAWN_COLUMNS = 30
_MAX_EXACT_PCA_FEATURES = 256
_REGION_PIXELS = 240
_OF_CLUSTERS = ("map_labels", "map_clusters", "regions", "heat_clusters", "silhouette_labels", "leaf_clusters")
"""The arrays that hold clusters' indices, until those are turned into their numbers."""


def details_of(data: ReportData, fitted: Details) -> Details:
    """Add the arrays for the map, the heat map and the silhouette plot to those of the fit."""
    details = fitted | _map_details(data) | _heat_map_details(data)
    details["map_clusters"] = np.arange(len(details["map_centres"]))
    if data.silhouettes:
        labels = data.sample.labels[data.silhouette_indices]
        details |= {"silhouettes": data.silhouettes.values.astype(np.float32), "silhouette_labels": labels}
    return details | {name: data.numbers[details[name]] for name in _OF_CLUSTERS if name in details}


def loading_details(loadings: Array, names: list[str]) -> Details:
    """Return the arrays for the loadings figure: the first 8 components, in the columns that weigh most in them.

    `loadings` has the shape `(n_components, n_features)`, and `names` names its columns.
    """
    first = loadings[:8]
    columns = np.sort(np.argsort(-np.abs(first).max(axis=0), kind="stable")[:_MAX_DRAWN_COLUMNS])
    return {"loadings": first[:, columns], "loading_names": np.array(names)[columns]}


def _heat_map_details(data: ReportData) -> Details:
    """Return the deviations of the largest clusters, in the columns where those are greatest on average."""
    clusters = np.flatnonzero(data.profiles.n_rows[:-1])[:MAX_DRAWN_CLUSTERS]
    if not len(clusters):
        return {}
    deviations = data.deviations[clusters]
    columns = np.sort(np.argsort(-np.abs(deviations).mean(axis=0), kind="stable")[:_MAX_DRAWN_COLUMNS])
    return {
        "heat": deviations[:, columns],
        "heat_clusters": clusters,
        "heat_names": np.array(data.encoding.column_names)[columns],
    }


def _map_details(data: ReportData) -> Details:
    """Return the coordinates and labels of some sampled rows, the clusters' centres, and the axes' names.

    One or two columns are drawn as they are, with medians as centres. More are projected from the space that was
    clustered onto its first two principal axes.
    """
    sample, encoding, rng = data.sample, data.encoding, np.random.default_rng(0)
    # The exponent compromises between true density and equal numbers from each cluster, so that small ones show.
    priorities = rng.standard_exponential(len(sample.labels)) / sample.importance_weights**0.7
    indices = rng.permutation(
        np.argsort(priorities)[: min(_MAX_MAP_ROWS, max(1000, _MAX_MAP_VALUES // encoding.n_columns))]
    )
    labels, n_clusters = sample.labels[indices], min(len(data.dispersion.mass), MAX_DRAWN_CLUSTERS)
    if encoding.n_columns > 2:
        points = data.points(indices)
        if points.shape[1] < 2 or len(points) < 3:
            coordinates, centres, names = points[:, :1], data.dispersion.centres[:n_clusters, :1], ["first component"]
        else:
            blocks, n_features = from_numpy(points), points.shape[1]
            approximate = n_features > _MAX_EXACT_PCA_FEATURES < len(points) and krylov_pca(
                blocks, 2, n_features // 2, settle=True
            )
            pca = approximate or fit_pca(blocks, n_features, 2)
            coordinates, centres = (
                pca.projection(False).apply(rows) for rows in (points, data.dispersion.centres[:n_clusters])
            )
            names = [
                f"{ordinal} principal axis ({ratio:.0%} of the spread)"
                for ordinal, ratio in zip(("first", "second"), pca.explained_variance_ratio, strict=True)
            ]
        return {"map": coordinates, "map_labels": labels, "map_centres": centres, "map_names": np.array(names)}
    # Longitude goes on the x axis.
    axis_order = slice(None, None, -1 if data.metric.is_geographic else 1)
    coordinates, names = sample.raw[indices][:, axis_order], encoding.column_names[axis_order]
    centres = np.array([data.medians(cluster) for cluster in range(n_clusters)]).reshape(-1, encoding.n_columns)[
        :, axis_order
    ]
    details = {"map": coordinates, "map_labels": labels, "map_centres": centres, "map_names": np.array(names)}
    return details | (
        _region_details(data, coordinates, axis_order) if encoding.n_columns == 2 and data.label_rows else {}
    )


def _region_details(data: ReportData, coordinates: Array, axis_order: slice) -> Details:
    """Label a grid over the map's two columns, to shade each cluster's region. Return {} if a column is constant.

    Along a heavy-tailed column, the grid is evenly spaced in the compressed scale.
    """
    assert data.label_rows
    scales, grid_axes = np.zeros((2, 2)), []
    scales[data.asinh.columns] = np.column_stack((data.asinh.centre, data.asinh.spread))
    for values, (centre, spread) in zip(coordinates.T.astype(np.float64), scales, strict=True):
        if not np.nanmax(values, initial=-np.inf) > np.nanmin(values, initial=np.inf):
            return {}
        ends = np.array([np.nanmin(values), np.nanmax(values)])
        low, high = np.arcsinh((ends - centre) / spread) if spread else ends
        even = np.linspace(low, high, _REGION_PIXELS)
        grid_axes.append(np.sinh(even) * spread + centre if spread else even)
    grid = np.stack(np.meshgrid(*grid_axes), axis=-1).reshape(-1, 2)[:, axis_order]
    regions = data.label_rows(Block(np.ascontiguousarray(grid))).reshape(_REGION_PIXELS, _REGION_PIXELS)
    return {"regions": regions, "region_sides": np.array(grid_axes), "map_scales": scales}
