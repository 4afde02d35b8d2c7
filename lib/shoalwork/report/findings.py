"""What was found and what to distrust, in plain sentences, each caution with the option that mends it."""

import shlex
from collections.abc import Iterator
from typing import Any

import numpy as np

from shoalwork.errors import join_names
from shoalwork.kernels.kdtree.union_find import connected_components
from shoalwork.report.advice import Advice
from shoalwork.report.data import ReportData
from shoalwork.tables.roles.column_role import EXCLUDED, TARGET, UNLISTED, WEIGHTS

Caution = tuple[str, str]
"""A problem and its remedy."""

_WEAK, _FAIR = 0.25, 0.5
_TINY_SHARE, _MOST_TINY_DENSE_ROWS = 0.005, 100
_ALIKE, _TWINS = 0.75, 0.95
_MOST_COMPARED_COLUMNS = 200


def findings(summary: dict[str, Any], advice: Advice) -> Iterator[str]:
    settings, clusters = summary["settings"], [record for record in summary["clusters"] if record["cluster"] >= 0]
    if len(clusters) > 1:
        shares = [record["share"] for record in clusters]
        yield f"The largest cluster holds {_percent(max(shares))} of the rows and the smallest {_percent(min(shares))}."
    if reason := summary.get("k_reason"):
        yield f"The number of clusters, {settings['clusters']}, was chosen because {reason}."
    if meaning := summary.get("eps_in_own_units"):
        least = f"{settings['min_samples']:,.6g} {'in weight' if settings['weight'] else 'rows'}"
        yield f"A cluster is a region with at least {least} within {meaning}."
    if (score := summary.get("silhouette")) is not None:
        verdict = "stand clearly apart" if score >= _FAIR else "are distinct but touch" if score >= _WEAK else "overlap"
        shaped = advice.finds_any_shape and score < _FAIR
        meaning = "as is usual for long, curved or unequal clusters" if shaped else f"so the clusters {verdict}"
        yield f"The silhouette is {score:.2f} on a scale up to 1, {meaning}."
    if kept := summary.get("explained_variance_ratio"):
        yield f"The features were reduced to {len(kept):,} components with {sum(kept):.0%} of their variance."
    if compressed := summary.get("compressed"):
        names = join_names(compressed)
        yield f"A few extreme rows held most of the variance of {names}, so their scale was compressed."


def cautions(summary: dict[str, Any], data: ReportData, advice: Advice) -> Iterator[Caution]:
    settings, rows = summary["settings"], summary["rows"]
    if not advice.finds_any_shape and (summary.get("silhouette") or 1) < _WEAK:
        yield (
            "The structure is weak. These clusters divide the rows, but are hardly groups of their own.",
            "Choose the few --columns that matter, or try --algorithm hdbscan.",
        )
    if not settings["whiten"] and not data.metric.is_geographic:
        for group in near_duplicates(data):
            yield (
                f"{join_names(group, 12)} move together, so one thing has {len(group)} votes and may outvote the rest.",
                f"Keep one with --exclude {shlex.quote(','.join(group[1:]))}",
            )
    if tiny := [
        str(own["cluster"])
        for own in summary["clusters"]
        if own["cluster"] >= 0
        and own["share"] < _TINY_SHARE / max(1, summary["n_clusters"] / 20)
        and not (advice.finds_any_shape and own["size"] > _MOST_TINY_DENSE_ROWS)
    ]:
        yield f"Tiny clusters, which may be only outliers: {join_names(tiny)}.", advice.tiny_clusters
    gaps = join_names(f"{name} ({_percent(count / rows)})" for name, count in summary["missing"].items())
    if any(record["imputed_share"] for record in summary["clusters"]):
        worst = max(summary["clusters"], key=lambda record: record["imputed_share"])
        crowded = worst["imputed_share"] > max(0.5, 2 * max(summary["missing"].values()) / rows)
        where = f" In cluster {worst['cluster']}, {worst['imputed_share']:.0%} of the rows have one." * crowded
        yield f"Gaps were filled with the mean in {gaps}.{where}", "Leave such rows out with --missing skip."
    if unplaced := rows - summary["rows_labelled"]:
        yield f"{unplaced:,} rows have no label, because of gaps in {gaps}.", "Leave a gappy column out with --exclude."
    unused = [
        f"{name} ({reason.split(':')[0]})"
        for name, reason in summary["left_out"].items()
        if reason not in (EXCLUDED, UNLISTED, WEIGHTS, TARGET) and not reason.startswith("identifier")
    ]
    if unused:
        yield (
            f"These columns played no part: {join_names(unused, 12)}.",
            "Name the ones that matter in --columns or --categorical.",
        )
    for warning in summary["warnings"]:
        yield warning, ""


def near_duplicates(data: ReportData) -> list[list[str]]:
    """Groups of three or more strongly correlated columns, and pairs that are all but the same."""
    encoding = data.encoding
    columns = np.flatnonzero(encoding.per_column(feature.kind in ("number", "time") for feature in encoding.features))
    if not 2 < len(columns) <= _MOST_COMPARED_COLUMNS or len(data.compressed_sample) < 30:
        return []
    values, weights = data.compressed_sample[:, columns].astype(np.float64), data.sample.importance_weights
    present = (values == values) * weights[:, None]
    with np.errstate(invalid="ignore", divide="ignore"):
        centred = np.nan_to_num(values - np.nansum(values * present, axis=0) / present.sum(axis=0))
        likeness = np.abs(np.nan_to_num(np.corrcoef(centred * np.sqrt(weights)[:, None], rowvar=False)))
    groups = connected_components(len(columns), np.argwhere(likeness >= _ALIKE))
    members = sorted((np.flatnonzero(groups == group) for group in range(groups.max() + 1)), key=len, reverse=True)
    return [
        [encoding.column_names[column] for column in columns[own]]
        for own in members
        if len(own) < len(columns) and (len(own) > 2 or (len(own) == 2 and likeness[own[0], own[1]] >= _TWINS))
    ][:3]


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.095 else f"{share:.1%}" if share >= 0.001 else "under 0.1%"
