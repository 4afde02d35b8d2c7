from dataclasses import dataclass

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from dask.sizeof import sizeof
from distributed import WorkerPlugin

import shoalwork as sw
from shoalwork.algorithms.stats.moments import Moments
from shoalwork.engine.shuffle import _split_by_digit
from support import blobs, run


def test_a_summary_weighs_what_its_arrays_do_and_other_objects_are_left_alone():
    @dataclass
    class Foreign:
        values: np.ndarray

    scatter = np.zeros((2000, 2000))
    assert sizeof(Moments(1, 1.0, scatter[0], scatter, 0.0)) == pytest.approx(scatter.nbytes, rel=0.01)
    assert sizeof(Foreign(scatter)) < 1000


def test_pieces_of_very_unequal_size():
    keys = np.zeros(100_000, np.int64)
    assert sizeof(_split_by_digit((keys,), 1, 64, 64)) == pytest.approx(keys.nbytes, rel=0.02)


def _own_objects(value):
    is_own = type(value).__module__.startswith("shoalwork") and not isinstance(value, tuple)
    if is_own:
        yield value
    inner = vars(value) if is_own else value
    for item in inner.values() if isinstance(inner, dict) else inner if isinstance(inner, list | tuple) else ():
        yield from _own_objects(item)


class _Weighing(WorkerPlugin):
    checked, wrong = set(), set()

    def setup(self, worker):
        self.worker = worker

    def transition(self, key, start, finish, **_):
        for value in _own_objects(self.worker.data.get(key)) if finish == "memory" else ():
            if held := sum(field.nbytes for field in vars(value).values() if isinstance(field, np.ndarray)):
                (self.checked if sizeof(value) >= held else self.wrong).add(type(value).__name__)


def test_every_result_of_a_task_reports_its_arrays(client):
    rows = np.abs(blobs(3000, 12)[0])
    lazy, wide = da.from_array(rows, (300, -1)), da.from_array(np.tile(rows[:20], 400), (10, -1))
    client.register_plugin(_Weighing(), name="weighing")
    try:
        for algorithm in ("kmeans", "dbscan", "agglomerative"):
            run(pd.DataFrame(rows[:400]), algorithm=algorithm)
        sw.MiniBatchKMeans(3).fit(da.tile(lazy.rechunk(3000), (50, 1)))  # a tiny table would be fitted on the driver
        for model in (sw.NMF(2, tol=0, max_iter=2), sw.MinMaxScaler(), sw.RobustScaler()):
            model.fit(lazy)
        sw.IncrementalPCA(2).fit(wide)
        sw.PCA(2).fit(wide)
    finally:
        client.unregister_worker_plugin("weighing")
    assert not _Weighing.wrong
    assert {"Block", "Moments", "StratifiedSample", "Sketch", "Coreset"} <= _Weighing.checked
