"""How a table's rows become a matrix of features, and which rows then count."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, Literal

import numpy as np

from shoalwork.engine.block import Block
from shoalwork.errors import InputError, suggestion
from shoalwork.kernels.arrays import Array
from shoalwork.tables.arrow.batch import Batch
from shoalwork.tables.arrow.numbers import as_floats
from shoalwork.tables.features.feature import Feature
from shoalwork.tables.options import ColumnFormat

# A feature that all new rows lack is an error if the chance of that is below the first number. Its rate of missing
# values is taken to be at least the second, so that a few rows never raise the error.
_MIN_PROBABILITY, _MIN_MISSING_FRACTION = 5e-3, 0.1


@dataclass(frozen=True)
class Encoding:
    """The recipe that turns a table's rows into a float matrix of shape `(n_rows, n_columns)`.

    Each feature fills a run of adjacent columns. A number `age`, a category `city` with two values and a vector `v`
    of length 2 give the five columns `age`, `city=Oslo`, `city=Rome`, `v[0]` and `v[1]`. Scaling and imputation come
    later. A model keeps its encoding, so that new rows get the same columns.
    """

    features: tuple[Feature, ...]
    """In the order of their columns in the matrix."""
    missing: str
    """What a missing value does. "error" raises, and "skip" makes its row invalid, so that it gets no label.
    "impute" makes a row invalid only if it lacks more than half of the features.
    """
    weight: str | None = None
    """The name of the input column that holds row weights, if any."""

    @cached_property
    def column_slices(self) -> list[slice]:
        """Each feature's columns in the matrix."""
        return [
            slice(*pair) for pair in pairwise(accumulate((feature.n_columns for feature in self.features), initial=0))
        ]

    @property
    def feature_slices(self) -> Iterator[tuple[Feature, slice]]:
        """Each feature, with its columns in the matrix."""
        return zip(self.features, self.column_slices, strict=True)

    @property
    def n_columns(self) -> int:
        """The number of columns in the matrix, which may be more than the number of features."""
        return int(self.column_slices[-1].stop)

    @property
    def n_scaled_columns(self) -> int:
        """The number of columns after scaling, which appends a second column for each cyclic feature."""
        return self.n_columns + sum(feature.cycle is not None for feature in self.features)

    @property
    def order(self) -> Literal["C", "F"]:
        """The matrix's memory layout: the one that Arrow's buffers can be copied into without a transpose."""
        return "C" if [feature.kind for feature in self.features] == ["vector"] else "F"

    @property
    def feature_names(self) -> list[str]:
        """The input columns that the features are made from, each once."""
        return list(dict.fromkeys(feature.name for feature in self.features))

    @property
    def formats(self) -> dict[str, ColumnFormat]:
        return {feature.name: feature.format for feature in self.features}

    @property
    def inputs(self) -> list[str]:
        """All the input columns that have to be read: those of the features, and the weight."""
        return self.feature_names + ([self.weight] if self.weight else [])

    @property
    def column_names(self) -> list[str]:
        """A name for each of the matrix's `n_columns` columns."""
        return [name for feature in self.features for name in feature.column_names]

    @property
    def scaled_column_names(self) -> list[str]:
        """A name for each of the `n_scaled_columns` columns. Both columns of a cyclic feature have its name."""
        return self.column_names + [feature.column_names[0] for feature in self.features if feature.cycle]

    def per_column(self, values: Iterable[Any]) -> Array:
        """Repeat one value per feature over that feature's columns, giving shape `(n_columns,)`."""
        return np.repeat(np.array(list(values)), [feature.n_columns for feature in self.features])

    def require_inputs(self, types: Mapping[str, Iterable[Any]]) -> None:
        """Raise `InputError` unless every feature can be read. `types` gives each input column's Arrow types."""
        for feature in self.features:
            if feature.name not in types:
                hint = suggestion(feature.name, (name for name in types if name not in self.inputs))
                raise InputError(f"The model needs the column {feature.name!r}, which the input lacks.{hint}")
            if wrong := [type_ for type_ in types[feature.name] if not feature.accepts(type_)]:
                raise InputError(
                    f"The model takes column {feature.name!r} as a {feature.kind}, but here it is {wrong[0]}."
                )

    def require_present(self, is_empty: Array, n_rows: int) -> None:
        """Raise `InputError` if a feature is missing from all `n_rows` new rows, and chance cannot explain it.

        `is_empty`, of shape `(n_columns,)`, says which columns of those rows' matrix are all NaN.
        """
        for feature, column_slice in self.feature_slices:
            if (
                is_empty[column_slice].all()
                and max(feature.missing_share, _MIN_MISSING_FRACTION) ** n_rows < _MIN_PROBABILITY
            ):
                raise InputError(
                    f"The model's feature {feature.name!r} is missing in all {n_rows:,} new rows, which it was not in "
                    "the run. Check that column, or label the rows without it by giving --missing impute."
                )

    def dtype_for(self, types: Mapping[str, Iterable[Any]]) -> np.dtype[Any]:
        """Return float32 if that holds input columns of these Arrow types exactly, and otherwise float64."""
        fits_float32 = all(feature.fits_float32(type_) for feature in self.features for type_ in types[feature.name])
        return np.dtype(np.float32 if fits_float32 else np.float64)

    def encode_block(self, batches: Iterable[tuple[int, Batch]], n_rows: int, start: int, dtype: Any) -> Block:
        """Encode batches as one block of shape `(n_rows, n_columns)`, with NaN for missing values.

        Rows that lack too much (see `missing`) are marked invalid and get a weight of 0.

        Parameters
        ----------
        batches
            Pairs of (position of the batch's first row in the block, batch). A batch may hold only some of `inputs`,
            but together they must give each input exactly once for each row.
        start
            The position of the block's first row in the whole table.
        """
        values = np.empty((n_rows, self.n_columns), dtype, order=self.order)
        weights = np.empty(n_rows) if self.weight else None
        n_missing = None
        for first, batch in batches:
            row_slice = slice(first, first + batch.n_rows)
            for fraction in self._fill(batch, values[row_slice]):
                n_missing = np.zeros(n_rows, np.float32) if n_missing is None else n_missing
                n_missing[row_slice] += fraction
            if weights is not None and self.weight in batch.arrays:
                weights[row_slice] = self._weights(batch)
        if n_missing is None or (valid := n_missing <= (0 if self.missing == "skip" else len(self.features) / 2)).all():
            return Block(values, start, weights)
        return Block(values, start, valid * (1.0 if weights is None else weights), valid)

    def _fill(self, batch: Batch, values: Array) -> Iterator[Array]:
        """Write a batch into `values`, shape `(batch.n_rows, n_columns)`.

        For each feature with missing values, yield the fraction of it that each row lacks, shape `(batch.n_rows,)`.
        """
        for feature, column_slice in self.feature_slices:
            if feature.name in batch.arrays and feature.write(batch, values[:, column_slice], self.missing == "skip"):
                fraction = np.isnan(values[:, column_slice if feature.kind == "vector" else column_slice.start])
                fraction = fraction.mean(axis=1) if feature.kind == "vector" else fraction
                if self.missing == "error":
                    raise InputError(
                        f"Column {feature.name!r} has a missing or infinite value in "
                        f"{batch.describe_row(int(np.argmax(fraction > 0)))}. Fill it in, or use "
                        "--missing impute or skip."
                    )
                yield fraction

    def _weights(self, batch: Batch) -> Array:
        weights = as_floats(batch.arrays[self.weight or ""])
        if not (usable := weights >= 0).all():
            raise InputError(
                f"The weight column {self.weight!r} is missing, infinite or negative in "
                f"{batch.describe_row(int(np.argmin(usable)))}. Give every row a weight of 0 or more."
            )
        return weights
