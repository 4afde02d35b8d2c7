"""The file in a job's folder that records its state, stage and latest heartbeat."""

import json
import socket
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from shoalwork.engine.filesystem import is_remote
from shoalwork.errors import without_credentials

STATUS = ".shoalwork-status.json"
STATUS_DRAFT = f"{STATUS}.draft"
Record = dict[str, Any]


def read_record(path: Path) -> Record:
    """Read a JSON object from `path`, or return an empty one if the file is absent or incomplete."""
    try:
        return dict(json.loads(path.read_text("utf-8")))
    except FileNotFoundError, NotADirectoryError, ValueError, TypeError:
        return {}


def read_status(out: Path) -> Record:
    """Return the status record in the result folder `out`, which is empty if there is none."""
    return read_record(out / STATUS)


def write_status(out: Path, **status: Any) -> None:
    """Replace the status file with `status`, stripped of credentials and stamped with the host and the time."""
    safe = {name: without_credentials(value) if isinstance(value, str) else value for name, value in status.items()}
    text = json.dumps(safe | {"host": socket.gethostname(), "time": time.time()})
    if is_remote(out):
        (out / STATUS).write_text(text, "utf-8")
    else:  # by way of a draft, so that no reader sees half of it
        (draft := out / STATUS_DRAFT).unlink(missing_ok=True)
        draft.write_text(text, "utf-8")
        with suppress(PermissionError):  # on Windows, while a reader has it open
            draft.replace(out / STATUS)
