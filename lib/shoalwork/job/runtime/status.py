"""`status`: where a job stands."""

import time
from typing import Any

from shoalwork.engine.filesystem import as_path
from shoalwork.engine.retrying import first_contact
from shoalwork.errors import InputError, without_credentials
from shoalwork.job.result import Result
from shoalwork.job.runtime.lease import is_alive
from shoalwork.job.runtime.publishing import SUMMARY
from shoalwork.job.runtime.status_file import read_status
from shoalwork.report.text import printable, result_text


def finished_document(result: Result) -> dict[str, Any]:
    """Return what `--json` prints for a finished job."""
    return {"state": "finished", "path": without_credentials(str(result.path)), **result.summary}


def status_of(folder: str, verbose: bool = False) -> tuple[str, dict[str, Any]]:
    """Describe the job in `folder`, as text and as the document of `--json`."""
    out = as_path(folder)
    with first_contact(f"open {out}"):
        status, has_result = read_status(out), (out / SUMMARY).exists()
    if not status and not has_result:
        raise InputError(f"There is no job at {out}. Name the --out folder of one.")
    if not status:
        return f"finished\n\n{result_text((result := Result(out)).summary)}", finished_document(result)
    seconds_ago, state = max(time.time() - status["time"], 0), status["state"]
    ago, details = f"{seconds_ago:,.0f} s ago", list[str]()
    if state == "submitted":
        text = f"handed to the cluster {ago}, and waiting for a free worker."
    elif state == "failed":
        text, details = status["error"], status.get("details", "").splitlines() if verbose else []
    else:
        state, where = "running" if is_alive(out) else "dead", f"stage {status['stage']} on {status['host']}"
        text = (
            f"{where}, {status['share']:.0%} through a pass, last heard {ago}."
            if state == "running"
            else f"it stopped in {where}, {ago}. Run or submit the same job to resume it."
        )
    document = {"state": state, "seconds_ago": round(seconds_ago, 1), "has_earlier_result": has_result}
    document |= {key: without_credentials(status[key]) for key in ("error", "stage", "host") if key in status}
    lines = [f"{state}: {text}{' An earlier result is still there.' * has_result}", *details]
    return "\n".join(map(printable, lines)), document
