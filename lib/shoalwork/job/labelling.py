"""The last pass of `run` and `predict`: write the labels, and profile and sample the clusters on the way."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from shoalwork.algorithms.circling import Circling
from shoalwork.algorithms.profiles import Profiles, profiles_of
from shoalwork.algorithms.sampling import key_of
from shoalwork.algorithms.strata import Strata, draw_rates, draw_strata
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.sizes import SizedByFields
from shoalwork.job.folder import Staging
from shoalwork.job.reading import Rows
from shoalwork.kernels.arrays import Array
from shoalwork.tables.labels import LabelWriter
from shoalwork.tables.reading import feature_spans
from shoalwork.tables.sides import Sides, read_sides
from shoalwork.tables.table import Span


@dataclass(frozen=True)
class Gathered(SizedByFields):
    profiles: Profiles
    strata: Strata
    sides: Sides
    circular: Profiles | None
    """Of the cosines and sines of the columns that lie on a circle."""

    def merge(self, other: Gathered) -> Gathered:
        sides = {name: values + other.sides[name] for name, values in self.sides.items()}
        circular = self.circular and other.circular and self.circular.merge(other.circular)
        return Gathered(self.profiles.merge(other.profiles), self.strata.merge(other.strata), sides, circular)


def write_labels(
    rows: Rows,
    labels: Blocks[Array],
    mass: Array,
    staging: Staging,
    seed: int,
    sides: Sequence[str],
    circling: Circling | None,
) -> Gathered:
    """`mass` is each cluster's weight. The columns `sides` are read for the sampled rows."""
    (folder := staging.result / "labels").mkdir(exist_ok=True)
    writer, stats = LabelWriter.create(folder, staging.scratch, rows.table, rows.selection.kept), rows.stats
    rates = draw_rates(mass, max(stats.weight - mass.sum(), 0.0), stats.rows, rows.encoding.width)
    spans = feature_spans(rows.table, rows.encoding, rows.dtype, [*rows.selection.kept, *sides], rows.most_block_rows)
    # Labels that are not kept read the block again. They come first, so that the two are not held together.
    parts = spans.zip(labels.zip(rows.raw))
    return parts.map(_write, writer, stats.gaps.nonzero()[0], rates, key_of(seed), sides, circling).reduce(
        Gathered.merge
    )


def _write(
    parts: tuple[Span, tuple[Array, Block]],
    writer: LabelWriter,
    gappy: Array,
    rates: Array,
    key: int,
    sides: Sequence[str],
    circling: Circling | None,
) -> Gathered:
    span, (labels, raw) = parts
    writer.write(span, labels, raw.valid)
    picks, strata = draw_strata(raw, labels, rates, key)
    clusters, circular = len(rates) - 1, None
    if circling:
        points = replace(raw, stored=circling.coordinates(raw.stored))
        circular = profiles_of(points, labels, clusters, np.flatnonzero(np.tile(np.isin(circling.columns, gappy), 2)))
    return Gathered(profiles_of(raw, labels, clusters, gappy), strata, read_sides(span, sides, picks), circular)
