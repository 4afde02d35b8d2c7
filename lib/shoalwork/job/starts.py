"""Starting centres that the user gives, in the input's own units."""

from pathlib import Path

import numpy as np

from shoalwork.errors import InputError, listing
from shoalwork.job.options import NAMED_STARTS
from shoalwork.kernels.arrays import Array
from shoalwork.tables.encoding import Encoding
from shoalwork.tables.inputs import Inputs
from shoalwork.tables.options import ReadOptions, TableFormat
from shoalwork.tables.reading import feature_blocks, require_encodable

_MOST_ROWS = 2**16


def given_starts(init: str | list[list[float]] | None, encoding: Encoding, scratch: Path) -> Array | None:
    if init is None or init in NAMED_STARTS:
        return None
    if isinstance(init, str):
        scratch.mkdir(exist_ok=True)
        encoding = Encoding(encoding.features, "error")
        table = Inputs([init], ReadOptions(learnt=TableFormat(encoding.formats))).open(scratch, encoding.inputs)
        require_encodable(table, encoding)
        if not 0 < table.rows <= _MOST_ROWS:
            raise InputError(f"--init {init} has {table.rows:,} rows. Give one row for each centre.")
        blocks = feature_blocks(table, encoding, np.dtype(np.float64))
        return np.concatenate([block.values for block in blocks.collect()])
    if not init or any(len(centre) != encoding.width for centre in init):
        raise InputError(f"Each centre in init needs {encoding.width} numbers: {listing(encoding.column_names)}.")
    return np.array(init, np.float64)
