"""Saving and loading a model's labelled points. Each worker writes its shard, so no process holds them all."""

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
    """Write each shard's points and labels to `points/part-N.npz` in the model's folder."""
    (model_folder / _FOLDER).mkdir(exist_ok=True)
    label_index.shards.zip(label_index.shards.from_values(_shard_paths(model_folder, len(label_index.counts)))).map(
        _save_shard
    ).collect()


def load_label_index(model_folder: Path, n_clusters: int, **fields: Any) -> NearestLabelIndex:
    """Rebuild a label index from its saved `fields`. The shards' files must exist, but are read only when needed."""
    paths = _shard_paths(model_folder, len(fields["counts"]))
    if missing := [path for path in paths if not path.is_file()]:
        raise FileNotFoundError(missing[0])
    shapes = [(count, fields["boxes"].shape[2]) for count in fields["counts"].tolist()]
    shards = in_memory(list(zip(paths, shapes, strict=True)))
    return NearestLabelIndex(shards.map(_load_shard, Radius(fields["p"], fields["max_distance"]), n_clusters), **fields)


def _shard_paths(model_folder: Path, n_shards: int) -> list[Path]:
    return [model_folder / _FOLDER / f"part-{index}.npz" for index in range(n_shards)]


def _save_shard(pair: tuple[Shard, Path]) -> None:
    shard, path = pair
    save_arrays(path, {"points": shard.tree.points, "labels": shard.labels})


def _load_shard(entry: tuple[Path, tuple[int, int]], radius: Radius, n_clusters: int) -> Shard:
    """Read one shard, check it against the expected shape and number of clusters, and build its tree."""
    path, shape = entry
    try:
        arrays = load_arrays(path)
        points, labels = arrays["points"], arrays["labels"]
        is_well_formed = points.shape == shape and labels.shape == shape[:1] and np.isfinite(points).all()
        if is_well_formed and np.all((labels >= -1) & (labels < n_clusters)):
            return Shard.of(points, labels, radius)
    except OSError, EOFError, BadZipFile, ValueError, LookupError, TypeError:
        pass
    raise InputError(f"The model file {path} is damaged. Restore it, or run the job again.")
