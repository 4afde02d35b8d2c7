"""Files on a web server."""

import uuid
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from fsspec.asyn import sync
from fsspec.implementations.http import HTTPFileSystem

from shoalwork.engine.filesystem import local_scratch
from shoalwork.engine.retrying import http_status, retried


def web_filesystem(url: str) -> Any:
    """Return a file system for `url`, which may be a glob: one that downloads whole files if ranges are not served."""
    filesystem = WebFileSystem()
    for example in [url] if filesystem.exists(url) else filesystem.glob(url)[:1]:
        if not sync(filesystem.loop, filesystem.serves_ranges, example):
            return DownloadingFileSystem()
    return filesystem


class WebFileSystem(HTTPFileSystem):  # type: ignore[misc]
    """An HTTP file system that takes only 404 and 410 for an absent file. fsspec's takes any error, such as a 503."""

    async def _info(self, url: str, **options: Any) -> Any:
        try:
            return await super()._info(url, **options)
        except FileNotFoundError as error:
            if error.__cause__ is None or (status := http_status(error.__cause__)) in (404, 410):
                raise
            reason = f"the server answered with status {status}" if status else str(error.__cause__)
            raise OSError(reason) from error.__cause__

    async def _exists(self, path: str, **_options: Any) -> bool:
        try:
            await self._info(path)
        except FileNotFoundError:
            return False
        return True

    async def serves_ranges(self, url: str) -> bool:
        """Whether the server answers range requests for `url`, and tells its size."""
        session = await self.set_session()
        async with session.get(self.encode_url(url), headers={"Range": "bytes=0-0"}) as response:
            if response.status != 416:  # as for an empty file
                response.raise_for_status()
            return bool(response.status == 206 and (await self._info(url))["size"])


class DownloadingFileSystem(WebFileSystem):
    """A file system for a server that sends only whole files.

    Each is fetched once, to a folder that lasts as long as this object.
    """

    cachable = False
    downloads_whole = True

    def __init__(self) -> None:
        super().__init__()
        self._lifetime = ExitStack()
        self._folder = self._lifetime.enter_context(local_scratch(None))
        self._copies: dict[str, Path] = {}

    @retried
    def _open(self, path: str, **_options: Any) -> Any:
        if path not in self._copies:
            self.get_file(path, str(copy := self._folder / uuid.uuid4().hex))
            self._copies[path] = copy
        return self._copies[path].open("rb")
