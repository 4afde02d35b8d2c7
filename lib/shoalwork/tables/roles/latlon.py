"""Finding the latitude and longitude columns."""

from collections.abc import Sequence
from dataclasses import replace

from shoalwork.errors import InputError, join_names
from shoalwork.tables.arrow.types import Kind
from shoalwork.tables.names import resolve, words_of
from shoalwork.tables.roles.request import ColumnRequest
from shoalwork.tables.table import Table

_LATITUDE_WORDS, _LONGITUDE_WORDS = {"lat", "latitude"}, {"lon", "lng", "long", "longitude"}


def with_latlon_columns(table: Table, request: ColumnRequest) -> ColumnRequest:
    """Return `request` narrowed to a latitude and a longitude column, in that order, for the haversine metric.

    They are told apart by their names, or else by their order in `--columns`.
    """
    excluded = resolve(request.exclude or (), table.columns, "--exclude")
    given = resolve(request.columns or (), table.columns, "--columns")
    candidates = [name for name in given or table.columns if name not in excluded]
    latitudes, longitudes = latlon_names(candidates)
    if given and len(candidates) == 2:
        swapped = latitudes == candidates[1:] or longitudes == candidates[:1]
        pair = candidates[::-1] if swapped else candidates
    elif not given and len(latitudes) == len(longitudes) == 1:
        pair = latitudes + longitudes
    else:
        description = join_names(candidates if given else latitudes + longitudes) or "none by name"
        raise InputError(
            f"Haversine takes one latitude and one longitude, but found {description}. Use --columns LAT,LON."
        )
    for name in pair:
        table.columns[name].require_readable()
        if table.columns[name].kind not in (Kind.NUMBER, Kind.TEXT) or request.categorical or request.cyclic:
            raise InputError(f"Haversine takes numbers of degrees, which column {name!r} is not taken as.")
    return replace(request, columns=pair, numeric=pair)


def latlon_names(names: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the names that suggest a latitude, and those that suggest a longitude."""
    return _names_with_words(names, _LATITUDE_WORDS), _names_with_words(names, _LONGITUDE_WORDS)


def _names_with_words(names: Sequence[str], words: set[str]) -> list[str]:
    return [name for name in names if words & set(words_of(name))]
