"""Which options go with which method, and the defaults that follow from other options."""

import math
import re
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from shoalwork.algorithms.cluster import DEFAULT_K_RANGE
from shoalwork.algorithms.lengths import angle_of
from shoalwork.errors import InputError, suggestion
from shoalwork.job.config.parsing import NAMED_STARTS, flag
from shoalwork.job.config.settings import Settings

_MOST_FEATURES_UNREDUCED = 10

# Each method's own options, with their defaults.
METHOD_OPTIONS: dict[str, dict[str, dict[str, Any]]] = {
    "algorithm": {
        "kmeans": {"clusters": None, "init": "search", "n_init": 1, "max_iter": 300, "tol": 1e-4},
        "minibatch": {"clusters": None, "init": "search", "n_init": 1, "max_iter": 100, "tol": 0.0, "batch_size": 4096},
        "dask-ml": {"clusters": None, "init": "k-means||", "max_iter": 300, "tol": 1e-4},
        "dbscan": {"eps": None, "min_samples": None, "sample": None},
        "hdbscan": {"min_cluster_size": None, "min_samples": None, "sample": None},
        "agglomerative": {"clusters": None, "linkage": "ward", "distance_threshold": None, "sample": None},
    },
    "metric": {"minkowski": {"p": 2.0}},
    "reduce": {
        "pca": {"components": 0.95, "whiten": False},
        "nmf": {"components": None, "max_iter": 300, "tol": 1e-4},
        "factor": {"components": None, "max_iter": 1000, "tol": 1e-2},
        "ica": {"components": None, "max_iter": 300, "tol": 1e-4},
        "lle": {"components": None, "n_neighbors": 12},
    },
    "scale": {"minmax": {"feature_range": (0.0, 1.0)}, "binarize": {"threshold": 0.0}},
}
BY_CENTRES, BY_DENSITY = ("kmeans", "minibatch", "dask-ml"), ("dbscan", "hdbscan")
_METRICS_OF = {
    "kmeans": ("euclidean", "cosine"),
    "minibatch": ("euclidean", "cosine"),
    "dask-ml": ("euclidean",),
    "hdbscan": ("euclidean", "cosine", "haversine"),
}
_STARTS = {"kmeans": NAMED_STARTS[:4], "minibatch": NAMED_STARTS[:4], "dask-ml": ("k-means||", "k-means++", "random")}


def resolve_settings(given: Settings, n_features: int | None = None) -> Settings:
    """Check `given` and fill in its defaults. Until the encoded `width` is known, the table is taken to be wide."""
    wide = (n_features is None or n_features > _MOST_FEATURES_UNREDUCED) and given.metric == "euclidean"
    settings = replace(
        given,
        missing=given.missing or ("skip" if given.algorithm in BY_DENSITY else "impute"),
        scale=given.scale
        or ("maxabs" if given.reduce == "nmf" else "none" if given.metric in ("cosine", "haversine") else "auto"),
        reduce=given.reduce or ("pca" if wide or given.components is not None or given.whiten else "none"),
    )
    defaults: dict[str, Any] = {}
    for stage, methods in METHOD_OPTIONS.items():
        for name, value in methods.get(getattr(settings, stage), {}).items():
            # An option that two stages share, with different defaults, is left for `stopping` to resolve.
            defaults[name] = value if defaults.get(name, value) == value else None
    _refuse_foreign_options(settings, defaults)
    settings = replace(settings, **{name: value for name, value in defaults.items() if getattr(given, name) is None})
    _check_combination(settings)
    _check_values(settings)
    lengths = {name: length for name in ("eps", "distance_threshold") if (length := length_of(settings, name))}
    plain = {} if settings.metric == "haversine" else lengths
    return replace(settings, clusters=_cluster_count(settings), sample=_sample_size(settings.sample), **plain)


def length_of(settings: Settings, name: str) -> float | None:
    """A distance option as a number, which for haversine is an angle in radians."""
    if (value := getattr(settings, name)) in (None, "auto"):
        return None
    if settings.metric == "haversine":
        if not (angle := angle_of(str(value))):
            raise InputError(f"With haversine, {flag(name)} needs a length with its unit, such as 500m or 25km.")
        return angle
    with suppress(ValueError):
        if 0 < float(value) < math.inf:
            return float(value)
    raise InputError(f"{flag(name)} cannot be {value!r}: give a number over 0. Units go only with --metric haversine.")


def stopping(settings: Settings, stage: str) -> tuple[int, float]:
    """The `max_iter` and `tol` of the method chosen for a stage."""
    own = METHOD_OPTIONS[stage][getattr(settings, stage)]
    return settings.max_iter or own["max_iter"], own["tol"] if settings.tol is None else settings.tol


def _refuse_foreign_options(settings: Settings, own: dict[str, Any]) -> None:
    for stage, methods in METHOD_OPTIONS.items():
        for name in {name: None for options in methods.values() for name in options if name not in own}:
            if (value := getattr(settings, name)) is not None and value is not False:
                takers = " or ".join(method for method, options in methods.items() if name in options)
                raise InputError(
                    f"{flag(name)} does not apply to {flag(stage)} {getattr(settings, stage)}. "
                    f"Drop it, or use {flag(stage)} {takers}."
                )


def _check_combination(settings: Settings) -> None:
    algorithm, metric = settings.algorithm, settings.metric
    if metric not in _METRICS_OF.get(algorithm, [metric]):
        raise InputError(
            f"--metric {metric} does not apply to {algorithm}, which takes {' or '.join(_METRICS_OF[algorithm])}."
        )
    if settings.linkage == "ward" and metric != "euclidean":
        raise InputError(
            f"--metric {metric} does not apply to Ward linkage. Add --linkage average, complete or single."
        )
    if metric == "haversine" and (settings.scale, settings.reduce) != ("none", "none"):
        raise InputError("Haversine works on degrees as they are. Drop --scale, --reduce and --components.")
    if settings.importance and (metric == "haversine" or settings.whiten or settings.reduce in ("ica", "factor")):
        undoing = (
            "--whiten" if settings.whiten else "Haversine" if metric == "haversine" else f"--reduce {settings.reduce}"
        )
        raise InputError(f"{undoing} takes no heed of a column's scale, so --importance would do nothing. Drop one.")
    if settings.cyclic and settings.scale == "binarize":
        raise InputError("--scale binarize would cut the circle of a --cyclic column. Drop one.")
    if settings.weight and algorithm in ("dask-ml", "hdbscan"):
        raise InputError(f"--weight does not apply to {algorithm}, which has no weights. Use kmeans or dbscan.")
    if settings.clusters is not None and settings.distance_threshold is not None:
        raise InputError("-k and --distance-threshold are two ways to cut the hierarchy. Drop one.")


def _sample_size(sample: int | str | None) -> int | str | None:
    if sample is None or sample == "all":
        return sample
    if not str(sample).isdecimal() or int(sample) < 2:
        raise InputError(f"--sample cannot be {sample!r}: give a number of rows, 2 or more, or all.")
    return int(sample)


def _check_values(settings: Settings) -> None:
    components, init = settings.components, settings.init
    if components is not None and not (components >= 1 if isinstance(components, int) else 0 < components <= 1):
        raise InputError(f"--components cannot be {components}: give a count, or a share between 0 and 1.")
    if settings.reduce not in ("pca", "none") and not isinstance(components, int):
        raise InputError(f"--reduce {settings.reduce} needs a count of components, as in --components 5.")
    if isinstance(settings.min_samples, float) and not settings.weight:
        raise InputError(f"--min-samples cannot be {settings.min_samples}: without --weight, it is a count of rows.")
    if settings.feature_range and settings.feature_range[0] >= settings.feature_range[1]:
        raise InputError("--feature-range needs its lower end first, as in --feature-range=-1,1.")
    if isinstance(init, str) and "." not in init and "/" not in init and init not in _STARTS[settings.algorithm]:
        starts = _STARTS[settings.algorithm]
        raise InputError(
            f"--init cannot be {init!r} for {settings.algorithm}: choose from {', '.join(starts)}, or name a file "
            f"of centres.{suggestion(init, starts)}"
        )
    if init is not None and init not in NAMED_STARTS and (settings.n_init or 1) > 1:
        raise InputError("--n-init does not apply to given centres, from which every run is the same. Drop it.")


def cluster_range(settings: Settings) -> tuple[int, int] | None:
    """The counts to choose from, unless one was given."""
    if not isinstance(settings.clusters, str):
        return None
    low, high = map(int, settings.clusters.split(".."))
    return low, high


def _cluster_count(settings: Settings) -> int | str | None:
    """A count, or a range written as LOW..HIGH."""
    text, given_starts = str(settings.clusters).replace(" ", ""), settings.init not in (None, *NAMED_STARTS)
    if settings.clusters is None and (given_starts or settings.distance_threshold or settings.algorithm in BY_DENSITY):
        return None
    if text.isdecimal() and int(text) >= 1:
        return int(text)
    span = re.fullmatch(r"(\d+)\.\.(\d+)", "{}..{}".format(*DEFAULT_K_RANGE) if text in ("None", "auto") else text)
    if not span or not 2 <= int(span[1]) <= int(span[2]):
        raise InputError(
            f"-k cannot be {settings.clusters!r}: give a count of 1 or more, a range such as 2..30, or auto."
        )
    if given_starts:
        raise InputError("Given centres fix the number of clusters. Drop -k.")
    return span[0]
