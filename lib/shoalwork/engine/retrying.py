"""Waiting out an outage of a disk or an object store."""

import errno
import logging
import random
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps

from shoalwork.engine.progress import current_progress
from shoalwork.errors import InputError, StorageError, one_line

OUTAGE_SECONDS = 120.0
_BRIEF_SECONDS = 3.0
_MIN_PAUSE, _MAX_PAUSE = 0.05, 5.0
_TRANSIENT_STATUSES = {408, 409, 429, 500, 502, 503, 504}
_TRANSIENT_ERRNOS = {errno.EIO, errno.ESTALE, errno.EAGAIN, errno.EBUSY, errno.ENETDOWN, errno.ENETUNREACH}
_TRANSIENT_ERRNOS |= {errno.EHOSTUNREACH, errno.EHOSTDOWN}
_WINDOWS_FILE_IN_USE = 32
# By name, as they come from Python, aiohttp, botocore and requests, of which most are optional.
_TRANSIENT_CLASSES = {"ConnectionError", "TimeoutError", "ClientConnectionError", "ClientPayloadError"}
_TRANSIENT_CLASSES |= {"HTTPClientError", "IncompleteReadError", socket.gaierror.__name__}

_log = logging.getLogger(__name__)
_is_brief = ContextVar("is_brief", default=False)


def retried[**Parameters, Result](function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Decorate a function, which must be safe to run twice, to retry transient failures with exponential backoff.

    After `OUTAGE_SECONDS`, or a few seconds inside `briefly`, it raises `StorageError`, which no outer level retries.
    """

    @wraps(function)
    def retrying(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        pause, failing_since = _MIN_PAUSE, None
        while True:
            try:
                return function(*arguments, **keywords)
            except Exception as error:
                if (cause := transient_cause(error)) is None:
                    raise
                failing_since = failing_since or time.monotonic()
                if time.monotonic() - failing_since >= (_BRIEF_SECONDS if _is_brief.get() else OUTAGE_SECONDS):
                    raise StorageError(one_line(cause)) from error
                _log.info("Trying again after: %s", one_line(cause))
                if pause < _MAX_PAUSE <= 2 * pause and not _is_brief.get():
                    current_progress().note(f"Waiting for storage that does not answer ({one_line(cause)}).")
            # Jitter keeps a cluster's workers from all returning at the same moment.
            time.sleep(random.uniform(pause / 2, pause))
            pause = min(2 * pause, _MAX_PAUSE)

    return retrying


@contextmanager
def briefly() -> Iterator[None]:
    """Retry for only a few seconds, where there is no work to lose."""
    token = _is_brief.set(True)
    try:
        yield
    finally:
        _is_brief.reset(token)


@contextmanager
def first_contact(action: str) -> Iterator[None]:
    """Guard the first access to a path: retry briefly, and raise a failure as `InputError("Cannot {action}: ...")`.

    A path that has never answered is more likely mistyped than down, so the user should hear soon.
    """
    try:
        with briefly():
            yield
    except InputError, MemoryError:
        raise
    except Exception as error:  # each file system has errors of its own
        reason = error.reason if isinstance(error, StorageError) else one_line(error)
        raise InputError(f"Cannot {action}: {reason}.") from error


def transient_cause(error: BaseException) -> BaseException | None:
    """Return the exception in the chain of `error` that a retry may cure, or None.

    Libraries wrap such failures in all sorts of exceptions. An HTTP status, if the chain has one, decides alone.
    """
    chain: list[BaseException] = []
    link: BaseException | None = error
    while link is not None and link not in chain:
        chain.append(link)
        link = link.__cause__ or link.__context__
    if any(isinstance(link, StorageError) for link in chain):
        return None
    for link in chain:
        if status := http_status(link):
            return link if status in _TRANSIENT_STATUSES else None
    return next(filter(_is_transient, chain), None)


def http_status(error: BaseException | None) -> int | None:
    """Return the 4xx or 5xx status of an error from botocore, aiohttp, gcsfs or Azure's library, or None."""
    if isinstance(response := getattr(error, "response", None), dict):
        status = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    else:
        status = getattr(error, "status", None) or getattr(error, "code", None) or getattr(error, "status_code", None)
    return status if isinstance(status, int) and 400 <= status < 600 else None


def _is_transient(error: BaseException) -> bool:
    names = {cls.__name__ for cls in type(error).__mro__}
    is_in_use = getattr(error, "winerror", None) == _WINDOWS_FILE_IN_USE
    return is_in_use or bool(names & _TRANSIENT_CLASSES) or getattr(error, "errno", None) in _TRANSIENT_ERRNOS
