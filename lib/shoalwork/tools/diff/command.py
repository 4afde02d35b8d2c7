"""`diff`: what changed between two results."""

import os
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shoalwork.algorithms.cluster.matching import match_clusters, shared_mass
from shoalwork.algorithms.metrics.agreement import Contingency
from shoalwork.engine.filesystem import as_path, local_scratch
from shoalwork.engine.memory_backend import from_numpy
from shoalwork.engine.progress import Progress
from shoalwork.errors import InputError, join_names
from shoalwork.job.config.parsing import parse_options
from shoalwork.job.model.earlier import EarlierLabels
from shoalwork.job.model.model import Model
from shoalwork.job.result import Result, load, reopened
from shoalwork.job.runtime.console import ConsoleProgress
from shoalwork.job.runtime.folder import CLUSTERS, refuse_overlap, staged
from shoalwork.job.runtime.publishing import save_summary
from shoalwork.report.csv_files import write_csv
from shoalwork.report.text import format_percent, format_table, given_name
from shoalwork.tools.diff.changes import Record, cluster_changes
from shoalwork.tools.diff.keys import Flow, joined_labels
from shoalwork.tools.settings import DiffSettings

_MAX_LISTED = 60
_NUMBERS = {"old_cluster": "Int32", "new_cluster": "Int32"}
_MIGRATION_COLUMNS = (*_NUMBERS, "rows", "changed")


@dataclass(frozen=True)
class Diff:
    """What changed between two results. It prints as a table.

    Attributes
    ----------
    summary : dict
        What `--json` prints: "clusters", and with a key "keys", which counts those "in_both", "changed", "arrived"
        and "left".
    migration : pandas.DataFrame or None
        With a key, the number of `rows` that went from each `old_cluster` to each `new_cluster`, and whether they
        `changed` cluster by that. NA stands for having no label in that result.
    """

    summary: dict[str, Any]
    migration: Any

    @property
    def clusters(self) -> Any:
        """A pandas DataFrame with each cluster's old and new number, size and share, its `name`, and its `change`."""
        return pd.DataFrame(self.summary["clusters"], columns=list(_change_columns(self.summary))).astype(_NUMBERS)

    def __str__(self) -> str:
        records, rows = self.summary["clusters"], [["old", "new", "rows before", "rows now", "change"]]
        for record in records[:_MAX_LISTED]:
            numbers = [record[side] for side in _NUMBERS]
            name = given_name({"cluster": numbers[numbers[1] is not None], "name": record["name"]})
            cells = ["" if number is None else "noise" if number < 0 else str(number) for number in numbers]
            sizes = (f"{record[side]:,}" for side in ("old_size", "new_size"))
            rows.append([*cells, *sizes, f"{name}: " * bool(name) + record["change"]])
        rows += [["", "", "", "", f"and {len(records) - _MAX_LISTED:,} more"]] * (len(records) > _MAX_LISTED)
        if not (keys := self.summary.get("keys")):
            return format_table(rows, right=range(4))
        return (
            f"{format_table(rows, right=range(4))}\n\nOf the {keys['in_both']:,} keys in both, {keys['changed']:,} "
            f"({format_percent(keys['changed'] / keys['in_both'])}) changed cluster. {keys['arrived']:,} arrived and "
            f"{keys['left']:,} left."
        )

    __repr__ = __str__


def diff(old: Result | str | os.PathLike[str], new: Result | str | os.PathLike[str], /, **options: Any) -> Diff:
    """Match the clusters of two results and say what changed, as `shoalwork diff` does.

    Parameters
    ----------
    old, new : Result or path
        Each is the result of a `run` or of a `predict`. Their clusters need not have the same numbers.
    on : str or list of str, optional
        The kept columns that identify a row, such as a customer, in both.
    out : path, optional
        A folder for `changes.csv` and, with a key, `migration.csv` and `movers.parquet`.
    overwrite : bool, default False
        Replace an earlier result in `out`.

    Returns
    -------
    Diff
        The changes.

    Raises
    ------
    InputError
        If the key is absent or repeated, or if there is none and the clusters cannot be matched without one.

    Examples
    --------
    ::

        changes = sw.diff("results/october", "results/november", on="CustomerID")
        changes.migration.pivot(index="old_cluster", columns="new_cluster", values="rows")
    """
    settings = parse_options(DiffSettings, options)
    return diff_results(
        reopened(old, "diff"), reopened(new, "diff"), settings=settings, progress=ConsoleProgress(settings.quiet)
    )


def diff_results(old: Result, new: Result, *, settings: DiffSettings, progress: Progress) -> Diff:
    """Run `diff` with parsed settings, and save its files if `--out` is given."""
    for result in (result for result in (old, new) if not (result.path / CLUSTERS).exists()):
        raise InputError(f"diff needs the --out folder of a run or a predict, and {result.path} is not one.")
    with ExitStack() as stack:
        staging = None
        if settings.out:
            refuse_overlap(out := as_path(settings.out), [old.path, new.path])
            staging = stack.enter_context(staged(out, settings.overwrite, progress))
        scratch = stack.enter_context(local_scratch(staging.scratch if staging else None))
        joined = (
            stack.enter_context(joined_labels(old, new, list(dict.fromkeys(settings.on)), scratch))
            if settings.on
            else None
        )
        flows = joined.flows() if joined else []
        shared = _shared_keys(flows, settings.on) if settings.on else _shared_pieces(old, new)
        matches = _matches(old, new, shared)
        summary: dict[str, Any] = {
            "clusters": cluster_changes(old.clusters, new.clusters, matches, shared, _model(old, new, progress))
        }
        migration = _migration(flows, matches)
        summary |= {"keys": _key_counts(migration)} if joined else {}
        if staging:
            _write_tables(staging.result, summary, migration)
            if joined:
                joined.write_movers(staging.result / "movers.parquet", matches)
        elif joined:
            progress.note("Add --out DIR to list the keys that changed cluster.")
    return Diff(summary, pd.DataFrame(migration).astype(_NUMBERS) if joined else None)


def _shared_keys(flows: list[Flow], keys: list[str]) -> Contingency:
    cells = np.array([flow for flow in flows if None not in flow])
    if not len(cells):
        raise InputError(f"The two results have no value of {join_names(keys)} in common. Check --on, or drop it.")
    return Contingency(cells[:, 0] + 1, cells[:, 1] + 1, cells[:, 2].astype(np.float64))


def _shared_pieces(old: Result, new: Result) -> Contingency | None:
    """Label the pieces of the new clusters with the old model, if both results have what that takes."""
    if not (
        old.model_folder.exists() and new.model_folder.exists() and new.baseline and len(new.baseline.outlines.pieces)
    ):
        return None
    outlines = new.baseline.outlines
    pieces = from_numpy(outlines.pieces, outlines.piece_mass, n_blocks=1)
    earlier = EarlierLabels.of(old.model, old.baseline, pieces, new.model.encoding)
    labels = pieces.from_values([outlines.piece_clusters])
    shared = earlier.without_far(shared_mass(pieces, earlier.labels, labels), labels, new.model.n_clusters)
    return Contingency(old.model.numbers[shared.left - 1] + 1, new.model.numbers[shared.right - 1] + 1, shared.mass)


def _matches(old: Result, new: Result, shared: Contingency | None) -> dict[int, int]:
    """Map new clusters to the old ones that they continue, by number."""
    old_numbers, new_numbers = (set(result.clusters.index.tolist()) - {-1} for result in (old, new))
    by_overlap = match_clusters(shared) if shared else {}
    if not (numbering := old.summary.get("numbering")) or numbering != new.summary.get("numbering"):
        if shared is None and new_numbers:
            raise InputError("These results number their clusters apart, and only a key can match them. Add --on KEY.")
        return {after: before for after, before in by_overlap.items() if after in new_numbers and before in old_numbers}
    old_origins, new_origins = (result.summary.get("origins", {}) for result in (old, new))
    same = {
        number for number in old_numbers & new_numbers if old_origins.get(str(number)) == new_origins.get(str(number))
    }
    # Two refits of one run may each have found one new cluster, and have numbered it apart.
    found_twice = {
        after: before
        for after, before in by_overlap.items()
        if str(after) in new_origins and str(before) in old_origins
    }
    return {number: number for number in same} | {
        after: before for after, before in found_twice.items() if not {after, before} & same
    }


def _model(old: Result, new: Result, progress: Progress) -> Model | None:
    """Return a model that labelled one of the results. That of a `predict` may since have gone, or been replaced."""
    for result in (old, new):
        with suppress(InputError):
            model = load(result.summary["model"]).model if "model" in result.summary else result.model
            if model.identities.numbering == result.summary.get("numbering"):
                return model
    progress.warn("The model that labelled these results is gone, so it cannot be told whether a cluster moved.")
    return None


def _migration(flows: list[Flow], matches: dict[int, int]) -> dict[str, list[Any]]:
    continued = matches | {-1: -1}
    rows = [
        (*flow, flow[0] is not None and flow[1] is not None and continued.get(flow[1]) != flow[0]) for flow in flows
    ]
    return {name: [row[index] for row in rows] for index, name in enumerate(_MIGRATION_COLUMNS)}


def _key_counts(migration: dict[str, list[Any]]) -> dict[str, int]:
    counts = dict.fromkeys(("in_both", "changed", "arrived", "left"), 0)
    for before, after, n_rows, has_changed in zip(*migration.values(), strict=True):
        counts["arrived" if before is None else "left" if after is None else "in_both"] += n_rows
        counts["changed"] += n_rows * has_changed
    return counts


def _change_columns(summary: Record) -> dict[str, list[Any]]:
    names = summary["clusters"][0] if summary["clusters"] else _NUMBERS
    return {name: [record[name] for record in summary["clusters"]] for name in names}


def _write_tables(folder: Path, summary: Record, migration: dict[str, list[Any]]) -> None:
    write_csv(folder / "changes.csv", _change_columns(summary))
    if "keys" in summary:
        write_csv(folder / "migration.csv", migration)
    save_summary(folder, summary)
