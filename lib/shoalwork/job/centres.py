"""The clustering stage for the methods that find centres."""

from shoalwork.algorithms.column_stats import ColumnStats
from shoalwork.algorithms.directions import directed
from shoalwork.algorithms.kmeans.centres import Found, label_all
from shoalwork.algorithms.kmeans.fit import BatchParams, KMeansParams, check_cluster_count, fit_kmeans
from shoalwork.algorithms.kmeans.sample import Reference
from shoalwork.algorithms.scores.choosing_k import choose_for_centres
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.progress import Progress
from shoalwork.errors import InputError, counted
from shoalwork.job.clustering import Clustering
from shoalwork.job.preparing import Prepared
from shoalwork.job.reading import Rows
from shoalwork.job.rules import cluster_range, stopping
from shoalwork.job.settings import Settings
from shoalwork.kernels.arrays import Array


def cluster_by_centres(
    rows: Rows, prepared: Prepared, settings: Settings, starts: Array | None, progress: Progress
) -> Clustering:
    """`starts` are given centres, in the input's units."""
    blocks = prepared.blocks(rows, few_passes=settings.init == "search" and not settings.batch_size)
    init = str(settings.init) if starts is None else Block(starts).then(*prepared.steps).values
    if spherical := settings.metric == "cosine":
        fitted, stats = directed_rows(blocks, rows, progress)
        reference = Reference.of(stats)
    else:
        fitted, reference = blocks, prepared.reference(rows, blocks)
    choice = None
    if span := cluster_range(settings):
        choice = choose_for_centres(fitted, reference, *span, spherical, settings.seed)
        progress.note(f"k is {choice.k}, because {choice.reason}.")
    clusters = choice.k if choice else int(settings.clusters or len(init))
    if starts is not None and len(starts) != clusters:
        raise InputError(f"--init gives {len(starts):,} centres but -k is {clusters:,}. Drop -k.")
    params = KMeansParams(
        clusters, init, settings.n_init or 1, *stopping(settings, "algorithm"), spherical, settings.seed
    )
    if settings.algorithm == "dask-ml":
        from shoalwork.algorithms.kmeans.dask_ml_adapter import fit_dask_ml

        check_cluster_count(clusters, reference.rows)
        found = Found(*fit_dask_ml(blocks, prepared.width, clusters, init, params.max_iter, params.tol, params.seed))
    else:
        found = fit_kmeans(fitted, reference, params, BatchParams(settings.batch_size) if settings.batch_size else None)
    labelled = label_all(blocks, found.points)
    warn_if_fewer(labelled.occupied, clusters, progress)
    chosen, facts, notes = {"clusters": clusters}, {"iterations": found.iterations}, tuple(found.approximations)
    return Clustering(labelled.centres, labelled.labels, labelled.geometry, chosen, facts, notes).with_choice(choice)


def warn_if_fewer(found: int, asked: int, progress: Progress) -> None:
    if found < asked:
        progress.warn(f"Found {counted(found, 'cluster')}, not {asked:,}: the rows hold no more distinct groups.")


def directed_rows(blocks: Blocks[Block], rows: Rows, progress: Progress) -> tuple[Blocks[Block], ColumnStats]:
    """What a fit under cosine takes in."""
    blocks, stats = directed(blocks)
    if zeros := rows.stats.rows - stats.rows:
        progress.warn(f"The fit leaves out {counted(zeros, 'row')} of zeros: under cosine, zeros have no direction.")
    return blocks, stats
