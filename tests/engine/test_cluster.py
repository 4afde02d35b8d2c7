import os
import urllib.request

import numpy as np
import psutil
import pytest
from distributed import Client, Security
from numpy.testing import assert_array_equal

from shoalwork.deploy.cluster import job_client
from shoalwork.deploy.profiles import Local
from shoalwork.engine.dask_backend.blocks import from_recipes
from shoalwork.engine.progress import Progress
from support import blobs, labels, run, write_parts


def listening():
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return {link.laddr for process in family for link in process.net_connections() if link.status == "LISTEN"}


def test_a_cluster_in_this_process_listens_only_for_its_dashboard():
    before = listening()
    with job_client(Local(), Progress()) as client:
        assert {address.ip for address in listening() - before} == {"127.0.0.1"}
        assert client.scheduler.address.startswith("inproc://127.0.0.1/")
        assert client.dashboard_link.startswith("http://127.0.0.1:")


def test_only_this_job_can_reach_its_cluster():
    before, environment = listening(), dict(os.environ)
    with job_client(Local(2, 1), Progress()) as client:
        assert {address.ip for address in listening() - before} == {"127.0.0.1"}
        address = client.scheduler.address
        for target, security in ((address, Security.temporary()), (address.replace("tls", "tcp"), None)):
            with pytest.raises(OSError):
                Client(target, security=security, timeout=1, set_as_default=False)
    assert dict(os.environ) == environment


def test_the_dashboard_opens():
    with job_client(Local(), Progress()) as client:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        assert "Bokeh.embed" in direct.open(client.dashboard_link).read().decode()


@pytest.mark.parametrize("algorithm", ["kmeans", "minibatch", "gmm", "graph"])
def test_labels_do_not_depend_on_workers_or_threads(tmp_path, algorithm):
    table = write_parts(tmp_path / "in", blobs(700_000, 12, groups=9, spread=1)[0].astype(np.float32), 12)
    results = [
        run(table, clusters=9, algorithm=algorithm, workers=workers, threads_per_worker=threads)
        for workers, threads in ((1, 1), (1, 5), (2, 1))
    ]
    for result in results[1:]:
        assert_array_equal(labels(result), labels(results[0]))
        assert result.summary["inertia"] == results[0].summary["inertia"]


@pytest.mark.filterwarnings("error:Sending large graph")
def test_a_large_broadcast_gets_no_warning(client):
    assert from_recipes([0], [1]).broadcast(np.ones(2**21)).map(np.sum).collect() == [2**21]
