"""The result folder: a run is staged inside it and published whole."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from shoalwork.engine.interrupts import on_interrupt
from shoalwork.engine.places import files_under, remote, remove_tree
from shoalwork.engine.progress import Progress
from shoalwork.errors import ClusterError, InputError, listing
from shoalwork.job.lease import LOCK, STATUS, leased

SUMMARY = "summary.json"
DETAILS = "details.npz"
INDEX = "index.parquet"
_MANIFEST = ".shoalwork-manifest.json"
_STAGING = ".shoalwork-staging"
_WORKING_FILES = (_STAGING, LOCK, STATUS, f"{STATUS}.draft")


class Staging:
    def __init__(self, out: Path) -> None:
        self.out = out
        self.result = out / _STAGING / "result"
        """What is put here gets published."""
        self.scratch = out / _STAGING / "scratch"


def refuse_overlap(out: Path, protected: Sequence[Path]) -> None:
    for path in protected:
        ours, theirs = (PurePosixPath(str(own if remote(own) else own.resolve().as_posix())) for own in (out, path))
        if ours.is_relative_to(theirs) or theirs.is_relative_to(ours):
            raise InputError(f"--out {out} overlaps {path}, which this job reads. Choose a folder apart from it.")


@contextmanager
def staged(
    out: Path,
    overwrite: bool,
    progress: Progress,
    fingerprint: str | None = None,
    owner: str | None = None,
    *,
    publishes: bool = True,
) -> Iterator[Staging]:
    """Give the body a place to write, and publish that if it finishes. Until then `out` keeps what it had.

    What an earlier attempt staged is kept if it has the same `fingerprint`, or if the body only looks.
    """
    created = [] if remote(out) else [folder for folder in (out, *out.parents) if not folder.exists()]
    if out.exists():
        _check_claim(out, overwrite)
    staging, marker = Staging(out), out / _STAGING / "fingerprint"
    try:
        with leased(out, progress, owner), on_interrupt(lambda: _abandon(out, created)):
            _finish_publishing(out)
            _check_claim(out, overwrite)
            earlier = marker.read_text("utf-8") if marker.exists() and not marker.parent.is_symlink() else None
            if earlier is None or (publishes and earlier != fingerprint):
                remove_tree(out / _STAGING)
            try:
                for folder in (staging.result, staging.scratch):
                    folder.mkdir(parents=True, exist_ok=True)
                if fingerprint:
                    marker.write_text(fingerprint, "utf-8")
                yield staging
                if publishes:
                    _seal(out, staging.result)
            except BaseException as error:
                if not (isinstance(error, ClusterError) and fingerprint) and (publishes or earlier is None):
                    remove_tree(out / _STAGING)
                raise
            _finish_publishing(out)
            if earlier is None:
                remove_tree(out / _STAGING)
    finally:
        _remove_if_empty(created)


def recover(out: Path) -> None:
    """Complete a publication that was cut short, so that `out` holds a whole result again."""
    if (Staging(out).result / _MANIFEST).exists():
        with leased(out, Progress()):
            _finish_publishing(out)


def _abandon(out: Path, created: list[Path]) -> None:
    _finish_publishing(out)
    for name in _WORKING_FILES * 2:  # twice, as a task may have been writing
        remove_tree(out / name) if name == _STAGING else (out / name).unlink(missing_ok=True)
    _remove_if_empty(created)


def _remove_if_empty(folders: list[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()


def _check_claim(out: Path, overwrite: bool) -> None:
    if out.is_file():
        raise InputError(f"--out {out} is a file. Name a new or empty folder.")
    names = sorted(path.name for path in out.iterdir() if path.name not in _WORKING_FILES)
    if names and _MANIFEST not in names and not (Staging(out).result / _MANIFEST).exists():
        raise InputError(
            f"{out} holds files that are not a Shoalwork result ({listing(names, 3)}). Name a new or empty folder."
        )
    if names and not overwrite:
        raise InputError(f"{out} already holds a result. Add --overwrite to replace it, or choose another --out.")
    for name in _listed(out):
        if _behind_link(out, name):
            raise InputError(f"{out / name} lies behind a link, which --overwrite will not follow. Remove the link.")


def _listed(folder: Path) -> list[str]:
    """The files that a run wrote, which are the only ones that a later run may remove."""
    manifest = folder / _MANIFEST
    try:
        names = json.loads(manifest.read_text("utf-8"))["files"] if manifest.exists() else []
        if all(
            not (path := PurePosixPath(name)).is_absolute() and path.parts and ".." not in path.parts for name in names
        ):
            return list(names)
    except (ValueError, KeyError, TypeError):
        pass
    raise InputError(f"{manifest} is damaged, so the files there cannot be told from yours. Choose another --out.")


def _behind_link(out: Path, name: str) -> bool:
    return any((out / parent).is_symlink() for parent in PurePosixPath(name).parents[:-1])


def _seal(out: Path, result: Path) -> None:
    """Mark the staged result as whole. From here on, publishing can be repeated until it is done."""
    names = files_under(result)
    ours = set(_listed(out))
    for name in names:
        if _behind_link(out, name) or (name not in ours and ((out / name).exists() or (out / name).is_symlink())):
            raise InputError(f"{out / name} is in the way, and Shoalwork did not write it. Move it and run again.")
    draft = result.parent / _MANIFEST
    draft.write_text(json.dumps({"files": names}, indent=1), "utf-8")
    draft.replace(result / _MANIFEST)


def _finish_publishing(out: Path) -> None:
    result = Staging(out).result
    if (out / _STAGING).is_symlink() or not (result / _MANIFEST).exists():
        return
    new = _listed(result)
    if (result / SUMMARY).exists():
        (out / SUMMARY).unlink(missing_ok=True)
    for name in set(_listed(out)) - set(new):
        if not _behind_link(out, name):
            (out / name).unlink(missing_ok=True)
            for parent in PurePosixPath(name).parents[:-1]:
                with suppress(OSError):
                    (out / parent).rmdir()
    for name in (*sorted(new, key=lambda name: name == SUMMARY), _MANIFEST):
        if (result / name).exists() and not _behind_link(out, name):
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            (result / name).replace(out / name)
    remove_tree(out / _STAGING)
