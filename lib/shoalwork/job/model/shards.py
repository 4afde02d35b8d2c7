"""Saving and loading a model's labelled points. Each worker writes its own shard, so no one holds them all."""

from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from shoalwork.algorithms.neighbors.label_index import NearestLabelIndex, Shard
from shoalwork.algorithms.neighbors.regions import Radius
from shoalwork.engine.memory_backend import in_memory
from shoalwork.errors import InputError
from shoalwork.job.model.records import load_arrays, save_arrays

_FOLDER = "points"


def save_shards(label_index: NearestLabelIndex, model_folder: Path) -> None:
    (model_folder / _FOLDER).mkdir(exist_ok=True)
    label_index.shards.zip(label_index.shards.from_values(_paths(model_folder, len(label_index.counts)))).map(
        _save
    ).collect()


def load_label_index(model_folder: Path, n_clusters: int, **fields: Any) -> NearestLabelIndex:
    """The shards are read when they are needed."""
    paths = _paths(model_folder, len(fields["counts"]))
    if missing := [path for path in paths if not path.is_file()]:
        raise FileNotFoundError(missing[0])
    shapes = [(count, fields["boxes"].shape[2]) for count in fields["counts"].tolist()]
    shards = in_memory(list(zip(paths, shapes, strict=True)))
    return NearestLabelIndex(shards.map(_load, Radius(fields["p"], fields["max_distance"]), n_clusters), **fields)


def _paths(model_folder: Path, count: int) -> list[Path]:
    return [model_folder / _FOLDER / f"part-{index}.npz" for index in range(count)]


def _save(pair: tuple[Shard, Path]) -> None:
    shard, path = pair
    save_arrays(path, {"points": shard.tree.points, "labels": shard.labels})


def _load(entry: tuple[Path, tuple[int, int]], radius: Radius, n_clusters: int) -> Shard:
    path, shape = entry
    try:
        arrays = load_arrays(path)
        points, labels = arrays["points"], arrays["labels"]
        sound = points.shape == shape and labels.shape == shape[:1] and np.isfinite(points).all()
        if sound and np.all((labels >= -1) & (labels < n_clusters)):
            return Shard.of(points, labels, radius)
    except OSError, EOFError, BadZipFile, ValueError, LookupError, TypeError:
        pass
    raise InputError(f"The model file {path} is damaged. Restore it, or run the job again.")
