"""Converting the parts of a model to and from JSON records and plain arrays, under the names in `tags`.

Reading a record runs no code from it.
"""

import io
from collections.abc import Mapping
from dataclasses import fields
from importlib import import_module
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from shoalwork.engine.retrying import retried
from shoalwork.job.methods import METHODS
from shoalwork.job.model.identities import ClusterIdentities
from shoalwork.job.model.tags import (
    BASELINE_TAGS,
    COLUMN_FORMAT_FIELDS,
    CYCLE_FIELDS,
    FEATURE_FIELDS,
    IDENTITY_FIELDS,
    SHARED_TAGS,
    TABLE_FORMAT_FIELDS,
    Tag,
)
from shoalwork.kernels.arrays import Array
from shoalwork.tables.features.feature import Feature
from shoalwork.tables.options import TableFormat

type Record = dict[str, Any]


def _tags_by_name() -> dict[str, Tag]:
    tags: dict[str, Tag] = {}
    method_tags = (tag for methods in METHODS.values() for method in methods.values() for tag in method.tags)
    for tag in (*SHARED_TAGS, *BASELINE_TAGS, *method_tags):
        if tags.setdefault(tag.name, tag) is not tag:
            raise TypeError(f"Two tags are named {tag.name!r}. Rename the new one.")
    return tags


TAGS = _tags_by_name()
"""The only classes that a file can name."""


def step_record(step: Any, index: int, arrays: dict[str, Array]) -> Record:
    """Return the JSON record of a model's `index`-th step, and add its arrays to `arrays` as "INDEX.FIELD".

    An infinite float is stored as an array too, since JSON has no infinity.
    """
    tag = tag_of(step)
    for field in fields(step):
        if field.name not in (*tag.fields.values(), *tag.unsaved):
            raise TypeError(f"The tag {tag.name!r} has no key for the field {field.name!r}, which would be lost.")
    record = {"step": tag.name}
    for key, value in _to_record(step, tag.fields).items():
        if isinstance(value, np.ndarray) or (isinstance(value, float) and np.isinf(value)):
            arrays[f"{index}.{key}"] = np.asarray(value)
        else:
            record[key] = value
    return record


def step_attributes(record: Record, index: int, arrays: dict[str, Array]) -> dict[str, Any]:
    """Return the keyword arguments that rebuild the `index`-th step, from its record and its arrays."""
    prefix = f"{index}."
    stored = {
        key.removeprefix(prefix): array if array.ndim else array.item()
        for key, array in arrays.items()
        if key.startswith(prefix)
    }
    return _to_attributes(record | stored, TAGS[record["step"]].fields)


def step_from_record(record: Record, index: int, arrays: dict[str, Array]) -> Any:
    """Rebuild the `index`-th step from what `step_record` saved."""
    tag = TAGS[record["step"]]
    build = getattr(class_of(tag), tag.factory) if tag.factory else class_of(tag)
    return build(**step_attributes(record, index, arrays))


def class_of(tag: Tag) -> Any:
    """Import the class that `tag` stands for."""
    module, _, name = tag.target.partition(":")
    return getattr(import_module(f"shoalwork.algorithms.{module}"), name)


def tag_of(step: Any) -> Tag:
    """Return the tag of the step's class, or that of a base class whose factory rebuilds its subclasses."""
    by_target = {f"shoalwork.algorithms.{tag.target}": tag for tag in TAGS.values()}
    for class_ in type(step).__mro__:
        if (tag := by_target.get(f"{class_.__module__}:{class_.__name__}")) and (class_ is type(step) or tag.factory):
            return tag
    raise TypeError(
        f"{type(step).__name__} has no tag, so it cannot be saved. Give it one in its method's record, "
        f"with the target {type(step).__module__.removeprefix('shoalwork.algorithms.')}:{type(step).__name__}."
    )


def feature_record(feature: Feature) -> Record:
    """Return a feature as a JSON record."""
    return _to_record(feature, FEATURE_FIELDS) | {
        "format": _to_record(feature.format, COLUMN_FORMAT_FIELDS),
        "cycle": feature.cycle and _to_record(feature.cycle, CYCLE_FIELDS),
    }


def feature_from_record(record: Record) -> Feature:
    """Rebuild a feature from its record, and validate the types of its fields."""
    nested = {
        "format": _to_attributes(record["format"], COLUMN_FORMAT_FIELDS),
        "cycle": record.get("cycle") and _to_attributes(record["cycle"], CYCLE_FIELDS),
    }
    return msgspec.convert(_to_attributes(record | nested, FEATURE_FIELDS), Feature)


def table_format_record(format_: TableFormat) -> Record:
    """Return a table's format as a JSON record."""
    columns = {name: _to_record(column, COLUMN_FORMAT_FIELDS) for name, column in format_.columns.items()}
    return _to_record(format_, TABLE_FORMAT_FIELDS) | {"columns": columns}


def table_format_from_record(record: Record) -> TableFormat:
    """Rebuild a table's format from its record, and validate the types of its fields."""
    columns = {name: _to_attributes(column, COLUMN_FORMAT_FIELDS) for name, column in record.get("columns", {}).items()}
    return msgspec.convert(_to_attributes(record | {"columns": columns}, TABLE_FORMAT_FIELDS), TableFormat)


def identities_record(identities: ClusterIdentities) -> Record:
    """Return the clusters' numbers and names as a JSON record."""
    return _to_record(identities, IDENTITY_FIELDS)


def identities_from_record(record: Record) -> ClusterIdentities:
    """Rebuild the clusters' numbers and names from their record, and validate their types."""
    return msgspec.convert(_to_attributes(record, IDENTITY_FIELDS), ClusterIdentities, str_keys=True)


@retried
def save_arrays(path: Path, arrays: dict[str, Any]) -> None:
    """Write an `.npz` file, refusing any array that would need pickle."""
    with path.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


def load_arrays(path: Path) -> dict[str, Array]:
    """Read all arrays of a local or remote `.npz` file, without pickle."""
    with np.load(io.BytesIO(path.read_bytes()), allow_pickle=False) as archive:
        return dict(archive)


def _to_record(value: Any, keys: Mapping[str, str]) -> Record:
    """Read the attributes of `value` into a record. `keys` maps each key to its attribute's name."""
    return {key: getattr(value, attribute) for key, attribute in keys.items()}


def _to_attributes(record: Record, keys: Mapping[str, str]) -> dict[str, Any]:
    """Rename a record's keys to attributes. One that an earlier format lacks is left to the attribute's default."""
    return {attribute: record[key] for key, attribute in keys.items() if key in record}
