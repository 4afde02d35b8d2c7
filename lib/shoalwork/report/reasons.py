"""Why a row is odd, in the columns' own units. A feature is to blame if its usual value makes the row less odd."""

from collections.abc import Sequence

import numpy as np

from shoalwork.algorithms.scores.row_scores import RowScorer
from shoalwork.kernels.arrays import Array
from shoalwork.report.feature_values import FeatureValues

_MAX_SUSPECTS, _MAX_BLAMED = 16, 3
_MIN_BLAME_RATIO = 0.3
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
        nearest, oddness = scorer.oddness(batch)
        groups = scorer.outliers.groups[nearest]
        suspects, blame = _blame(batch, oddness, usual[groups], scorer, values)
        for index, (row, group) in enumerate(zip(batch, groups, strict=True)):
            cluster = scorer.outliers.clusters[group]
            is_own = cluster == labels[start + index]
            place = "in the table" if cluster < 0 else "in this cluster" if is_own else f"in nearby {names[cluster]}"
            blamed = _blamed(suspects[index], blame[index], row, usual[group], values)
            reasons.append(_sentence(blamed, row, oddness[index], usual[group], place, values))
    return reasons


def _blame(rows: Array, oddness: Array, usual: Array, scorer: RowScorer, values: FeatureValues) -> tuple[Array, Array]:
    """Return some features of each row, and the fall in its oddness if each had its usual value."""
    encoding = values.encoding
    feature_of_column = encoding.per_column(range(len(encoding.features)))
    middles, widths = usual[:, _MIDDLE], usual[:, _HIGH] - usual[:, _LOW]
    offsets = np.abs(rows.astype(np.float64) - middles)
    departures = np.nan_to_num(offsets / (widths + 0.1 * offsets + 1e-300))
    by_feature = np.maximum.reduceat(departures, [columns.start for columns in encoding.column_slices], axis=1)
    suspects = np.argsort(-by_feature, axis=1, kind="stable")[:, :_MAX_SUSPECTS]
    mended = (np.where(feature_of_column == suspect[:, None], middles, rows) for suspect in suspects.T)
    return suspects, np.column_stack([oddness - scorer.oddness(trial)[1] for trial in mended])


def _blamed(suspects: Array, blame: Array, row: Array, usual: Array, values: FeatureValues) -> list[int]:
    """The features that are most to blame. A value that is not odd by itself needs a second one, to explain it."""
    order = np.argsort(-blame, kind="stable")[:_MAX_BLAMED]
    n_blamed = np.count_nonzero(blame[order] >= _MIN_BLAME_RATIO * blame[order[0]])
    columns = values.encoding.column_slices[suspects[order[0]]]
    is_odd_alone = (np.abs(row - usual[_MIDDLE]) > 1.5 * (usual[_HIGH] - usual[_LOW]))[columns].any()
    return list(suspects[order[: max(n_blamed, 1 if is_odd_alone else 2)]].tolist())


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
