"""Warnings about a job that runs as asked, but probably not as meant."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from shoalwork.job.config.settings import Settings
from shoalwork.kernels.arrays import Array
from shoalwork.tables.roles.latlon import latlon_names
from shoalwork.tables.roles.selection import Selection

_FEWEST_COMPARED_ROWS = 100
_GREAT_SHIFT = 0.3


def feature_hints(selection: Selection, settings: Settings) -> Iterator[str]:
    names = [feature.name for feature in selection.features if not feature.cycle]
    latitudes, longitudes = latlon_names(names)
    if len(latitudes) == len(longitudes) == 1 and not settings.distance.is_geographic:
        yield (
            f"{latitudes[0]!r} and {longitudes[0]!r} count as plain numbers. To group places by their distance on the "
            "globe, use --algorithm dbscan --metric haversine."
        )


def shift_hints(fitted: list[dict[str, Any]], mass: Array, n_rows: int) -> Iterator[str]:
    """`fitted` are the clusters' records from the run, and `mass` is their weight among `rows` new rows."""
    shares = {record["cluster"]: record["share"] for record in fitted if record["cluster"] >= 0}
    then, now = np.array(list(shares.values())), mass[list(shares)]
    if n_rows >= _FEWEST_COMPARED_ROWS and then.any() and now.any():
        then, now = then / then.sum(), now / now.sum()
        if (now - then)[most := int(np.argmax(now - then))] > _GREAT_SHIFT:
            yield (
                f"Cluster {list(shares)[most]} takes {now[most]:.0%} of the clustered rows, but took {then[most]:.0%} "
                "in the run. Check that the new rows have the same units and cover a like period."
            )
