"""Warnings about a job that runs as asked, but probably not as meant."""

from collections.abc import Iterator

from shoalwork.job.config.settings import Settings
from shoalwork.tables.roles.latlon import latlon_names
from shoalwork.tables.roles.selection import Selection


def feature_hints(selection: Selection, settings: Settings) -> Iterator[str]:
    """Yield a warning if a latitude and a longitude are being clustered as plain numbers."""
    names = [feature.name for feature in selection.features if not feature.cycle]
    latitudes, longitudes = latlon_names(names)
    if len(latitudes) == len(longitudes) == 1 and not settings.resolved_metric.is_geographic:
        yield (
            f"{latitudes[0]!r} and {longitudes[0]!r} count as plain numbers. To group places by their distance on the "
            "globe, use --algorithm dbscan --metric haversine."
        )
