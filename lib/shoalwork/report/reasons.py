"""Why a row is odd, in the columns' own units."""

from collections.abc import Sequence

import numpy as np

from shoalwork.algorithms.preprocessing.asinh import find_asinh
from shoalwork.algorithms.scores.row_scores import RowScorer
from shoalwork.kernels.arrays import Array
from shoalwork.report.feature_values import FeatureValues

_MAX_SUSPECTS, _MAX_BLAMED = 16, 3
_FAR, _MIN_DEPARTURE_RATIO = 1.5, 0.3
_BATCH_VALUES = 2**20
_LOW, _MIDDLE, _HIGH = range(3)


def outlier_reasons(
    rows: Array, labels: Array, scorer: RowScorer, usual: Array, values: FeatureValues, names: Sequence[str]
) -> list[str]:
    """Return a sentence for each of the raw `rows`.

    `usual` is `Baseline.usual`, and `names` has the name of the cluster at each index.
    """
    reasons, size = [], max(1, _BATCH_VALUES // rows.shape[1])
    for start in range(0, len(rows), size):
        batch = rows[start : start + size]
        nearest, oddness = scorer.oddness(batch, own := labels[start : start + size])
        groups = scorer.outliers.groups[nearest]
        departures = _departures(batch, usual[groups], scorer, values)
        suspects = np.argsort(-departures, axis=1, kind="stable")[:, :_MAX_SUSPECTS]
        worst = _worst_for_their_rows(batch, own, usual[groups, _MIDDLE], suspects, scorer, values)
        for index, (row, group) in enumerate(zip(batch, groups, strict=True)):
            cluster = scorer.outliers.clusters[group]
            is_own = cluster == own[index]
            place = "in the table" if cluster < 0 else "in this cluster" if is_own else f"in nearby {names[cluster]}"
            blamed = _blamed(departures[index], suspects[index], worst[index])
            reasons.append(_sentence(blamed, row, oddness[index], usual[group], place, values))
    return reasons


def _departures(rows: Array, usual: Array, scorer: RowScorer, values: FeatureValues) -> Array:
    """Return how far each feature lies from its usual value, in widths of its usual range, after any compression."""
    asinh, encoding = find_asinh(scorer.scaling_steps), values.encoding
    found, low, middle, high = (asinh.apply(part.astype(np.float64)) for part in (rows, *usual.transpose(1, 0, 2)))
    offsets = np.abs(found - middle) * encoding.per_column(not feature.cycle for feature in encoding.features)
    # A value that differs from a constant counts as far, but as less far than a wild one.
    departures = np.nan_to_num(offsets / np.where(high > low, high - low, offsets / (2 * _FAR) + 1e-300))
    return np.asarray(np.maximum.reduceat(departures, [columns.start for columns in encoding.column_slices], axis=1))


def _worst_for_their_rows(
    rows: Array, labels: Array, middles: Array, suspects: Array, scorer: RowScorer, values: FeatureValues
) -> Array:
    """Sort each row's `suspects` by how usual the row would be if that feature had its middle value."""
    feature_of_column = values.encoding.per_column(range(len(values.encoding.features)))
    mended = (np.where(feature_of_column == suspect[:, None], middles, rows) for suspect in suspects.T)
    oddness = np.column_stack([scorer.oddness(trial, labels)[1] for trial in mended])
    return np.take_along_axis(suspects, np.argsort(oddness, axis=1, kind="stable"), axis=1)


def _blamed(departures: Array, suspects: Array, worst: Array) -> list[int]:
    """The features that are far out by themselves. If there are none, the two that make the oddest combination."""
    least = max(_FAR, _MIN_DEPARTURE_RATIO * departures[suspects[0]])
    far = [index for index in suspects[:_MAX_BLAMED].tolist() if departures[index] > least]
    return far or list(worst[:2].tolist())


def _sentence(blamed: list[int], row: Array, oddness: float, usual: Array, place: str, values: FeatureValues) -> str:
    features = values.encoding.features
    if features[blamed[0]].kind == "vector":
        return f"{values.name(blamed[0])} is unlike the rows {place}, at {oddness**0.5:.1f} times their usual distance"
    shown = [index for index in blamed if features[index].kind != "vector"]
    first, *others = (f"{values.name(index)} {values.text(index, row)}" for index in shown)
    ranges = " and ".join(f"{values.name(index)} is {_usual_text(index, usual, values)}" for index in shown)
    return f"{first}{f' with {" and ".join(others)}' if others else ''}; {place} the usual {ranges}"


def _usual_text(index: int, usual: Array, values: FeatureValues) -> str:
    feature = values.encoding.features[index]
    if feature.kind == "category":  # the values of at least a tenth of the rows
        is_common = usual[_HIGH, values.encoding.column_slices[index]] > 0
        common = [name for name, shown in zip(feature.categories, is_common, strict=False) if shown]
        return " or ".join(common[:3]) or "any of many"
    return " to ".join(dict.fromkeys(values.text(index, usual[end]) for end in (_LOW, _HIGH)))
