"""Timing a job's stages and passes, and passing notes and warnings to the user."""

import logging
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_log = logging.getLogger(__name__)
DEFAULT_STAGE_NAME = "shoalwork"
"""The stage name outside any stage, which is what an estimator's Dask tasks are named after."""


class Progress:
    """Records a job's stage times, warnings and progress through the current pass. Subclasses also display them."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        """The time spent in each stage, by name."""
        self.warnings: list[str] = []
        self.facts: dict[str, Any] = {}
        """Extra entries for the job's summary."""
        self.stage_name = DEFAULT_STAGE_NAME
        self.fraction_done = self.rows_per_second = 0.0
        """Both describe the current pass."""
        self.inertias: deque[float] = deque(maxlen=1000)
        """The mean squared distance after each recent k-means pass, for the dashboard."""
        self.stop_reason: Exception | None = None
        """Set by another thread, to end the job at its next stage or pass."""
        self._pass_rows, self._pass_start_time = 0, 0.0

    def raise_if_stopped(self) -> None:
        """Raise `stop_reason`, if another thread has set it."""
        if self.stop_reason:
            raise self.stop_reason

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Time the body as the stage `name`. Its passes report here, and carry that name on the dashboard."""
        self.raise_if_stopped()
        _log.info("Stage %s begins", name)
        self.stage_name = name
        token = _current.set(self)
        start_time = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[name] = self.seconds.get(name, 0.0) + time.perf_counter() - start_time
            _current.reset(token)

    def begin_pass(self, n_rows: int) -> None:
        """Record the start of a pass over `n_rows` rows."""
        self.raise_if_stopped()
        self.fraction_done, self._pass_rows, self._pass_start_time = 0.0, n_rows, time.perf_counter()

    def advance(self, done: int, total: int) -> None:
        """Record that `done` of the current pass's `total` blocks are finished."""
        self.raise_if_stopped()
        self._set_fraction_done(min(done / total, 1.0))

    def end_pass(self) -> None:
        self._set_fraction_done(1.0)

    def _set_fraction_done(self, fraction: float) -> None:
        self.fraction_done = fraction
        if fraction and self._pass_rows:
            self.rows_per_second = fraction * self._pass_rows / (time.perf_counter() - self._pass_start_time)

    def note(self, text: str) -> None:
        """Report something that the user would want to know. The base class discards it."""

    def warn(self, text: str) -> None:
        """Report something that the user should act on, and add it to `warnings` unless it is there."""
        if text not in self.warnings:
            self.warnings.append(text)


class BufferedProgress(Progress):
    """Collects notes and warnings, without duplicates, to be replayed on another `Progress` later."""

    def __init__(self) -> None:
        super().__init__()
        self._notes: dict[str, None] = {}

    def note(self, text: str) -> None:
        self._notes[text] = None

    def replay(self, progress: Progress) -> None:
        """Send the collected notes, and then the warnings, to `progress`."""
        for text in self._notes:
            progress.note(text)
        for text in self.warnings:
            progress.warn(text)


_current: ContextVar[Progress] = ContextVar("progress")


def current_progress_or_none() -> Progress | None:
    """Return the `Progress` whose stage is running, or None outside any stage."""
    return _current.get(None)


def current_progress() -> Progress:
    """Return the `Progress` whose stage is running or, outside any stage, a new one that nobody reads."""
    return current_progress_or_none() or Progress()
