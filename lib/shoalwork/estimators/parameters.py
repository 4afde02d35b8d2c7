"""Checks of the estimators' parameters, which by scikit-learn's convention are made in `fit`."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from shoalwork.algorithms.metrics.distance import METRIC_NAMES, Metric
from shoalwork.errors import InputError

_METRIC_SYNONYMS = {
    "l2": "euclidean",
    "l1": "manhattan",
    "cityblock": "manhattan",
    "infinity": "chebyshev",
    "p": "minkowski",
}


def seed_of(random_state: Any) -> int:
    """Return an integer seed: `random_state` itself if it is one, and otherwise a draw from its generator."""
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**32))
    is_seed = isinstance(random_state, Integral) and 0 <= int(random_state) < 2**32
    return int(random_state if is_seed else check_random_state(random_state).randint(2**31))


def require(name: str, value: Any, is_valid: bool, expected: str) -> None:
    """Raise `InputError` unless `is_valid`, saying that the parameter `name` must be `expected`."""
    if not is_valid:
        raise InputError(f"The {name!r} parameter must be {expected}. Got {value!r} instead.")


def check_count(name: str, value: Any) -> int:
    """Return the parameter as an int, or raise unless it is an integer of 1 or more."""
    require(name, value, isinstance(value, Integral) and int(value) >= 1, "an integer of 1 or more")
    return int(value)


def check_nonnegative(name: str, value: Any) -> float:
    """Return the parameter as a float, or raise unless it is a number of 0 or more."""
    require(name, value, isinstance(value, Real) and float(value) >= 0, "a number of 0 or more")
    return float(value)


def check_choice(name: str, value: Any, *choices: Any) -> Any:
    """Return the parameter, or raise unless it is one of `choices`, which are strings, booleans or None."""
    is_known = isinstance(value, str | bool | None) and value in choices
    require(name, value, is_known, f"one of {', '.join(map(repr, choices))}")
    return value


def metric_of(metric: Any, p: Any = None, metric_params: Any = None, degrees: bool = False) -> Metric:
    """Return the metric that scikit-learn's parameters `metric`, `p` and `metric_params` describe."""
    name = check_choice("metric", metric, *METRIC_NAMES, *_METRIC_SYNONYMS)
    params = dict(metric_params or {})
    p = params.pop("p", 2 if p is None else p)
    require("metric_params", metric_params, not params, "empty, or hold only p")
    require("p", p, isinstance(p, Real) and float(p) >= 1, "a number of 1 or more")
    return Metric.named(_METRIC_SYNONYMS.get(name, name), float(p), degrees)


def centre_metric_of(metric: Any) -> Metric:
    """Return the named metric, which must be one that k-means supports: Euclidean or cosine."""
    return Metric.named(check_choice("metric", metric, "euclidean", "cosine"))


def check_distance(name: str, value: Any, metric: Any) -> tuple[float, bool]:
    """Return the parameter as a distance under `metric`, and whether it was written with a unit.

    Only haversine takes a unit, as in "25km". The distance is then an angle in radians, and the rows are in degrees.
    """
    angle = metric_of(metric).parse_distance(value) if isinstance(value, str) else None
    require(name, value, bool(angle) or (isinstance(value, Real) and 0 <= float(value) < np.inf), "a distance")
    return angle or float(value), bool(angle)


def sample_size_of(sample: Any) -> int | None:
    """Return `sample` as a number of rows, in which "all" exceeds any table, or None for the method's default."""
    return None if sample is None else 2**63 if sample == "all" else check_count("sample", sample)


def check_row_weight(name: str, value: Any, is_weighted: bool) -> float | None:
    """Return a count of rows, which with weights may be any positive total weight, or None for "auto"."""
    if is_weighted and isinstance(value, float):
        require(name, value, 0 < value < np.inf, "a weight over 0")
        return value
    return None if value == "auto" else check_count(name, value)
