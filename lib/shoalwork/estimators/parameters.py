"""Checking estimators' parameters, which scikit-learn leaves until `fit`."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from shoalwork.errors import InputError


def seed_of(random_state: Any) -> int:
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**32))
    is_seed = isinstance(random_state, Integral) and 0 <= int(random_state) < 2**32
    return int(random_state if is_seed else check_random_state(random_state).randint(2**31))


def require(name: str, value: Any, holds: bool, expected: str) -> None:
    if not holds:
        raise InputError(f"The {name!r} parameter must be {expected}. Got {value!r} instead.")


def count_of(name: str, value: Any) -> int:
    require(name, value, isinstance(value, Integral) and int(value) >= 1, "an integer of 1 or more")
    return int(value)


def nonnegative(name: str, value: Any) -> float:
    require(name, value, isinstance(value, Real) and float(value) >= 0, "a number of 0 or more")
    return float(value)


def choice_of(name: str, value: Any, *choices: Any) -> Any:
    known = isinstance(value, str | bool | None) and value in choices
    require(name, value, known, f"one of {', '.join(map(repr, choices))}")
    return value
