"""The reduce stage: fit the chosen reducer to the scaled rows."""

from dataclasses import dataclass

import numpy as np

from shoalwork.algorithms.stats.ranges import column_ranges
from shoalwork.engine.block import Block, Step
from shoalwork.engine.blocks import Blocks
from shoalwork.errors import InputError
from shoalwork.job.config.settings import Settings
from shoalwork.job.methods import REDUCERS
from shoalwork.job.methods.record import Options, Reducer
from shoalwork.job.stages.context import Job
from shoalwork.job.stages.preprocessing import Preprocessing
from shoalwork.job.stages.read import FeatureTable
from shoalwork.kernels.arrays import Array
from shoalwork.report.details import loading_details


@dataclass(frozen=True)
class ReduceInput:
    """What a reducer's `fit` is given."""

    scaled: Blocks[Block]
    n_rows: int
    """The number of rows that have weight."""
    n_features: int
    options: Options
    seed: int


@dataclass(frozen=True)
class Reduction:
    """What a reducer's `fit` returns."""

    step: Step
    n_components: int
    note: str
    """A sentence for the console."""
    loadings: Array | None
    """Each feature's weight in each component, with shape `(n_components, n_features)`, for the report."""
    converged: bool = True
    explained_variance_ratio: Array | None = None
    inertia_ratio: float | None = None
    """The inertia after the step over the inertia before, if that is known and the step centres the rows."""
    approximations: tuple[str, ...] = ()


def reduce(job: Job[Settings], features: FeatureTable, scaling: Preprocessing) -> Preprocessing:
    """Extend `scaling` by the reducer's step, if there is a reducer."""
    if not (reducer := REDUCERS.get(str(job.settings.reduce))):
        return scaling
    with job.progress.stage("reduce"):
        if not (preprocessing := Preprocessing.resume(job.checkpoints, "reduce")):
            preprocessing = _fit(reducer, job, features, scaling)
            preprocessing.save(job.checkpoints, "reduce")
    return preprocessing


def _fit(reducer: Reducer, job: Job[Settings], features: FeatureTable, scaling: Preprocessing) -> Preprocessing:
    settings, scaled, names = job.settings, features.raw.then(*scaling.steps), features.encoding.scaled_column_names
    if reducer.needs_nonnegative and len(negative := np.flatnonzero(column_ranges(scaled).low < 0)):
        raise InputError(
            f"{reducer.name.upper()} needs values of 0 or more, but column {names[negative[0]]!r} has negative ones "
            f"after --scale {settings.scale}. Use --scale minmax, or leave the column out with --exclude."
        )
    options = reducer.options(settings)
    reduction = reducer.fit(ReduceInput(scaled, features.stats.n_rows, scaling.n_features, options, settings.seed))
    job.progress.note(reduction.note)
    facts, approximations = dict(scaling.facts), list(reduction.approximations)
    details = {} if reduction.loadings is None else loading_details(reduction.loadings, names)
    if reduction.explained_variance_ratio is not None:
        facts["explained_variance_ratio"] = reduction.explained_variance_ratio.tolist()
        details["variance_shares"] = reduction.explained_variance_ratio
    if not reduction.converged:
        approximations.append(f"--reduce {reducer.name} stopped at --max-iter before it had converged.")
        job.progress.warn(f"{approximations[-1]} Raise that, or ask for fewer --components.")
    steps = (*scaling.steps, reduction.step)
    return Preprocessing(steps, reduction.n_components, facts, approximations, details, reduction.inertia_ratio)
