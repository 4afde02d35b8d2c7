"""Only the holder of a folder publishes or deletes in it, whatever the storage and other jobs do."""

import itertools
import shutil
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from subprocess import PIPE

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import shoalwork as sw
from shoalwork.engine import retrying
from shoalwork.engine.filesystem import as_path
from shoalwork.engine.progress import Progress
from shoalwork.job.runtime import lease
from shoalwork.job.runtime.folder import staged
from support import blobs, command, contents, labels, read_until, run, wait_for, write_parts

OUT = "s3://bucket/out"


@pytest.fixture
def small(tmp_path):
    return write_parts(tmp_path / "in", blobs(2000, 4)[0], 2)


def stored(store):
    return {name: store.cat_file(name) for name in store.find("bucket/out") if "staging" not in name}


def labels_at(url):
    return sw.load(url).labels.cluster.compute().to_numpy(int)


def outage_at(relay, method, text, seconds, verdict="hang up"):
    """From the first such request on, the store is down. The list that is returned gets the time of its return."""
    ends = []

    def interfere(request):
        if not ends and request.command == method and text in request.path:
            ends.append(time.monotonic() + seconds)
        return verdict if ends and time.monotonic() < ends[0] else None

    relay.interfere = interfere
    return ends


def test_a_job_keeps_its_folder_through_an_outage_of_a_minute(client, relayed_s3, start, small):
    store, relay = relayed_s3
    ends = outage_at(relay, "PUT", "labels/part", 60)
    first = start("shoalwork", "run", small, "--out", OUT, "-k", 4, "--no-report", stderr=PIPE)
    wait_for(lambda: ends and time.monotonic() > ends[0] - 0.2, 150)
    first.suspend()  # so that the second job comes before the first one's next heartbeat
    time.sleep(0.3)
    with pytest.raises(sw.InputError, match="Another job"):
        run(small, out=OUT, clusters=2)
    first.resume()
    assert first.wait(90) == 0, first.stderr.read()
    assert_array_equal(labels_at(OUT), labels(run(small, clusters=4)))
    assert [name for name in store.find("bucket/out") if "/." in name] == ["bucket/out/.shoalwork-manifest.json"]


@pytest.mark.parametrize(
    ("method", "text", "verdict"),
    [("GET", "in/part-1", 503), ("PUT", "read.npz", "hang up"), ("PUT", "out/model", 500), ("DELETE", "labels", 503)],
)
def test_an_outage_in_any_step_is_waited_out(client, relayed_s3, small, method, text, verdict):
    store, relay = relayed_s3
    store.put(str(small), "bucket/in", recursive=True)
    ends, options = outage_at(relay, method, text, 2, verdict), {"clusters": 4, "sql": "FROM input"}
    run("s3://bucket/in", out=OUT, **options)
    assert ends
    assert_array_equal(labels_at(OUT), labels(run(small, **options)))


def test_an_outage_that_lasts_gets_one_message_and_the_job_resumes(client, relayed_s3, small, monkeypatch):
    _, relay = relayed_s3
    for name in ("OUTAGE_SECONDS", "_BRIEF_SECONDS"):
        monkeypatch.setattr(retrying, name, 0.5)
    ends = outage_at(relay, "PUT", "labels/part", 999, 500)
    with pytest.raises(sw.ClusterError, match=r"storage stopped answering .* run the job again"):
        run(small, out=OUT, clusters=4)
    assert sum("labels/part" in path for _, _, path in relay.seen) < 12  # the retries do not nest
    ends[0] = 0
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 0)
    assert run(small, out=OUT, clusters=4).summary["resumed_after"] == "cluster"


@pytest.mark.parametrize("clusters", [2, 9], ids=["another job", "the same job"])
def test_a_stalled_job_that_was_displaced_changes_nothing(client, relayed_s3, start, table, monkeypatch, clusters):
    store, _ = relayed_s3
    first = start("shoalwork", "run", table, "--out", OUT, "-k", 9, "--no-report", "--overwrite", stderr=PIPE)
    read_until(first, "read: done")
    first.suspend()
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 0)
    run(table, out=OUT, clusters=clusters)
    published = stored(store)
    first.resume()
    assert first.wait(90) == 1 and "no longer holds s3://bucket/out" in first.stderr.read().splitlines()[-1]
    assert stored(store) == published
    assert len(np.unique(labels_at(OUT))) == clusters


def test_a_job_whose_folder_was_deleted_leaves_the_next_one_alone(client, start, table, small, tmp_path):
    first = start("shoalwork", "run", table, "--out", out := tmp_path / "out", "-k", 9, "--overwrite", stderr=PIPE)
    read_until(first, "read: done")
    first.suspend()
    shutil.rmtree(out)
    published = contents(run(small, out=out, clusters=2).path)
    first.resume()
    assert first.wait(90) == 1 and "no longer holds" in first.stderr.read().splitlines()[-1]
    assert contents(out) == published


def test_a_job_that_is_displaced_while_publishing_stops_at_its_next_step(relayed_s3):
    store, relay = relayed_s3

    def publish(*names):
        with staged(as_path(OUT), True, Progress()) as staging:
            for name in (*names, "summary.json"):
                (staging.result / name).write_text(str(names), "utf-8")

    def changes():
        return [path for _, method, path in relay.seen if method in ("PUT", "DELETE") and "staging" not in path]

    for step in itertools.count(1):
        relay.interfere = lambda _: None
        store.rm(store.find("bucket/out") or ["bucket/none"])
        publish("old", "both")
        relay.seen.clear()

        def displace(_request, step=step):
            if len(changes()) == 2 + step:  # after the claim and the status
                store.rm_file("bucket/out/.shoalwork-claims/1")

        relay.interfere = displace
        try:
            publish("both", "new")
            break
        except lease.LeaseLost:
            assert len(changes()) == 2 + step
    assert step == 7  # the summary and a stale file go; three files and the manifest come


@pytest.mark.parametrize("where", ["disk", "store", "store without conditional writes"])
def test_of_jobs_that_race_only_one_publishes(relayed_s3, tmp_path, where):
    _, relay = relayed_s3
    if "without" in where:
        relay.interfere = lambda request: 501 if "If-None-Match" in request.headers else None

    def race(out, barrier, name):
        barrier.wait()
        try:
            with staged(out, False, Progress()) as staging:
                (staging.result / "summary.json").write_text(name, "utf-8")
                time.sleep(0.3)
        except sw.InputError, lease.LeaseLost:
            return None
        return name

    for round_ in range(3):
        out, barrier = as_path(f"{tmp_path if where == 'disk' else OUT}/{round_}"), threading.Barrier(4)
        with ThreadPoolExecutor(4) as pool:
            winners = list(filter(None, pool.map(race, [out] * 4, [barrier] * 4, "abcd")))
        assert winners == [(out / "summary.json").read_text("utf-8")]


def test_two_commands_race_for_a_url(relayed_s3, start, small):
    _, relay = relayed_s3
    both = threading.Barrier(2)

    def meet_at_the_claim(request):
        if request.command == "PUT" and "claims" in request.path:
            both.wait(60)

    relay.interfere = meet_at_the_claim
    jobs = {k: start("shoalwork", "run", small, "--out", OUT, "-k", k, "--no-report") for k in (2, 3)}
    (winner,) = [k for k, job in jobs.items() if job.wait(120) == 0]
    assert len(np.unique(labels_at(OUT))) == winner


def test_a_killed_jobs_hold_ends_at_once_on_its_own_machine(client, relayed_s3, start, table, undisturbed):
    first = start("shoalwork", "run", table, "--out", OUT, "-k", 9, "--no-report", stderr=PIPE)
    read_until(first, "read: done")
    first.send_signal(signal.SIGKILL)
    first.wait()
    assert command("status", OUT).stdout.startswith("dead")
    assert run(table, out=OUT, clusters=9).summary["resumed_after"]
    assert_array_equal(labels_at(OUT), undisturbed)


def test_a_heartbeat_writes_far_less_than_once_a_second(relayed_s3):
    _, relay = relayed_s3

    def times():
        return [at for at, method, path in relay.seen if method == "PUT" and "status" in path]

    with lease.leased(as_path(OUT), Progress()):
        wait_for(lambda: len(times()) > 1)
    assert np.diff(times()).min() > 4
