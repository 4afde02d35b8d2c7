"""Moving a staged result into its folder, in steps that can be repeated until all are done."""

import json
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from shoalwork.engine.filesystem import files_under, is_remote, remove_tree
from shoalwork.engine.retrying import retried
from shoalwork.errors import InputError
from shoalwork.job.runtime.lease import Lease

SUMMARY = "summary.json"
MANIFEST = ".shoalwork-manifest.json"
STAGING = ".shoalwork-staging"
MARKER = "resumable"
"""The file in the staging folder that names the attempt which a job may resume."""


def save_summary(folder: Path, summary: dict[str, Any]) -> None:
    """Write the file that marks a staged result as whole, once it is published."""
    (folder / SUMMARY).write_text(json.dumps(summary, indent=1, allow_nan=False), "utf-8")


def seal(lease: Lease, result: Path, amends: bool = False) -> None:
    """Commit the staged `result` by writing its manifest, after checking that no file of the user's is in the way.

    From here on, any holder of the lease will finish publishing it. If it `amends` the earlier result, that
    keeps its other files.
    """
    out, names = lease.out, files_under(result)
    published = set(listed_files(out))
    for name in names:
        if is_behind_link(out, name) or (
            name not in published and ((out / name).exists() or (out / name).is_symlink())
        ):
            raise InputError(f"{out / name} is in the way, and Shoalwork did not write it. Move it and run again.")
    wait_until_closed(out)
    draft = result.parent / MANIFEST
    draft.write_text(json.dumps({"files": sorted({*names, *published}) if amends else names}, indent=1), "utf-8")
    lease.require_held()
    draft.replace(result / MANIFEST)


@retried
def wait_until_closed(out: Path) -> None:
    """Wait until no other program has a file of the earlier result open.

    Windows cannot replace a file that a program such as Excel has open, nor even rename it to its own name, which is
    the test here.
    """
    for name in () if is_remote(out) else listed_files(out):
        with suppress(FileNotFoundError):
            (out / name).rename(out / name)


def sealed_result(out: Path) -> Path | None:
    """Return the staged folder that is sealed but not yet fully published, if there is one."""
    root = out / STAGING
    if root.is_symlink() or not root.is_dir():
        return None
    results = (folder / "result" for folder in (root, *root.iterdir()) if not folder.is_symlink())
    return next((result for result in results if (result / MANIFEST).exists()), None)


@retried
def finish_publishing(lease: Lease) -> None:
    """Move the sealed result, if there is one, into the result folder in place of the earlier one.

    It is safe to repeat after a crash. The old summary is removed first and the new one arrives after the other result
    files, so a folder that has a summary holds a whole result.
    """
    if not (result := sealed_result(out := lease.out)):
        return
    new_files, staged = listed_files(result), set(files_under(result))
    for path in (out / STAGING / MARKER, *[out / SUMMARY] * (SUMMARY in staged)):
        lease.require_held()
        path.unlink(missing_ok=True)
    for name in set(listed_files(out)) - set(new_files):
        if not is_behind_link(out, name):
            lease.require_held()
            (out / name).unlink(missing_ok=True)
            for parent in PurePosixPath(name).parents[:-1]:
                with suppress(OSError):
                    (out / parent).rmdir()
    for name in (*sorted(new_files, key=lambda name: name == SUMMARY), MANIFEST):
        if name in staged and not is_behind_link(out, name):
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            lease.require_held()
            (result / name).replace(out / name)
    remove_tree(out / STAGING, lease.require_held)


def listed_files(folder: Path) -> list[str]:
    """Return the files in the manifest of `folder`: those that a run wrote, and that alone a later run may remove."""
    manifest = folder / MANIFEST
    try:
        names = json.loads(manifest.read_text("utf-8"))["files"] if manifest.exists() else []
        if all(map(_is_inside, names)):
            return list(names)
    except ValueError, KeyError, TypeError:
        pass
    raise InputError(f"{manifest} is damaged, so the files there cannot be told from yours. Choose another --out.")


def is_behind_link(out: Path, name: str) -> bool:
    """Return whether a folder between `out` and its file `name` is a symbolic link."""
    return any((out / parent).is_symlink() for parent in PurePosixPath(name).parents[:-1])


def _is_inside(name: str) -> bool:
    path = Path(name)  # of this system's kind, so that drives and backslashes count on Windows
    return bool(path.parts) and not path.anchor and ".." not in path.parts
