"""The cluster that a job runs on: one started for it, or one that is already there."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from distributed import Client, Security

from shoalwork.deploy.dashboard import serve_on_first_visit
from shoalwork.deploy.local_cluster import local_cluster
from shoalwork.deploy.profiles import Existing, Local, Profile, Slurm
from shoalwork.engine.dask_backend.client import current_client, using_client
from shoalwork.engine.dask_backend.compatibility import require_compatible
from shoalwork.engine.dask_backend.waiting import detecting_lost_scheduler, with_a_worker
from shoalwork.engine.dask_internals import silenced_logs
from shoalwork.engine.progress import Progress
from shoalwork.errors import InputError, without_credentials

_WORKER_LOG_LINES = 20

_log = logging.getLogger(__name__)


@contextmanager
def job_client(profile: Profile | None, progress: Progress, scratch: Path | None = None) -> Iterator[Client]:
    """Yield a job's client, made current, once its cluster has a worker and has passed the version check.

    Parameters
    ----------
    profile : Profile or None
        The cluster to start or connect to. None means the caller's current client, or else a new local cluster.
        Only what is started or connected here is closed afterwards.
    progress : Progress
        What the dashboard of a new cluster shows.
    scratch : Path, optional
        Where a new local cluster keeps its files, such as spilled blocks.
    """
    with ExitStack() as stack:
        if isinstance(profile, Existing):
            client = stack.enter_context(disconnecting(_connect(profile)))
        elif profile is None and (existing := current_client()):
            client = existing
        else:
            stack.enter_context(silenced_logs())
            cluster = stack.enter_context(_new_cluster(profile or Local(), progress, scratch))
            serve_on_first_visit(cluster.scheduler, progress)
            client = stack.enter_context(Client(cluster, set_as_default=False))
        stack.enter_context(using_client(client))
        stack.enter_context(detecting_lost_scheduler(client))
        require_compatible(client)  # before the request for a worker, and again for the workers that it brings
        stack.enter_context(with_a_worker(client))
        require_compatible(client)
        _log.info("Running on %s", client)
        try:
            yield client
        except Exception as error:
            if not isinstance(error, InputError):
                _log_worker_logs(client)
            raise


@contextmanager
def disconnecting(client: Client) -> Iterator[Client]:
    """Close `client` after the body, even if its scheduler is gone."""
    try:
        yield client
    finally:
        with suppress(OSError):  # a scheduler that is gone cannot answer
            client.close(timeout=5)


def _connect(profile: Existing) -> Client:
    files = {"tls_ca_file": profile.ca_file, "tls_client_cert": profile.cert, "tls_client_key": profile.key}
    try:
        security = Security(require_encryption=True, **files) if profile.ca_file else None
        return Client(profile.address, security=security, set_as_default=False, timeout=10)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        message = f"Cannot reach a Dask scheduler at {profile.address}: {error}. Check --cluster and its TLS files."
        raise InputError(without_credentials(message)) from None


def _new_cluster(profile: Local | Slurm, progress: Progress, scratch: Path | None) -> Any:
    if isinstance(profile, Local):
        return local_cluster(profile, scratch)
    from shoalwork.deploy.slurm import slurm_cluster

    return slurm_cluster(profile, progress)


def _log_worker_logs(client: Client) -> None:
    """Copy the end of each worker's log into ours, if ours is verbose."""
    if _log.isEnabledFor(logging.INFO) and client.status == "running":
        with suppress(OSError):
            for address, lines in client.get_worker_logs(n=_WORKER_LOG_LINES).items():
                _log.info("The log of worker %s:\n%s", address, "\n".join(line for _, line in reversed(lines)))
