"""Trying again after a read or write that may only have been unlucky."""

import errno
import time
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from shoalwork.errors import is_disk_full

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

_PAUSES = (0.02, 0.05, 0.1, 0.2, 0.4, 0.8)
_LASTING = (FileNotFoundError, FileExistsError, PermissionError, IsADirectoryError, NotADirectoryError)


def retried(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """For a function that can safely run twice."""

    @wraps(function)
    def retrying(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        for pause in _PAUSES:
            try:
                return function(*arguments, **keywords)
            except Exception as error:
                cause = os_error_in(error)
                if cause is None or isinstance(cause, _LASTING) or cause.errno == errno.EROFS or is_disk_full(cause):
                    raise
            time.sleep(pause)
        return function(*arguments, **keywords)

    return retrying


def os_error_in(error: BaseException | None) -> OSError | None:
    """The operating system's error behind `error`, if there is one."""
    while error is not None and not isinstance(error, OSError):
        error = error.__cause__ or error.__context__
    return error
