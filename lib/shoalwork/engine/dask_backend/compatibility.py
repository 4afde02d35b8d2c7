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
    """Return whether the client is attached to a `LocalCluster` object. One given only an address is not."""
    return isinstance(client.cluster, LocalCluster)


def require_compatible(client: Client) -> None:
    """Raise `InputError` if the cluster's Python, libraries or Shoalwork do not match this machine's.

    The scheduler and each worker are checked once, so a later call checks only the workers that have joined since.
    """
    if is_on_this_machine(client):
        return
    checked = _checked.setdefault(client, set())
    if not (unchecked := {_SCHEDULER, *usable_workers(client)} - checked):
        return
    # Asking for versions is one of Dask's own messages, and carries no code.
    versions: Any = client.get_versions(packages=[name for name in _PARTS_TO_MATCH if name != "python"])
    machines = {_SCHEDULER: versions["scheduler"]} | versions["workers"]
    answered = [name for name in machines if name in unchecked]
    for name in answered:
        _log.info("%s has %s", _display_name(name), machines[name]["packages"])
        _compare_versions(_display_name(name), machines[name]["packages"], versions["client"]["packages"])
    shoalwork_version, workers = _make_version_probe(), [name for name in answered if name != _SCHEDULER]
    shoalwork_versions = dict(client.run(shoalwork_version, workers=workers, on_error="ignore")) if workers else {}
    if _SCHEDULER in unchecked:
        shoalwork_versions[_SCHEDULER] = client.run_on_scheduler(shoalwork_version)
    local_version = shoalwork_version()
    for name, remote_version in shoalwork_versions.items():
        if remote_version != local_version:
            raise _mismatch_error(_display_name(name), remote_version, local_version)
    checked.update(shoalwork_versions)


def _compare_versions(machine: str, remote_versions: dict[str, str | None], local_versions: dict[str, str]) -> None:
    """Raise if a package is missing or differs within `_PARTS_TO_MATCH`; else warn if its major or minor differs."""
    for package, n_parts in _PARTS_TO_MATCH.items():
        remote, local = ((versions.get(package) or "").split(".")[:3] for versions in (remote_versions, local_versions))
        title = package.replace("python", "Python")
        remote_text, local_text = (
            f"{title} {'.'.join(remote)}" if any(remote) else f"no {title}",
            f"{title} {'.'.join(local)}",
        )
        if not any(remote) or remote[:n_parts] != local[:n_parts]:
            raise _mismatch_error(machine, remote_text, local_text)
        if remote[:2] != local[:2]:
            current_progress().warn(
                f"The cluster has {remote_text}, but this machine has {local_text}. The same is safest."
            )


def _mismatch_error(machine: str, remote_text: str, local_text: str) -> InputError:
    return InputError(
        f"{machine} has {remote_text}, but this machine has {local_text}. Install the same on every machine."
    )


def _display_name(name: str) -> str:
    return name if name == _SCHEDULER else f"Worker {name}"


def _make_version_probe() -> Callable[[], str]:
    """Return a function that gives the version and source hash of the Shoalwork where it runs."""

    # Defined here so that it travels by value, and runs where Shoalwork is missing too.
    def shoalwork_version() -> str:
        import hashlib
        import pathlib

        try:
            import shoalwork.errors
        except ImportError as error:
            return f"no working Shoalwork ({error})"
        paths = sorted(pathlib.Path(shoalwork.__file__).parent.rglob("*.py"), key=pathlib.Path.as_posix)
        digest = hashlib.sha256("".join(path.read_text("utf-8") for path in paths).encode())
        return f"Shoalwork {shoalwork.__version__} ({digest.hexdigest()[:8]})"

    return shoalwork_version
