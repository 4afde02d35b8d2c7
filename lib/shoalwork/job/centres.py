"""The clustering stage for the methods that find centres."""

from shoalwork.algorithms.kmeans.centres import Found, label_all
from shoalwork.algorithms.kmeans.fit import BatchParams, KMeansParams, check_cluster_count, fit_kmeans
from shoalwork.algorithms.scores.choosing_k import choose_for_centres
from shoalwork.engine.block import Block
from shoalwork.engine.progress import Progress
from shoalwork.errors import InputError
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
    spherical, reference = settings.metric == "cosine", prepared.reference(rows, blocks)
    choice = None
    if span := cluster_range(settings):
        choice = choose_for_centres(blocks, reference, *span, spherical, settings.seed)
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
        found = fit_kmeans(blocks, reference, params, BatchParams(settings.batch_size) if settings.batch_size else None)
    labelled = label_all(blocks, found.points)
    if labelled.occupied < clusters:
        progress.warn(f"Found {labelled.occupied:,} clusters, not {clusters:,}: the rows hold no more distinct groups.")
    chosen, facts, notes = {"clusters": clusters}, {"iterations": found.iterations}, tuple(found.approximations)
    return Clustering(labelled.centres, labelled.labels, labelled.geometry, chosen, facts, notes).with_choice(choice)
