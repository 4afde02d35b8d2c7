"""Stopping at once on Ctrl-C or SIGTERM, even while the main thread is deep in compiled code."""

import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_tidy_ups: list[Callable[[], object]] = []


@contextmanager
def on_interrupt(tidy_up: Callable[[], object]) -> Iterator[None]:
    """Have `tidy_up` run if the command is interrupted inside the body. In a library, `finally` does that job."""
    _tidy_ups.append(tidy_up)
    try:
        yield
    finally:
        _tidy_ups.remove(tidy_up)


def exit_on_interrupt() -> None:
    """For a process that is only the command: tidy up from another thread, and leave without unwinding."""
    heard, teller = socket.socketpair()
    teller.setblocking(False)
    # On Windows, closing the console sends SIGBREAK.
    for number in {signal.SIGINT, signal.SIGTERM, getattr(signal, "SIGBREAK", signal.SIGINT)}:
        signal.signal(number, _wait_for_exit)
    signal.set_wakeup_fd(teller.detach())
    threading.Thread(target=_tidy_and_exit, args=(heard,), daemon=True).start()


def _wait_for_exit(_number: int, _frame: object) -> None:
    # The job must not go on to report the faults that tidying up causes.
    threading.Event().wait()


def _tidy_and_exit(heard: socket.socket) -> None:
    heard.recv(1)
    print("\x1b[?25h" * sys.stderr.isatty() + "shoalwork: Interrupted.", file=sys.stderr, flush=True)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    for tidy_up in _tidy_ups[::-1]:
        with suppress(Exception):
            tidy_up()
    os._exit(1)
