"""`run` and `predict`: the stages in order."""

from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from shoalwork.engine.progress import Progress
from shoalwork.job.checkpoints import Checkpoints, fingerprint_of
from shoalwork.job.hints import feature_hints
from shoalwork.job.querying import queried, query_for_new_rows
from shoalwork.job.reading import describe, read_encoded, read_rows, request_of, resume_rows, save_rows
from shoalwork.job.result import Result, load
from shoalwork.job.rules import resolved
from shoalwork.job.session import session, sources_of
from shoalwork.job.settings import Common, Settings
from shoalwork.tables.frames import own_index
from shoalwork.tables.reading import matrix_dtype, require_encodable
from shoalwork.tables.selection import Selection, kept_columns, select


def run_job(inputs: list[Any], given: Settings, progress: Progress, owner: str | None = None) -> Result:
    missing, sources = str(resolved(given).missing), sources_of(inputs, given)
    with session(sources, given, progress, fingerprint=fingerprint_of(sources, given), owner=owner) as staging:
        checkpoints = Checkpoints(staging.scratch, progress)
        with progress.stage("read"):
            if saved := checkpoints.load("read"):
                rows = resume_rows(saved, sources, staging.scratch, missing)
            else:
                table = queried(sources.open(staging.scratch), given.sql, staging.scratch, progress)
                rows = read_rows(table, select(table, request_of(given, table)), missing)
                save_rows(rows, checkpoints)
        describe(rows, progress)
        for hint in feature_hints(rows.selection, given):
            progress.warn(hint)
        # This loads Numba, which by now has happened while the workers were reading.
        from shoalwork.job.fitting import fit_and_write

        fit_and_write(inputs, rows, resolved(given, rows.encoding.width), staging, checkpoints)
    return Result(staging.out, None if given.sql else own_index(inputs))


def predict_job(earlier: str, inputs: list[Any], options: Common, progress: Progress) -> Result:
    from shoalwork.job.fitting import predict_and_write

    sources, source = sources_of(inputs, options), load(earlier)
    model = source.model
    encoding = replace(model.encoding, missing=options.missing or model.encoding.missing)
    with session(sources, options, progress, [source.path]) as staging:
        with progress.stage("read"):
            table = sources.open(staging.scratch, [*encoding.inputs, *model.kept])
            sql = query_for_new_rows(table, options.sql, model.sql, encoding.inputs, progress)
            table = queried(table, sql, staging.scratch, progress)
            require_encodable(table, encoding)
            usual = [name for name in model.kept if name in table.columns]
            kept = usual if options.keep is None else kept_columns(table, options.keep)
            left_out = {name: "not in the model" for name in table.columns if name not in encoding.inputs}
            selection = Selection(encoding.features, left_out, frozenset(), None, tuple(kept))
            rows = read_encoded(
                table, selection, encoding, np.promote_types(matrix_dtype(table, encoding), model.dtype)
            )
        describe(rows, progress)
        progress.facts["model"] = str(source.path)
        options = msgspec.structs.replace(options, missing=encoding.missing, sql=sql)
        predict_and_write(inputs, rows, options, source, staging, progress)
    return Result(staging.out, None if sql else own_index(inputs))
