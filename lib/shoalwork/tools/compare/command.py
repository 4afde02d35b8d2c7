"""`compare`: several methods and counts on one table, which is read and scaled once."""

import time
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from shoalwork.engine.progress import Progress
from shoalwork.errors import InputError
from shoalwork.job.api import flatten_inputs, temporary_folder
from shoalwork.job.config.parsing import merge_job_file, parse_options
from shoalwork.job.config.resolution import resolve_settings
from shoalwork.job.config.settings import Settings
from shoalwork.job.methods.interface import ClusterInput
from shoalwork.job.methods.options import CLUSTERS
from shoalwork.job.runtime.console import ConsoleProgress
from shoalwork.job.runtime.logs import verbose_logging
from shoalwork.job.runtime.publishing import save_summary
from shoalwork.job.runtime.session import session, sources_of
from shoalwork.job.stages import cluster, detect_rows, label, read, reduce, scale, score, stability
from shoalwork.job.stages.context import Job
from shoalwork.job.stages.preprocessing import Preprocessing
from shoalwork.job.stages.query import parse_query
from shoalwork.report.csv_files import write_csv
from shoalwork.report.text import format_percent, format_table
from shoalwork.report.truth import truth_record
from shoalwork.tools.compare.candidates import list_candidates
from shoalwork.tools.compare.judge import Judge, overall_score
from shoalwork.tools.settings import RUN_OUTPUT_OPTIONS, CompareSettings

BEST_JOB = "best.toml"


@dataclass(frozen=True)
class Comparison:
    """The methods and counts that `compare` tried, with the best first. It prints as a table.

    Attributes
    ----------
    summary : dict
        What `--json` prints: the "candidates", what they are "ranked_by", and the settings of the "best".
    job_file : str
        The path of a job file for the best, which `sw.run` takes. If the table was a frame, give that after it.
    """

    summary: dict[str, Any]
    job_file: str

    @property
    def table(self) -> Any:
        """`comparison.csv` as a pandas DataFrame."""
        import pandas as pd

        return pd.DataFrame(self.summary["candidates"])

    def __str__(self) -> str:
        records = self.summary["candidates"]
        rows = [[name.replace("_share", "") for name in records[0]]]
        rows += [[_cell(name, value) for name, value in record.items()] for record in records]
        needs = "" if self.summary["best"]["input"] else " INPUT"
        table = format_table(rows, right=[0, *range(2, len(rows[0]))])
        return (
            f"{table}\n\nRanked by {self.summary['ranked_by']}. To run the best: shoalwork run {self.job_file}{needs}"
        )

    __repr__ = __str__


def compare(*inputs: Any, **options: Any) -> Comparison:
    """Try several methods and counts on a table and rank them, as `shoalwork compare` does.

    Each is fitted on all rows, as `run` would fit it, and then scored on one sample in one space.

    Parameters
    ----------
    *inputs : path, frame or array, or a list of them
        A table, or a job file, as `run` takes them.
    **options
        Those of `run`, but for the two below. An option of a method goes to the methods that take it.
    algorithm : list of str, default ["kmeans", "gmm", "graph"]
        The methods to try.
    clusters : int, range, str or a list of them, optional
        The counts to try, as in `range(4, 13)` or "4..12,20". By default each method chooses its own.
    truth : str, optional
        A column of known classes. The ranking is then by the adjusted Rand index against it.

    Returns
    -------
    Comparison
        The ranking. A candidate that cannot be fitted is left out, with a warning.

    Raises
    ------
    InputError
        If there is a mistake in the input or the options, or if no candidate can be fitted.

    Examples
    --------
    ::

        comparison = sw.compare("flights/", algorithm=["kmeans", "gmm"], clusters=range(4, 9))
        best = sw.run(comparison.job_file)
    """
    flat_inputs, options = merge_job_file(flatten_inputs(inputs), options, RUN_OUTPUT_OPTIONS)
    settings = parse_options(
        CompareSettings, options | {"out": options.get("out") or f"{temporary_folder()}/comparison"}
    )
    with verbose_logging(settings.verbose):
        return compare_job(flat_inputs, settings, ConsoleProgress(settings.quiet))


def compare_job(inputs: list[Any], settings: CompareSettings, progress: Progress) -> Comparison:
    """Run `compare` with parsed settings, and publish its files."""
    from shoalwork.report.page import job_file

    candidates = list_candidates(settings)
    sources, query = sources_of(inputs, settings), parse_query(settings.sql, settings)
    with session(sources, settings, progress) as staging:
        # Blocks that are small enough for a tree suit every method.
        first = max(candidates, key=lambda candidate: candidate.clusterer.uses_trees)
        job = Job(inputs, resolve_settings(first), staging, progress)
        features = read.read(job, sources, query)
        candidates = _prepared_alike(job, candidates, features)
        job = replace(job, settings=candidates[0])
        bench = _Bench(job, features, scaling := scale.scale(job, features))
        judge = Judge.of(features, scaling, job.settings.resolved_metric, settings.seed)
        outcomes = _try_all(bench, judge, candidates)
        key = "ari" if settings.truth else "score"
        outcomes.sort(key=lambda outcome: -(outcome[0][key] or 0))
        records = [{"rank": rank} | record for rank, (record, _) in enumerate(outcomes, 1)]
        write_csv(
            staging.result / "comparison.csv", {name: [record[name] for record in records] for name in records[0]}
        )
        best = outcomes[0][1] | ({} if all(isinstance(item, str) for item in inputs) else {"input": None})
        (staging.result / BEST_JOB).write_text(job_file(best, "-best") + "\n", "utf-8")
        save_summary(staging.result, summary := {"ranked_by": key, "candidates": records, "best": best})
    return Comparison(summary, str(staging.out / BEST_JOB))


@dataclass(frozen=True)
class _Bench:
    """What the candidates share."""

    job: Job[Settings]
    features: read.FeatureTable
    scaling: Preprocessing

    def run(self, settings: Settings, judge: Judge) -> tuple[dict[str, Any], dict[str, Any]]:
        """Fit and score one candidate. Return its record, and the settings that repeat it."""
        job, features, start_time = (
            replace(self.job, settings=settings, progress=Progress()),
            self.features,
            time.monotonic(),
        )
        preprocessing = reduce.reduce(job, features, self.scaling)  # later candidates find its checkpoint
        model, clusters = cluster.fit_model(settings, ClusterInput.of(job, features, preprocessing))
        data = label.label(job, features, model, clusters, seed=settings.seed, writes_files=False)
        clusters = stability.with_stability(job, features, preprocessing, clusters, data)
        noise, scores = float(data.profiles.mass[-1] / data.profiles.mass.sum()), judge.scores(model)
        scores = {"stability": clusters.stability.overall if clusters.stability else None} | scores
        record = {"algorithm": settings.algorithm, "clusters": int((data.profiles.n_rows[:-1] > 0).sum())}
        record |= {"noise_share": noise, "score": overall_score(**scores, noise=noise)} | scores
        if data.truth:
            record |= {name: value for name, value in truth_record(*data.truth).items() if name in ("ari", "nmi")}
        repeat = score.resolved_settings(job.inputs, settings, features, clusters)
        return record | {"seconds": round(time.monotonic() - start_time, 2)}, repeat


def _prepared_alike(job: Job[Settings], candidates: list[Settings], features: read.FeatureTable) -> list[Settings]:
    """Resolve the candidates' settings. What embeddings or pixels call for goes to them all."""
    first = candidates[0]
    changes, note = (
        detect_rows.preparation(features) if not (first.scale or first.importance or first.metric) else ({}, "")
    )
    if "metric" in changes and not all("cosine" in (given.clusterer.metrics or ["cosine"]) for given in candidates):
        changes, note = {"scale": "l2"}, "The rows are embeddings, so they are scaled to unit length."
    if changes:
        job.progress.note(note)
    return [
        resolve_settings(msgspec.structs.replace(given, **changes), features.encoding.n_columns) for given in candidates
    ]


def _try_all(bench: _Bench, judge: Judge, candidates: list[Settings]) -> list[tuple[dict[str, Any], dict[str, Any]]]:
    outcomes, failures, progress = [], [], bench.job.progress
    for settings in candidates:
        count = CLUSTERS.given(settings)
        title = settings.algorithm + f" -k {count}" * isinstance(count, int)
        try:
            with progress.stage(title):
                outcomes.append(bench.run(settings, judge))
        except InputError as error:
            failures.append(f"{title} cannot be fitted: {error}")
    if not outcomes:
        raise InputError(failures[0])
    for failure in failures:
        progress.warn(failure)
    return outcomes


def _cell(name: str, value: Any) -> str:
    if name == "noise_share":
        return format_percent(value)
    return (
        ""
        if value is None
        else f"{value:.{1 if name == 'seconds' else 3}f}"
        if isinstance(value, float)
        else str(value)
    )
