"""`--verbose`: our logs and Dask's on standard error, with no credentials in them."""

import logging
import platform
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext

from shoalwork import __version__
from shoalwork.engine.threads import core_count, process_wide
from shoalwork.errors import without_credentials
from shoalwork.report.text import printable

_LIBRARIES = ("dask", "distributed", "numpy", "numba", "pandas", "pyarrow", "duckdb", "scipy", "scikit-learn", "fsspec")

_log = logging.getLogger(__name__)


def describe_installation() -> str:
    """Describe the platform and the versions of Shoalwork, Python and the main libraries, in one line."""
    from importlib.metadata import version

    libraries = ", ".join(f"{name} {version(name)}" for name in _LIBRARIES)
    machine = f"{platform.platform()}, {core_count()} cores"
    return f"Shoalwork {__version__} on Python {platform.python_version()} ({machine}) with {libraries}"


def verbose_logging(verbose: bool) -> AbstractContextManager[None]:
    """Return a context that sends our logs and Dask's to standard error if `verbose`, and otherwise does nothing."""
    return _logging_to_stderr() if verbose else nullcontext()


def print_safely(text: str) -> None:
    """Print `text` to standard error, without credentials and with control characters escaped."""
    print("\n".join(map(printable, without_credentials(text).splitlines())), file=sys.stderr, flush=True)


class _SafeHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print_safely(self.format(record))


@process_wide
@contextmanager
def _logging_to_stderr() -> Iterator[None]:
    from shoalwork.engine.dask_internals import silenced_logs

    handler, package_logger = _SafeHandler(), logging.getLogger("shoalwork")
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    with ExitStack() as stack:
        stack.enter_context(silenced_logs())  # Dask's own handler would print each line again, credentials and all
        stack.callback(package_logger.setLevel, package_logger.level)
        package_logger.setLevel(logging.INFO)
        for logger in (package_logger, logging.getLogger("distributed")):
            logger.addHandler(handler)
            stack.callback(logger.removeHandler, handler)
        _log.info(describe_installation())
        yield
