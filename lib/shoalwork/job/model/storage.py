"""Saving and loading a model as JSON and plain arrays. Loading never runs code from the files."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import msgspec
import numpy as np

from shoalwork import __version__
from shoalwork.algorithms.neighbors.label_index import NearestLabelIndex
from shoalwork.engine.block import Block
from shoalwork.errors import InputError
from shoalwork.job.model.identities import ClusterIdentities
from shoalwork.job.model.model import Model
from shoalwork.job.model.records import (
    feature_from_record,
    feature_record,
    identities_from_record,
    identities_record,
    load_arrays,
    save_arrays,
    step_attributes,
    step_from_record,
    step_record,
    table_format_from_record,
    table_format_record,
)
from shoalwork.job.model.shards import load_label_index, save_shards
from shoalwork.job.model.tags import LABEL_INDEX
from shoalwork.tables.features.encoding import Encoding
from shoalwork.tables.literals import literal
from shoalwork.tables.parsing.tokens import MISSING_TOKENS_IN_TEXT

FORMAT = 2
DESCRIPTION = "model.json"
_ARRAYS = "arrays.npz"


def save_model(model: Model, folder: Path) -> None:
    """Write `model.json` and `arrays.npz` to `folder`, and the labelled points if the labeller needs them."""
    arrays: dict[str, Any] = {}
    steps = [step_record(step, index, arrays) for index, step in enumerate((*model.steps, model.labeller))]
    description = {
        "format": FORMAT,
        "written_by": f"shoalwork {__version__}",
        "features": list(map(feature_record, model.encoding.features)),
        "input": table_format_record(model.format),
        "missing": model.encoding.missing,
        "sql": model.sql,
        "dtype": model.dtype,
        "clusters": model.n_clusters,
        "identities": identities_record(model.identities),
        "kept": model.kept,
        "steps": steps,
    }
    _write_description(folder, description)
    save_arrays(folder / _ARRAYS, arrays)
    if isinstance(model.labeller, NearestLabelIndex):
        save_shards(model.labeller, folder)


def save_identities(identities: ClusterIdentities, source: Path, folder: Path) -> None:
    """Copy the `model.json` of the model at `source` to `folder`, with other `identities`. Its format stays."""
    description = json.loads((source / DESCRIPTION).read_text("utf-8"))
    _write_description(folder, description | {"identities": identities_record(identities)})


def _write_description(folder: Path, description: dict[str, Any]) -> None:
    folder.mkdir(exist_ok=True)
    (folder / DESCRIPTION).write_text(msgspec.json.format(json.dumps(description), indent=1), "utf-8")


@contextmanager
def reporting_damage(folder: Path) -> Iterator[None]:
    """Turn what goes wrong in reading the model at `folder` into one `InputError`."""
    try:
        yield
    except (OSError, EOFError, BadZipFile, ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"The model at {folder} is damaged ({error!r}). Restore it, or run the job again.") from None


def load_model(folder: Path) -> Model:
    """Read a model of this or an earlier format. Raise `InputError` if it is absent, damaged or of a later one."""
    if not (folder / DESCRIPTION).is_file():
        raise InputError(f"There is no model at {folder}. Name the --out folder of a finished run.")
    with reporting_damage(folder):
        description = json.loads((folder / DESCRIPTION).read_text("utf-8"))
        if (version := description["format"]) <= FORMAT:
            return _build_model(_upgrade_format_1(description) if version == 1 else description, folder)
    raise InputError(
        f"The model at {folder} has format {version}, but this Shoalwork reads up to {FORMAT}. Upgrade Shoalwork."
    )


def _upgrade_format_1(description: dict[str, Any]) -> dict[str, Any]:
    """Convert a description from format 1 to format 2.

    Format 1 did not record how its input was written, but a category's values show its type.
    """
    is_haversine = any(step.get("metric") == "haversine" for step in description["steps"])
    features = []
    for position, feature in enumerate(description["features"]):
        values, format_ = set(feature["categories"]), {"type": feature["kind"]}
        if feature["kind"] == "category":
            are_numbers = all(isinstance(literal(value), int | float) for value in values)
            format_["type"] = "boolean" if values <= {"True", "False"} else "number" if are_numbers else "text"
            format_["notation"] = "verbatim" if values & MISSING_TOKENS_IN_TEXT else None
        features.append(
            feature | {"format": format_, "angle": ("latitude", "longitude")[position] if is_haversine else None}
        )
    return description | {"features": features, "input": {}}


def _build_model(description: dict[str, Any], folder: Path) -> Model:
    arrays = load_arrays(folder / _ARRAYS)
    steps: list[Any] = [
        load_label_index(folder, description["clusters"], **step_attributes(record, index, arrays))
        if record["step"] == LABEL_INDEX.name
        else step_from_record(record, index, arrays)
        for index, record in enumerate(description["steps"])
    ]
    encoding = Encoding(tuple(map(feature_from_record, description["features"])), description["missing"])
    dtype = np.dtype(description["dtype"]).name
    n_clusters, kept = int(description["clusters"]), tuple(description["kept"])
    format_ = table_format_from_record(description["input"])
    identities = identities_from_record(description.get("identities", {}))
    model = Model(
        encoding, dtype, tuple(steps[:-1]), steps[-1], n_clusters, kept, description["sql"], format_, identities
    )
    identities.number_table(n_clusters)
    model.labeller.check(n_clusters)
    model.label(Block(np.zeros((2, encoding.n_columns), dtype, order="F")))  # shapes that disagree fail here
    return model
