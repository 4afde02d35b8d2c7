"""Initial centres that the user gives with `--init`, in the input's own units."""

import numpy as np

from shoalwork.engine.block import Block
from shoalwork.errors import InputError, join_names
from shoalwork.job.methods.interface import ClusterInput
from shoalwork.kernels.arrays import Array
from shoalwork.tables.features.blocks import feature_blocks, require_encodable
from shoalwork.tables.features.encoding import Encoding
from shoalwork.tables.options import ReadOptions, TableFormat
from shoalwork.tables.sources.inputs import Inputs

_MAX_CENTRES = 2**16


def given_centres(init: str | list[list[float]], inputs: ClusterInput) -> Array:
    """Read the centres from a file or a list, and preprocess them as the rows are: `(n_clusters, n_features)`."""
    encoding = Encoding(inputs.features.encoding.features, "error")
    if isinstance(init, str):
        (scratch := inputs.scratch / "starts").mkdir(exist_ok=True)
        table = Inputs([init], ReadOptions(learnt=TableFormat(encoding.formats))).open(scratch, encoding.inputs)
        require_encodable(table, encoding)
        if not 0 < table.n_rows <= _MAX_CENTRES:
            raise InputError(f"--init {init} has {table.n_rows:,} rows. Give one row for each centre.")
        blocks = feature_blocks(table, encoding, np.dtype(np.float64))
        centres = np.concatenate([block.values for block in blocks.collect()])
    elif not init or any(len(centre) != encoding.n_columns for centre in init):
        raise InputError(
            f"Each centre in init needs {encoding.n_columns} numbers: {join_names(encoding.column_names)}."
        )
    else:
        centres = np.array(init, np.float64)
    return Block(centres).then(*inputs.preprocessing.steps).values
