"""The result folder: a run is staged inside it and published whole."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path, PurePath, PurePosixPath

from shoalwork.engine.filesystem import is_remote, remove_tree
from shoalwork.engine.interrupts import on_interrupt
from shoalwork.engine.progress import Progress
from shoalwork.engine.retrying import briefly, first_contact
from shoalwork.errors import ClusterError, InputError, join_names
from shoalwork.job.runtime.lease import LEASE_FILES, Lease, leased
from shoalwork.job.runtime.publishing import (
    MANIFEST,
    MARKER,
    STAGING,
    SUMMARY,
    finish_publishing,
    is_behind_link,
    listed_files,
    seal,
    sealed_result,
    wait_until_closed,
)
from shoalwork.job.runtime.status_file import read_record, read_status

CLUSTERS = "clusters.csv"
DETAILS = "details.npz"
INDEX = "index.parquet"
_LEFT_BY_FILE_MANAGERS = (".DS_Store", "Thumbs.db", "desktop.ini")


class AlreadyPublished(Exception):
    """A submitted job was restarted, but its earlier attempt had already published the result."""


class Staging:
    """A job's working area inside the result folder `out`.

    It is named after the job's fingerprint, so the same job finds its checkpoints again, while the tasks of a displaced
    job cannot write into the result of a different one that took over.
    """

    def __init__(self, lease: Lease, fingerprint: str | None) -> None:
        self.lease, self.out = lease, lease.out
        self.folder = self.out / STAGING / (fingerprint or uuid.uuid4().hex)[:12]
        self.result = self.folder / "result"
        """What is put here gets published."""
        self.scratch = self.folder / "scratch"
        """For working files, which are never published."""
        self._marker = self.out / STAGING / MARKER

    def prepare(self, is_resumable: bool, clears_others: bool) -> None:
        """Create the staging folders.

        Parameters
        ----------
        is_resumable : bool
            Whether to mark this attempt as the one that a later run may resume.
        clears_others : bool
            Whether to delete everything staged earlier, unless the marker says that it is this job's to resume.
        """
        is_linked = self.folder.parent.is_symlink() or self.folder.is_symlink()
        if is_linked or (clears_others and not self._is_marked()):
            self._remove(self.folder.parent)
        for folder in (self.result, self.scratch):
            folder.mkdir(parents=True, exist_ok=True)
        if is_resumable:
            self._marker.write_text(self.folder.name, "utf-8")

    def discard(self) -> None:
        """Delete everything that this job has staged."""
        self._remove(self.folder)
        _remove_if_empty([self.folder.parent])

    def _is_marked(self) -> bool:
        return self._marker.exists() and self._marker.read_text("utf-8") == self.folder.name

    def _remove(self, folder: Path) -> None:
        # The marker goes first, so that no job resumes from half of the files.
        if not self.folder.parent.is_symlink() and (folder != self.folder or self._is_marked()):
            self.lease.require_held()
            self._marker.unlink(missing_ok=True)
        remove_tree(folder, self.lease.require_held)


def refuse_overlap(out: Path, protected: Sequence[Path]) -> None:
    """Raise `InputError` if `out` is one of the `protected` paths, contains one, or lies inside one."""
    identity = cache(_identity)

    def lineage(path: Path) -> list[object]:
        resolved = PurePosixPath(str(path)) if is_remote(path) else path.resolve()
        return [identity(ancestor) for ancestor in (resolved, *resolved.parents)]

    out_lineage = lineage(out)
    for path in protected:
        if out_lineage[0] in (input_lineage := lineage(path)) or input_lineage[0] in out_lineage:
            raise InputError(f"--out {out} overlaps {path}, which this job reads. Choose a folder apart from it.")


@contextmanager
def staged(
    out: Path,
    overwrite: bool,
    progress: Progress,
    fingerprint: str | None = None,
    submission: str | None = None,
    *,
    publishes: bool = True,
    amends: bool = False,
) -> Iterator[Staging]:
    """Lease `out`, yield a staging area inside it, and publish the staged result if the body succeeds.

    Until then, `out` keeps what it had. If the body fails, what it staged is deleted, unless the job has a
    `fingerprint` and the failure is a `ClusterError`, after which it can be resumed.

    Parameters
    ----------
    overwrite : bool
        Whether an earlier result, or a submitted job that is still waiting, may be replaced.
    fingerprint : str, optional
        A hash of the job's inputs and settings. What an earlier attempt with the same one staged is kept.
    submission : str, optional
        The ID of a job from `shoalwork submit`, which owns the lease across restarts.
    publishes : bool, default=True
        False for a body that only probes the folder. Nothing is published, and earlier staged work is kept.
    amends : bool, default=False
        Whether the files of the earlier result stay, unless the body writes them anew.

    Raises
    ------
    AlreadyPublished
        If `out` already holds the result of this `submission`.
    """
    created = [] if is_remote(out) else [folder for folder in (out, *out.parents) if not folder.exists()]
    with first_contact(f"write to {out}"):
        if not submission and out.exists():
            _require_writable_folder(out, overwrite)
            _require_no_waiting_job(out, overwrite)
            wait_until_closed(out)
    try:
        with on_interrupt(lambda: _remove_if_empty(created)), leased(out, progress, submission) as lease:
            finish_publishing(lease)
            if submission and read_record(out / SUMMARY).get("submission") == submission:
                raise AlreadyPublished
            _require_writable_folder(out, overwrite)
            staging = Staging(lease, fingerprint)
            with on_interrupt(lambda: _abandon(staging)):
                try:
                    staging.prepare(is_resumable=bool(fingerprint), clears_others=publishes)
                    yield staging
                    if publishes:
                        seal(lease, staging.result, amends)
                except BaseException as error:
                    if submission:
                        lease.last_status = {"state": "submitted"}
                    if not (fingerprint and isinstance(progress.stop_reason or error, ClusterError)):
                        with briefly(), suppress(ClusterError, OSError):
                            staging.discard()
                    raise
                finish_publishing(lease) if publishes else staging.discard()
    finally:
        _remove_if_empty(created)


def recover(out: Path) -> None:
    """Complete a publication that was cut short, so that `out` holds a whole result again."""
    with first_contact(f"open {out}"):
        is_cut_short = sealed_result(out) is not None
    if is_cut_short:
        with leased(out, Progress()) as lease:
            finish_publishing(lease)


def _identity(path: PurePath) -> object:
    """Return the device and inode of `path` if it has them, else `path`. On macOS, names may differ only in case."""
    with suppress(OSError):
        if isinstance(path, Path) and (stat := path.stat()).st_ino:
            return stat.st_dev, stat.st_ino
    return path


def _abandon(staging: Staging) -> None:
    """Clean up after an interrupt: finish publishing a sealed result, and delete the rest."""
    with briefly():
        finish_publishing(staging.lease)
        for _ in range(2):  # twice, as a task may have been writing
            staging.discard()


def _remove_if_empty(folders: list[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()


def _require_no_waiting_job(out: Path, overwrite: bool) -> None:
    if not overwrite and read_status(out).get("state") == "submitted":
        raise InputError(
            f"A submitted job is waiting to write to {out}. Add --overwrite to replace it, or choose another --out."
        )


def _require_writable_folder(out: Path, overwrite: bool) -> None:
    """Raise `InputError` unless `out` is empty, or holds a result that may be overwritten."""
    if out.is_file():
        raise InputError(f"--out {out} is a file. Name a new or empty folder.")
    names = sorted({path.name for path in out.iterdir()} - {STAGING, *LEASE_FILES, *_LEFT_BY_FILE_MANAGERS})
    if names and MANIFEST not in names and not sealed_result(out):
        raise InputError(
            f"{out} holds files that are not a Shoalwork result ({join_names(names, 3)}). Name a new or empty folder."
        )
    if names and not overwrite:
        raise InputError(f"{out} already holds a result. Add --overwrite to replace it, or choose another --out.")
    for name in listed_files(out):
        if is_behind_link(out, name):
            raise InputError(f"{out / name} lies behind a link, which --overwrite will not follow. Remove the link.")
