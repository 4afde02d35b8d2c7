"""The lease that gives one job at a time the right to write to a result folder.

The holder is whoever made the folder's newest claim. A claim is a numbered file that is created only if it is absent
and is never rewritten, and a job that takes over deletes the older ones. So a job holds the folder for as long as its
own claim is there, and one that has lost it cannot get it back.

A job may take over once the holder is dead. On a disk, a free file lock shows that. At a URL, the holder is dead once
its heartbeats in the status file have stopped for `EXPIRY_SECONDS` or, seen from its own machine, once a local file
lock is free.
"""

import json
import logging
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from shoalwork.engine.filesystem import create_file, is_remote
from shoalwork.engine.interrupts import on_interrupt
from shoalwork.engine.progress import DEFAULT_STAGE_NAME, Progress
from shoalwork.engine.retrying import OUTAGE_SECONDS, briefly, first_contact, retried
from shoalwork.errors import ClusterError, InputError, StorageError
from shoalwork.job.runtime.status_file import STATUS, STATUS_DRAFT, Record, read_record, read_status, write_status

_LOCK = ".shoalwork-lock"
_CLAIMS = ".shoalwork-claims"
LEASE_FILES = (_LOCK, _CLAIMS, STATUS, STATUS_DRAFT)
EXPIRY_SECONDS = OUTAGE_SECONDS
_HEARTBEAT_SECONDS = 1.0
_REMOTE_HEARTBEAT_SECONDS = 5.0  # Google Cloud Storage takes one write a second for each object

_log = logging.getLogger(__name__)


class LeaseLost(ClusterError):
    """Another job has taken the folder over."""


@dataclass
class Lease:
    """A job's exclusive hold on the result folder `out`. Get one from `leased` or `claimed`."""

    out: Path
    claim: Path
    """The numbered claim file. The lease is held for as long as that contains `token`."""
    token: str
    """Unique to this lease."""
    owner: str
    """The submission ID, which stays the same when a submitted job restarts on another worker, or else `token`."""
    last_status: Record | None = None
    """What `release` leaves in the status file. None removes the file."""

    def is_held(self) -> bool:
        return read_record(self.claim).get("token") == self.token

    def require_held(self) -> None:
        """Raise `LeaseLost` unless the lease is still held. Call it before each step that deletes or publishes."""
        if not self.is_held():
            raise LeaseLost(
                f"This job no longer holds {self.out}: another job took it over, or it was deleted. "
                "This one has stopped, and will change nothing there."
            )

    def report(self, **status: object) -> None:
        """Write `status` to the status file, or raise `LeaseLost`."""
        self.require_held()
        write_status(self.out, **{"token": self.token, "owner": self.owner} | status)

    @retried
    def release(self) -> None:
        """Write `last_status` and remove the claim, unless the lease is already lost."""
        if self.is_held():
            if self.last_status:
                with suppress(OSError):  # the disk may be full
                    self.report(**self.last_status)
            else:
                (self.out / STATUS).unlink(missing_ok=True)
            (self.out / STATUS_DRAFT).unlink(missing_ok=True)
            self.claim.unlink(missing_ok=True)
            with suppress(OSError):
                self.claim.parent.rmdir()


@contextmanager
def leased(out: Path, progress: Progress, owner: str | None = None) -> Iterator[Lease]:
    """Hold the lease on `out` during the body, while a heartbeat thread writes `progress` to the status file.

    Losing the lease stops the job, through `progress.stop_reason`. See `claimed` for `owner`.
    """
    done = threading.Event()

    def report() -> None:
        stage = "start" if progress.stage_name == DEFAULT_STAGE_NAME else progress.stage_name
        lease.report(state="running", stage=stage, share=progress.fraction_done)

    def send_heartbeats() -> None:
        while not done.wait(_REMOTE_HEARTBEAT_SECONDS if is_remote(out) else _HEARTBEAT_SECONDS):
            try:
                with briefly():
                    report()
            except LeaseLost as error:
                progress.stop_reason = error
                return
            except Exception as error:  # whatever the storage raises, the next beat may get through
                _log.info("A heartbeat failed: %s", error)

    progress.raise_if_stopped()
    with claimed(out, owner) as lease:
        report()
        (heartbeat_thread := threading.Thread(target=send_heartbeats, name="shoalwork-heartbeat", daemon=True)).start()
        try:
            yield lease
        finally:
            done.set()
            heartbeat_thread.join()


@contextmanager
def claimed(out: Path, owner: str | None = None) -> Iterator[Lease]:
    """Hold the lease on `out` without a heartbeat, so only for a moment.

    It raises `InputError` if a live job holds the folder. An earlier attempt with the same `owner` does not count: at a
    URL it is displaced, and on a disk it is waited for.
    """
    token = uuid.uuid4().hex
    with ExitStack() as stack:
        with first_contact(f"write to {out}"):
            out.mkdir(parents=True, exist_ok=True)
            lock_file = _lock_file_for(out, token)
            stack.enter_context(_locked(lock_file, out, owner))
            lease = _make_claim(out, token, owner or token)
        _log.info("Holding %s", lease.claim)
        try:
            with on_interrupt(lambda: _release_on_interrupt(lease, lock_file)):
                yield lease
        except BaseException as error:
            is_lost = False
            with briefly(), suppress(ClusterError, OSError):
                is_lost = not lease.is_held()
                lease.release()
            if is_lost and isinstance(error, Exception):  # such as a staged file that its successor has removed
                lease.require_held()
            raise
        with suppress(StorageError):  # the work is done, and the claim will expire
            lease.release()


def is_alive(out: Path) -> bool:
    """Return whether a job holds `out` and, as far as one can tell, still runs."""
    if is_remote(out):
        return any(_is_fresh(out, record) for record in _liveness_records(out, _read_claims(out)))
    return _is_locked(out / _LOCK)


def _make_claim(out: Path, token: str, owner: str) -> Lease:
    """Create the next numbered claim and delete the older ones, or raise if another job is alive or came first."""
    earlier = _read_claims(out)
    if is_remote(out) and any(
        record["owner"] != owner and _is_fresh(out, record) for record in _liveness_records(out, earlier)
    ):
        raise _folder_busy_error(out)
    lease = Lease(out, out / _CLAIMS / str(number := max(earlier, default=0) + 1), token, owner)
    lease.claim.parent.mkdir(exist_ok=True)
    create_file(lease.claim, json.dumps({"token": token, "owner": owner, "time": time.time()}))
    others = _read_claims(out)
    if others.pop(number, {}).get("token") != token:
        raise _folder_busy_error(out)
    if any(earlier.get(other) != claim for other, claim in others.items()):  # it came after our first look
        lease.claim.unlink()
        raise _folder_busy_error(out)
    for other, claim in others.items():
        (out / _CLAIMS / str(other)).unlink(missing_ok=True)
        if is_remote(out) and claim and not _is_locked(lock_file := _lock_file_for(out, claim["token"])):
            lock_file.unlink(missing_ok=True)
    return lease


def _read_claims(out: Path) -> dict[int, Record]:
    folder = out / _CLAIMS
    if folder.is_symlink():
        folder.unlink()
    paths = folder.iterdir() if is_remote(out) or folder.exists() else ()
    return {int(path.name): read_record(path) for path in paths if path.name.isdecimal()}


def _liveness_records(out: Path, claims: dict[int, Record]) -> list[Record]:
    """Return the timestamped records that may show a live holder: the claims, and the status if it is running."""
    status = read_status(out)
    return [*filter(None, claims.values()), *[status] * (status.get("state") == "running")]


def _is_fresh(out: Path, record: Record) -> bool:
    """Return whether `record` has not expired, and its writer is not known to have ended."""
    lock_file = _lock_file_for(out, record.get("token", ""))
    has_ended = lock_file.exists() and not _is_locked(lock_file)
    return not has_ended and time.time() - record["time"] < EXPIRY_SECONDS


def _lock_file_for(out: Path, token: str) -> Path:
    """Return the file that a job keeps locked while its process lives: in `out`, or a temporary one for a URL."""
    return Path(tempfile.gettempdir(), f"shoalwork-{Path(token).name}.lock") if is_remote(out) else out / _LOCK


def _is_locked(path: Path) -> bool:
    try:
        with FileLock(path, timeout=0) if path.exists() else nullcontext():
            return False
    except Timeout, PermissionError:  # another user's lock cannot be tried
        return True


@contextmanager
def _locked(path: Path, out: Path, owner: str | None) -> Iterator[None]:
    lock = FileLock(path)
    while not lock.is_locked:
        try:
            lock.acquire(timeout=0.2)  # `status` holds it for a moment
        except Timeout:
            # A submitted job waits for its earlier attempt, on a worker that is shutting down.
            if owner is None or read_status(out).get("owner", owner) != owner:
                raise _folder_busy_error(out) from None
    inode = path.stat().st_ino
    try:
        yield
    finally:
        try:
            if path.exists() and path.stat().st_ino == inode:  # or else the folder was deleted and made anew
                path.unlink()
        except PermissionError:  # Windows removes no open file
            lock.release()
            with suppress(OSError):
                path.unlink()
        finally:
            lock.release()


def _release_on_interrupt(lease: Lease, lock_file: Path) -> None:
    with briefly():
        if lease.is_held():
            lease.last_status = None
            lease.release()
            lock_file.unlink(missing_ok=True)


def _folder_busy_error(out: Path) -> InputError:
    wait = f"Wait for it (a dead one's hold ends after {EXPIRY_SECONDS:.0f} s)" if is_remote(out) else "Wait for it"
    return InputError(f"Another job is writing to {out}. {wait}, or choose another --out.")
