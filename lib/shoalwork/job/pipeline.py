"""`run` and `predict`: the stages in order. Each is in the module of `job.stages` that has its name."""

from dataclasses import replace
from functools import partial
from typing import Any

import msgspec

from shoalwork.engine.progress import Progress
from shoalwork.job.config.resolution import resolve_settings
from shoalwork.job.config.settings import Common, Settings
from shoalwork.job.result import Result, load, load_run
from shoalwork.job.runtime.checkpoints import job_fingerprint
from shoalwork.job.runtime.session import session, sources_of
from shoalwork.job.stages import read
from shoalwork.job.stages.context import Job
from shoalwork.job.stages.query import parse_query
from shoalwork.tables.sources.frames import pandas_index


def run_job(inputs: list[Any], given: Settings, progress: Progress, submission: str | None = None) -> Result:
    """Cluster `inputs` and publish the result. `submission` identifies a job that `submit` sent to a cluster."""
    settings, earlier = resolve_settings(given), load_run(given.from_, "--from") if given.from_ else None
    sources, query = (
        sources_of(inputs, given, earlier.model.input_format if earlier else None),
        parse_query(given.sql, given),
    )
    protected = [earlier.path] if earlier else []
    with session(sources, given, progress, protected, job_fingerprint(sources, given), submission) as staging:
        job = Job(inputs, settings, staging, progress)
        features = read.read(job, sources, query)
        # The later stages load Numba, which is slow. Importing them only now lets that overlap with the reading.
        from shoalwork.job.stages import (
            baseline,
            choose,
            cluster,
            detect_rows,
            label,
            reduce,
            report,
            scale,
            score,
            stability,
        )

        job, given = detect_rows.detect_rows(job, given, features)
        scaling = scale.scale(job, features, earlier)
        preprocessing = reduce.reduce(job, features, scaling)
        job, preprocessing, graph = choose.choose(job, given, features, preprocessing)
        model, clusters = cluster.cluster(job, features, preprocessing, graph, earlier)
        fit_baseline, seed = partial(baseline.baseline, job, features, scaling, model, clusters), job.settings.seed
        # Scores need the baseline, so for them the label stage's sample is drawn beforehand.
        fitted = fit_baseline(label.draw_sample(job, features, clusters, seed)) if given.needs_scores else None
        data = label.label(job, features, model, clusters, fitted, seed, for_report=not job.settings.no_report)
        if not fitted:
            fit_baseline(data.sample)
        clusters = stability.with_stability(job, features, preprocessing, clusters, data)
        summary, details = score.score(job, features, clusters, data)
        if not job.settings.no_report:
            report.report(job, summary, details, data)
        score.write_summary(job, summary)
    return Result(staging.out, None if given.sql else pandas_index(inputs))


def predict_job(earlier: str, inputs: list[Any], options: Common, progress: Progress) -> Result:
    """Label `inputs` with the model in the folder `earlier`, and publish the result."""
    from shoalwork.job.model.baseline import required
    from shoalwork.job.stages import assign, drift, label, read_new_rows, score

    run = load(earlier)
    sources = sources_of(inputs, options, run.model.input_format)
    baseline = required(run.baseline) if options.needs_scores else None
    with session(sources, options, progress, [run.path]) as staging:
        job = Job(inputs, options, staging, progress)
        features, sql = read_new_rows.read_new_rows(job, sources, run.model)
        job = replace(job, settings=msgspec.structs.replace(options, missing=features.encoding.missing, sql=sql))
        clusters = assign.assign(job, features, run)
        data = label.label(job, features, run.model, clusters, baseline)
        drift.drift(job, run, data, features.table.n_rows)
        summary, _ = score.score(job, features, clusters, data)
        score.write_summary(job, summary)
    return Result(staging.out, None if sql else pandas_index(inputs))
