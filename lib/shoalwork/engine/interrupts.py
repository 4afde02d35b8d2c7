"""Stopping at once on Ctrl-C or SIGTERM, even while the main thread is deep in compiled code."""

import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_cleanups: list[Callable[[], object]] = []


@contextmanager
def on_interrupt(cleanup: Callable[[], object]) -> Iterator[None]:
    """Have `cleanup` run if the command is interrupted inside the body.

    This takes effect only after `exit_on_interrupt`. When Shoalwork is used as a library, `finally` does that job.
    """
    _cleanups.append(cleanup)
    try:
        yield
    finally:
        _cleanups.remove(cleanup)


def exit_on_interrupt() -> None:
    """Make Ctrl-C and SIGTERM run the `on_interrupt` cleanups on another thread, and then exit without unwinding.

    Call it only in a process that runs nothing but the command.
    """
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    # On Windows, closing the console sends SIGBREAK.
    for signum in {signal.SIGINT, signal.SIGTERM, getattr(signal, "SIGBREAK", signal.SIGINT)}:
        signal.signal(signum, _wait_for_exit)
    signal.set_wakeup_fd(writer.detach())
    threading.Thread(target=_clean_up_and_exit, args=(reader,), daemon=True).start()


def _wait_for_exit(_signum: int, _frame: object) -> None:
    # The job must not go on to report the errors that the cleanups cause.
    threading.Event().wait()


def _clean_up_and_exit(reader: socket.socket) -> None:
    reader.recv(1)
    print("\x1b[?25h" * sys.stderr.isatty() + "shoalwork: Interrupted.", file=sys.stderr, flush=True)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    for cleanup in _cleanups[::-1]:
        with suppress(Exception):
            cleanup()
    os._exit(1)
