"""Counting the values of categorical columns, and choosing those that get a one-hot column."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from shoalwork.errors import InputError
from shoalwork.tables.arrow.batch import Batch
from shoalwork.tables.features.blocks import summarize
from shoalwork.tables.features.categories import count_values
from shoalwork.tables.features.feature import Feature
from shoalwork.tables.options import ColumnFormat
from shoalwork.tables.parsing.tokens import MISSING_TOKENS_IN_TEXT
from shoalwork.tables.table import Table

MAX_DISTINCT_VALUES = 100_000
_MAX_CATEGORIES = 255
_MIN_CATEGORY_FRACTION = 0.001

Counts = dict[str, Counter[str] | None]


def count_categories(table: Table, features: Sequence[Feature], limits: Mapping[str, int]) -> Counts:
    """Count each value of each feature in one pass. A column with more distinct values than its limit gets None."""
    formats = {feature.name: feature.format for feature in features}
    counts = (
        summarize(table, list(formats), partial(_count_batch, formats), partial(_merge_counts, limits))
        if formats
        else {}
    )
    return {name: counts.get(name, Counter()) for name in formats}


def with_categories(feature: Feature, counts: Counter[str] | None) -> Feature:
    """Return `feature` with its common values as its categories, and one more column to pool any rare ones."""
    if counts is None:
        raise InputError(
            f"Column {feature.name!r} has over {MAX_DISTINCT_VALUES:,} different values, the limit for a category. "
            "Leave it out, or group its values with --sql."
        )
    min_count = _MIN_CATEGORY_FRACTION * counts.total()
    ranked = sorted(counts, key=lambda value: (-counts[value], value))
    common = sorted(value for value in ranked[:_MAX_CATEGORIES] if counts[value] >= min_count)
    if counts and not common:
        raise InputError(
            f"Column {feature.name!r} has {len(counts):,} different values, none in as much as "
            f"{_MIN_CATEGORY_FRACTION:.1%} of the rows, so it cannot be a category. Leave it out, or group its values "
            "with --sql."
        )
    # If "NA" is one of the values, it must stay one when new rows come as CSV.
    format_ = (
        feature.format if MISSING_TOKENS_IN_TEXT.isdisjoint(counts) else replace(feature.format, notation="verbatim")
    )
    n_columns = max(1, len(common) + (len(common) < len(counts)))
    return replace(feature, format=format_, categories=tuple(common), n_columns=n_columns)


def _count_batch(formats: Mapping[str, ColumnFormat], batch: Batch) -> Counts:
    return {name: count_values(array, formats[name]) for name, array in batch.arrays.items()}


def _merge_counts(limits: Mapping[str, int], left: Counts, right: Counts) -> Counts:
    """Merge two sets of counts, replacing with None those that pass their column's limit."""
    total: Counts = {}
    for name in left | right:
        first, second = left.get(name, Counter()), right.get(name, Counter())
        counts = None if first is None or second is None else first + second
        total[name] = None if counts is None or len(counts) > limits.get(name, MAX_DISTINCT_VALUES) else counts
    return total
