"""Local paths and fsspec URLs behind the interface of `Path`, so that one piece of code writes to both."""

import errno
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any, cast

from shoalwork.engine.interrupts import on_interrupt
from shoalwork.engine.retrying import first_contact, http_status, retried
from shoalwork.errors import InputError, without_credentials

_EXTRAS = {"s3": "s3", "s3a": "s3", "http": "http", "https": "http"}


@dataclass(frozen=True)
class RemotePath:
    """A path on an fsspec file system, with the part of `pathlib.Path` that a job uses.

    Reads bypass fsspec's listing cache, and every request but those of `open` is retried through an outage.
    """

    filesystem: Any
    path: str

    def __truediv__(self, name: object) -> RemotePath:
        return RemotePath(self.filesystem, f"{self.path}/{name}")

    def __str__(self) -> str:
        return without_credentials(self.filesystem.unstrip_protocol(self.path))

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name

    @property
    def parent(self) -> RemotePath:
        return RemotePath(self.filesystem, self.path.rpartition("/")[0])

    def open(self, mode: str = "r", **options: Any) -> Any:
        return self._uncached_filesystem().open(self.path, mode, **options)

    @retried
    def read_bytes(self) -> bytes:
        return bytes(self._uncached_filesystem().cat_file(self.path))

    def read_text(self, encoding: str) -> str:
        return self.read_bytes().decode(encoding)

    @retried
    def write_text(self, text: str, encoding: str, errors: str = "strict") -> None:
        self.filesystem.pipe_file(self.path, text.encode(encoding, errors))

    @retried
    def create(self, text: str) -> None:
        """Write the file unless it exists. That is atomic on S3, Google Cloud Storage and Azure."""
        try:
            self._uncached_filesystem().pipe_file(self.path, text.encode(), mode="create")
        except FileExistsError:
            return
        except OSError as error:
            if error.errno != errno.ENOSYS and http_status(error.__cause__) not in (400, 412, 501):
                raise
            if not self.exists():  # this store has no conditional writes
                self.write_text(text, "utf-8")

    @retried
    def _file_type(self) -> str | None:
        # Unlike fsspec's `exists`, this does not take a failed request for an absent file.
        try:
            return str(self._uncached_filesystem().info(self.path)["type"])
        except FileNotFoundError:
            return None

    def exists(self) -> bool:
        return self._file_type() is not None

    def is_file(self) -> bool:
        return self._file_type() == "file"

    def is_dir(self) -> bool:
        return self._file_type() == "directory"

    def is_symlink(self) -> bool:
        return False

    @retried
    def iterdir(self) -> list[RemotePath]:
        try:
            paths = [path.rstrip("/") for path in self._uncached_filesystem().ls(self.path, detail=False)]
        except FileNotFoundError:
            return []
        return [RemotePath(self.filesystem, path) for path in paths if path != self.path]

    @retried
    def mkdir(self, **_options: bool) -> None:
        # An object store, whose paths start with a bucket, has no folders. It would make the bucket, mistyped or not.
        if self.path.startswith("/"):
            self.filesystem.makedirs(self.path, exist_ok=True)

    def rmdir(self) -> None:
        """Do nothing, as object stores have no empty folders to remove."""

    @retried
    def unlink(self, missing_ok: bool = True) -> None:
        with suppress(FileNotFoundError):
            self.filesystem.rm_file(self.path)

    @retried
    def replace(self, target: RemotePath) -> None:
        """Move the file to `target`. Unlike a local rename, this is not atomic."""
        try:
            self._uncached_filesystem().cp_file(
                self.path, target.path
            )  # `mv` would take brackets in the path for a glob
        except NotImplementedError:
            self.filesystem.mv(self.path, target.path)
        self.unlink()

    def _uncached_filesystem(self) -> Any:
        self.filesystem.invalidate_cache()
        return self.filesystem


def as_path(path_or_url: str) -> Path:
    """Return an absolute `Path` for a local path or `file://` URL, and a `RemotePath` typed as one for other URLs."""
    if "://" not in path_or_url or path_or_url.startswith("file://"):
        return Path(filesystem_of(path_or_url)[1] if "://" in path_or_url else path_or_url).expanduser().resolve()
    with first_contact(f"open {without_credentials(path_or_url)}"):
        filesystem, path = filesystem_of(path_or_url)
    return cast(Path, RemotePath(filesystem, path.rstrip("/")))


def filesystem_of(url: str) -> tuple[Any, str]:
    """Return the fsspec file system of `url`, and the path within it."""
    import fsspec

    try:
        filesystem, path = fsspec.url_to_fs(url)
    except ImportError:
        if not (extra := _EXTRAS.get(scheme := url.partition("://")[0])):
            raise
        raise InputError(f"{scheme}:// needs the {extra} extra. Install it with: pip install '.[{extra}]'") from None
    return filesystem, path


def is_remote(path: Path) -> RemotePath | None:
    """Return `path` typed as a `RemotePath` if it is one, and otherwise None."""
    return cast(RemotePath, path) if isinstance(cast(object, path), RemotePath) else None


@retried
def files_under(folder: Path) -> list[str]:
    """Return the sorted, relative POSIX paths of all files under `folder`, at any depth."""
    if remote := is_remote(folder):
        return sorted(path[len(remote.path) + 1 :] for path in remote._uncached_filesystem().find(remote.path))
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def create_file(path: Path, text: str) -> None:
    """Write `path` unless it exists. Reading it back tells which of several writers came first."""
    if remote := is_remote(path):
        remote.create(text)
    else:
        with suppress(FileExistsError), path.open("x", encoding="utf-8") as file:
            file.write(text)


def remove_tree(folder: Path, before_each_step: Callable[[], None]) -> None:
    """Delete `folder` with its contents, or only the link if it is a symbolic link.

    `before_each_step` is called first, and again before each remote file is deleted. It may raise to stop the removal.
    """
    before_each_step()
    if is_remote(folder):
        for name in files_under(folder):
            before_each_step()
            (folder / name).unlink()
    elif folder.is_symlink():
        folder.unlink()
    else:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def local_scratch(scratch: Path | None) -> Iterator[Path]:
    """Yield a temporary local folder. It is inside `scratch` if that is local, as the system's may be small."""
    folder = TemporaryDirectory(
        prefix="shoalwork-", dir=None if scratch and is_remote(scratch) else scratch, ignore_cleanup_errors=True
    )
    with folder, on_interrupt(folder.cleanup):
        yield Path(folder.name)
