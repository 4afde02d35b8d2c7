"""The clustering stage for the methods that find centres."""

from shoalwork.algorithms.cluster.choose_k import choose_k_for_kmeans
from shoalwork.algorithms.cluster.kmeans.centres import KMeansResult, assign_to_centres
from shoalwork.algorithms.cluster.kmeans.fit import KMeansParams, MiniBatchParams, check_cluster_count, fit_kmeans
from shoalwork.algorithms.metrics.directions import directed
from shoalwork.algorithms.sampling.coreset import CoresetReference
from shoalwork.algorithms.stats.column_stats import ColumnStats
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.progress import Progress
from shoalwork.errors import InputError, counted
from shoalwork.job.config.resolution import cluster_range, stopping
from shoalwork.job.config.settings import Settings
from shoalwork.job.stages.cluster import ClusterResult
from shoalwork.job.stages.preprocess import Preprocessing
from shoalwork.job.stages.read import FeatureTable
from shoalwork.kernels.arrays import Array


def cluster_by_centres(
    rows: FeatureTable, preprocessing: Preprocessing, settings: Settings, starts: Array | None, progress: Progress
) -> ClusterResult:
    """`starts` are given centres, in the input's units."""
    blocks = preprocessing.blocks(rows, few_passes=settings.init == "search" and not settings.batch_size)
    init = str(settings.init) if starts is None else Block(starts).then(*preprocessing.steps).values
    if spherical := settings.metric == "cosine":
        fitted, stats = directed_rows(blocks, rows, progress)
        reference = CoresetReference.of(stats)
    else:
        fitted, reference = blocks, preprocessing.reference(rows, blocks)
    choice = None
    if span := cluster_range(settings):
        choice = choose_k_for_kmeans(fitted, reference, *span, spherical, settings.seed)
        progress.note(f"k is {choice.k}, because {choice.reason}.")
    n_clusters = choice.k if choice else int(settings.clusters or len(init))
    if starts is not None and len(starts) != n_clusters:
        raise InputError(f"--init gives {len(starts):,} centres but -k is {n_clusters:,}. Drop -k.")
    params = KMeansParams(
        n_clusters, init, settings.n_init or 1, *stopping(settings, "algorithm"), spherical, settings.seed
    )
    if settings.algorithm == "dask-ml":
        from shoalwork.algorithms.cluster.kmeans.dask_ml_adapter import fit_dask_ml

        check_cluster_count(n_clusters, reference.n_rows)
        found = KMeansResult(
            *fit_dask_ml(blocks, preprocessing.n_features, n_clusters, init, params.max_iter, params.tol, params.seed)
        )
    else:
        found = fit_kmeans(
            fitted, reference, params, MiniBatchParams(settings.batch_size) if settings.batch_size else None
        )
    labelled = assign_to_centres(blocks, found.centres)
    warn_if_fewer(labelled.n_occupied, n_clusters, progress)
    chosen, facts, notes = {"clusters": n_clusters}, {"iterations": found.n_iter}, tuple(found.approximations)
    return ClusterResult(labelled.labeller, labelled.labels, labelled.dispersion, chosen, facts, notes).with_choice(
        choice
    )


def warn_if_fewer(found: int, asked: int, progress: Progress) -> None:
    if found < asked:
        progress.warn(f"Found {counted(found, 'cluster')}, not {asked:,}: the rows hold no more distinct groups.")


def directed_rows(blocks: Blocks[Block], rows: FeatureTable, progress: Progress) -> tuple[Blocks[Block], ColumnStats]:
    """What a fit under cosine takes in."""
    blocks, stats = directed(blocks)
    if zeros := rows.stats.n_rows - stats.n_rows:
        progress.warn(f"The fit leaves out {counted(zeros, 'row')} of zeros: under cosine, zeros have no direction.")
    return blocks, stats
