"""The jobs that `compare` tries: each method, with each count if it takes one."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import asdict

from shoalwork.errors import InputError
from shoalwork.job.config.resolution import resolve_settings
from shoalwork.job.config.settings import Settings
from shoalwork.job.methods import CLUSTERERS, METHODS
from shoalwork.job.methods.options import CLUSTERS, cluster_range, flag, standard_clusters
from shoalwork.tools.settings import CompareSettings

DEFAULT_ALGORITHMS = ("kmeans", "gmm", "graph")
_MAX_CANDIDATES = 200


def list_candidates(settings: CompareSettings) -> list[Settings]:
    """Return each candidate's settings, checked but not resolved. They all treat missing values alike."""
    if settings.from_:
        raise InputError("--from does not apply to compare. Give it to the run of the best job file.")
    metric = settings.metric or "euclidean"
    suited = [name for name in DEFAULT_ALGORITHMS if metric in (CLUSTERERS[name].metrics or ())]
    usual = suited or ["dbscan", "hdbscan"]
    names = list(
        dict.fromkeys(name for given in settings.algorithm or usual for name in (usual if given == "auto" else [given]))
    )
    methods, options = [CLUSTERERS[name] for name in names], asdict(settings)
    options["missing"] = settings.missing or max(method.default_missing for method in methods)
    taken = {option for method in methods for option in method.defaults}
    taken |= {
        option
        for stage, records in METHODS.items()
        if stage != "algorithm"
        for record in records.values()
        for option in record.defaults
    }
    for option in (option for method in CLUSTERERS.values() for option in method.defaults if option not in taken):
        if option.given(settings) is not None:
            raise InputError(f"{flag(option.name)} applies to none of {', '.join(names)}. Drop it.")
    candidates = []
    for method in methods:
        # An option that only the other methods take is theirs alone.
        others = {option.name for other in methods for option in other.defaults if option not in method.defaults}
        own: dict[str, Any] = {name: value for name, value in options.items() if name not in others} | {
            "algorithm": method.name
        }
        for count in _counts(options["clusters"]) if CLUSTERS in method.defaults else [None]:
            own["clusters"] = count
            candidates.append(Settings(**own))
            resolve_settings(candidates[-1])
            if len(candidates) > _MAX_CANDIDATES:
                raise InputError(f"compare tries up to {_MAX_CANDIDATES} fits. List fewer counts, as in -k 10,20,50.")
    return candidates


def _counts(given: Any) -> Iterator[int | None]:
    """Expand `-k`: counts, ranges and "auto", which leaves the count to the method."""
    for entry in dict.fromkeys(given or ["auto"]):
        if entry == "auto":
            yield None
        elif bounds := cluster_range(count := standard_clusters(entry)):
            yield from range(bounds[0], bounds[1] + 1)
        else:
            yield int(count)
