"""Fitted steps as JSON and plain arrays. Reading them back never runs code from the files."""

import io
from dataclasses import fields
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from shoalwork.engine.retrying import retried
from shoalwork.kernels.arrays import Array

# The only classes that a file can name, with their modules under `algorithms`.
_STEP_MODULES = {
    "Compressing": "compressing",
    "Circling": "circling",
    "Scaling": "scaling",
    "Normalizing": "normalizing",
    "OnSphere": "normalizing",
    "Binarizing": "normalizing",
    "Projection": "projection",
    "Unmixing": "nmf",
    "Embedding": "lle",
    "Space": "spaces",
    "Centres": "kmeans.centres",
    "ColumnStats": "column_stats",
}


def step_record(step: Any, index: int, arrays: dict[str, Array]) -> dict[str, Any]:
    """The step's plain fields. Its arrays are added to `arrays`, as is an infinite number, which JSON lacks."""
    record = {"step": type(step).__name__}
    for name in (field.name for field in fields(step) if field.name != "shards"):
        value = getattr(step, name)
        if isinstance(value, np.ndarray) or (isinstance(value, float) and np.isinf(value)):
            arrays[f"{index}.{name}"] = np.asarray(value)
        else:
            record[name] = value
    return record


def step_fields(record: dict[str, Any], index: int, arrays: dict[str, Array]) -> dict[str, Any]:
    own = {key.split(".")[1]: array for key, array in arrays.items() if key.startswith(f"{index}.")}
    plain = {name: value for name, value in record.items() if name != "step"}
    return plain | {name: array if array.ndim else array.item() for name, array in own.items()}


def step_from(record: dict[str, Any], index: int, arrays: dict[str, Array]) -> Any:
    kind = getattr(import_module(f"shoalwork.algorithms.{_STEP_MODULES[record['step']]}"), record["step"])
    return kind(**step_fields(record, index, arrays))


@retried
def save_arrays(path: Path, arrays: dict[str, Any]) -> None:
    with path.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


def load_arrays(path: Path) -> dict[str, Array]:
    with np.load(io.BytesIO(path.read_bytes()), allow_pickle=False) as archive:
        return dict(archive)
