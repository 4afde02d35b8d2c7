"""The small arrays from which the figures are drawn. A result keeps them, so that a notebook can draw them again."""

import numpy as np

from shoalwork.algorithms.decomposition.pca.fit import fit_pca
from shoalwork.algorithms.decomposition.pca.krylov import krylov_pca
from shoalwork.engine.block import Block
from shoalwork.engine.memory_backend import from_numpy
from shoalwork.kernels.arrays import Array
from shoalwork.report.data import ReportData

Details = dict[str, Array]

MOST_DRAWN_CLUSTERS = 40
_MAP_ROWS, _MAP_VALUES = 8000, 2**19
_MOST_DRAWN_COLUMNS = 30
_MOST_EXACT_COLUMNS = 256
_REGION_PIXELS = 240


def details_of(data: ReportData) -> Details:
    details = _map(data) | _heat(data)
    if data.silhouettes:
        labels = data.sample.labels[data.silhouette_rows]
        details |= {"silhouettes": data.silhouettes.values.astype(np.float32), "silhouette_labels": labels}
    return details


def loading_details(loadings: Array, names: list[str]) -> Details:
    """`loadings` has a line for each component."""
    first = loadings[:8]
    columns = np.sort(np.argsort(-np.abs(first).max(axis=0), kind="stable")[:_MOST_DRAWN_COLUMNS])
    return {"loadings": first[:, columns], "loading_names": np.array(names)[columns]}


def _heat(data: ReportData) -> Details:
    clusters = np.flatnonzero(data.profiles.rows[:-1])[:MOST_DRAWN_CLUSTERS]
    if not len(clusters):
        return {}
    deviations = data.deviations[clusters]
    columns = np.sort(np.argsort(-np.abs(deviations).mean(axis=0), kind="stable")[:_MOST_DRAWN_COLUMNS])
    return {
        "heat": deviations[:, columns],
        "heat_clusters": clusters,
        "heat_names": np.array(data.encoding.column_names)[columns],
    }


def _map(data: ReportData) -> Details:
    sample, encoding, rng = data.sample, data.encoding, np.random.default_rng(0)
    # Between true density and equal numbers from each cluster, so that small ones show.
    luck = rng.standard_exponential(len(sample.labels)) / sample.importance_weights**0.7
    picks = rng.permutation(np.argsort(luck)[: min(_MAP_ROWS, max(1000, _MAP_VALUES // encoding.n_columns))])
    labels, n_clusters = sample.labels[picks], min(len(data.dispersion.mass), MOST_DRAWN_CLUSTERS)
    if encoding.n_columns > 2:
        points = data.points(picks)
        if points.shape[1] < 2 or len(points) < 3:
            flat, centres, names = points[:, :1], data.dispersion.centres[:n_clusters, :1], ["first component"]
        else:
            blocks, width = from_numpy(points), points.shape[1]
            rough = width > _MOST_EXACT_COLUMNS < len(points) and krylov_pca(blocks, 2, width // 2, settle=True)
            axes = rough or fit_pca(blocks, width, 2)
            flat, centres = (
                axes.projection(False).apply(own) for own in (points, data.dispersion.centres[:n_clusters])
            )
            names = [
                f"{place} principal axis ({share:.0%} of the spread)"
                for place, share in zip(("first", "second"), axes.explained_variance_ratio, strict=True)
            ]
        return {"map": flat, "map_labels": labels, "map_centres": centres, "map_names": np.array(names)}
    # Longitude goes across.
    order = slice(None, None, -1 if data.metric.is_geographic else 1)
    flat, names = sample.raw[picks][:, order], encoding.column_names[order]
    centres = np.array([data.medians(cluster) for cluster in range(n_clusters)]).reshape(-1, encoding.n_columns)[
        :, order
    ]
    details = {"map": flat, "map_labels": labels, "map_centres": centres, "map_names": np.array(names)}
    return details | (_regions(data, flat, order) if encoding.n_columns == 2 and data.label else {})


def _regions(data: ReportData, flat: Array, order: slice) -> Details:
    """What the model says over a grid that is even in the compressed scale of any wild column."""
    assert data.label
    scales, sides = np.zeros((2, 2)), []
    scales[data.asinh.columns] = np.column_stack((data.asinh.centre, data.asinh.spread))
    for values, (centre, spread) in zip(flat.T.astype(np.float64), scales, strict=True):
        if not np.nanmax(values, initial=-np.inf) > np.nanmin(values, initial=np.inf):
            return {}
        ends = np.array([np.nanmin(values), np.nanmax(values)])
        low, high = np.arcsinh((ends - centre) / spread) if spread else ends
        even = np.linspace(low, high, _REGION_PIXELS)
        sides.append(np.sinh(even) * spread + centre if spread else even)
    grid = np.stack(np.meshgrid(*sides), axis=-1).reshape(-1, 2)[:, order]
    regions = data.label(Block(np.ascontiguousarray(grid))).reshape(_REGION_PIXELS, _REGION_PIXELS)
    return {"regions": regions, "region_sides": np.array(sides), "map_scales": scales}
