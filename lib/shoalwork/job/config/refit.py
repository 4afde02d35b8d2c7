"""The options of `run --from`: those of the earlier run, under the ones that are given."""

from collections.abc import Mapping
from typing import Any

from shoalwork.job.config.parsing import with_canonical_names
from shoalwork.job.config.settings import MACHINE_OPTIONS
from shoalwork.job.methods import METHODS
from shoalwork.job.methods.kmeans import NAMED_INITS

# A parameter is often a date, which a refit must not inherit unseen. The others were sized for the earlier table.
_NOT_INHERITED = (*MACHINE_OPTIONS, "input", "out", "from_", "param", "sample", "n_init")
_COLUMN_OPTIONS = ("columns", "exclude", "categorical", "numeric", "cyclic")


def with_earlier_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return `options`, and if they have `from`, that run's settings for all that they leave open."""
    given = with_canonical_names(options)
    if "from_" not in given:
        return given
    from shoalwork.job.result import load_run

    earlier = load_run(given["from_"], "--from")
    given["from_"] = str(earlier.path)
    inherited = with_canonical_names(earlier.summary["settings"])
    inherited = {name: value for name, value in inherited.items() if name not in _NOT_INHERITED and value is not False}
    inherited["keep"] = inherited.get("keep") or ["none"]
    if "init" in given or inherited.get("init") not in NAMED_INITS:  # the earlier clusters take the centres' place
        inherited.pop("init", None)
    if given.get("sql") == "none":
        del given["sql"]
        inherited.pop("sql", None)
    if not given.keys() & {*_COLUMN_OPTIONS, "sql", "truth", "weight"}:
        # Left to detection, a column could be a feature in one month and not in the next.
        features = earlier.model.encoding.features
        categorical = [feature.name for feature in features if feature.kind == "category"]
        inherited |= {"columns": earlier.model.encoding.feature_names, "categorical": categorical, "exclude": None}
    for name in _superseded(inherited, given):
        inherited.pop(name, None)
    return inherited | given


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
    if given.keys() & {"components", "whiten"} and inherited.get("reduce") == "none":
        names.append("reduce")
    if given.keys() & {"resolution", "distance_threshold"} or given.get("init", "search") not in NAMED_INITS:
        names.append("clusters")
    return names + ["resolution", "distance_threshold"] * ("clusters" in given)
