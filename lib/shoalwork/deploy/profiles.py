"""Cluster profiles: the cluster that `--cluster`, `--workers` and the related options ask for."""

import tomllib
from pathlib import Path
from typing import Annotated, Any

import msgspec
from dask.utils import parse_bytes

from shoalwork.errors import InputError

Count = Annotated[int, msgspec.Meta(ge=1)]

_MIN_WORKER_BYTES = 500e6  # Python and the libraries take about half of this


class _Profile(msgspec.Struct, tag_field="kind", forbid_unknown_fields=True, frozen=True):
    pass


class Local(_Profile, tag="local", frozen=True):
    """A cluster to start on this machine. Fields that are None are chosen to suit the machine."""

    workers: Count | None = None
    threads_per_worker: Count | None = None
    memory_limit: str | None = None


class Existing(_Profile, tag="scheduler", frozen=True):
    """A running scheduler to connect to, with the paths of its TLS files if it needs them."""

    address: str
    ca_file: str | None = None
    cert: str | None = None
    key: str | None = None


class Slurm(_Profile, tag="slurm", frozen=True):
    """A cluster of `jobs` SLURM jobs to start, with `options` for dask-jobqueue's `SLURMCluster`."""

    jobs: Count
    options: dict[str, Any]


Profile = Local | Existing | Slurm


def profile_of(cluster_option: str | None, local: Local) -> Profile | None:
    """Return the profile that the options ask for.

    Parameters
    ----------
    cluster_option : str or None
        The value of `--cluster`: a scheduler's address, or the path of a TOML profile.
    local : Local
        The values of `--workers`, `--threads-per-worker` and `--memory-limit`.

    Returns
    -------
    Profile or None
        None if no option is given, in which case a client that is already there will do.
    """
    if cluster_option and local != Local():
        raise InputError("--workers, --threads-per-worker and --memory-limit cannot go with --cluster. Drop one.")
    profile = (
        local
        if not cluster_option
        else _read_profile(Path(cluster_option).expanduser())
        if is_profile_path(cluster_option)
        else Existing(cluster_option)
    )
    if (
        isinstance(profile, Local)
        and profile.memory_limit
        and _parse_bytes_or_zero(profile.memory_limit) < _MIN_WORKER_BYTES
    ):
        raise InputError(f"--memory-limit cannot be {profile.memory_limit!r}: give 500MB or more, as in 4GB.")
    return profile if cluster_option or local != Local() else None


def is_profile_path(cluster_option: str) -> bool:
    """Return whether the value of `--cluster` names a profile file rather than an address."""
    return cluster_option.lower().endswith(".toml") or ":" not in cluster_option


def _read_profile(path: Path) -> Profile:
    """Read a TOML profile, resolving the paths of its TLS files against its folder."""
    try:
        profile: Profile = msgspec.convert(tomllib.loads(path.read_text("utf-8-sig")), Profile)
    except (OSError, ValueError, msgspec.ValidationError) as error:
        raise InputError(f"--cluster takes an address such as tcp://host:8786, or a profile. {path}: {error}") from None
    if not isinstance(profile, Existing):
        return profile
    files = {
        name: path.parent / Path(file_name).expanduser()
        for name in ("ca_file", "cert", "key")
        if (file_name := getattr(profile, name))
    }
    if missing := [file for file in files.values() if not file.is_file()]:
        raise InputError(f"The profile {path} names {missing[0]}, which does not exist.")
    return msgspec.structs.replace(profile, **{name: str(file) for name, file in files.items()})


def _parse_bytes_or_zero(size: str) -> int:
    try:
        return parse_bytes(size)
    except ValueError:
        return 0
