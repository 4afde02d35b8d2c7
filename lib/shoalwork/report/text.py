"""A result as plain text, for the terminal and for `repr`."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from shoalwork.errors import count_with_noun

NOISE_COLOUR = "#b4bcc4"
COLOURS = (
    *("#3b73b9", "#e8851c", "#3c9a5f", "#d1454b", "#8a63bf", "#1fa3ab", "#d65fa6", "#8c6642", "#97a018", "#28437a"),
    *("#e0b410", "#136b50", "#8e2446", "#62a8e5", "#f0806c", "#5b3a94", "#76bd4a", "#a8480f", "#b691dc", "#4d6670"),
)
_MOST_LINES = 60
_NAMES = {
    "weekday": ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"),
    "month": ("Dec", "Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov"),
}


def printable(text: str) -> str:
    """Show control characters in users' text instead of letting a terminal obey them."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def inert(text: str) -> str:
    """Users' text for a CSV cell, where a spreadsheet would otherwise run it as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r")) else text


def number(value: float) -> str:
    return in_full(round(value)) if 999.5 <= abs(value) < 1e15 else f"{value + 0.0:.3g}"


def in_full(value: float, digits: int = 15) -> str:
    """Four digits go without a comma, as they are often a year or a time of day."""
    return f"{value + 0.0:{',' * bool(abs(value) >= 1e4)}.{digits}g}"


def shown(value: float, kind: str) -> str:
    """A column's mean or value, as a number, a share of rows, a date, or a place in the day, week or year."""
    if kind == "hour":
        return "{:02}:{:02}".format(*divmod(round(60 * value) % 1440, 60))
    if kind in _NAMES:
        return _NAMES[kind][round(value) % len(_NAMES[kind])]
    if kind == "date" and abs(value) < 6e10:
        return (datetime(1970, 1, 1) + timedelta(seconds=round(value))).isoformat(" ", "minutes")
    return f"{value:.0%}" if kind == "share" else number(value)


def colour_of(cluster: int) -> str:
    return NOISE_COLOUR if cluster < 0 else COLOURS[cluster % len(COLOURS)]


def traits_text(record: dict[str, Any]) -> str:
    """What stands out in a cluster: first any category that is no feature, yet gathers there."""
    columns = {own["column"] for own in record["traits"]}
    gathered = [
        (entry["share"], f"{name[:40]} {entry['value'][:30]} {entry['share']:.0%} ({entry['overall']:.0%})")
        for name, entries in record.get("mix", {}).items()
        for entry in entries
        if entry["share"] >= max(0.3, 2 * entry["overall"]) and f"{name}={entry['value']}" not in columns
    ]
    traits = [
        f"{own['column'][:40]} {shown(own['mean'], own['kind'])} ({shown(own['overall'], own['kind'])})"
        for own in record["traits"]
    ]
    return ", ".join([max(gathered)[1], *traits[:2]] if gathered else traits[:3])


def headline(summary: dict[str, Any]) -> str:
    unplaced = summary["rows"] - summary["rows_labelled"]
    parts = [
        f"{count_with_noun(summary['rows'], 'row')} in {count_with_noun(summary['n_clusters'], 'cluster')}",
        f"{summary['noise_rows']:,} are noise" if summary["noise_rows"] else "",
        f"{unplaced:,} could not be placed" if unplaced else "",
    ]
    return "; ".join(part for part in parts if part) + "."


def cluster_table(summary: dict[str, Any]) -> list[list[str]]:
    """A header and one line for each of the largest clusters, and for the noise."""
    records = [record for record in summary["clusters"] if record["cluster"] < _MOST_LINES]
    lines = [["cluster", "rows", "share", "silhouette", "stands out (mean here, mean overall)"]]
    for record in records:
        name = "noise" if record["cluster"] < 0 else str(record["cluster"])
        score = "" if record["silhouette"] is None else f"{record['silhouette']:.2f}"
        lines.append([name, f"{record['size']:,}", f"{record['share']:.1%}", score, traits_text(record)])
    if rest := summary["n_clusters"] - sum(record["cluster"] >= 0 for record in records):
        lines.append(["", "", "", "", f"and {rest:,} more in clusters.csv"])
    return lines


def aligned(lines: Sequence[Sequence[str]], right: Sequence[int]) -> str:
    """Lay cells out in columns; those numbered in `right` are right-aligned."""
    cells = [[printable(cell) for cell in line] for line in lines]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(
            cell.rjust(widths[index]) if index in right else cell.ljust(widths[index])
            for index, cell in enumerate(line)
        ).rstrip()
        for line in cells
    )


def result_text(summary: dict[str, Any]) -> str:
    lines = cluster_table(summary)
    return f"{aligned(lines, right=range(len(lines[0]) - 1))}\n\n{headline(summary)}"
