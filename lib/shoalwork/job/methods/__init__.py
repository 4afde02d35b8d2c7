"""One record for each method. To add a clustering method, write its module here and list its record below."""

from collections.abc import Mapping
from typing import Annotated

from msgspec import Meta

from shoalwork.job.methods import agglomerative, dbscan, gmm, graph, hdbscan, kmeans, reducers, scalers
from shoalwork.job.methods.record import Method, Option


def _by_name[Record: Method](*records: Record) -> dict[str, Record]:
    return {record.name: record for record in records}


CLUSTERERS = _by_name(
    kmeans.KMEANS,
    kmeans.MINIBATCH,
    kmeans.DASK_ML,
    graph.GRAPH,
    gmm.GMM,
    dbscan.DBSCAN,
    hdbscan.HDBSCAN,
    agglomerative.AGGLOMERATIVE,
)
REDUCERS = _by_name(*reducers.RECORDS)
SCALERS = _by_name(*scalers.RECORDS)

MINKOWSKI_P = Option("p", Annotated[float, Meta(ge=1, le=1e3)], "the power of the distance", "X")

METHODS: dict[str, Mapping[str, Method]] = {
    "algorithm": CLUSTERERS,
    "metric": _by_name(Method(name="minkowski", defaults={MINKOWSKI_P: 2.0})),
    "reduce": REDUCERS,
    "scale": SCALERS,
}
"""The records by the option that chooses among them. A choice without options or a fit needs no record."""
