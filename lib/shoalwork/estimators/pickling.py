"""Pickling of estimators that were fitted on Dask input, whose lazy attributes are graphs that hold that input."""

import traceback
from collections.abc import Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import psutil
from dask.tokenize import normalize_token
from sklearn.base import BaseEstimator

from shoalwork.kernels.arrays import Array
from shoalwork.tables.sources.frames import is_dask_array

_MAX_SAVED_MEMORY_FRACTION = 0.5
_PICKLERS = ("shoalwork", "pickle", "cloudpickle", "copy", "copyreg")


def is_pickled_by_dask() -> bool:
    """Return whether the pickling in progress was started by Dask, judging by the call stack.

    Dask pickles while it holds locks that a computation needs, so fetching anything then would hang.
    """
    packages = (frame.f_globals.get("__name__", "").partition(".")[0] for frame, _ in traceback.walk_stack(None))
    caller = next((package for package in packages if package not in _PICKLERS), None)
    return caller in ("dask", "distributed")


class SelfContainedPickle(BaseEstimator):
    """Base class of estimators whose pickles and copies hold the values of their lazy attributes.

    An attribute is left out if it is too large, or if Dask is the one pickling. Reading it from the restored estimator
    raises an `AttributeError` that says why.
    """

    _fetched: Mapping[str, Array | None] = MappingProxyType({})
    """The values that `fit` has fetched, by the name of their Dask array. None marks an array too large to save."""

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in super().__getstate__().items() if name != "_fetched"}
        for name, lazy in [(name, value) for name, value in state.items() if is_dask_array(value)]:
            if (fetched := self._fetched.get(lazy.name)) is not None:
                state[name] = fetched.astype(lazy.dtype)
            elif lazy.name in self._fetched or lazy.nbytes > _MAX_SAVED_MEMORY_FRACTION * psutil.virtual_memory().total:
                _leave_out(state, name, f"at {lazy.nbytes / 1e9:.2g} GB was too large")
            elif not is_pickled_by_dask():
                state[name] = lazy.compute()
            elif name.endswith("_"):  # a parameter stays as it was given
                _leave_out(state, name, "is lazy, and so does not travel with a Dask task")
        return state

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if reason := vars(self).get("_unsaved", {}).get(name):
                raise AttributeError(
                    f"This {type(self).__name__} was saved without {name}, which {reason}. Use predict(X), or write "
                    "that attribute to a file before saving the estimator."
                )
            return object.__getattribute__(self, name)


# Once imported, dask-ml gives fits on different rows the same token, and Dask would take one's results for another's.
normalize_token.register(SelfContainedPickle, normalize_token.dispatch(object))


def _leave_out(state: dict[str, Any], name: str, reason: str) -> None:
    """Remove the attribute `name` from `state`, and record the `reason` for `__getattr__` to report."""
    del state[name]
    state["_unsaved"] = state.get("_unsaved", {}) | {name: reason}
