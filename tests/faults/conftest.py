import json
import sys

import numpy as np
import pytest
from distributed import Client

from support import blobs, labels, run, wait_for, write_parts


@pytest.fixture(scope="session")
def table(tmp_path_factory):
    rows = blobs(1_000_000, 12, groups=9, spread=1)[0].astype(np.float32)
    return write_parts(tmp_path_factory.mktemp("faults") / "in", rows, 8)


@pytest.fixture(scope="session")
def undisturbed(table):
    return labels(run(table, clusters=9))


class RealCluster:
    """`dask scheduler` and `dask worker` processes on the loopback interface."""

    def __init__(self, start, folder, tls=(), security=None, host="127.0.0.1"):
        self._start, self._folder, self._tls, self.workers = start, folder, tls, []
        where = ["--host", host, "--port", 0, "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        file = folder / "scheduler.json"
        self.scheduler = start(sys.executable, "-m", "dask", "scheduler", *where, "--scheduler-file", file, *tls)
        wait_for(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]
        self.client = Client(self.address, security=security, set_as_default=False)

    def add_worker(self, *prefix, host="127.0.0.1", python=sys.executable, **options):
        known = set(self.client.nthreads())
        words = ["--host", host, "--nthreads", 1, "--no-nanny", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        words += ["--local-directory", self._folder, *self._tls]
        self.workers.append(self._start(*prefix, python, "-m", "dask", "worker", self.address, *words, **options))
        (self.workers[-1].address,) = wait_for(lambda: set(self.client.nthreads()) - known)
        return self.workers[-1]


@pytest.fixture
def real_cluster(start, tmp_path):
    made = []

    def make(workers, **options):
        made.append(cluster := RealCluster(start, tmp_path, **options))
        for _ in range(workers):
            cluster.add_worker()
        return cluster

    yield make
    for cluster in made:
        cluster.client.close()
