"""`evaluate`: which scaler and reducer serve a supervised model best."""

import json
import warnings
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from sklearn import model_selection

from shoalwork.deploy.cluster import job_client
from shoalwork.deploy.profiles import Local, profile_of
from shoalwork.engine.dask_backend.blocks import from_recipes
from shoalwork.engine.filesystem import as_path
from shoalwork.engine.progress import Progress
from shoalwork.errors import InputError
from shoalwork.job.api import listed_inputs
from shoalwork.job.config.parsing import parse_options
from shoalwork.job.config.requests import read_options
from shoalwork.job.runtime.console import ConsoleProgress
from shoalwork.job.runtime.folder import refuse_overlap, staged
from shoalwork.job.runtime.logs import verbose_logging
from shoalwork.job.runtime.publishing import SUMMARY
from shoalwork.kernels.arrays import Array
from shoalwork.report.text import aligned, number
from shoalwork.tables.sources.inputs import Inputs
from shoalwork.tools.examples import Examples, read_examples
from shoalwork.tools.settings import EvaluateSettings
from shoalwork.tools.trials import candidates, model_of, run_trial


@dataclass(frozen=True)
class Evaluation:
    table: Any
    """A pandas frame with a row for each pipeline, the best first. Scores are means over the folds."""
    score: str
    method: str

    def plot(self) -> Any:
        from shoalwork.report.canvas import ACCENT, MUTED, inches_for, new_axes, styled

        names = [" + ".join(filter(None, self._name(row))) for row in self.table.itertuples()]
        with styled():
            scores, times = new_axes(9, 1.2 + 0.27 * len(names), panels=2, left=inches_for(names), bottom=0.85)
            scores.errorbar(
                self.table.test, names, xerr=self.table.test_sd.fillna(0), fmt="o", color=ACCENT, label="test"
            )
            scores.plot(self.table.train, names, "o", color=MUTED, fillstyle="none", label="training")
            times.barh(names, self.table.fit_seconds, 0.5, color=MUTED)
            scores.set(xlabel=self.score, ylim=(len(names) - 0.5, -0.5))
            times.set(xlabel="seconds to fit", ylim=scores.get_ylim(), yticks=[])
            scores.figure.legend(loc="lower left", ncols=2, frameon=False)
        return scores.figure

    def __str__(self) -> str:
        others = list(self.table.columns[6:])
        lines = [
            ["scale", "reduce", f"test {self.score}", "sd", "training", *(name.replace("_", " ") for name in others)]
        ]
        for row in self.table.itertuples():
            scores = ("" if np.isnan(value) else f"{value:.4f}" for value in (row.test, row.test_sd, row.train))
            lines.append([*self._name(row), *scores, *(number(getattr(row, name)) for name in others)])
        return f"{aligned(lines, right=range(2, len(lines[0])))}\n\n{self.method}"

    __repr__ = __str__

    @staticmethod
    def _name(row: Any) -> tuple[str, str]:
        return row.scale, "" if row.reduce == "none" else f"{row.reduce} {row.components:g}"


def evaluate(*inputs: Any, **options: Any) -> Evaluation:
    """Compare preprocessing by a supervised model's score; the keywords are the command's options."""
    settings = parse_options(EvaluateSettings, options)
    with verbose_logging(settings.verbose):
        return evaluate_inputs(listed_inputs(inputs), settings, ConsoleProgress(settings.quiet))


def evaluate_inputs(inputs: list[Any], settings: EvaluateSettings, progress: Progress) -> Evaluation:
    if settings.target is None:
        raise InputError("Name the column to predict, with --target COLUMN.")
    if settings.folds and settings.holdout:
        raise InputError("--folds and --holdout are two ways to test. Drop one.")
    sources, _ = Inputs(inputs, read_options(settings)), candidates(settings)
    with ExitStack() as stack:
        staging = None
        if settings.out:
            refuse_overlap(out := as_path(settings.out), sources.locations)
            staging = stack.enter_context(staged(out, settings.overwrite, progress))
        scratch = staging.scratch if staging else Path(stack.enter_context(TemporaryDirectory(prefix="shoalwork-")))
        stack.enter_context(job_client(profile_of(settings.cluster, Local()), progress))
        with progress.stage("read"):
            examples = read_examples(sources, settings, scratch, progress)
        with progress.stage("evaluate"):
            evaluation = _compare(examples, settings, progress)
        if staging:
            text = evaluation.table.to_csv(index=False, lineterminator="\n")  # writing adds Windows' carriage returns
            (staging.result / "evaluation.csv").write_text(text, "utf-8")
            (staging.result / "evaluation.svg").write_text(evaluation.plot()._repr_svg_(), "utf-8")
            (staging.result / SUMMARY).write_text(
                json.dumps({"score": evaluation.score, "method": evaluation.method}), "utf-8"
            )
        else:
            progress.note("Add --out DIR to save this table and its plot.")
    return evaluation


def _compare(examples: Examples, settings: EvaluateSettings, progress: Progress) -> Evaluation:
    model, splits, chosen = model_of(settings, examples.classify), _splits(examples, settings), candidates(settings)
    recipes = [(candidate.pipeline(model, settings), *split) for candidate in chosen for split in splits]
    trials = from_recipes(recipes, [1] * len(recipes))
    with warnings.catch_warnings(record=True) as caught:
        outcomes = (
            trials.zip(trials.broadcast((examples.rows, examples.target))).map(run_trial, examples.classify).collect()
        )
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        if not message.startswith("Sending large graph"):  # the sample is bounded, and travels once
            progress.warn(message)
    records, failures = [], []
    for index, candidate in enumerate(chosen):
        own = outcomes[index * len(splits) : (index + 1) * len(splits)]
        if reasons := [outcome for outcome in own if isinstance(outcome, str)]:
            failures.append(f"--scale {candidate.scale} --reduce {candidate.reduce} cannot be fitted: {reasons[0]}")
        else:
            folds = pd.DataFrame(own)
            records.append(
                asdict(candidate) | {"test": folds.test.mean(), "test_sd": folds.test.std()} | dict(folds.mean())
            )
    if not records:
        raise InputError(failures[0])
    for failure in failures:
        progress.warn(failure)
    tested = f"{settings.holdout:.0%} held out" if settings.holdout else f"{len(splits)}-fold cross-validation"
    method = f"{type(model).__name__}, {tested}, on {len(examples.rows):,} of {examples.table_rows:,} rows."
    table = pd.DataFrame(records).sort_values("test", ascending=False, kind="stable", ignore_index=True)
    return Evaluation(table, "accuracy" if examples.classify else "R²", method)


def _splits(examples: Examples, settings: EvaluateSettings) -> list[tuple[Array, Array]]:
    order = {"shuffle": False} if settings.no_shuffle else {"shuffle": True, "random_state": settings.seed}
    kind = model_selection.StratifiedKFold if examples.classify else model_selection.KFold
    try:
        if settings.holdout:
            return [
                model_selection.train_test_split(np.arange(len(examples.rows)), test_size=settings.holdout, **order)
            ]
        return list(kind(settings.folds or 5, **order).split(examples.rows, examples.target))
    except ValueError as error:
        raise InputError(f"Cannot split {len(examples.rows):,} rows: {error}") from None
