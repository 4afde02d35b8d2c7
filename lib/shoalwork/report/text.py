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
_MAX_LISTED_CLUSTERS = 60
_CYCLE_NAMES = {
    "weekday": ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"),
    "month": ("Dec", "Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov"),
}


def printable(text: str) -> str:
    """Escape the control characters in users' text, so that a terminal shows them instead of obeying them."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def escape_formula(text: str) -> str:
    """Put a quote before text that a spreadsheet would otherwise run as a formula when it opens a CSV file."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r")) else text


def format_number(value: float) -> str:
    """Format a number for reading: to three significant digits, or rounded to an integer from 1,000 to 1e15."""
    return format_in_full(round(value)) if 999.5 <= abs(value) < 1e15 else f"{value + 0.0:.3g}"


def format_in_full(value: float, digits: int = 15) -> str:
    """Format a number to `digits` significant digits, with commas from 10,000 up.

    Four digits go without a comma, as they are often a year or a time of day.
    """
    return f"{value + 0.0:{',' * bool(abs(value) >= 1e4)}.{digits}g}"


def format_value(value: float, kind: str) -> str:
    """Format a column's value or mean by its `kind`: "number", "share", "date", "hour", "weekday" or "month"."""
    if kind == "hour":
        return "{:02}:{:02}".format(*divmod(round(60 * value) % 1440, 60))
    if kind in _CYCLE_NAMES:
        return _CYCLE_NAMES[kind][round(value) % len(_CYCLE_NAMES[kind])]
    if kind == "date" and abs(value) < 6e10:
        return (datetime(1970, 1, 1) + timedelta(seconds=round(value))).isoformat(" ", "minutes")
    return f"{value:.0%}" if kind == "share" else format_number(value)


def format_percent(share: float) -> str:
    """Format a share with a decimal only if it is under 10%."""
    return f"{share:.0%}" if share >= 0.095 or not share else f"{share:.1%}" if share >= 0.001 else "under 0.1%"


def default_name(cluster: int) -> str:
    """Return the name of a cluster that the user has not named."""
    return "noise" if cluster < 0 else f"cluster {cluster}"


def given_name(record: dict[str, Any]) -> str:
    """Return the name in a cluster's record, or nothing if it has only the default one."""
    return "" if record.get("name") == default_name(record["cluster"]) else str(record.get("name", ""))


def cluster_title(cluster: int, name: str | None) -> str:
    """Refer to a cluster in a sentence, as in "cluster 3 (Champions)"."""
    return "the noise" if cluster < 0 else default_name(cluster) + f" ({name})" * bool(name)


def colour_of(cluster: int) -> str:
    """Return a cluster's colour as "#rrggbb". The colours repeat, and noise is grey."""
    return NOISE_COLOUR if cluster < 0 else COLOURS[cluster % len(COLOURS)]


def traits_text(record: dict[str, Any]) -> str:
    """List up to three things that set a cluster apart, each with its value in the cluster and overall.

    First comes a category that is concentrated in the cluster but is not among its traits, if there is one.
    """
    columns = {trait["column"] for trait in record["traits"]}
    concentrated = [
        (entry["share"], f"{name[:40]} {entry['value'][:30]} {entry['share']:.0%} ({entry['overall']:.0%})")
        for name, entries in record.get("mix", {}).items()
        for entry in entries
        if entry["share"] >= max(0.3, 2 * entry["overall"]) and f"{name}={entry['value']}" not in columns
    ]
    traits = [
        f"{trait['column'][:40]} {format_value(trait['mean'], trait['kind'])} "
        f"({format_value(trait['overall'], trait['kind'])})"
        for trait in record["traits"]
    ]
    return ", ".join([max(concentrated)[1], *traits[:2]] if concentrated else traits[:3])


def headline(summary: dict[str, Any]) -> str:
    """Return a sentence with the numbers of rows and clusters, and of any noise and unlabelled rows."""
    n_unlabelled = summary["rows"] - summary["rows_labelled"]
    parts = [
        f"{count_with_noun(summary['rows'], 'row')} in {count_with_noun(summary['n_clusters'], 'cluster')}",
        f"{summary['noise_rows']:,} are noise" if summary["noise_rows"] else "",
        f"{n_unlabelled:,} could not be placed" if n_unlabelled else "",
    ]
    return "; ".join(part for part in parts if part) + "."


def cluster_table(summary: dict[str, Any]) -> list[list[str]]:
    """Return the cells of a table: a header, a row for each of the largest clusters, and one for any noise."""
    records = [
        record
        for rank, record in enumerate(summary["clusters"])
        if rank < _MAX_LISTED_CLUSTERS or record["cluster"] < 0
    ]
    rows = [["cluster", "rows", "share", "silhouette", "stands out (mean here, mean overall)"]]
    for record in records:
        name = f"{given_name(record)} {'noise' if record['cluster'] < 0 else record['cluster']}".lstrip()
        score = "" if record["silhouette"] is None else f"{record['silhouette']:.2f}"
        rows.append([name, f"{record['size']:,}", f"{record['share']:.1%}", score, traits_text(record)])
    if n_unlisted := summary["n_clusters"] - sum(record["cluster"] >= 0 for record in records):
        rows.append(["", "", "", "", f"and {n_unlisted:,} more in clusters.csv"])
    return rows


def format_table(rows: Sequence[Sequence[str]], right: Sequence[int]) -> str:
    """Lay rows of cells out in aligned columns. `right` has the indices of the right-aligned ones."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(
            cell.rjust(widths[index]) if index in right else cell.ljust(widths[index]) for index, cell in enumerate(row)
        ).rstrip()
        for row in cells
    )


def is_clustering(summary: dict[str, Any]) -> bool:
    """Return whether a folder's summary is that of a run or a predict, and not of a command such as `diff`."""
    return "rows_labelled" in summary


def result_text(summary: dict[str, Any]) -> str:
    """Return the table of clusters and the headline, as the commands print them."""
    if not is_clustering(summary):
        return "The folder holds the output of a command other than run or predict."
    rows = cluster_table(summary)
    return f"{format_table(rows, right=range(len(rows[0]) - 1))}\n\n{headline(summary)}"
