"""Saving an estimator that was fitted on Dask input, whose lazy attributes are recipes that hold that input."""

from typing import TYPE_CHECKING, Any

from sklearn.base import BaseEstimator

from shoalwork.tables.frames import is_dask


class SelfContainedPickle(BaseEstimator):
    """A pickle or copy holds the values of lazy attributes. Using one that it had to leave out says why."""

    def _values_of(self, lazy: Any) -> Any:
        """The values of a lazy attribute, or None if they are too large to save."""
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        for name, lazy in [(name, own) for name, own in state.items() if is_dask(own)]:
            state[name] = self._values_of(lazy)
            if state[name] is None:
                del state[name]
                state["_unsaved_bytes"] = state.get("_unsaved_bytes", {}) | {name: lazy.nbytes}
        return state

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if size := vars(self).get("_unsaved_bytes", {}).get(name):
                raise AttributeError(
                    f"This {type(self).__name__} was saved without {name}, which at {size / 1e9:.2g} GB was too "
                    "large. Use predict(X), or write that attribute to a file before saving the estimator."
                )
            return object.__getattribute__(self, name)
