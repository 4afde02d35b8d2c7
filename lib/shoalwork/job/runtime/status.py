"""`status`: where a job stands."""

import time

from shoalwork.engine.filesystem import as_path
from shoalwork.engine.retrying import first_contact
from shoalwork.errors import InputError
from shoalwork.job.result import Result
from shoalwork.job.runtime.lease import is_alive
from shoalwork.job.runtime.publishing import SUMMARY
from shoalwork.job.runtime.status_file import read_status
from shoalwork.report.text import printable, result_text


def status_of(folder: str, verbose: bool = False) -> tuple[str, bool]:
    """Return the text that describes the job in `folder`, and False if it has failed or died, else True."""
    out = as_path(folder)
    with first_contact(f"open {out}"):
        status, has_result = read_status(out), (out / SUMMARY).exists()
    if not status and not has_result:
        raise InputError(f"There is no job at {out}. Name the --out folder of one.")
    if not status:
        return f"finished\n\n{result_text(Result(out).summary)}", True
    ago, earlier_result_note = (
        f"{max(time.time() - status['time'], 0):,.0f} s ago",
        " An earlier result is still there." * has_result,
    )
    if status["state"] == "submitted":
        return f"submitted: handed to the cluster {ago}, and waiting for a free worker.{earlier_result_note}", True
    if status["state"] == "failed":
        details = status.get("details", "").splitlines() if verbose else []
        return "\n".join(map(printable, [f"failed: {status['error']}{earlier_result_note}", *details])), False
    where = f"stage {status['stage']} on {status['host']}"
    if is_alive(out):
        return printable(
            f"running: {where}, {status['share']:.0%} through a pass, last heard {ago}.{earlier_result_note}"
        ), True
    return printable(
        f"dead: it stopped in {where}, {ago}. Run or submit the same job to resume it.{earlier_result_note}"
    ), False
