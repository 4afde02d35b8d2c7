"""The report stage: write `report.html`."""

from typing import Any

from shoalwork.job.config.settings import MACHINE_OPTIONS, Settings
from shoalwork.job.stages.context import Job
from shoalwork.report.data import ReportData
from shoalwork.report.details import Details


def report(job: Job[Settings], summary: dict[str, Any], details: Details, data: ReportData) -> None:
    """Write the page. This adds the largest clusters' rules and typical rows to `summary`."""
    with job.progress.stage("report"):
        # Matplotlib is slow to import, and a job with --no-report has no use for it.
        from shoalwork.report.findings import cautions
        from shoalwork.report.page import report_page
        from shoalwork.report.portraits import add_portraits

        advice = job.settings.clusterer.advice
        add_portraits(summary["clusters"], data, data.categorical, data.kept)
        repeatable = {name: value for name, value in summary["settings"].items() if name not in MACHINE_OPTIONS}
        page_summary = summary | {"seconds": job.progress.seconds, "settings": repeatable}
        page = report_page(page_summary, details, list(cautions(summary, data, advice)), advice)
        (job.staging.result / "report.html").write_text(page, "utf-8", errors="replace")
