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

# A feature counts as lost if its being missing from every new row would be this unlikely. A few rows never show that.
_UNLIKELY, _LEAST_MISSING_SHARE = 5e-3, 0.1


@dataclass(frozen=True)
class Encoding:
    features: tuple[Feature, ...]
    missing: str
    weight: str | None = None

    @cached_property
    def column_slices(self) -> list[slice]:
        """Each feature's columns in the matrix."""
        return [
            slice(*pair) for pair in pairwise(accumulate((feature.n_columns for feature in self.features), initial=0))
        ]

    @property
    def n_columns(self) -> int:
        return int(self.column_slices[-1].stop)

    @property
    def n_scaled_columns(self) -> int:
        """After scaling, where each cycle has a second column at the end."""
        return self.n_columns + sum(feature.cycle is not None for feature in self.features)

    @property
    def order(self) -> Literal["C", "F"]:
        """The layout that Arrow's buffers can be copied into without a transpose."""
        return "C" if [feature.kind for feature in self.features] == ["vector"] else "F"

    @property
    def feature_names(self) -> list[str]:
        return list(dict.fromkeys(feature.name for feature in self.features))

    @property
    def formats(self) -> dict[str, ColumnFormat]:
        return {feature.name: feature.format for feature in self.features}

    @property
    def inputs(self) -> list[str]:
        return self.feature_names + ([self.weight] if self.weight else [])

    @property
    def column_names(self) -> list[str]:
        return [name for feature in self.features for name in feature.column_names]

    @property
    def scaled_column_names(self) -> list[str]:
        return self.column_names + [feature.column_names[0] for feature in self.features if feature.cycle]

    def per_column(self, values: Iterable[Any]) -> Array:
        """Spread one value for each feature over its columns."""
        return np.repeat(np.array(list(values)), [feature.n_columns for feature in self.features])

    def require_inputs(self, types: Mapping[str, Iterable[Any]]) -> None:
        """Check that columns of these Arrow types can be encoded as they were for the model."""
        for feature in self.features:
            if feature.name not in types:
                hint = suggestion(feature.name, (name for name in types if name not in self.inputs))
                raise InputError(f"The model needs the column {feature.name!r}, which the input lacks.{hint}")
            if wrong := [type_ for type_ in types[feature.name] if not feature.accepts(type_)]:
                raise InputError(
                    f"The model takes column {feature.name!r} as a {feature.kind}, but here it is {wrong[0]}."
                )

    def require_present(self, is_empty: Array, n_rows: int) -> None:
        """Refuse new rows that have lost a whole feature. `is_empty` says which columns of their matrix are all NaN."""
        for feature, span in zip(self.features, self.column_slices, strict=True):
            if is_empty[span].all() and max(feature.missing_share, _LEAST_MISSING_SHARE) ** n_rows < _UNLIKELY:
                raise InputError(
                    f"The model's feature {feature.name!r} is missing in all {n_rows:,} new rows, which it was not in "
                    "the run. Check that column, or label the rows without it by giving --missing impute."
                )

    def dtype_for(self, types: Mapping[str, Iterable[Any]]) -> np.dtype[Any]:
        """Float32 if that holds columns of these Arrow types exactly, else float64."""
        narrow = all(feature.fits_float32(type_) for feature in self.features for type_ in types[feature.name])
        return np.dtype(np.float32 if narrow else np.float64)

    def block(self, batches: Iterable[tuple[int, Batch]], n_rows: int, start: int, dtype: Any) -> Block:
        """Encode `rows` rows, with NaN in their gaps. A batch follows its position, and may hold only some inputs."""
        values = np.empty((n_rows, self.n_columns), dtype, order=self.order)
        weights = np.empty(n_rows) if self.weight else None
        gaps = None
        for first, batch in batches:
            span = slice(first, first + batch.n_rows)
            for absent in self._fill(batch, values[span]):
                gaps = np.zeros(n_rows, np.float32) if gaps is None else gaps
                gaps[span] += absent
            if weights is not None and self.weight in batch.arrays:
                weights[span] = self._weights(batch)
        if gaps is None or (valid := gaps <= (0 if self.missing == "skip" else len(self.features) / 2)).all():
            return Block(values, start, weights)
        return Block(values, start, valid * (1.0 if weights is None else weights), valid)

    def _fill(self, batch: Batch, values: Array) -> Iterator[Array]:
        """Write a batch into `values`. For each feature that has gaps, yield how much of it each row lacks."""
        for feature, span in zip(self.features, self.column_slices, strict=True):
            if feature.name in batch.arrays and feature.write(batch, values[:, span], self.missing == "skip"):
                absent = np.isnan(values[:, span if feature.kind == "vector" else span.start])
                absent = absent.mean(axis=1) if feature.kind == "vector" else absent
                if self.missing == "error":
                    raise InputError(
                        f"Column {feature.name!r} has a missing or infinite value in "
                        f"{batch.place(int(np.argmax(absent > 0)))}. Fill it in, or use --missing impute or skip."
                    )
                yield absent

    def _weights(self, batch: Batch) -> Array:
        weights = as_floats(batch.arrays[self.weight or ""])
        if not (usable := weights >= 0).all():
            raise InputError(
                f"The weight column {self.weight!r} is missing, infinite or negative in "
                f"{batch.place(int(np.argmin(usable)))}. Give every row a weight of 0 or more."
            )
        return weights
