"""The options of `run --from`: those of the earlier run, under the ones that are given."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from shoalwork.job.config.parsing import as_list, with_canonical_names
from shoalwork.job.config.settings import MACHINE_OPTIONS
from shoalwork.job.methods import CLUSTERERS, METHODS
from shoalwork.job.methods.kmeans import NAMED_INITS
from shoalwork.tables.names import matching_names

if TYPE_CHECKING:
    from shoalwork.tables.features.feature import Feature

# A parameter is often a date, which a refit must not inherit unseen. The others were sized for the earlier table.
_NOT_INHERITED = (*MACHINE_OPTIONS, "input", "out", "from_", "param", "sample", "n_init", "truth")
# The model remembers these, and applies them only to the kinds of file that they suit.
_REMEMBERED = ("delimiter", "quote", "header", "skip_rows", "decimal", "encoding", "sheet")
_ROLES = ("categorical", "numeric", "cyclic")


def with_earlier_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return `options`, and if they have `from`, that run's settings for all that they leave open."""
    given = with_canonical_names(options)
    if "from_" not in given:
        return given
    from shoalwork.job.result import Result, load_run

    earlier = load_run(given["from_"], "--from")
    given["from_"] = str(earlier.path) if isinstance(given["from_"], Result) else given["from_"]
    dropped = {*_NOT_INHERITED, *_REMEMBERED, *earlier.summary.get("chosen", ())} - {"clusters"}
    inherited = with_canonical_names(earlier.summary["settings"])
    inherited["keep"] = inherited.get("keep") or ["none"]
    inherited = {name: value for name, value in inherited.items() if name not in dropped and value is not False}
    if inherited.get("init") not in NAMED_INITS:  # the earlier clusters take the centres' place
        inherited.pop("init", None)
    for name in _superseded(inherited, given):
        inherited.pop(name, None)
    options = inherited | given | _column_options(earlier.model.encoding.features, inherited, given)
    return {name: value for name, value in options.items() if not (name in ("sql", "weight") and value == "none")}


def _column_options(
    features: Sequence[Feature], inherited: Mapping[str, Any], given: Mapping[str, Any]
) -> dict[str, Any]:
    """Keep the earlier features in their roles, but for what `given` says. Detection could vary from month to month."""
    names = list(dict.fromkeys(feature.name for feature in features))

    def named_in(*options: str) -> set[str]:
        return {
            name
            for option in options
            for entry in as_list(given.get(option, []))
            for name in _matches(option, entry, names)
        }

    kept = (named_in("columns") if "columns" in given else set(names)) - named_in("exclude", "truth", "weight")
    earlier = dict(inherited) | {"categorical": [feature.name for feature in features if feature.kind == "category"]}
    options: dict[str, Any] = {"exclude": given.get("exclude")}
    options["columns"] = given.get("columns") or [name for name in names if name in kept]
    for role in _ROLES:
        unchanged = kept - named_in(*_ROLES)
        entries = [entry for entry in earlier.get(role, ()) if unchanged & {*_matches(role, entry, names)}]
        options[role] = [*entries, *as_list(given.get(role, []))] or None
    if "importance" not in given:
        factors = inherited.get("importance", {}).items()
        gone = set(names) - kept
        options["importance"] = {
            name: factor for name, factor in factors if not gone & {*matching_names(name, names)}
        } or None
    return options


def _matches(option: str, entry: Any, names: Sequence[str]) -> list[str]:
    return matching_names(str(entry).rpartition(":")[0] if option == "cyclic" else str(entry), names)


def _superseded(inherited: Mapping[str, Any], given: Mapping[str, Any]) -> list[str]:
    """The earlier options that would conflict with given ones."""
    names = []
    for stage, methods in METHODS.items():
        if stage in given and given[stage] != inherited.get(stage) and (old := methods.get(inherited.get(stage, ""))):
            new = methods.get(given[stage]) if isinstance(given[stage], str) else None
            names += [
                option.name
                for option in old.defaults
                if option.name != "clusters" or not new or option not in new.defaults
            ]
    method = CLUSTERERS.get(str(given.get("algorithm")))
    if method and method.metrics and inherited.get("metric") not in method.metrics:
        names += ["metric", "p"]
    if given.keys() & {"components", "whiten"} and inherited.get("reduce") == "none":
        names.append("reduce")
    if given.keys() & {"resolution", "distance_threshold"} or given.get("init", "search") not in NAMED_INITS:
        names.append("clusters")
    return names + ["resolution", "distance_threshold"] * ("clusters" in given)
