"""Checking, before any work, that a cluster's workers can reach the input and the result folder."""

import asyncio
import uuid
from pathlib import Path

from distributed import Client

from shoalwork.engine.dask_backend.client import usable_workers
from shoalwork.engine.dask_backend.compatibility import require_compatible
from shoalwork.engine.retrying import briefly
from shoalwork.errors import InputError, join_names, one_line
from shoalwork.job.runtime.folder import Staging
from shoalwork.tables.sources.files import InputFile
from shoalwork.tables.sources.inputs import Inputs


def check_workers(client: Client, sources: Inputs, staging: Staging) -> None:
    """Raise `InputError` if a worker cannot see a sample of the input files, or cannot write to the staging folder."""
    token, probe = uuid.uuid4().hex, staging.scratch / "probe"
    probe.write_text(token, "utf-8")
    workers = list(usable_workers(client))
    require_compatible(client)
    arguments = sources.probe_files, staging.out, probe, token
    answers = client.run(_access_problem_on_worker, *arguments, workers=workers, on_error="return")
    # A worker that has left meanwhile is no problem.
    problems = {
        address: answer if isinstance(answer, str) else f"take the job ({one_line(answer)})"
        for address, answer in answers.items()
        if answer and not isinstance(answer, OSError)
    }
    for problem in problems.values():
        addresses = join_names(address for address, other in problems.items() if other == problem)
        raise InputError(f"Worker {addresses} cannot {problem}. Use a URL or a folder that every machine can reach.")


async def _access_problem_on_worker(files: list[InputFile], out: Path, probe: Path, token: str) -> str | None:
    # On a thread, as slow storage would stop the worker's event loop.
    return await asyncio.to_thread(_access_problem, files, out, probe, token)


def _access_problem(files: list[InputFile], out: Path, probe: Path, token: str) -> str | None:
    """Return what this worker fails to do, worded to follow "cannot", or None if it can reach everything."""
    action = ""
    try:
        with briefly():
            for file in files:
                action = f"read {file.name}"
                file.require_unchanged()
            action = f"write to {out}"
            if probe.read_text("utf-8") != token:
                return f"{action}, which is another folder there"
            (probe.parent / uuid.uuid4().hex).write_text(token, "utf-8")
    except Exception as error:  # each file system has errors of its own
        return f"{action} ({type(error).__name__}: {one_line(error).split('. ')[0]})"
    return None
