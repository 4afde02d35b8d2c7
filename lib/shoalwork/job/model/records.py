"""The parts of a model as JSON records and plain arrays, under the names in `tags`. Reading runs no code from them."""

import io
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from shoalwork.engine.retrying import retried
from shoalwork.job.methods import METHODS
from shoalwork.job.model.tags import (
    COLUMN_FORMAT_FIELDS,
    CYCLE_FIELDS,
    FEATURE_FIELDS,
    SHARED_TAGS,
    TABLE_FORMAT_FIELDS,
    Tag,
)
from shoalwork.kernels.arrays import Array
from shoalwork.tables.features.feature import Feature
from shoalwork.tables.options import TableFormat

type Record = dict[str, Any]

_METHOD_TAGS = [tag for methods in METHODS.values() for method in methods.values() for tag in method.tags]
TAGS = {tag.name: tag for tag in (*SHARED_TAGS, *_METHOD_TAGS)}
"""The only classes that a file can name."""


def step_record(step: Any, index: int, arrays: dict[str, Array]) -> Record:
    """The record of the `index`-th step. Its arrays are added to `arrays`, as is infinity, which JSON lacks."""
    tag = tag_of(step)
    record = {"step": tag.name}
    for key, value in _saved(step, tag.fields).items():
        if isinstance(value, np.ndarray) or (isinstance(value, float) and np.isinf(value)):
            arrays[f"{index}.{key}"] = np.asarray(value)
        else:
            record[key] = value
    return record


def step_attributes(record: Record, index: int, arrays: dict[str, Array]) -> dict[str, Any]:
    """The keywords from which the `index`-th step is built."""
    prefix = f"{index}."
    stored = {
        key.removeprefix(prefix): array if array.ndim else array.item()
        for key, array in arrays.items()
        if key.startswith(prefix)
    }
    return _attributes(record | stored, TAGS[record["step"]].fields)


def step_from(record: Record, index: int, arrays: dict[str, Array]) -> Any:
    tag = TAGS[record["step"]]
    build = getattr(class_of(tag), tag.factory) if tag.factory else class_of(tag)
    return build(**step_attributes(record, index, arrays))


def class_of(tag: Tag) -> Any:
    module, _, name = tag.target.partition(":")
    return getattr(import_module(f"shoalwork.algorithms.{module}"), name)


def tag_of(step: Any) -> Tag:
    by_target = {f"shoalwork.algorithms.{tag.target}": tag for tag in TAGS.values()}
    for class_ in type(step).__mro__:
        if (tag := by_target.get(f"{class_.__module__}:{class_.__name__}")) and (class_ is type(step) or tag.factory):
            return tag
    raise TypeError(f"{type(step).__name__} has no tag, so it cannot be saved. Give it one in its method's record.")


def feature_record(feature: Feature) -> Record:
    return _saved(feature, FEATURE_FIELDS) | {
        "format": _saved(feature.format, COLUMN_FORMAT_FIELDS),
        "cycle": feature.cycle and _saved(feature.cycle, CYCLE_FIELDS),
    }


def feature_from(record: Record) -> Feature:
    nested = {
        "format": _attributes(record["format"], COLUMN_FORMAT_FIELDS),
        "cycle": record.get("cycle") and _attributes(record["cycle"], CYCLE_FIELDS),
    }
    return msgspec.convert(_attributes(record | nested, FEATURE_FIELDS), Feature)


def table_format_record(format_: TableFormat) -> Record:
    columns = {name: _saved(column, COLUMN_FORMAT_FIELDS) for name, column in format_.columns.items()}
    return _saved(format_, TABLE_FORMAT_FIELDS) | {"columns": columns}


def table_format_from(record: Record) -> TableFormat:
    columns = {name: _attributes(column, COLUMN_FORMAT_FIELDS) for name, column in record.get("columns", {}).items()}
    return msgspec.convert(_attributes(record | {"columns": columns}, TABLE_FORMAT_FIELDS), TableFormat)


@retried
def save_arrays(path: Path, arrays: dict[str, Any]) -> None:
    with path.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


def load_arrays(path: Path) -> dict[str, Array]:
    with np.load(io.BytesIO(path.read_bytes()), allow_pickle=False) as archive:
        return dict(archive)


def _saved(value: Any, fields: Mapping[str, str]) -> Record:
    return {key: getattr(value, attribute) for key, attribute in fields.items()}


def _attributes(record: Record, fields: Mapping[str, str]) -> dict[str, Any]:
    """A key that an earlier format lacks is left to its attribute's default."""
    return {attribute: record[key] for key, attribute in fields.items() if key in record}
