"""Saying what became of each cluster: whether it grew, shrank, moved, split, merged, vanished or is new."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Any

import numpy as np

from shoalwork.algorithms.metrics.agreement import Contingency
from shoalwork.algorithms.metrics.distance import Metric
from shoalwork.algorithms.preprocessing.asinh import find_asinh
from shoalwork.engine.block import Block, Step
from shoalwork.errors import join_names
from shoalwork.job.model.model import Model
from shoalwork.kernels.arrays import Array
from shoalwork.report.clusters import centre_columns
from shoalwork.report.text import default_name, format_number, format_percent

Record = dict[str, Any]

_MIN_GROWTH, _STANDARD_ERRORS = 0.1, 2
_MIN_MOVE_IN_RADII = 0.5
_MOST, _MIN_MERGED_RATIO = 0.5, 0.25


def cluster_changes(
    old: Any, new: Any, matches: Mapping[int, int], shared: Contingency | None, model: Model | None
) -> list[Record]:
    """Return a record for each cluster of either result.

    Parameters
    ----------
    old, new : pandas.DataFrame
        The results' tables of clusters.
    matches : mapping
        From new clusters to the old ones that they continue, by number.
    shared : Contingency, optional
        The mass that old and new clusters share, by number plus 1. Splits and mergers need it.
    model : Model, optional
        The model of one of the results, in whose space moves are measured.
    """
    matches = {**matches, **({-1: -1} if -1 in old.index and -1 in new.index else {})}
    parents, heirs = _splits_and_mergers(old, matches, shared) if shared else ({}, {})
    moves = _moves(old, new, {b: a for b, a in matches.items() if b >= 0}, model) if model else {}
    splits, mergers = _grouped(parents), _grouped(heirs)
    records = []
    for after in new.index.tolist():
        before = matches.get(after)
        changes = [f"split from {parents[after]}"] if after in parents else []
        changes += [f"split off {join_names(splits[before])}"] if before in splits else []
        changes += [f"merged with {join_names(mergers[after])}"] if after in mergers else []
        if before is not None:
            changes += [*_growth(old.at[before, "size"], new.at[after, "size"]), *moves.get(after, ())]
        records.append(
            _record(
                old,
                new,
                before,
                after,
                "; ".join(changes) or ("new" if before is None else "steady" if model else "about the same size"),
            )
        )
    for before in old.index.difference(list(matches.values()), sort=False).tolist():
        records.append(
            _record(old, new, before, None, f"merged into {heirs[before]}" if before in heirs else "vanished")
        )
    return records


def _record(old: Any, new: Any, before: int | None, after: int | None, change: str) -> Record:
    sides = [(table, number) for table, number in ((new, after), (old, before)) if number is not None]
    names = (table.at[number, "name"] for table, number in sides if table.at[number, "name"] != default_name(number))
    record = {"old_cluster": before, "new_cluster": after, "name": next(names, default_name(sides[0][1]))}
    for column, convert in (("size", int), ("share", float)):
        for side, table, number in (("old", old, before), ("new", new, after)):
            record[f"{side}_{column}"] = convert(0 if number is None else table.at[number, column])
    return record | {"change": change}


def _splits_and_mergers(
    old: Any, matches: Mapping[int, int], shared: Contingency
) -> tuple[dict[int, int], dict[int, int]]:
    """Return the old cluster that most of each unmatched new one came from, and the reverse."""
    shared, continued = Contingency.of(shared.left, shared.right, shared.mass), set(matches.values())
    parents, heirs, total = {}, {}, shared.mass.sum()
    for left, right, mass in zip(shared.left.tolist(), shared.right.tolist(), shared.mass, strict=True):
        before, after = left - 1, right - 1
        if min(before, after) < 0 or before not in old.index:
            continue
        if after not in matches and mass > _MOST * shared.right_mass[right]:
            parents[after] = before
        # The last few rows of a cluster that vanished make no merger.
        is_present = mass / total >= _MIN_MERGED_RATIO * old.at[before, "share"]
        if before not in continued and mass > _MOST * shared.left_mass[left] and is_present:
            heirs[before] = after
    return parents, heirs


def _grouped(mapping: Mapping[int, int]) -> dict[int | None, list[str]]:
    groups: dict[int | None, list[str]] = {}
    for key, value in mapping.items():
        groups.setdefault(value, []).append(str(key))
    return groups


def _growth(before: int, after: int) -> Iterator[str]:
    if abs(after - before) > max(_MIN_GROWTH * before, _STANDARD_ERRORS * (before + after) ** 0.5):
        yield f"{'grew' if after > before else 'shrank'} by {format_percent(abs(after / before - 1))}"


def _moves(old: Any, new: Any, matches: Mapping[int, int], model: Model) -> dict[int, list[str]]:
    """Say of each cluster whose centre moved by over half of its radius which column changed most."""
    if not matches:
        return {}
    names = model.encoding.column_names
    # Values that spread round a cycle have an arbitrary mean.
    is_cyclic = model.encoding.per_column(feature.cycle is not None for feature in model.encoding.features)
    before, after = (table.loc[list(numbers)] for table, numbers in ((old, matches.values()), (new, matches)))

    def centres(columns: list[str]) -> tuple[Array, Array]:
        starts, ends = (table.reindex(columns=columns).to_numpy(np.float64) for table in (before, after))
        return starts, np.where(np.isnan(starts + ends) | is_cyclic, starts, ends)

    def offsets(pair: tuple[Array, Array], steps: Sequence[Step]) -> Array:
        return np.asarray(Block(pair[1]).then(*steps).values - Block(pair[0]).then(*steps).values)

    # One wild row can move a mean, and the median of a count jumps. A move must show in both.
    by_means = centres(centre_columns(names, ()))
    starts, ends = centres(centre_columns(names, find_asinh(model.steps).columns))
    lengths = [np.linalg.norm(offsets(pair, model.steps), axis=1) for pair in (by_means, (starts, ends))]
    distances = model.metric.radii_in_unit(np.minimum(*lengths))
    chance = _STANDARD_ERRORS / np.sqrt(np.minimum(before["size"].to_numpy(), after["size"].to_numpy()))
    has_moved = distances > np.maximum(_MIN_MOVE_IN_RADII, chance) * before.radius.to_numpy() + 1e-9
    scaling = takewhile(lambda step: not (step.mixes_columns or isinstance(step, Metric)), model.steps)
    culprits = np.abs(offsets((starts, ends), tuple(scaling))[:, : len(names)]).argmax(axis=1)
    return {
        number: [f"moved: {names[column]} {format_number(starts[row, column])} to {format_number(ends[row, column])}"]
        for row, (number, column) in enumerate(zip(matches, culprits, strict=True))
        if has_moved[row]
    }
