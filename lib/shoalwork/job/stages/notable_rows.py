"""Writing `outliers.csv` and `exemplars.csv`, from the rows that the label stage ranked first."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from shoalwork.algorithms.cluster.labels import CLUSTER, DISTANCE
from shoalwork.algorithms.scores.row_scores import OUTLIER_SCORE, RowScorer, RowScores
from shoalwork.algorithms.scores.top_rows import TopRows
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.retrying import retried
from shoalwork.engine.sizes import SizedByFields
from shoalwork.errors import InputError
from shoalwork.job.config.settings import Common
from shoalwork.job.model.baseline import Baseline
from shoalwork.job.model.model import Model
from shoalwork.job.stages.context import Job
from shoalwork.job.stages.read import FeatureTable
from shoalwork.kernels.arrays import Array
from shoalwork.report.csv_files import write_csv
from shoalwork.report.feature_values import FeatureValues
from shoalwork.report.reasons import outlier_reasons
from shoalwork.tables.context_columns import read_context
from shoalwork.tables.labels import ORIGIN_COLUMNS, output_name
from shoalwork.tables.table import BlockSpec

OUTLIERS, EXEMPLARS = "outliers.csv", "exemplars.csv"
_MAX_EXEMPLARS = 1_000_000
_INCOMPLETE_PENALTY = 1e30


@dataclass(frozen=True)
class NotableRows(SizedByFields):
    """The oddest rows, and each cluster's most typical ones, if asked for. `values` has a label and a score."""

    outliers: TopRows | None
    exemplars: TopRows | None

    @classmethod
    def of(
        cls, raw: Block, labels: Array, scores: RowScores, settings: Common, columns_with_missing: Array
    ) -> NotableRows:
        """Rank one block's rows."""
        outliers = exemplars = None
        if n_outliers := settings.outliers:
            outliers = TopRows.of(raw, np.zeros_like(labels), -scores.oddness, [labels, scores.oddness], n_outliers)
        if n_exemplars := settings.exemplars:
            # A row whose gaps were filled is nearer to the centre than it deserves.
            keys = np.where(
                np.isnan(raw.stored[:, columns_with_missing]).any(axis=1),
                _INCOMPLETE_PENALTY * (1 + scores.distances),
                scores.distances,
            )
            exemplars = TopRows.of(raw, labels, keys, [labels, scores.distances], n_exemplars)
        return cls(outliers, exemplars)

    def merge(self, later: NotableRows) -> NotableRows:
        pairs = (self.outliers, later.outliers), (self.exemplars, later.exemplars)
        return NotableRows(*(left and right and left.merge(right) for left, right in pairs))


def require_few_exemplars(settings: Common, model: Model) -> None:
    """Refuse a list that would not fit in the driver's memory."""
    if (settings.exemplars or 0) * model.n_clusters > _MAX_EXEMPLARS:
        raise InputError(
            f"--exemplars {settings.exemplars} for {model.n_clusters:,} clusters could make over {_MAX_EXEMPLARS:,} "
            "rows. Ask for fewer, or sort the labels by cluster_distance, which --scores adds."
        )


def write_notable_rows(
    job: Job[Common],
    features: FeatureTable,
    specs: Blocks[BlockSpec],
    model: Model,
    baseline: Baseline,
    notable: NotableRows,
    values: FeatureValues,
) -> None:
    """Write the files that were asked for. This reads the kept columns of the blocks that hold the rows."""
    scorer: RowScorer = baseline.scorer(model)
    if top := notable.outliers:
        labels, oddness = top.values[:, 0].astype(int), top.values[:, 1]
        reasons = outlier_reasons(top.raw, labels, scorer, baseline.usual, values, model.names_by_index)
        columns = {OUTLIER_SCORE: scorer.outliers.share_less_odd(oddness).round(7).tolist(), "reason": reasons}
        retried(write_csv)(job.staging.result / OUTLIERS, _table(top, columns, features, specs, model, values))
    if top := notable.exemplars:
        columns = {DISTANCE: top.values[:, 1].tolist()}
        retried(write_csv)(job.staging.result / EXEMPLARS, _table(top, columns, features, specs, model, values))


def _table(
    top: TopRows,
    scores: dict[str, list[Any]],
    features: FeatureTable,
    specs: Blocks[BlockSpec],
    model: Model,
    values: FeatureValues,
) -> dict[str, list[Any]]:
    """Return the columns of a file: the origins and kept columns as in the labels, `scores`, and the features."""
    kept, order = features.selection.kept, np.argsort(top.positions)
    by_block = np.split(top.positions[order], np.searchsorted(top.positions[order], specs.starts[1:]))
    rows = [row for part in specs.zip(specs.from_values(by_block)).map(_read_rows, kept).collect() for row in part]
    rows = [rows[rank] for rank in np.argsort(order)]
    ours = {CLUSTER: model.numbers[top.values[:, 0].astype(int)].tolist(), **scores}
    shown = {name: cells for name, cells in values.cells(top.raw).items() if name not in kept}
    rename = partial(output_name, kept=[*kept, *shown], reserved=[*ORIGIN_COLUMNS, *ours])
    names = [*ORIGIN_COLUMNS, *map(rename, kept)]
    read = {name: [row[column] for row in rows] for column, name in enumerate(names)}
    return read | ours | {rename(name): cells for name, cells in shown.items()}


def _read_rows(pair: tuple[BlockSpec, Array], kept: Sequence[str]) -> list[tuple[Any, ...]]:
    """Return the origin and the kept values of the rows at some rising positions in the table."""
    spec, indices = pair[0], pair[1] - pair[0].start
    starts = np.cumsum([0, *(part.n_rows for part in spec.slices)])
    slices = np.searchsorted(starts, indices, "right") - 1
    files = [spec.slices[index].file.source for index in slices]
    rows = np.array([part.first_row for part in spec.slices])[slices] + indices - starts[slices]
    return list(zip(files, rows.tolist(), *read_context(spec, kept, indices, is_whole=True).values(), strict=True))
