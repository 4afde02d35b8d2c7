"""`--algorithm kmeans`, `minibatch` and `dask-ml`."""

from functools import partial
from typing import TYPE_CHECKING, Any, TypeGuard

from shoalwork.errors import InputError, suggestion
from shoalwork.job.methods.graph import fit_sample
from shoalwork.job.methods.options import CLUSTERS, MAX_ITER, N_INIT, TOL, Count, cluster_range, standard_clusters
from shoalwork.job.methods.record import Clusterer, Option, Options

if TYPE_CHECKING:
    from shoalwork.job.config.settings import Settings
    from shoalwork.job.methods.interface import ClusterInput, ClusterResult

INIT = Option(
    "init",
    str | list[list[float]],
    "search, k-means++, random, farthest, or a table of centres in the input's units",
    "START",
)
BATCH_SIZE = Option("batch_size", Count, "rows in a mini-batch", "N")
_MAX_REFIT_RESTARTS = 3
_OUR_INITS = ("search", "k-means++", "random", "farthest")
_DASK_ML_INITS = ("k-means||", "k-means++", "random")
NAMED_INITS = (*_OUR_INITS, *_DASK_ML_INITS)


def names_file(init: Any) -> TypeGuard[str]:
    """Whether the value of `--init` is a path, and not the name of an initialization."""
    return isinstance(init, str) and init not in NAMED_INITS


def _validate(inits: tuple[str, ...], options: Options, settings: Settings) -> Options:
    init = options["init"]
    if isinstance(init, str) and "." not in init and "/" not in init and init not in inits:
        raise InputError(
            f"--init cannot be {init!r} for {settings.algorithm}: choose from {', '.join(inits)}, or name a file "
            f"of centres.{suggestion(init, inits)}"
        )
    has_centres = init not in NAMED_INITS
    if has_centres and (options.get("n_init") or 1) > 1:
        raise InputError("--n-init does not apply to given centres, from which every run is the same. Drop it.")
    if has_centres and options["clusters"] is None:
        return {}
    clusters = "auto" if options["clusters"] in (None, "auto") else standard_clusters(options["clusters"])
    if isinstance(clusters, str) and has_centres:
        raise InputError("Given centres fix the number of clusters. Drop -k.")
    return {"clusters": clusters}


def _fit(inputs: ClusterInput, by_dask_ml: bool = False) -> ClusterResult:
    from shoalwork.algorithms.cluster.kmeans.centres import KMeansParams, KMeansResult, assign_to_centres
    from shoalwork.algorithms.cluster.kmeans.fit import (
        MiniBatchParams,
        affordable_restarts,
        check_cluster_count,
        fit_kmeans,
    )
    from shoalwork.algorithms.cluster.kmeans.sweep import choose_k_for_kmeans
    from shoalwork.algorithms.cluster.labels import as_columns
    from shoalwork.job.methods.initial_centres import given_centres
    from shoalwork.job.methods.interface import ClusterResult

    options, batch_size = inputs.options, inputs.options.get("batch_size")
    init = options["init"] if options["init"] in NAMED_INITS else given_centres(options["init"], inputs)
    blocks = inputs.rows(few_passes=options["init"] == "search" and not batch_size)
    fitted, reference = inputs.coreset_source(blocks)
    choice = None
    if isinstance(options["clusters"], str):
        k_range = None if options["clusters"] == "auto" else cluster_range(options["clusters"])
        is_alike = inputs.columns_are_alike
        graph = inputs.graph or (fit_sample(inputs, {}) if is_alike else None)
        choice = choose_k_for_kmeans(fitted, reference, k_range, inputs.metric, inputs.seed, graph, is_alike)
        inputs.progress.note(f"k is {choice.k}, because {choice.reason}.")
        if not choice.has_real_groups:
            inputs.warn_of_no_groups(f"The {choice.k} clusters only divide them into segments.")
    n_clusters = choice.k if choice else int(options["clusters"] or len(init))
    if not isinstance(init, str) and len(init) != n_clusters:
        raise InputError(f"--init gives {len(init):,} centres but -k is {n_clusters:,}. Drop -k.")
    max_iter, tol, chosen = options["max_iter"], options["tol"], {"clusters": n_clusters}
    if by_dask_ml:
        from shoalwork.algorithms.cluster.kmeans.dask_ml_adapter import fit_dask_ml

        check_cluster_count(n_clusters, reference.n_rows)
        fit = KMeansResult(*fit_dask_ml(blocks, inputs.n_features, n_clusters, init, max_iter, tol, inputs.seed))
    else:
        n_init = options["n_init"] or affordable_restarts(init, reference.n_rows, inputs.n_features, n_clusters)
        chosen["n_init"] = n_init
        params = KMeansParams(n_clusters, init, n_init, max_iter, tol, inputs.metric, inputs.seed)
        fit = fit_kmeans(fitted, reference, params, MiniBatchParams(batch_size) if batch_size else None)
    assignment = (fitted is blocks and fit.assignment) or assign_to_centres(blocks, fit.centres)
    if inputs.earlier and isinstance(init, str) and not by_dask_ml:
        from shoalwork.job.methods.warm_start import continued_fit

        if continued := continued_fit(inputs.earlier, fitted, reference, params, assignment.dispersion.inertia):
            fit = continued
            assignment = (fitted is blocks and fit.assignment) or assign_to_centres(blocks, fit.centres)
    inputs.warn_if_fewer(assignment.n_occupied, n_clusters)
    result = ClusterResult(
        assignment.labeller,
        assignment.labels.map(as_columns),
        assignment.dispersion,
        chosen=chosen,
        facts={"iterations": fit.n_iter} | ({"real_groups": choice.has_real_groups} if choice else {}),
        approximations=tuple(fit.approximations),
    )
    return result.with_k_choice(choice.reason, choice.curves) if choice else result


KMEANS = Clusterer(
    name="kmeans",
    defaults={CLUSTERS: None, INIT: "search", N_INIT: None, MAX_ITER: 300, TOL: 1e-4},
    validate=partial(_validate, _OUR_INITS),
    fit=_fit,
    metrics=("euclidean", "cosine"),
    refit_options=lambda options, *_: {**options, "n_init": min(options["n_init"], _MAX_REFIT_RESTARTS)},
)
MINIBATCH = Clusterer(
    name="minibatch",
    defaults={CLUSTERS: None, INIT: "search", N_INIT: 1, MAX_ITER: 100, TOL: 0.0, BATCH_SIZE: 4096},
    validate=partial(_validate, _OUR_INITS),
    fit=_fit,
    metrics=("euclidean", "cosine"),
)
DASK_ML = Clusterer(
    name="dask-ml",
    defaults={CLUSTERS: None, INIT: "k-means||", MAX_ITER: 300, TOL: 1e-4},
    validate=partial(_validate, _DASK_ML_INITS),
    fit=partial(_fit, by_dask_ml=True),
    metrics=("euclidean",),
    takes_weights=False,
    refit_options=lambda *_: None,  # each fit takes seconds, however few the rows
)
