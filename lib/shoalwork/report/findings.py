"""The report's findings and cautions, as plain sentences. A caution comes with the option that remedies it."""

import shlex
from collections.abc import Iterator
from typing import Any

import numpy as np

from shoalwork.errors import join_names
from shoalwork.kernels.kdtree.union_find import connected_components
from shoalwork.report.advice import Advice
from shoalwork.report.data import ReportData
from shoalwork.report.text import format_percent
from shoalwork.report.truth import truth_text
from shoalwork.tables.roles.column_role import EXCLUDED, TARGET, TRUTH, UNLISTED, WEIGHTS

Caution = tuple[str, str]
"""A problem and its remedy."""

_WEAK_SILHOUETTE, _GOOD_SILHOUETTE = 0.25, 0.5
_TINY_SHARE, _MAX_TINY_DENSE_ROWS = 0.005, 100
_MIN_GROUP_CORRELATION, _MIN_PAIR_CORRELATION = 0.75, 0.95
_MAX_COMPARED_COLUMNS = 200


def findings(summary: dict[str, Any], advice: Advice) -> Iterator[str]:
    """Yield the sentences of the report's opening paragraph, such as how k was chosen and how good the fit is."""
    settings, clusters = summary["settings"], [record for record in summary["clusters"] if record["cluster"] >= 0]
    if len(clusters) > 1:
        shares = [record["share"] for record in clusters]
        largest, smallest = format_percent(max(shares)), format_percent(min(shares))
        yield f"The largest cluster holds {largest} of the rows and the smallest {smallest}."
    if reason := summary.get("algorithm_reason"):
        yield f"The algorithm, {settings['algorithm']}, was chosen because {reason}."
    if reason := summary.get("k_reason"):
        yield f"The number of clusters, {settings['clusters'] or summary['n_clusters']}, was chosen because {reason}."
    if meaning := summary.get("eps_in_own_units"):
        min_size = f"{settings['min_samples']:,.6g} {'in weight' if settings['weight'] else 'rows'}"
        yield f"A cluster is a region with at least {min_size} within {meaning}."
    if (score := summary.get("silhouette")) is not None:
        separation = (
            "stand clearly apart"
            if score >= _GOOD_SILHOUETTE
            else "are distinct but touch"
            if score >= _WEAK_SILHOUETTE
            else "overlap"
        )
        may_be_non_convex = advice.finds_any_shape and score < _GOOD_SILHOUETTE
        meaning = (
            "as is usual for long, curved or unequal clusters" if may_be_non_convex else f"so the clusters {separation}"
        )
        yield f"The silhouette is {score:.2f} on a scale up to 1, {meaning}."
    if (stability := summary.get("stability")) is not None:
        yield f"Refits on resamples agree with these clusters at {stability:.2f}, on a scale up to 1."
    if truth := summary.get("truth"):
        yield truth_text(truth)
    if ratios := summary.get("explained_variance_ratio"):
        yield f"The features were reduced to {len(ratios):,} components with {sum(ratios):.0%} of their variance."
    if compressed := summary.get("compressed"):
        names = join_names(compressed)
        yield f"A few extreme rows held most of the variance of {names}, so their scale was compressed."


def cautions(summary: dict[str, Any], data: ReportData, advice: Advice) -> Iterator[Caution]:
    """Yield each reason to distrust the result, with its remedy. The job's warnings come last, and have none."""
    settings, n_rows = summary["settings"], summary["rows"]
    if not advice.finds_any_shape and (summary.get("silhouette") or 1) < _WEAK_SILHOUETTE:
        yield (
            "The structure is weak. These clusters divide the rows, but are hardly groups of their own.",
            "Choose the few --columns that matter, or try --algorithm graph.",
        )
    if unstable := summary.get("unstable_clusters"):
        yield (
            f"Unstable clusters, which refits on resamples do not find again: {join_names(map(str, unstable), 20)}.",
            "Read little into them, or look for fewer clusters.",
        )
    if not settings["whiten"] and not data.metric.is_geographic:
        for group in near_duplicates(data):
            yield (
                f"{join_names(group, 12)} move together, so one thing has {len(group)} votes and may outvote the rest.",
                f"Keep one with --exclude {shlex.quote(','.join(group[1:]))}",
            )
    if tiny := [
        str(record["cluster"])
        for record in summary["clusters"]
        if record["cluster"] >= 0
        and record["share"] < _TINY_SHARE / max(1, summary["n_clusters"] / 20)
        and not (advice.finds_any_shape and record["size"] > _MAX_TINY_DENSE_ROWS)
    ]:
        yield f"Tiny clusters, which may be only outliers: {join_names(tiny)}.", advice.tiny_clusters
    missing_text = join_names(
        f"{name} ({format_percent(count / n_rows)})" for name, count in summary["missing"].items()
    )
    if any(record["imputed_share"] for record in summary["clusters"]):
        worst = max(summary["clusters"], key=lambda record: record["imputed_share"])
        is_concentrated = worst["imputed_share"] > max(0.5, 2 * max(summary["missing"].values()) / n_rows)
        place = "the noise" if worst["cluster"] < 0 else f"cluster {worst['cluster']}"
        where = f" In {place}, {worst['imputed_share']:.0%} of the rows have one." * is_concentrated
        yield (
            f"Missing values were filled with the mean in {missing_text}.{where}",
            "Leave such rows out with --missing skip.",
        )
    if n_unlabelled := n_rows - summary["rows_labelled"]:
        yield (
            f"{n_unlabelled:,} rows have no label, because of missing values in {missing_text}.",
            "Leave a column with many of them out with --exclude.",
        )
    unused = [
        f"{name} ({reason.split(':')[0]})"
        for name, reason in summary["left_out"].items()
        if reason not in (EXCLUDED, UNLISTED, WEIGHTS, TARGET, TRUTH) and not reason.startswith("identifier")
    ]
    if unused:
        yield (
            f"These columns played no part: {join_names(unused, 12)}.",
            "Name the ones that matter in --columns or --categorical.",
        )
    for warning in summary["warnings"]:
        yield warning, ""


def near_duplicates(data: ReportData) -> list[list[str]]:
    """Return the names in up to three groups of redundant columns, with the largest group first.

    A group is three or more columns linked by strong correlations, or two that are almost identical. A group of all
    the numeric columns does not count.
    """
    encoding = data.encoding
    columns = np.flatnonzero(encoding.per_column(feature.kind in ("number", "time") for feature in encoding.features))
    if not 2 < len(columns) <= _MAX_COMPARED_COLUMNS or len(data.compressed_sample) < 30:
        return []
    values, weights = data.compressed_sample[:, columns].astype(np.float64), data.sample.importance_weights
    present = (values == values) * weights[:, None]
    with np.errstate(invalid="ignore", divide="ignore"):
        centred = np.nan_to_num(values - np.nansum(values * present, axis=0) / present.sum(axis=0))
        correlations = np.abs(np.nan_to_num(np.corrcoef(centred * np.sqrt(weights)[:, None], rowvar=False)))
    groups = connected_components(len(columns), np.argwhere(correlations >= _MIN_GROUP_CORRELATION))
    members = sorted((np.flatnonzero(groups == group) for group in range(groups.max() + 1)), key=len, reverse=True)
    return [
        [encoding.column_names[column] for column in columns[member_indices]]
        for member_indices in members
        if len(member_indices) < len(columns)
        and (
            len(member_indices) > 2
            or (
                len(member_indices) == 2 and correlations[member_indices[0], member_indices[1]] >= _MIN_PAIR_CORRELATION
            )
        )
    ][:3]
