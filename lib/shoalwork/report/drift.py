"""Drift: how new rows differ from those of the run, in each feature and in each cluster's share."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from shoalwork.algorithms.stats.distributions import ColumnDistributions, chance_gap
from shoalwork.report.data import ReportData
from shoalwork.report.text import cluster_title, format_percent, format_value
from shoalwork.tables.features.feature import Feature

Record = dict[str, Any]

_MIN_FEATURE_SHIFT, _MIN_SHARE_SHIFT = 0.1, 0.05
_MIN_SHARE_RATIO, _MIN_SMALL_SHARE_SHIFT = 2.0, 0.01
_STANDARD_ERRORS = 4.5
_MAX_LISTED_CLUSTERS = 2048
_TOLD_QUANTILES = {9: ("median", 10), 1: ("10th percentile", 1), 17: ("90th percentile", 1)}


def feature_drift(before: ColumnDistributions, data: ReportData, n_rows: int) -> list[Record]:
    """Return a record for each feature, with the largest shift first. `n_rows` includes those with no label."""
    after, encoding, records = (
        ColumnDistributions.of(data.sample.raw, data.sample.probabilities, before),
        data.encoding,
        [],
    )
    distances, by_chance = after.shifts_from(before)
    has_shifted = distances > np.maximum(by_chance, _MIN_FEATURE_SHIFT)
    missing_gap = max(float(chance_gap(n_rows, before.counts.max(), len(encoding.features))), _MIN_FEATURE_SHIFT)
    for feature, columns in encoding.feature_slices:
        column = columns.start + int(np.argmax(distances[columns]))
        missing = feature.missing_share, float(data.stats.n_missing[columns].max() / n_rows)
        changes = []
        if feature.kind == "vector" and has_shifted[columns].any():
            changes.append(
                f"{has_shifted[columns].sum():,} of its {feature.n_columns:,} numbers are distributed otherwise"
            )
        elif has_shifted[column]:
            changes.append(
                _change_text(feature, column, column - columns.start, str(data.kinds[column]), before, after)
            )
        if abs(missing[1] - missing[0]) > missing_gap:
            changes.append(
                "it is missing in {1} of the rows, against {0} in the run".format(*map(format_percent, missing))
            )
        shift = max(float(distances[column]), abs(missing[1] - missing[0]))
        name = feature.label or feature.name
        records.append(
            {"feature": name, "shift": shift, "shifted": bool(changes), "change": "; ".join(changes) or None}
        )
    return sorted(records, key=lambda record: (not record["shifted"], -record["shift"]))


def _change_text(
    feature: Feature, column: int, position: int, kind: str, before: ColumnDistributions, after: ColumnDistributions
) -> str:
    if kind == "share":
        value = feature.category_labels[position] if feature.kind == "category" else "true"
        old, new = (format_percent(side.means[column]) for side in (before, after))
        return f"it is {value} in {new} of the rows, against {old} in the run"
    gaps = np.abs(after.shares - before.shares)[:, :, column]
    old_values, new_values = before.quantiles[:, column], after.quantiles[:, column]
    # The median is the easiest to read, so it is told unless a tail moved far more.
    moves = {
        level: abs(new_values[level] - old_values[level]) * weight for level, (_, weight) in _TOLD_QUANTILES.items()
    }
    for level in sorted(moves, key=moves.__getitem__, reverse=True):
        old, new = format_value(old_values[level], kind), format_value(new_values[level], kind)
        if old != new and gaps[:, level].max() >= gaps.max() / 3:
            has_ratio = feature.kind == "number" and min(old_values[0], new_values[level]) > 0
            ratio = f" ({new_values[level] / old_values[level]:.3g} times)" if has_ratio else ""
            return f"its {_TOLD_QUANTILES[level][0]} is {new}, against {old} in the run{ratio}"
    side, level = divmod(int(gaps.argmax()), gaps.shape[1])
    old, new = (format_percent(part.shares[side, level, column]) for part in (before, after))
    edge = format_value(before.quantiles[level, column], kind)
    return f"it is {('under', 'at most')[side]} {edge} in {new} of the rows, against {old} in the run"


def cluster_drift(sizes_before: Mapping[int, int], n_fitted: int, data: ReportData) -> list[Record]:
    """Return a record for each of the run's clusters, by its number of rows. `n_fitted` rows had a label then."""
    sizes, records = dict(zip(data.numbers.tolist(), data.profiles.n_rows.tolist(), strict=True)), []
    n_rows = sum(sizes.values())
    for number, size_before in list({**sizes_before, -1: sizes_before.get(-1, 0)}.items())[-_MAX_LISTED_CLUSTERS - 1 :]:
        if not (size_before or sizes[number]):
            continue
        before, after = size_before / n_fitted, sizes[number] / n_rows
        # After this transform, a share's standard error does not depend on its size.
        angle = 2 * abs(np.arcsin(before**0.5) - np.arcsin(after**0.5))
        is_certain = angle > _STANDARD_ERRORS * (1 / n_rows + 1 / n_fitted) ** 0.5
        is_multiplied = max(before, after) >= _MIN_SHARE_RATIO * min(before, after)
        is_large = abs(after - before) >= (_MIN_SMALL_SHARE_SHIFT if is_multiplied else _MIN_SHARE_SHIFT)
        records.append(
            {"cluster": number, "share_in_run": before, "share": after, "shifted": bool(is_certain and is_large)}
        )
    return sorted(records, key=lambda record: (not record["shifted"], -abs(record["share"] - record["share_in_run"])))


def drift_sentences(drift: Record, names: Mapping[int, str], limit: int) -> Iterator[str]:
    """Yield a sentence for each of the first features and clusters that shifted."""
    for key, noun in (("features", "feature"), ("clusters", "cluster")):
        shifted = [record for record in drift[key] if record["shifted"]]
        for record in shifted[:limit]:
            if key == "features":
                yield f"Drift in {record['feature']!r}: {record['change']}."
            else:
                before, after = format_percent(record["share_in_run"]), format_percent(record["share"])
                title = cluster_title(record["cluster"], names.get(record["cluster"]))
                yield f"Drift in {title}: it takes {after} of the rows, against {before} in the run."
        if n_more := len(shifted[limit:]):
            yield f'Drift in {n_more:,} more {noun}{"s" * (n_more > 1)}: see "drift" in summary.json.'
