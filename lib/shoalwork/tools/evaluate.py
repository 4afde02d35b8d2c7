"""The `evaluate` command, which finds the scaler and reducer that serve a supervised model best."""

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
from shoalwork.job.api import flatten_inputs
from shoalwork.job.config.parsing import parse_options
from shoalwork.job.config.requests import read_options
from shoalwork.job.runtime.console import ConsoleProgress
from shoalwork.job.runtime.folder import refuse_overlap, staged
from shoalwork.job.runtime.logs import verbose_logging
from shoalwork.job.runtime.publishing import save_summary
from shoalwork.kernels.arrays import Array
from shoalwork.report.text import format_number, format_table
from shoalwork.tables.sources.inputs import Inputs
from shoalwork.tools.examples import Examples, read_examples
from shoalwork.tools.settings import EvaluateSettings
from shoalwork.tools.trials import list_candidates, make_model, run_trial


@dataclass(frozen=True)
class Evaluation:
    """The scores of the preprocessing pipelines that `evaluate` compared. It prints as a table.

    Attributes
    ----------
    table : pandas.DataFrame
        One row for each pipeline, with the best test score first. `scale`, `reduce` and `components` identify the
        pipeline. `test`, `train` and `fit_seconds` are means over the folds, and `test_sd` is the standard deviation
        of the test score, or NaN with `holdout`. Regression adds `mean_squared_error` and `median_absolute_error`,
        on the test rows.
    score : str
        What `test` and `train` measure: "accuracy" or "R²".
    method : str
        A sentence that names the model, how it was tested, and on how many rows.
    """

    table: Any
    score: str
    method: str

    def plot(self) -> Any:
        """Plot each pipeline's test and training scores beside its time to fit.

        Returns
        -------
        matplotlib.figure.Figure
            It displays itself in a notebook. It is not registered with pyplot, so elsewhere use its `savefig`.
        """
        from shoalwork.report.canvas import ACCENT, MUTED, label_inches, new_axes, styled

        names = [" + ".join(filter(None, self._pipeline_name(row))) for row in self.table.itertuples()]
        with styled():
            scores, times = new_axes(9, 1.2 + 0.27 * len(names), panels=2, left=label_inches(names), bottom=0.85)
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
        extra_columns = list(self.table.columns[6:])
        text_rows = [
            [
                "scale",
                "reduce",
                f"test {self.score}",
                "sd",
                "training",
                *(name.replace("_", " ") for name in extra_columns),
            ]
        ]
        for row in self.table.itertuples():
            scores = ("" if np.isnan(value) else f"{value:.4f}" for value in (row.test, row.test_sd, row.train))
            text_rows.append(
                [*self._pipeline_name(row), *scores, *(format_number(getattr(row, name)) for name in extra_columns)]
            )
        return f"{format_table(text_rows, right=range(2, len(text_rows[0])))}\n\n{self.method}"

    __repr__ = __str__

    @staticmethod
    def _pipeline_name(row: Any) -> tuple[str, str]:
        """Return the scaler and the reducer of a row of `table`, as in `("standard", "pca 0.95")`."""
        return row.scale, "" if row.reduce == "none" else f"{row.reduce} {row.components:g}"


def evaluate(*inputs: Any, **options: Any) -> Evaluation:
    """Compare scalers and reducers by the score of a supervised model, as `shoalwork evaluate` does.

    Every combination of `scale`, `reduce` and `components` is tested on a uniform sample of the table. Imputing,
    scaling and reducing are fitted on the training rows only, and each fit is a Dask task.

    Parameters
    ----------
    *inputs : path, frame or array, or a list of them
        A table in any form that `run` takes except a job file.
    **options
        The options of `shoalwork evaluate`, with underscores for hyphens. Besides those below, `columns`, `exclude`,
        `categorical`, `numeric`, `seed`, `cluster`, `overwrite`, `quiet`, `verbose` and the options for reading files
        mean what they do in `run`.
    target : str
        The column to predict. It is required. Rows in which it is missing are left out.
    task : {"classify", "regress"}, optional
        By default text is classified, and so are integers if there are up to 20 distinct ones, or up to 1,000 when
        the column's name has the word "label" or "class".
    model : {"knn", "svm", "tree", "forest", "mlp"}, default "knn"
        The scikit-learn model.
    params : dict or str, optional
        Its parameters, as in `{"C": 100}` or "C=100, kernel=rbf".
    scale : list of str, default ["none", "standard", "minmax", "robust"]
        The scalers to compare: any of those of `run` except "auto".
    reduce : list of str, optional
        The reducers to compare. The default is "pca" if `components` or `whiten` is given, and otherwise "none".
    components : list of int, float or str, default [0.95]
        Numbers of components, ranges such as "2..8", or, for PCA alone, shares of the variance.
    whiten : bool, default False
        Give every principal component unit variance.
    folds : int, default 5
        The number of folds for cross-validation. They are stratified when classifying.
    holdout : float, optional
        Test once, on this share of the rows, instead of cross-validating.
    no_shuffle : bool, default False
        Split the rows in their order.
    sample : int, default 10000
        The most rows to use.
    out : path, optional
        A folder in which to save `evaluation.csv` and `evaluation.svg`.

    Returns
    -------
    Evaluation
        The scores. A pipeline that cannot be fitted is left out, with a warning.

    Raises
    ------
    InputError
        If there is a mistake in the input or the options, or if no pipeline can be fitted.

    Examples
    --------
    ::

        evaluation = sw.evaluate("flights/", target="origin", model="tree", components=["3..4", 0.9])
        evaluation.table.head(1)  # the best pipeline
        evaluation.plot()
    """
    settings = parse_options(EvaluateSettings, options)
    with verbose_logging(settings.verbose):
        return evaluate_inputs(flatten_inputs(inputs), settings, ConsoleProgress(settings.quiet))


def evaluate_inputs(inputs: list[Any], settings: EvaluateSettings, progress: Progress) -> Evaluation:
    """Run `evaluate` with parsed settings, and save its table and plot if `--out` is given."""
    if settings.target is None:
        raise InputError("Name the column to predict, with --target COLUMN.")
    if settings.folds and settings.holdout:
        raise InputError("--folds and --holdout are two ways to test. Drop one.")
    sources, _ = Inputs(inputs, read_options(settings)), list_candidates(settings)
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
            save_summary(staging.result, {"score": evaluation.score, "method": evaluation.method})
        else:
            progress.note("Add --out DIR to save this table and its plot.")
    return evaluation


def _compare(examples: Examples, settings: EvaluateSettings, progress: Progress) -> Evaluation:
    """Fit every candidate pipeline on every split, one Dask task for each, and rank the candidates."""
    model, splits, candidates = (
        make_model(settings, examples.classify),
        _splits(examples, settings),
        list_candidates(settings),
    )
    recipes = [(candidate.pipeline(model, settings), *split) for candidate in candidates for split in splits]
    trials = from_recipes(recipes, [1] * len(recipes))
    with warnings.catch_warnings(record=True) as caught:
        outcomes = (
            trials.zip(trials.broadcast((examples.rows, examples.target))).map(run_trial, examples.classify).collect()
        )
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        progress.warn(message)
    records, failures = [], []
    for index, candidate in enumerate(candidates):
        fold_outcomes = outcomes[index * len(splits) : (index + 1) * len(splits)]
        if reasons := [outcome for outcome in fold_outcomes if isinstance(outcome, str)]:
            failures.append(f"--scale {candidate.scale} --reduce {candidate.reduce} cannot be fitted: {reasons[0]}")
        else:
            folds = pd.DataFrame(fold_outcomes)
            records.append(
                asdict(candidate) | {"test": folds.test.mean(), "test_sd": folds.test.std()} | dict(folds.mean())
            )
    if not records:
        raise InputError(failures[0])
    for failure in failures:
        progress.warn(failure)
    tested = f"{settings.holdout:.0%} held out" if settings.holdout else f"{len(splits)}-fold cross-validation"
    method = f"{type(model).__name__}, {tested}, on {len(examples.rows):,} of {examples.n_table_rows:,} rows."
    table = pd.DataFrame(records).sort_values("test", ascending=False, kind="stable", ignore_index=True)
    return Evaluation(table, "accuracy" if examples.classify else "R²", method)


def _splits(examples: Examples, settings: EvaluateSettings) -> list[tuple[Array, Array]]:
    """Return the indices of the training rows and the test rows, for each fold or for the one holdout."""
    shuffle_options = {"shuffle": False} if settings.no_shuffle else {"shuffle": True, "random_state": settings.seed}
    splitter_type = model_selection.StratifiedKFold if examples.classify else model_selection.KFold
    try:
        if settings.holdout:
            return [
                model_selection.train_test_split(
                    np.arange(len(examples.rows)), test_size=settings.holdout, **shuffle_options
                )
            ]
        return list(splitter_type(settings.folds or 5, **shuffle_options).split(examples.rows, examples.target))
    except ValueError as error:
        raise InputError(f"Cannot split {len(examples.rows):,} rows: {error}") from None
