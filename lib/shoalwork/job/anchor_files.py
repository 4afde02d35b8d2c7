"""Saving and loading a model's labelled points. Each worker writes its own shard, so no one holds them all."""

from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from shoalwork.algorithms.density.anchors import Anchors, Shard
from shoalwork.algorithms.density.regions import Radius
from shoalwork.engine.memory import in_memory
from shoalwork.errors import InputError
from shoalwork.job.records import load_arrays, save_arrays

_FOLDER = "points"


def save_shards(anchors: Anchors, model_folder: Path) -> None:
    (model_folder / _FOLDER).mkdir(exist_ok=True)
    anchors.shards.zip(anchors.shards.of(_paths(model_folder, len(anchors.counts)))).map(_save).collect()


def load_anchors(model_folder: Path, clusters: int, **fields: Any) -> Anchors:
    """The shards are read when they are needed."""
    paths = _paths(model_folder, len(fields["counts"]))
    if missing := [path for path in paths if not path.is_file()]:
        raise FileNotFoundError(missing[0])
    shapes = [(count, fields["boxes"].shape[2]) for count in fields["counts"].tolist()]
    shards = in_memory(list(zip(paths, shapes, strict=True)))
    return Anchors(shards.map(_load, Radius(fields["p"], fields["length"]), clusters), **fields)


def _paths(model_folder: Path, count: int) -> list[Path]:
    return [model_folder / _FOLDER / f"part-{index}.npz" for index in range(count)]


def _save(pair: tuple[Shard, Path]) -> None:
    shard, path = pair
    save_arrays(path, {"points": shard.tree.points, "labels": shard.labels})


def _load(entry: tuple[Path, tuple[int, int]], radius: Radius, clusters: int) -> Shard:
    path, shape = entry
    try:
        arrays = load_arrays(path)
        points, labels = arrays["points"], arrays["labels"]
        sound = points.shape == shape and labels.shape == shape[:1] and np.isfinite(points).all()
        if sound and np.all((labels >= -1) & (labels < clusters)):
            return Shard.of(points, labels, radius)
    except OSError, EOFError, BadZipFile, ValueError, LookupError, TypeError:
        pass
    raise InputError(f"The model file {path} is damaged. Restore it, or run the job again.")
