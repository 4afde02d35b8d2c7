"""Named stages, their times, and whoever is watching them."""

import logging
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_log = logging.getLogger(__name__)
DEFAULT_STAGE_NAME = "shoalwork"
"""What tasks are named after outside any stage, as those of an estimator are."""


class Progress:
    """Times the stages of a job. Subclasses also show them."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self.warnings: list[str] = []
        self.facts: dict[str, Any] = {}
        """Entries for the summary."""
        self.stage_name = DEFAULT_STAGE_NAME
        self.fraction_done = self.rows_per_second = 0.0
        """Of the current pass."""
        self.inertias: deque[float] = deque(maxlen=1000)
        self.stop_reason: Exception | None = None
        """Set by another thread, to end the job at its next stage or pass."""
        self._pass_rows, self._pass_start_time = 0, 0.0

    def raise_if_stopped(self) -> None:
        if self.stop_reason:
            raise self.stop_reason

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Run a stage; its passes report here and carry its name on the dashboard."""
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
        self.raise_if_stopped()
        self.fraction_done, self._pass_rows, self._pass_start_time = 0.0, n_rows, time.perf_counter()

    def advance(self, done: int, total: int) -> None:
        """Hear that `done` of the current pass's blocks are finished."""
        self.raise_if_stopped()
        self._set_fraction_done(min(done / total, 1.0))

    def end_pass(self) -> None:
        self._set_fraction_done(1.0)

    def _set_fraction_done(self, fraction: float) -> None:
        self.fraction_done = fraction
        if fraction and self._pass_rows:
            self.rows_per_second = fraction * self._pass_rows / (time.perf_counter() - self._pass_start_time)

    def note(self, text: str) -> None:
        """Hear something that the user would want to know."""

    def warn(self, text: str) -> None:
        """Hear something that the user should act on."""
        if text not in self.warnings:
            self.warnings.append(text)


class Postponed(Progress):
    """Holds what is said before anyone is watching."""

    def __init__(self) -> None:
        super().__init__()
        self._notes: dict[str, None] = {}

    def note(self, text: str) -> None:
        self._notes[text] = None

    def tell(self, progress: Progress) -> None:
        for text in self._notes:
            progress.note(text)
        for text in self.warnings:
            progress.warn(text)


_current: ContextVar[Progress] = ContextVar("progress")


def watching() -> Progress | None:
    return _current.get(None)


def current_progress() -> Progress:
    return watching() or Progress()
