"""Progress on standard error: bars on a terminal, plain lines anywhere else."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from shoalwork.engine.progress import Progress
from shoalwork.errors import without_credentials
from shoalwork.report.text import printable

_SECONDS_BETWEEN_LINES = 10


class ConsoleProgress(Progress):
    """Shows a job's progress on standard error. With `quiet`, it shows only warnings."""

    def __init__(self, quiet: bool, shows_stages: bool = True) -> None:
        super().__init__()
        self._quiet, self._shows_stages = quiet, shows_stages
        self._bar: Any = None
        self._last_line = time.monotonic()

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        try:
            with super().stage(name):
                yield
        finally:
            if self._bar:
                self._bar.stop()
                self._bar = None
        if self._shows_stages:
            self.note(f"{name}: done in {self.seconds[name]:.1f} s")

    def advance(self, done: int, total: int) -> None:
        super().advance(done, total)
        if self._quiet:
            return
        if sys.stderr.isatty():
            self._bar = self._bar or _start_bar(self.stage_name)
            self._bar.update(self._bar.task_ids[0], completed=done, total=total)
        elif time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self.note(f"{self.stage_name}: {done:,} of {total:,} blocks")

    def note(self, text: str) -> None:
        if not self._quiet:
            self._write(text)

    def warn(self, text: str) -> None:
        super().warn(text)
        self._write(f"Warning: {text}")

    def _write(self, text: str) -> None:
        self._last_line = time.monotonic()
        print(printable(without_credentials(text)), file=sys.stderr, flush=True)


def _start_bar(name: str) -> Any:
    from rich import console, progress

    columns = "{task.description}", progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeElapsedColumn()
    bar = progress.Progress(*columns, console=console.Console(stderr=True), transient=True, redirect_stdout=False)
    bar.add_task(name)
    bar.start()
    return bar
