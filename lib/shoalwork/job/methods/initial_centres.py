"""Starting centres that the user gives, in the input's own units."""

from pathlib import Path

import numpy as np

from shoalwork.errors import InputError, listing
from shoalwork.job.config.parsing import NAMED_STARTS
from shoalwork.kernels.arrays import Array
from shoalwork.tables.features.blocks import feature_blocks, require_encodable
from shoalwork.tables.features.encoding import Encoding
from shoalwork.tables.options import ReadOptions, TableFormat
from shoalwork.tables.sources.inputs import Inputs

_MOST_ROWS = 2**16


def given_starts(init: str | list[list[float]] | None, encoding: Encoding, scratch: Path) -> Array | None:
    if init is None or init in NAMED_STARTS:
        return None
    if isinstance(init, str):
        scratch.mkdir(exist_ok=True)
        encoding = Encoding(encoding.features, "error")
        table = Inputs([init], ReadOptions(learnt=TableFormat(encoding.formats))).open(scratch, encoding.inputs)
        require_encodable(table, encoding)
        if not 0 < table.n_rows <= _MOST_ROWS:
            raise InputError(f"--init {init} has {table.n_rows:,} rows. Give one row for each centre.")
        blocks = feature_blocks(table, encoding, np.dtype(np.float64))
        return np.concatenate([block.values for block in blocks.collect()])
    if not init or any(len(centre) != encoding.n_columns for centre in init):
        raise InputError(f"Each centre in init needs {encoding.n_columns} numbers: {listing(encoding.column_names)}.")
    return np.array(init, np.float64)
