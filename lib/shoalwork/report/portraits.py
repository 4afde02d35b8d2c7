"""Portraits of the largest clusters: for each, a rule that selects it, its categories and its typical rows."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from shoalwork.kernels.arrays import Array
from shoalwork.report.clusters import Record
from shoalwork.report.data import ReportData
from shoalwork.report.rules import Condition, RuleFinder
from shoalwork.report.text import format_in_full, format_value
from shoalwork.tables.context_columns import SHOWN_CHARACTERS

MAX_PORTRAITS = 50
_MAX_RULE_COLUMNS = 12
_MIN_PRECISION = 0.4
_MAX_TYPICAL_ROWS, _MAX_TYPICAL_COLUMNS = 3, 10
_MAX_MIX_VALUES, _MIN_MIX_SHARE = 4, 0.04


def add_portraits(records: list[Record], data: ReportData, categorical: Sequence[str], kept: Sequence[str]) -> None:
    """Add "mix", "typical", a "rule" if a precise one exists, and the traits' medians to the first `records`.

    `categorical` names the context columns whose mix of values is shown, and `kept` those shown in the typical rows.
    """
    sample = data.sample
    rules = RuleFinder(sample.raw, sample.labels, sample.importance_weights)
    factorized = {
        name: np.unique([_context_text(value) for value in data.context[name]], return_inverse=True)
        for name in categorical
    }
    for record in records[:MAX_PORTRAITS]:
        cluster = data.indices[record["cluster"]]
        if cluster >= 0 and (indices := data.members.get(cluster)) is not None:
            ranked_columns = np.argsort(-np.abs(data.deviations[cluster]), kind="stable")
            medians, names = data.medians(cluster), data.encoding.column_names
            for trait in record["traits"]:
                median = medians[names.index(trait["column"])]
                trait["median"] = None if np.isnan(median) else float(median)
            if (
                rule := rules.rule_for(cluster, ranked_columns[:_MAX_RULE_COLUMNS])
            ) and rule.precision >= _MIN_PRECISION:
                conditions = [_condition_text(condition, data) for condition in rule.conditions]
                record["rule"] = vars(rule) | {"conditions": conditions}
            record["mix"] = {
                name: _category_mix(*pair, indices, sample.importance_weights) for name, pair in factorized.items()
            }
            record["typical"] = _typical_rows(data, cluster, ranked_columns, kept)


def _context_text(value: Any) -> str:
    is_integer = isinstance(value, float) and value.is_integer()
    return (
        "(missing)" if value is None or value != value else str(int(value) if is_integer else value)[:SHOWN_CHARACTERS]
    )


def _condition_text(condition: Condition, data: ReportData) -> str:
    """Write a condition for the reader, as in "distance > 1500" or "origin is not JFK"."""
    name, kind = data.encoding.column_names[condition.column], data.kinds[condition.column]
    if kind == "share":
        feature = data.encoding.per_column(feature.name for feature in data.encoding.features)[condition.column]
        return f"{feature} is {'' if condition.above else 'not '}{name[len(feature) + 1 :] or 'true'}"
    value = math.floor(condition.threshold) if kind in ("weekday", "month") else condition.threshold
    threshold = format_in_full(value, 12) if kind == "number" else format_value(value, kind)
    return f"{name} {'>' if condition.above else '≤'} {threshold}"


def _category_mix(values: Array, codes: Array, indices: Array, weights: Array) -> list[dict[str, Any]]:
    """Return a column's commonest values in a cluster, each with its share there and overall.

    `codes` has each sampled row's index into the distinct `values`, and `indices` selects the cluster's rows.
    """
    in_cluster = np.bincount(codes[indices], weights[indices], len(values)) / weights[indices].sum()
    overall = np.bincount(codes, weights) / weights.sum()
    commonest = np.argsort(-in_cluster, kind="stable")[:_MAX_MIX_VALUES]
    return [
        {"value": str(values[code]), "share": float(in_cluster[code]), "overall": float(overall[code])}
        for code in commonest
        if in_cluster[code] >= _MIN_MIX_SHARE
    ]


def _typical_rows(data: ReportData, cluster: int, ranked_columns: Array, kept: Sequence[str]) -> dict[str, Any]:
    """Return a table of the distinct sampled rows nearest the cluster's centre, preferring complete ones.

    It shows the kept and categorical columns, and the first numeric ones of `ranked_columns`.
    """
    indices, encoding = data.members[cluster], data.encoding
    distances = np.sum((data.points(indices) - data.dispersion.centres[cluster]) ** 2, axis=1)
    nearest = indices[np.lexsort((distances, np.isnan(data.sample.raw[indices]).any(axis=1)))[:200]]
    nearest = np.array(list({data.sample.raw[row].tobytes(): row for row in nearest}.values())[:_MAX_TYPICAL_ROWS])
    categories = [feature.name for feature in encoding.features if feature.kind == "category"]
    texts = [name for name in dict.fromkeys((*kept, *categories)) if name in data.context]
    numeric = encoding.per_column(
        feature.kind != "category" and feature.name not in texts for feature in encoding.features
    )
    columns = np.sort(ranked_columns[numeric[ranked_columns]][:_MAX_TYPICAL_COLUMNS])
    return {
        "columns": [*texts, *(encoding.column_names[column] for column in columns)],
        "rows": [
            [_context_text(data.context[name][row]) for name in texts]
            + [_feature_text(data.sample.raw[row, column], data.kinds[column]) for column in columns]
            for row in nearest
        ],
    }


def _feature_text(value: Any, kind: Any) -> str:
    if np.isnan(value):
        return _context_text(None)
    return (
        str(bool(value)).lower()
        if kind == "share"
        else format_in_full(value, 7)
        if kind == "number"
        else format_value(value, kind)
    )
