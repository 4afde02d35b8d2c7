"""Detecting rows that are embeddings or images, which need their own scaling and metric, if a job is left to choose."""

from dataclasses import replace

import msgspec

from shoalwork.algorithms.sampling.uniform import uniform_sample
from shoalwork.algorithms.stats import likeness
from shoalwork.job.config.resolution import resolve_settings
from shoalwork.job.config.settings import Settings
from shoalwork.job.stages.context import Job
from shoalwork.job.stages.read import FeatureTable

_SAMPLE_ROWS, _SAMPLE_VALUES = 4096, 2**22


def detect_rows(job: Job[Settings], given: Settings, features: FeatureTable) -> tuple[Job[Settings], Settings]:
    """Return the job with its settings resolved for these features, and `given` with what they imply added."""
    settings = job.settings
    is_open = settings.reduce == "none" and not (given.scale or given.importance or given.metric)
    if is_open and settings.algorithm in ("auto", "graph"):
        changes, note = preparation(features)
        if changes:
            job.progress.note(note)
            given = msgspec.structs.replace(given, **changes)
    # The default of --reduce depends on the number of columns, which is known only now.
    return replace(job, settings=resolve_settings(given, features.encoding.n_columns)), given


def preparation(features: FeatureTable) -> tuple[dict[str, str], str]:
    """Return the options that these rows call for, and a sentence that says why."""
    stats, n_columns = features.stats, features.encoding.n_columns
    kinds = [feature.kind for feature in features.encoding.features]
    if n_columns < likeness.MANY_COLUMNS or not {*kinds} <= {"number", "vector"}:
        return {}, ""
    as_embedding = {"metric": "cosine"}, "The rows are embeddings, so they are compared by cosine and not scaled."
    is_even = likeness.have_similar_spreads(stats.variance)
    if is_even and likeness.have_unit_length(stats):
        return as_embedding
    rows = uniform_sample(features.raw, min(_SAMPLE_ROWS, _SAMPLE_VALUES // n_columns), 0, stats.n_rows).rows
    if is_even and kinds == ["vector"] and likeness.are_signed(rows):
        return as_embedding
    if likeness.share_one_range(rows):
        return {"scale": "none"}, "The columns share one range, as pixels do, so they are not scaled."
    return {}, ""
