"""Finding the latitude and longitude columns."""

from collections.abc import Sequence
from dataclasses import replace

from shoalwork.errors import InputError, listing
from shoalwork.tables.arrow.types import Kind
from shoalwork.tables.names import resolve, words_of
from shoalwork.tables.roles.request import ColumnRequest
from shoalwork.tables.table import Table

_LATITUDE, _LONGITUDE = {"lat", "latitude"}, {"lon", "lng", "long", "longitude"}


def with_latlon_columns(table: Table, request: ColumnRequest) -> ColumnRequest:
    """Ask for the latitude and then the longitude: by their names, or else as `--columns` has them."""
    excluded = resolve(request.exclude or (), table.columns, "--exclude")
    given = resolve(request.columns or (), table.columns, "--columns")
    among = [name for name in given or table.columns if name not in excluded]
    latitudes, longitudes = latlon_names(among)
    if given and len(among) == 2:
        swapped = latitudes == among[1:] or longitudes == among[:1]
        pair = among[::-1] if swapped else among
    elif not given and len(latitudes) == len(longitudes) == 1:
        pair = latitudes + longitudes
    else:
        found = listing(among if given else latitudes + longitudes) or "none by name"
        raise InputError(f"Haversine takes one latitude and one longitude, but found {found}. Use --columns LAT,LON.")
    for name in pair:
        table.columns[name].require_no_doubt()
        if table.columns[name].kind not in (Kind.NUMBER, Kind.TEXT) or request.categorical or request.cyclic:
            raise InputError(f"Haversine takes numbers of degrees, which column {name!r} is not taken as.")
    return replace(request, columns=pair, numeric=pair)


def latlon_names(names: Sequence[str]) -> tuple[list[str], list[str]]:
    """Those that are named as latitudes, and as longitudes."""
    return _named(names, _LATITUDE), _named(names, _LONGITUDE)


def _named(names: Sequence[str], words: set[str]) -> list[str]:
    return [name for name in names if words & set(words_of(name))]
