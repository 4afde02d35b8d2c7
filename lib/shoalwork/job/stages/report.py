"""The report stage: write `report.html`."""

from pathlib import Path
from typing import Any

from shoalwork.job.config.settings import MACHINE_OPTIONS, Settings
from shoalwork.job.methods import CLUSTERERS
from shoalwork.job.stages.context import Job
from shoalwork.report.data import ReportData
from shoalwork.report.details import Details

REPORT = "report.html"


def report(job: Job[Settings], summary: dict[str, Any], details: Details, data: ReportData) -> None:
    """Write the page. This adds its cautions, and the largest clusters' rules and typical rows, to `summary`."""
    with job.progress.stage("report"):
        # Matplotlib is slow to import, and a job with --no-report has no use for it.
        from shoalwork.report.findings import cautions
        from shoalwork.report.portraits import add_portraits

        add_portraits(summary["clusters"], data, data.categorical, data.kept)
        summary["cautions"] = list(cautions(summary, data, job.settings.clusterer.advice))
        write_page(job.staging.result, summary | {"seconds": job.progress.seconds}, details)


def write_page(folder: Path, summary: dict[str, Any], details: Details) -> None:
    """Write the page from what a result keeps."""
    from shoalwork.report.page import report_page

    repeatable = {name: value for name, value in summary["settings"].items() if name not in MACHINE_OPTIONS}
    page = report_page(summary | {"settings": repeatable}, details, CLUSTERERS[repeatable["algorithm"]].advice)
    (folder / REPORT).write_text(page, "utf-8", errors="replace")
