"""The figures of a result, each drawn from its summary and details."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.colors import to_rgba_array
from matplotlib.ticker import MaxNLocator, PercentFormatter

from shoalwork.algorithms.metrics.distance import Metric
from shoalwork.kernels.arrays import Array
from shoalwork.report.canvas import ACCENT, INK, MUTED, Picture, label_inches, new_axes, shorten, styled
from shoalwork.report.details import Details
from shoalwork.report.text import COLOURS, NOISE_COLOUR, colour_of, format_in_full, format_number

Summary = dict[str, Any]

_WIDTH = 9.0
_DENDROGRAM_LEAVES = 40


@dataclass(frozen=True)
class FigureSpec:
    """One of the report's figures: its text, when it applies, and how to draw it."""

    title: str
    caption: str
    required_detail: str
    """The key that a result's details have if this figure applies to it."""
    draw: Callable[[Summary, Details], Any]
    """Draws on a new figure, and returns one of its axes."""

    def picture(self, summary: Summary, details: Details) -> Picture:
        """Draw the figure in the report's style."""
        with styled():
            picture: Picture = self.draw(summary, details).figure
        return picture


def _label_colours(labels: Array) -> Array:
    return np.asarray(to_rgba_array([*COLOURS, NOISE_COLOUR])[np.where(labels < 0, -1, labels % len(COLOURS))])


def _draw_map(summary: Summary, details: Details) -> Any:
    coordinates, labels, centres, names = (details[name] for name in ("map", "map_labels", "map_centres", "map_names"))
    axes = new_axes(_WIDTH, 5.6 if len(names) > 1 else 2.4)
    if len(names) == 1:
        coordinates = np.column_stack((coordinates, np.random.default_rng(0).uniform(-1, 1, len(coordinates))))
        centres = np.column_stack((centres, np.zeros(len(centres))))
        axes.set_yticks([])
    if "regions" in details:
        shades = _label_colours(details["regions"])
        shades[..., :3] = np.where(details["regions"][..., None] < 0, 1, 0.86 + 0.14 * shades[..., :3])
        axes.pcolormesh(*details["region_sides"], shades, rasterized=True)
        for axis, grid_axis, (centre, spread) in zip("xy", details["region_sides"], details["map_scales"], strict=True):
            if spread:
                _compress_axis(axes, axis, grid_axis, centre, spread)
    order = np.argsort(labels >= 0, kind="stable")
    size = float(np.clip(25_000 / len(coordinates), 5, 30))
    axes.scatter(
        *coordinates[order].T, s=size, c=_label_colours(labels[order]), alpha=0.65, linewidths=0, rasterized=True
    )
    clusters = details.get("map_clusters", range(len(centres)))  # a result of format 1 has none
    for rank, (cluster, centre) in enumerate(zip(clusters, centres[: len(COLOURS)], strict=False)):
        if np.isfinite(centre).all() and cluster in labels:
            badge = {
                "boxstyle": "circle,pad=0.25",
                "facecolor": "white",
                "edgecolor": colour_of(cluster),
                "linewidth": 1.6,
            }
            axes.text(
                *centre, str(cluster), ha="center", va="center", weight="bold", size=8, bbox=badge, zorder=99 - rank
            )
    for set_label, name in zip((axes.set_xlabel, axes.set_ylabel), names, strict=False):
        set_label(name if "principal axis" in name else shorten(name))
    return axes


def _compress_axis(axes: Any, axis: str, grid_axis: Array, centre: float, spread: float) -> None:
    """Put the "x" or "y" `axis` on an asinh scale, with round ticks over the range of `grid_axis`."""
    functions = (lambda x: np.arcsinh((x - centre) / spread)), (lambda x: np.sinh(x) * spread + centre)
    getattr(axes, f"set_{axis}scale")("function", functions=functions)
    ticks = sorted({float(f"{round(value / spread, 3) * spread:.1g}") for value in grid_axis[:: len(grid_axis) // 8]})
    getattr(axes, f"set_{axis}ticks")(ticks, [format_in_full(tick, 12) for tick in ticks])
    getattr(axes, f"set_{axis}lim")(grid_axis[0], grid_axis[-1])


def _draw_matrix(values: Array, row_names: Array, columns: list[str], label: str, unit: str, limit: float) -> Any:
    """Draw `values` as a heat map with a row for each feature, in colours that run from `-limit` to `limit`.

    `columns` names the columns, `label` the x axis, and `unit` the colour bar.
    """
    names = [shorten(name) for name in row_names]
    left, height = label_inches(names), max(1.9, 0.7 + 0.24 * len(names))
    axes = new_axes(min(_WIDTH, left + 1.2 + 0.9 * len(columns)), height, left=left, right=1.0)
    image = axes.imshow(values, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto", interpolation="none")
    axes.set_xticks(range(len(columns)), columns, size=9 if len(columns) <= 24 else 7)
    axes.set_yticks(range(len(names)), names)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    axes.set_xlabel(label)
    for (row, column), value in np.ndenumerate(
        values if values.size <= 160 and len(columns) <= 14 else np.empty((0, 0))
    ):
        colour = "white" if abs(value) > 0.6 * limit else INK
        axes.text(column, row, f"{round(value, 1) + 0.0:.1f}", ha="center", va="center", size=8, color=colour)
    box, width = axes.get_position(), axes.figure.get_figwidth()
    bar = axes.figure.colorbar(image, axes.figure.add_axes((box.x1 + 0.15 / width, box.y0, 0.12 / width, box.height)))
    bar.set_label(unit)
    bar.outline.set_visible(False)
    return axes


def _draw_heat_map(summary: Summary, details: Details) -> Any:
    clusters, limit = (
        [str(cluster) for cluster in details["heat_clusters"]],
        np.clip(np.abs(details["heat"]).max(), 1, 3),
    )
    return _draw_matrix(details["heat"].T, details["heat_names"], clusters, "cluster", "standard deviations", limit)


def _draw_loadings(summary: Summary, details: Details) -> Any:
    loadings = details["loadings"]
    components = [str(component + 1) for component in range(len(loadings))]
    return _draw_matrix(
        loadings.T, details["loading_names"], components, "component", "loading", np.abs(loadings).max() or 1
    )


def _draw_silhouettes(summary: Summary, details: Details) -> Any:
    records = [record for record in summary["clusters"][: len(COLOURS)] if record["silhouette"] is not None]
    axes, top, ticks = new_axes(_WIDTH, float(np.clip(0.22 * len(records) + 1, 3.2, 7))), 0.0, []
    for record in records:
        values = details["silhouettes"][details["silhouette_labels"] == record["cluster"]]
        quantiles, height = np.linspace(0, 1, 40), 0.5 * record["share"] + 0.7 / len(records)
        axes.fill_betweenx(
            top + quantiles * height, np.quantile(values, 1 - quantiles), color=colour_of(record["cluster"]), lw=0
        )
        ticks.append(top + height / 2)
        top += height + 0.1 / len(records)
    axes.axvline(summary["silhouette"], color=INK, linestyle="--", linewidth=1)
    axes.set_yticks(ticks, [str(record["cluster"]) for record in records])
    axes.set(xlabel="silhouette", ylabel="cluster", ylim=(top, -0.1 / len(records)))
    return axes


def _draw_elbow(summary: Summary, details: Details) -> Any:
    """Draw a panel for each score by which the method chose the number of clusters."""
    curves = {key: curve for key, curve in details.items() if key.startswith("k_") and key != "k_counts"}
    panels = np.atleast_1d(new_axes(_WIDTH, 3.0, panels=len(curves), left=1.15))
    for axes, (key, curve) in zip(panels, curves.items(), strict=True):
        axes.plot(details["k_counts"], curve, "o-", color=ACCENT, markersize=3.5, linewidth=1.2)
        axes.axvline(summary["settings"]["clusters"] or summary["n_clusters"], color=INK, linestyle="--", linewidth=1)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.yaxis.set_major_formatter(lambda value, _: format_number(value))
        axes.set(xlabel="number of clusters", ylabel=key.removeprefix("k_").removesuffix("s"))
        if key == "k_inertias":  # the elbow is the point farthest below this chord
            axes.plot(details["k_counts"][[0, -1]], curve[[0, -1]], color=NOISE_COLOUR, linewidth=1, zorder=0)
    return panels[0]


def _draw_variance(summary: Summary, details: Details) -> Any:
    ratios, axes = details["variance_shares"], new_axes(_WIDTH, 2.8)
    counts = np.arange(1, len(ratios) + 1)
    axes.bar(counts[:40], ratios[:40], color=NOISE_COLOUR)
    axes.plot(counts, np.cumsum(ratios), "o-" if len(ratios) <= 60 else "-", color=ACCENT, markersize=3.5)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set(xlabel="components", ylabel="share of the variance", ylim=(0, 1.03))
    return axes


def _draw_k_distances(summary: Summary, details: Details) -> Any:
    metric, axes = Metric.named(summary["settings"]["metric"]), new_axes(_WIDTH, 2.8)
    curve, eps = metric.in_unit(details["k_distances"]), float(metric.in_unit(details["eps"]))
    axes.plot(np.linspace(0, 1, len(curve)), curve, color=ACCENT)
    axes.axhline(eps, color=INK, linestyle="--", linewidth=1)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    target = "a weight of" if summary["settings"].get("weight") else "neighbour"
    label = f"{metric.unit or 'distance'} to {target} {summary['settings']['min_samples']:,.6g}"
    axes.set(xlabel="share of the rows", ylabel=label, ylim=(0, max(2 * eps, np.quantile(curve, 0.98))))
    return axes


def _draw_dendrogram(summary: Summary, details: Details) -> Any:
    from scipy.cluster.hierarchy import dendrogram

    linkage, axes = details["linkage"], new_axes(_WIDTH, 3.4, bottom=0.35)
    clusters = details["leaf_clusters"].tolist()
    for left, right in linkage[:, :2].astype(int).tolist():
        clusters.append(clusters[left] if clusters[left] == clusters[right] else None)
    dendrogram(
        linkage,
        _DENDROGRAM_LEAVES,
        "lastp",
        ax=axes,
        link_color_func=lambda node: MUTED if clusters[node] is None else colour_of(clusters[node]),
        leaf_label_func=lambda node: "" if clusters[node] is None else str(clusters[node]),
        leaf_rotation=0,
        leaf_font_size=8,
    )
    axes.set_ylabel("distance at which branches join")
    return axes


FIGURES = {
    "map": FigureSpec(
        "Map",
        "A sample of the rows, with numbers at the clusters' centres and noise in grey. Small clusters are drawn "
        "denser than they are. Clusters that overlap here may lie apart in other directions.",
        "map",
        _draw_map,
    ),
    "heat_map": FigureSpec(
        "Clusters by feature", "Red is above the table's mean and blue is below it.", "heat", _draw_heat_map
    ),
    "silhouettes": FigureSpec(
        "Silhouettes",
        "Near 1, a row is well inside its cluster; below 0, it is nearer to another. The dashed line is the mean.",
        "silhouettes",
        _draw_silhouettes,
    ),
    "elbow": FigureSpec(
        "How many clusters",
        "Each count was tried on one sample. The dashed line is the one chosen.",
        "k_counts",
        _draw_elbow,
    ),
    "variance": FigureSpec(
        "Variance kept", "Each principal component's share, and the running total.", "variance_shares", _draw_variance
    ),
    "loadings": FigureSpec(
        "Loadings", "How much each feature counts in the first components.", "loadings", _draw_loadings
    ),
    "k_distances": FigureSpec(
        "Distance to neighbours", "Rows under the dashed line, eps, are core points.", "k_distances", _draw_k_distances
    ),
    "dendrogram": FigureSpec(
        "Dendrogram",
        "The top of the hierarchy. Each branch is marked with its cluster.",
        "leaf_clusters",
        _draw_dendrogram,
    ),
}
