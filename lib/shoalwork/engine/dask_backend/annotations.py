"""Carrying a Dask array's annotations, such as the workers that may compute it, into our graphs."""

import uuid
from collections.abc import Mapping
from functools import partial
from typing import Any

from dask.highlevelgraph import HighLevelGraph, MaterializedLayer

Annotations = Mapping[str, Mapping[Any, Any]]
"""`annotations[kind][task_key]` is a task's annotation of one kind, such as "workers", if it has one."""


def annotations_of(array: Any) -> Annotations:
    """Return the annotations that `dask.annotate` put on the tasks of `array`, except for spans."""
    annotations: dict[str, dict[Any, Any]] = {}
    for layer in getattr(array.__dask_graph__(), "layers", {}).values():
        for kind, value in (layer.annotations or {}).items():
            if kind != "span":
                annotations.setdefault(kind, {}).update(
                    {key: value(key) if callable(value) else value for key in layer}
                )
    return annotations


def merge_annotations(left: Annotations, right: Annotations) -> Annotations:
    """Combine two sets of annotations. Where both have a value for a task, `right` wins."""
    return {kind: {**left.get(kind, {}), **right.get(kind, {})} for kind in {*left, *right}}


def annotate_graph(graph: Mapping[Any, Any], annotations: Annotations) -> HighLevelGraph:
    """Wrap `graph` as a single layer that carries `annotations` to the scheduler."""
    # Dask takes None for "not annotated", except as a priority.
    by_key = {
        kind: partial(_value_for, values, 0 if kind == "priority" else None) for kind, values in annotations.items()
    }
    name = f"annotated-{uuid.uuid4().hex}"
    return HighLevelGraph({name: MaterializedLayer(graph, by_key)}, {name: set()})


def _value_for(values: Mapping[Any, Any], default: Any, key: Any) -> Any:
    return values.get(key, default)
