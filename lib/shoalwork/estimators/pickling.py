"""Saving an estimator that was fitted on Dask input, whose lazy attributes are recipes that hold that input."""

import warnings
from concurrent.futures import CancelledError
from typing import TYPE_CHECKING, Any

import psutil
from sklearn.base import BaseEstimator

from shoalwork.errors import ClusterError
from shoalwork.tables.frames import is_dask

LOST_INPUT_ERRORS = (CancelledError, ClusterError, OSError, RuntimeError, ValueError)
"""How a computation fails once its cluster or its files have gone."""
_MOST_MEMORY_SHARE = 0.25


class SelfContainedPickle(BaseEstimator):
    """A pickle or copy holds the values of lazy attributes. Using one that could not be fetched says why."""

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        # Dask pickles an estimator whenever it hashes or sends one, so what has a value a row is computed only once.
        earlier, fetched = state.pop("_fetched", {}), {}
        for name, lazy in [(name, own) for name, own in state.items() if is_dask(own) and _can_compute()]:
            values = earlier[lazy.name] if lazy.name in earlier else _values_or_reason(lazy)
            if isinstance(values, str):
                message = f"This {type(self).__name__} was saved without {name}: {values}. Use predict(X) instead."
                warnings.warn(message, stacklevel=2)
                state["_unsaved"] = state.get("_unsaved", {}) | {name: message}
                del state[name]
            else:
                state[name] = values
                fetched |= {lazy.name: values} if lazy.ndim == 1 else {}
        if fetched:
            self._fetched = fetched
        return state

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if message := vars(self).get("_unsaved", {}).get(name):
                raise AttributeError(message)
            return object.__getattribute__(self, name)


def _can_compute() -> bool:
    """Not inside a client's own event loop, as in `Client.scatter`. What goes to that cluster can stay lazy."""
    from distributed import Client

    try:
        return not Client.current().asynchronous
    except ValueError:
        return True


def _values_or_reason(lazy: Any) -> Any:
    if lazy.nbytes > _MOST_MEMORY_SHARE * psutil.virtual_memory().total:
        return f"at {lazy.nbytes / 1e9:.1f} GB, it was too large for the machine's memory"
    try:
        return lazy.compute()
    except LOST_INPUT_ERRORS:
        return "the cluster or the files that held its input were gone"
