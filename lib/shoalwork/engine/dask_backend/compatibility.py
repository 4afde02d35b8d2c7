"""Checking that someone else's cluster can run our code, before it is sent any."""

import logging
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from distributed import Client, LocalCluster

from shoalwork.engine.dask_backend.client import usable_workers
from shoalwork.engine.progress import current_progress
from shoalwork.errors import InputError

_SCHEDULER = "The scheduler"
# How many parts of each version must agree. Bytecode from another Python crashes the process that runs it.
_PARTS_TO_MATCH = {"python": 2, "dask": 2, "distributed": 2, "numpy": 1, "numba": 0, "pyarrow": 0, "scipy": 0}

_log = logging.getLogger(__name__)
_checked: WeakKeyDictionary[Client, set[str]] = WeakKeyDictionary()


def is_on_this_machine(client: Client) -> bool:
    return isinstance(client.cluster, LocalCluster)


def require_compatible(client: Client) -> None:
    """Check the scheduler, and each worker that has joined since the last call."""
    if is_on_this_machine(client):
        return
    checked = _checked.setdefault(client, set())
    if not (new := {_SCHEDULER, *usable_workers(client)} - checked):
        return
    # Asking for versions is one of Dask's own messages, and carries no code.
    versions: Any = client.get_versions(packages=[name for name in _PARTS_TO_MATCH if name != "python"])
    machines = {_SCHEDULER: versions["scheduler"]} | versions["workers"]
    answered = [name for name in machines if name in new]
    for name in answered:
        _log.info("%s has %s", _called(name), machines[name]["packages"])
        _compare(_called(name), machines[name]["packages"], versions["client"]["packages"])
    release, workers = _release_finder(), [name for name in answered if name != _SCHEDULER]
    releases = dict(client.run(release, workers=workers, on_error="ignore")) if workers else {}
    if _SCHEDULER in new:
        releases[_SCHEDULER] = client.run_on_scheduler(release)
    ours = release()
    for name, theirs in releases.items():
        if theirs != ours:
            raise _mismatch(_called(name), theirs, ours)
    checked.update(releases)


def _compare(who: str, theirs: dict[str, str | None], ours: dict[str, str]) -> None:
    for package, parts in _PARTS_TO_MATCH.items():
        there, here = ((own.get(package) or "").split(".")[:3] for own in (theirs, ours))
        title = package.replace("python", "Python")
        has, is_here = f"{title} {'.'.join(there)}" if any(there) else f"no {title}", f"{title} {'.'.join(here)}"
        if not any(there) or there[:parts] != here[:parts]:
            raise _mismatch(who, has, is_here)
        if there[:2] != here[:2]:
            current_progress().warn(f"The cluster has {has}, but this machine has {is_here}. The same is safest.")


def _mismatch(who: str, theirs: str, ours: str) -> InputError:
    return InputError(f"{who} has {theirs}, but this machine has {ours}. Install the same on every machine.")


def _called(name: str) -> str:
    return name if name == _SCHEDULER else f"Worker {name}"


def _release_finder() -> Callable[[], str]:
    # Defined here so that it travels by value, and runs where Shoalwork is missing too.
    def release() -> str:
        import hashlib
        import pathlib

        try:
            import shoalwork.errors
        except ImportError as error:
            return f"no working Shoalwork ({error})"
        paths = sorted(pathlib.Path(shoalwork.__file__).parent.rglob("*.py"), key=pathlib.Path.as_posix)
        digest = hashlib.sha256("".join(path.read_text("utf-8") for path in paths).encode())
        return f"Shoalwork {shoalwork.__version__} ({digest.hexdigest()[:8]})"

    return release
