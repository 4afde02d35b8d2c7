"""The commands as Python functions."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from shoalwork.engine.block import Block
from shoalwork.engine.dask_backend.blocks import to_dask_array
from shoalwork.errors import InputError, suggestion
from shoalwork.job.config.parsing import parse_options, with_job_file
from shoalwork.job.config.requests import column_request, read_options
from shoalwork.job.config.settings import Common, Output, Reading, Settings
from shoalwork.job.pipeline import predict_job, run_job
from shoalwork.job.result import Result
from shoalwork.job.runtime.console import ConsoleProgress
from shoalwork.job.runtime.logs import verbose_logging
from shoalwork.tables.features.blocks import feature_blocks, matrix_dtype
from shoalwork.tables.features.encoding import Encoding
from shoalwork.tables.roles.selection import select_columns
from shoalwork.tables.sources.inputs import Inputs

_READ_OPTIONS = {"exclude", "categorical", "numeric", *Reading.__struct_fields__} - set(Output.__struct_fields__)


def run(*inputs: Any, **options: Any) -> Result:
    """Cluster files, folders, globs, URLs or frames, or run a job file; the keywords are the command's options.

    Without `out`, the result goes to a temporary folder that lasts until Python exits.
    """
    listed, options = with_job_file(listed_inputs(inputs), options)
    settings = parse_options(Settings, options | {"out": options.get("out") or _temporary_folder()})
    with verbose_logging(settings.verbose):
        return run_job(listed, settings, ConsoleProgress(settings.quiet))


def predict(result: Result | str | os.PathLike[str], /, *inputs: Any, **options: Any) -> Result:
    """Label new rows with the model of an earlier run, as `shoalwork predict` does."""
    common = parse_options(Common, options | {"out": options.get("out") or _temporary_folder()})
    earlier = str(result.path if isinstance(result, Result) else result)
    with verbose_logging(common.verbose):
        return predict_job(earlier, listed_inputs(inputs), common, ConsoleProgress(common.quiet))


def read_parquet(path: Any, columns: Sequence[str] | str | None = None, **options: Any) -> Any:
    """The columns that a job would take as features, as a Dask array with known chunks and NaN in its gaps.

    It takes any input that `run` does, with `exclude`, `categorical`, `numeric` and the options for reading files.
    """
    for name in options.keys() - _READ_OPTIONS:
        raise InputError(f"read_parquet has no option {name!r}.{suggestion(name, _READ_OPTIONS)}")
    settings = parse_options(Settings, options | {"columns": columns})
    with ConsoleProgress(quiet=True).stage("read"):
        sources = Inputs(listed_inputs([path]), read_options(settings))
        table = sources.open(Path(_temporary_folder()))
        selection = select_columns(table, column_request(settings, sources.options))
    selection.require_features()
    encoding = Encoding(selection.features, "impute")
    dtype = matrix_dtype(table, encoding)
    blocks = feature_blocks(table, encoding, dtype)
    return to_dask_array(blocks.map(_stored), dtype, encoding.n_columns)


def _stored(block: Block) -> np.ndarray:
    return block.stored


def listed_inputs(inputs: Sequence[Any]) -> list[Any]:
    items = [item for given in inputs for item in (given if isinstance(given, list | tuple) else [given])]
    return [os.fspath(item) if isinstance(item, os.PathLike) else item for item in items]


def _temporary_folder() -> str:
    folder = tempfile.mkdtemp(prefix="shoalwork-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
