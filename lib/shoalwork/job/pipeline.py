"""`run` and `predict`: the stages in order."""

from typing import Any

import msgspec

from shoalwork.engine.progress import Progress
from shoalwork.job.config.requests import column_request
from shoalwork.job.config.resolution import BY_CENTRES, resolve_settings
from shoalwork.job.config.settings import Common, Settings
from shoalwork.job.result import Result, load
from shoalwork.job.runtime.checkpoints import Checkpoints, fingerprint_of
from shoalwork.job.runtime.session import session, sources_of
from shoalwork.job.stages.describe import describe
from shoalwork.job.stages.hints import feature_hints
from shoalwork.job.stages.query import queried, query_of
from shoalwork.job.stages.read import checkpoint_features, read_features, resume_features
from shoalwork.tables.roles.selection import select
from shoalwork.tables.sources.frames import pandas_index


def run_job(inputs: list[Any], given: Settings, progress: Progress, submission: str | None = None) -> Result:
    missing, sources = str(resolve_settings(given).missing), sources_of(inputs, given)
    query, in_trees = query_of(given.sql, given), given.algorithm not in BY_CENTRES
    with session(sources, given, progress, (), fingerprint_of(sources, given), submission) as staging:
        checkpoints = Checkpoints(staging.scratch, progress)
        with progress.stage("read"):
            if saved := checkpoints.load("read"):
                rows = resume_features(saved, sources, staging.scratch, missing, in_trees)
            else:
                table = sources.open(staging.scratch)
                table = queried(table, query, given, sources.options, staging.scratch, progress)
                rows = read_features(
                    table, select(table, column_request(given, sources.options, query)), missing, in_trees
                )
                checkpoint_features(rows, checkpoints)
        describe(rows, progress)
        for hint in feature_hints(rows.selection, given):
            progress.warn(hint)
        # This loads Numba, which by now has happened while the workers were reading.
        from shoalwork.job.fitting import fit_and_write

        fit_and_write(inputs, rows, resolve_settings(given, rows.encoding.n_columns), staging, checkpoints)
    return Result(staging.out, None if given.sql else pandas_index(inputs))


def predict_job(earlier: str, inputs: list[Any], options: Common, progress: Progress) -> Result:
    from shoalwork.job.fitting import predict_and_write
    from shoalwork.job.stages.read_new_rows import read_new_rows

    source = load(earlier)
    sources = sources_of(inputs, options, source.model.input_format)
    with session(sources, options, progress, [source.path]) as staging:
        with progress.stage("read"):
            rows, sql = read_new_rows(sources, source.model, options, staging.scratch, progress)
        describe(rows, progress)
        progress.facts["model"] = str(source.path)
        options = msgspec.structs.replace(options, missing=rows.encoding.missing, sql=sql)
        predict_and_write(inputs, rows, options, source, staging, progress)
    return Result(staging.out, None if sql else pandas_index(inputs))
