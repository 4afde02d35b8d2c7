"""Warnings about a job that runs as asked, but probably not as meant."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from shoalwork.job.config.settings import Settings
from shoalwork.kernels.arrays import Array
from shoalwork.tables.roles.latlon import latlon_names
from shoalwork.tables.roles.selection import Selection

_MIN_COMPARED_ROWS = 100
_MAX_SILENT_SHIFT = 0.3


def feature_hints(selection: Selection, settings: Settings) -> Iterator[str]:
    """Yield a warning if a latitude and a longitude are being clustered as plain numbers."""
    names = [feature.name for feature in selection.features if not feature.cycle]
    latitudes, longitudes = latlon_names(names)
    if len(latitudes) == len(longitudes) == 1 and not settings.resolved_metric.is_geographic:
        yield (
            f"{latitudes[0]!r} and {longitudes[0]!r} count as plain numbers. To group places by their distance on the "
            "globe, use --algorithm dbscan --metric haversine."
        )


def shift_hints(fitted: list[dict[str, Any]], mass: Array, n_rows: int) -> Iterator[str]:
    """Yield a warning if a cluster takes a much larger share of the new rows than it took in the run.

    Parameters
    ----------
    fitted : list of dict
        The clusters' records in the run's summary.
    mass : ndarray of shape (n_clusters,)
        Each cluster's weight among the `n_rows` new rows.
    """
    shares = {record["cluster"]: record["share"] for record in fitted if record["cluster"] >= 0}
    before, after = np.array(list(shares.values())), mass[list(shares)]
    if n_rows >= _MIN_COMPARED_ROWS and before.any() and after.any():
        before, after = before / before.sum(), after / after.sum()
        if (after - before)[most_grown := int(np.argmax(after - before))] > _MAX_SILENT_SHIFT:
            yield (
                f"Cluster {list(shares)[most_grown]} takes {after[most_grown]:.0%} of the clustered rows, "
                f"but took {before[most_grown]:.0%} in the run. "
                "Check that the new rows have the same units and cover a like period."
            )
