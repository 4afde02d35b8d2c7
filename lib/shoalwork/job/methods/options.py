"""The options that several methods share, and putting their values in standard form."""

import math
import re
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta

from shoalwork.algorithms.cluster import DEFAULT_K_RANGE
from shoalwork.errors import InputError
from shoalwork.job.methods.record import Option

if TYPE_CHECKING:
    from shoalwork.algorithms.metrics.distance import Metric

Count = Annotated[int, Meta(ge=1)]
Finite = Annotated[float, Meta(ge=-1e308, le=1e308)]

CLUSTERS = Option("clusters", int | str, "a count, a range such as 2..30, or auto, which is the default", "K")
N_INIT = Option(
    "n_init", Count, "independent restarts, of which the best is kept; kmeans gives small tables up to 20", "N"
)
MAX_ITER = Option("max_iter", Count, "the most passes over all rows", "N")
TOL = Option("tol", Annotated[float, Meta(ge=0)], "the tolerance at which iteration stops", "X")
RowWeight = Count | Annotated[float, Meta(gt=0, le=1e300)]
"""A number of rows or, with `--weight`, their total weight."""
MIN_SAMPLES = Option(
    "min_samples",
    RowWeight,
    "rows that make a neighbourhood dense; chosen from the data by default",
    "N",
)
SAMPLE = Option("sample", int | str, "the number of rows to fit on", "N|all")


def flag(name: str) -> str:
    """An option's name as the command line has it."""
    return "--" + name.rstrip("_").replace("_", "-")


def standard_clusters(value: int | str | None) -> int | str:
    """`-k` as a count, or as a range that is written LOW..HIGH."""
    text = str(value).replace(" ", "")
    if text.isdecimal() and int(text) >= 1:
        return int(text)
    match = re.fullmatch(r"(\d+)\.\.(\d+)", "{}..{}".format(*DEFAULT_K_RANGE) if text in ("None", "auto") else text)
    if not match or not 2 <= int(match[1]) <= int(match[2]):
        raise InputError(
            f"-k cannot be {value!r}: give a count of 1 or more, a range such as 2..30, or auto. "
            "A range starts at 2 or more."
        )
    return match[0]


def cluster_range(clusters: int | str | None) -> tuple[int, int] | None:
    """The lowest and highest count to try, if `-k` in standard form is a range."""
    if not isinstance(clusters, str):
        return None
    low, high = map(int, clusters.split(".."))
    return low, high


def standard_sample(value: int | str | None) -> int | str | None:
    """`--sample` as a count, "all" or None."""
    if value is None or value == "all":
        return value
    if not str(value).isdecimal() or int(value) < 2:
        raise InputError(f"--sample cannot be {value!r}: give a number of rows, 2 or more, or all.")
    return int(value)


def sample_size(sample: int | str | None) -> int | None:
    """`--sample` as the algorithms take it. None leaves it to them."""
    return 2**63 if sample == "all" else None if sample is None else int(sample)


def shown_sample(n_sampled: int, n_rows: int) -> int | str:
    """The value of `--sample` that repeats a fit."""
    return n_sampled if n_sampled < n_rows else "all"


def check_row_weight(option: Option, value: float | None, is_weighted: bool) -> None:
    """Only with weights may a `RowWeight` be a fraction."""
    if isinstance(value, float) and not is_weighted:
        raise InputError(f"{flag(option.name)} cannot be {value}: without --weight, it is a count of rows.")


def parse_distance(option: Option, value: Any, metric: Metric) -> float | None:
    """A distance option in the metric's own terms, or None if it is left to be chosen."""
    if value in (None, "auto"):
        return None
    if metric.unit:
        if not (distance := metric.parse_distance(str(value))):
            raise InputError(
                f"With {metric.name}, {flag(option.name)} needs a length with its unit, such as 500m or 25km."
            )
        return distance
    with suppress(ValueError):
        if 0 < float(value) < math.inf:
            return float(value)
    raise InputError(
        f"{flag(option.name)} cannot be {value!r}: give a number over 0. Units go only with --metric haversine."
    )


def standard_distance(option: Option, value: Any, metric: Metric) -> Any:
    """A distance option as a number, unless it has a unit or is left to be chosen."""
    distance = parse_distance(option, value, metric)
    return value if metric.unit or distance is None else distance
