"""Checking a job's options against its methods' records, and filling in the defaults."""

from typing import Any

from msgspec.structs import replace

from shoalwork.errors import InputError
from shoalwork.job.config.settings import Settings
from shoalwork.job.methods import CLUSTERERS, METHODS, REDUCERS
from shoalwork.job.methods.graph import LEVELS, RESOLUTION
from shoalwork.job.methods.options import flag
from shoalwork.job.methods.record import Method
from shoalwork.job.methods.reducers import WHITEN

_MAX_FEATURES_UNREDUCED = 10


def resolve_settings(given: Settings, n_features: int | None = None) -> Settings:
    """Check `given` and fill in its defaults. Until `n_features` is known, the table is taken to be wide."""
    given = replace(given, algorithm=_implied_algorithm(given), metric=given.metric or "euclidean")
    settings = replace(
        given,
        missing=given.missing or given.clusterer.default_missing,
        scale=given.scale or _default_scale(given),
        reduce=given.reduce or _default_reduce(given, n_features),
    )
    chosen = [method for stage, methods in METHODS.items() if (method := methods.get(getattr(settings, stage)))]
    _refuse_inapplicable_options(settings, chosen)
    _check_combination(settings)
    values: dict[str, Any] = {}
    for method in chosen:
        options = method.options(settings)
        for name, value in {**options, **method.validate(options, settings)}.items():
            # If two stages share an option but not its default, it stays unset, and each then takes its default.
            values[name] = value if values.get(name, value) == value else None
    return replace(settings, **values)


def _implied_algorithm(given: Settings) -> str:
    """Under auto, an option of k-means or of the graph asks for that method."""
    if given.algorithm != "auto":
        return given.algorithm
    if LEVELS.given(given) or RESOLUTION.given(given):
        return "graph"
    for name in ("kmeans", "graph"):
        if any(option.given(given) is not None for option in CLUSTERERS[name].defaults):
            return name
    return "auto"


def _default_scale(given: Settings) -> str:
    if given.reduce in REDUCERS and REDUCERS[given.reduce].needs_nonnegative:
        return "maxabs"
    return "auto" if given.resolved_metric.suits_scaling else "none"


def _default_reduce(given: Settings, n_features: int | None) -> str:
    is_wide = (n_features is None or n_features > _MAX_FEATURES_UNREDUCED) and given.metric == "euclidean"
    has_pca_option = any(option.given(given) is not None for option in REDUCERS["pca"].defaults)
    return "pca" if (is_wide and not given.clusterer.reduces_itself) or has_pca_option else "none"


def _refuse_inapplicable_options(settings: Settings, chosen: list[Method]) -> None:
    """Raise `InputError` for an option that none of the chosen methods takes, as it would silently do nothing."""
    accepted = {option for method in chosen for option in method.defaults}
    for stage, methods in METHODS.items():
        for option in (option for method in methods.values() for option in method.defaults if option not in accepted):
            if option.given(settings) is not None:
                accepting = " or ".join(name for name, method in methods.items() if option in method.defaults)
                raise InputError(
                    f"{flag(option.name)} does not apply to {flag(stage)} {getattr(settings, stage)}. "
                    f"Drop it, or use {flag(stage)} {accepting}."
                )


def _check_combination(settings: Settings) -> None:
    """Raise `InputError` if options that are each valid conflict with one another."""
    clusterer, reducer, metric = (
        settings.clusterer,
        REDUCERS.get(str(settings.reduce)),
        settings.resolved_metric,
    )
    if clusterer.metrics and metric.name not in clusterer.metrics:
        raise InputError(
            f"--metric {metric.name} does not apply to {settings.algorithm}, "
            f"which takes {' or '.join(clusterer.metrics)}."
        )
    if metric.is_geographic and (settings.scale, settings.reduce) != ("none", "none"):
        raise InputError(
            f"{metric.name.title()} works on degrees as they are. Drop --scale, --reduce and --components."
        )
    ignores_scale = {
        "--whiten": WHITEN.given(settings),
        metric.name.title(): metric.is_geographic,
        f"--reduce {settings.reduce}": reducer and reducer.undoes_scaling,
    }
    for culprit in (name for name, ignores in ignores_scale.items() if ignores and settings.importance):
        raise InputError(f"{culprit} takes no heed of a column's scale, so --importance would do nothing. Drop one.")
    if settings.weight and not clusterer.takes_weights:
        raise InputError(f"--weight does not apply to {clusterer.name}, which has no weights. Use kmeans or dbscan.")
