"""Initial centres that the user gives with `--init`, in the input's own units."""

import uuid

import numpy as np

from shoalwork.algorithms.cluster.labels import NOISE
from shoalwork.algorithms.preprocessing.asinh import find_asinh
from shoalwork.engine.block import Block
from shoalwork.errors import InputError, join_names
from shoalwork.job.methods.interface import ClusterInput
from shoalwork.kernels.arrays import Array
from shoalwork.report.clusters import centre_columns
from shoalwork.tables.features.blocks import feature_blocks, require_encodable
from shoalwork.tables.features.encoding import Encoding
from shoalwork.tables.features.feature import Feature
from shoalwork.tables.options import ColumnFormat, ReadOptions, TableFormat
from shoalwork.tables.sources.inputs import Inputs
from shoalwork.tables.table import Table

_MAX_CENTRES = 2**16


def given_centres(init: str | list[list[float]], inputs: ClusterInput) -> Array:
    """Read the centres from a file or a list, and preprocess them as the rows are: `(n_clusters, n_features)`."""
    encoding = Encoding(inputs.features.encoding.features, "error")
    if isinstance(init, str):
        (scratch := inputs.scratch / f"starts-{uuid.uuid4().hex}").mkdir()  # refits read it at the same time
        table = Inputs([init], ReadOptions(learnt=TableFormat(encoding.formats))).open(scratch, encoding.inputs)
        if not 0 < table.n_rows <= _MAX_CENTRES + 1:
            raise InputError(f"--init {init} has {table.n_rows:,} rows. Give one row for each centre.")
        if {"cluster", "size", "radius"} <= set(table.columns) and not set(encoding.inputs) <= set(table.columns):
            centres = _centres_of_clusters(table, inputs)
        else:
            require_encodable(table, encoding)
            centres = _rows_of(table, encoding)
    elif not init or any(len(centre) != encoding.n_columns for centre in init):
        raise InputError(
            f"Each centre in init needs {encoding.n_columns} numbers: {join_names(encoding.column_names)}."
        )
    else:
        centres = np.array(init, np.float64)
    return Block(centres).then(*inputs.preprocessing.steps).values


def _centres_of_clusters(table: Table, inputs: ClusterInput) -> Array:
    """Read a run's `clusters.csv`."""
    names, compressed = inputs.features.encoding.column_names, find_asinh(inputs.preprocessing.steps).columns
    wanted = centre_columns(names, compressed)
    if absent := [name for name, column in zip(names, wanted, strict=True) if column not in table.columns]:
        raise InputError(f"--init has no centres for {join_names(absent)}. Use the columns of the run that wrote it.")
    features = tuple(Feature(name, "number", ColumnFormat("number")) for name in ("cluster", *wanted))
    rows = _rows_of(table, Encoding(features, "impute"))
    return rows[rows[:, 0] != NOISE, 1:]


def _rows_of(table: Table, encoding: Encoding) -> Array:
    return np.concatenate([block.values for block in feature_blocks(table, encoding, np.dtype(np.float64)).collect()])
