"""The `name` command, which names a run's clusters."""

import csv
import os
import unicodedata
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from shoalwork.engine.progress import Progress
from shoalwork.errors import InputError, join_names
from shoalwork.job.model.identities import ClusterIdentities
from shoalwork.job.model.records import load_arrays
from shoalwork.job.model.storage import save_identities
from shoalwork.job.result import Result, load_run
from shoalwork.job.runtime.folder import CLUSTERS, DETAILS, staged
from shoalwork.job.runtime.publishing import listed_files, save_summary
from shoalwork.job.stages.report import write_page
from shoalwork.report.csv_files import ENCODING, safe_cell

_MAX_CHARACTERS = 200


def name(result: Result | str | os.PathLike[str], names: Mapping[int, str | None], /) -> Result:
    """Name some of a run's clusters, as `shoalwork name` does.

    The names go into the model, `clusters.csv`, the summary and the report, all together or not at all. From then on,
    `predict` and `export` add the column `cluster_name`, and a refit keeps the names.

    Parameters
    ----------
    result : Result or path
        The run, or its folder.
    names : dict
        A name for each of some clusters' numbers. None or "" takes a name away. Other clusters keep theirs.

    Returns
    -------
    Result
        The run, with its new names.

    Raises
    ------
    InputError
        If there is no such cluster, two clusters would have one name, or a job is writing to the folder.

    Examples
    --------
    ::

        sw.name("results/customers", {3: "Champions", 1: "Lapsed"})
    """
    if not isinstance(names, Mapping):
        raise InputError("Give the names as a dict, as in {3: 'Champions'}.")
    path = load_run(result, "name").path
    with staged(path, True, Progress(), amends=True) as staging:
        run = Result(path)  # read under the lease, so that two commands lose no name of each other's
        if CLUSTERS not in listed_files(path):
            raise InputError(
                f"{path} has lost its manifest, so its files cannot be told from yours. Run the job again."
            )
        identities = _renamed(run.model.identities, run.model.numbers[:-1].tolist(), names)
        records = [record | {"name": identities.name_of(record["cluster"])} for record in run.summary["clusters"]]
        summary = run.summary | {"clusters": records}
        save_identities(identities, run.model_folder, staging.result / "model")
        _rewrite_table(path / CLUSTERS, staging.result / CLUSTERS, identities)
        if "cautions" in summary:  # or else there is no report, or it is of format 1
            write_page(staging.result, summary, load_arrays(path / DETAILS))
        save_summary(staging.result, summary)
    if isinstance(result, Result):
        result.refresh()
        return result
    return Result(path)


def parse_names(entries: list[str]) -> dict[Any, str]:
    """Parse the command's arguments, each NUMBER=NAME."""
    names: dict[Any, str] = {}
    for entry in entries:
        number, sign, text = entry.partition("=")
        if not sign:
            raise InputError(f"Write {entry!r} as NUMBER=NAME, and quote a name that has spaces: '3=Big spenders'.")
        if names.setdefault(number.strip(), text) != text:
            raise InputError(f"Cluster {number} is given two names. Choose one.")
    return names


def _renamed(identities: ClusterIdentities, numbers: list[int], given: Mapping[Any, Any]) -> ClusterIdentities:
    known, names = {str(number): number for number in sorted(numbers)}, dict(identities.names)
    for key, text in given.items():
        if str(key) not in known:
            raise InputError(f"There is no cluster {key} to name. The clusters are {join_names(known, 20)}.")
        if not isinstance(text or "", str) or len(text or "") > _MAX_CHARACTERS or not _is_one_line(text or ""):
            raise InputError(
                f"A name is one line of text, of up to {_MAX_CHARACTERS} characters. That of {key} is not."
            )
        names[known[str(key)]] = (text or "").strip()
    renamed = replace(identities, names={number: text for number, text in sorted(names.items()) if text})
    for text, count in Counter(map(renamed.name_of, [*numbers, -1])).items():
        if count > 1:
            raise InputError(f"Two clusters would be named {text!r}. Give each a name of its own.")
    return renamed


def _is_one_line(text: str) -> bool:
    return not any(unicodedata.category(char) in ("Cc", "Cs", "Zl", "Zp") for char in text)


def _rewrite_table(source: Path, target: Path, identities: ClusterIdentities) -> None:
    """Copy `clusters.csv` with other names. That of format 1 gains the column."""
    with source.open(newline="", encoding=ENCODING) as old, target.open("w", newline="", encoding=ENCODING) as new:
        rows, writer = csv.reader(old), csv.writer(new)
        try:
            first, *others = next(rows)
            n_replaced = int(others[:1] == ["name"])
            writer.writerow([first, "name", *others[n_replaced:]])
            for number, *cells in rows:
                writer.writerow([number, safe_cell(identities.name_of(int(number))), *cells[n_replaced:]])
        except ValueError, StopIteration, csv.Error:
            raise InputError(f"{source} is not as the run wrote it. Restore it, or run the job again.") from None
