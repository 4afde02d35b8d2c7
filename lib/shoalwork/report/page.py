"""The report: one HTML page that needs no other file and no network."""

import json
from typing import Any

from markupsafe import Markup

from shoalwork.algorithms.metrics.distance import Metric
from shoalwork.report.advice import Advice
from shoalwork.report.details import Details
from shoalwork.report.figures import FIGURES
from shoalwork.report.findings import findings
from shoalwork.report.templates import render
from shoalwork.report.text import headline

_MAX_SETTING_CHARACTERS = 200_000


def report_page(summary: dict[str, Any], details: Details, advice: Advice) -> str:
    """Return the HTML of the report, with each figure that `details` has the arrays for as inline SVG."""
    figures = [
        (spec, Markup(spec.picture(summary, details)._repr_svg_()))
        for spec in FIGURES.values()
        if spec.required_detail in details
    ]
    return render(
        "shoalwork.report",
        "page.html",
        summary=summary,
        headline=headline(summary),
        findings=list(findings(summary, advice)),
        unit=Metric.named(summary["settings"]["metric"]).unit,
        figures=figures,
        job_file=job_file(summary["settings"]),
    )


def job_file(settings: dict[str, Any], out_suffix: str = "-again") -> str:
    """Return a TOML job file that repeats the run, with a suffix added to the name of its output folder."""
    given = {name: value for name, value in settings.items() if value is not None and value is not False}
    given |= {"out": settings["out"].rstrip("/") + out_suffix, "keep": settings["keep"] or ["none"]}
    lines = {name: f"{name} = {_to_toml(value)}" for name, value in given.items()}
    return "\n".join(
        line if len(line) < _MAX_SETTING_CHARACTERS else f"# {name} is too long to show: copy it from summary.json"
        for name, line in lines.items()
    )


def _to_toml(value: Any) -> str:
    if isinstance(value, str) and "\n" in value and value.replace("\n", "").isprintable() and "'''" not in value:
        return f"'''\n{value}'''"
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{_to_toml(name)} = {_to_toml(item)}' for name, item in value.items())} }}"
    return json.dumps(value, ensure_ascii=False)  # JSON's strings, numbers and lists are TOML's too
