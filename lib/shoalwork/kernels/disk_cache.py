"""A disk cache of compiled kernels, one file each. Every file has a checksum, so no process needs a lock."""

import hashlib
import os
import pickle
import sys
from functools import cache
from pathlib import Path
from typing import Any

_DIGEST_BYTES = hashlib.sha256().digest_size
# Read on import, so that an upgrade under a running process cannot file old code as new.
_SOURCE_HASH = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py"))))


def entry_path(kernel: str, signature: object, cpu: object) -> Path:
    """Return the file for one kernel and signature, on this CPU and these versions of Python and the libraries."""
    import llvmlite
    import numba
    import numpy as np

    versions = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__, np.__version__
    key = hashlib.sha256(repr((kernel, signature, cpu, versions)).encode())
    return _folder() / f"{kernel.rpartition('.')[2]}-{key.hexdigest()[:24]}"


def is_first_to_claim(work: str) -> bool:
    """Return True to only one caller for each `work` and cache, and to none if the cache cannot be written."""
    try:
        (_folder() / f"{work}-{sys.implementation.cache_tag}").mkdir(parents=True)
    except OSError, RuntimeError:  # the second is for a user without a home
        return False
    return True


def read(path: Path) -> Any:
    """Unpickle a cache file. Raise ValueError if its checksum does not match."""
    stored = path.read_bytes()
    if stored[:_DIGEST_BYTES] != _digest(path, content := stored[_DIGEST_BYTES:]):
        raise ValueError(f"{path} is damaged, or still being written.")
    return pickle.loads(content)


def write(path: Path, value: Any) -> None:
    """Pickle `value` to a cache file, after a checksum of the file's name and content."""
    content = pickle.dumps(value)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(_digest(path, content) + content)


def _digest(path: Path, content: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + content).digest()


@cache
def _folder() -> Path:
    root = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(root, "shoalwork", _SOURCE_HASH.hexdigest()[:16])
