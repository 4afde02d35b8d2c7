"""What a reader is told about each of the largest clusters: its rule, its categories and its most typical rows."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from shoalwork.kernels.arrays import Array
from shoalwork.report.clusters import Record
from shoalwork.report.data import ReportData
from shoalwork.report.rules import Condition, RuleFinder
from shoalwork.report.text import in_full, shown
from shoalwork.tables.context_columns import SHOWN_CHARACTERS

MOST_PORTRAITS = 50
_RULE_COLUMNS = 12
_LEAST_PRECISION = 0.4
_TYPICAL_ROWS, _TYPICAL_COLUMNS = 3, 10
_MIX_VALUES, _LEAST_MIX_SHARE = 4, 0.04


def add_portraits(records: list[Record], data: ReportData, categorical: Sequence[str], kept: Sequence[str]) -> None:
    sample = data.sample
    rules = RuleFinder(sample.raw, sample.labels, sample.importance_weights)
    coded = {
        name: np.unique([_text(value) for value in data.context[name]], return_inverse=True) for name in categorical
    }
    for record in records[:MOST_PORTRAITS]:
        cluster = record["cluster"]
        if cluster >= 0 and (picks := data.members.get(cluster)) is not None:
            telling = np.argsort(-np.abs(data.deviations[cluster]), kind="stable")
            medians, names = data.medians(cluster), data.encoding.column_names
            for trait in record["traits"]:
                median = medians[names.index(trait["column"])]
                trait["median"] = None if np.isnan(median) else float(median)
            if (rule := rules.rule_for(cluster, telling[:_RULE_COLUMNS])) and rule.precision >= _LEAST_PRECISION:
                conditions = [_in_words(condition, data) for condition in rule.conditions]
                record["rule"] = vars(rule) | {"conditions": conditions}
            record["mix"] = {name: _mix(*pair, picks, sample.importance_weights) for name, pair in coded.items()}
            record["typical"] = _typical_rows(data, cluster, telling, kept)


def _text(value: Any) -> str:
    whole = isinstance(value, float) and value.is_integer()
    return "(missing)" if value is None or value != value else str(int(value) if whole else value)[:SHOWN_CHARACTERS]


def _in_words(condition: Condition, data: ReportData) -> str:
    name, kind = data.encoding.column_names[condition.column], data.kinds[condition.column]
    if kind == "share":
        feature = data.encoding.per_column(feature.name for feature in data.encoding.features)[condition.column]
        return f"{feature} is {'' if condition.above else 'not '}{name[len(feature) + 1 :] or 'true'}"
    value = math.floor(condition.threshold) if kind in ("weekday", "month") else condition.threshold
    threshold = in_full(value, 12) if kind == "number" else shown(value, kind)
    return f"{name} {'>' if condition.above else '≤'} {threshold}"


def _mix(values: Array, codes: Array, picks: Array, weights: Array) -> list[dict[str, Any]]:
    own = np.bincount(codes[picks], weights[picks], len(values)) / weights[picks].sum()
    overall = np.bincount(codes, weights) / weights.sum()
    commonest = np.argsort(-own, kind="stable")[:_MIX_VALUES]
    return [
        {"value": str(values[at]), "share": float(own[at]), "overall": float(overall[at])}
        for at in commonest
        if own[at] >= _LEAST_MIX_SHARE
    ]


def _typical_rows(data: ReportData, cluster: int, telling: Array, kept: Sequence[str]) -> dict[str, Any]:
    """The sampled rows nearest the centre, with the kept columns and the features that tell most."""
    picks, encoding = data.members[cluster], data.encoding
    distances = np.sum((data.points(picks) - data.dispersion.centres[cluster]) ** 2, axis=1)
    nearest = picks[np.lexsort((distances, np.isnan(data.sample.raw[picks]).any(axis=1)))[:200]]
    nearest = np.array(list({data.sample.raw[row].tobytes(): row for row in nearest}.values())[:_TYPICAL_ROWS])
    categories = [feature.name for feature in encoding.features if feature.kind == "category"]
    texts = [name for name in dict.fromkeys((*kept, *categories)) if name in data.context]
    numeric = encoding.per_column(
        feature.kind != "category" and feature.name not in texts for feature in encoding.features
    )
    columns = np.sort(telling[numeric[telling]][:_TYPICAL_COLUMNS])
    return {
        "columns": [*texts, *(encoding.column_names[column] for column in columns)],
        "rows": [
            [_text(data.context[name][row]) for name in texts]
            + [_cell(data.sample.raw[row, column], data.kinds[column]) for column in columns]
            for row in nearest
        ],
    }


def _cell(value: Any, kind: Any) -> str:
    if np.isnan(value):
        return _text(None)
    return (
        str(bool(value)).lower() if kind == "share" else in_full(value, 7) if kind == "number" else shown(value, kind)
    )
