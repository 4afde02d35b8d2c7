"""Encoded rows, told feature by feature in the input's own terms."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from shoalwork.kernels.arrays import Array
from shoalwork.report.text import format_value
from shoalwork.tables.features.encoding import Encoding

MISSING = "missing"


@dataclass(frozen=True)
class FeatureValues:
    """Decodes raw rows. Features are given by their index."""

    encoding: Encoding
    kinds: Array
    """As in `ReportData`."""

    def name(self, index: int) -> str:
        feature = self.encoding.features[index]
        return feature.label or feature.name

    def text(self, index: int, row: Array) -> str:
        """Return a feature's value in an `(n_columns,)` row, rounded for reading. It must not be a list."""
        feature, columns = self.encoding.features[index], self.encoding.column_slices[index]
        if np.isnan(values := row[columns]).any():
            return MISSING
        if feature.kind == "category":
            return feature.category_labels[int(values.argmax()) if values.any() else -1]
        kind = str(self.kinds[columns.start])
        return str(bool(round(values[0]))).lower() if kind == "share" else format_value(float(values[0]), kind)

    def cells(self, rows: Array) -> dict[str, list[Any]]:
        """Return a column of cells for each feature that is not a list. Plain numbers stay numbers."""
        cells: dict[str, list[Any]] = {}
        for index, (feature, columns) in enumerate(self.encoding.feature_slices):
            if feature.kind == "vector":
                continue
            values = rows[:, columns.start]
            if self.kinds[columns.start] == "number":  # by way of text, a float32 keeps its few digits
                cells[self.name(index)] = values.astype(str).astype(np.float64).tolist()
            else:
                cells[self.name(index)] = [
                    None if np.isnan(row[columns.start]) else self.text(index, row) for row in rows
                ]
        return cells
