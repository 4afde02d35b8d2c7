"""Workers in network and mount namespaces of their own, which share no files with the driver, and an S3 server."""

import os
import shutil
import socket
import subprocess
import sys

import pytest
from numpy.testing import assert_array_equal

import shoalwork as sw
from support import SECRET, blobs, command, labels, run, wait_for, write_parts

_BRIDGE, _SUBNET = "shoalwork0", "10.213.77"


@pytest.fixture
def namespaces():
    def ip(line):
        return subprocess.run(["ip", *line.split()], capture_output=True).returncode

    if not shutil.which("ip") or ip(f"link add {_BRIDGE} type bridge"):
        pytest.skip("network namespaces cannot be made here")
    names = [f"shoalwork{index}" for index in (1, 2)]
    try:
        lines = [f"addr add {_SUBNET}.9/24 dev {_BRIDGE}", f"link set {_BRIDGE} up"]
        for name in names:
            lines += [f"netns add {name}", f"link add {name} master {_BRIDGE} up type veth peer eth0 netns {name}"]
            lines += [
                f"-n {name} addr add {_SUBNET}.{name[-1]}/24 dev eth0",
                f"-n {name} link set eth0 up",
                f"-n {name} link set lo up",
            ]
        if any(map(ip, lines)):
            pytest.skip("network namespaces cannot be made here")
        yield names
    finally:
        for line in (
            *(f"netns delete {name}" for name in names),
            *(f"link delete {name}" for name in (*names, _BRIDGE)),
        ):
            ip(line)


def test_workers_that_share_no_files(namespaces, serve_s3, real_cluster, tmp_path):
    table = write_parts(tmp_path / "private" / "in", blobs(400_000, 4)[0], 4)
    store, cluster = serve_s3(f"{_SUBNET}.9"), real_cluster(0, host=f"{_SUBNET}.9")
    store.put(str(table), "bucket/in", recursive=True)
    for name in namespaces:
        hiding = f'mount -t tmpfs none {table.parent} && exec "$0" "$@"'
        cluster.add_worker("ip", "netns", "exec", name, "sh", "-c", hiding, host=f"{_SUBNET}.{name[-1]}")
    for given, out, problem in (
        (table, "s3://bucket/out", "read"),
        ("s3://bucket/in", table.parent / "out", "write to"),
    ):
        refused = command("run", given, "--out", out, "--cluster", cluster.address)
        assert (
            refused.returncode == 2
            and f"cannot {problem}" in refused.stderr
            and cluster.workers[0].address in refused.stderr
        )

    done = command("run", "s3://bucket/in", "--out", "s3://bucket/out", "-k", 4, "--cluster", cluster.address)
    assert done.returncode == 0, done.stderr
    assert_array_equal(sw.load("s3://bucket/out").labels.cluster.compute(), labels(run(table, clusters=4)))
    assert not any(
        SECRET.encode() in content for content in (done.stderr.encode(), *map(store.cat_file, store.find("bucket/out")))
    )


def test_a_result_at_a_url(client, serve_s3):
    store, rows = serve_s3("127.0.0.1"), blobs(300)[0]
    store.pipe("bucket/in/a.csv", ("a,b,c\n" + "\n".join(",".join(map(str, row)) for row in rows)).encode())
    run("s3://bucket/in", out="s3://bucket/out", algorithm="dbscan", sql="FROM input", no_report=False)
    assert_array_equal(sw.load("s3://bucket/out").predict(rows), labels(run(rows, algorithm="dbscan")))
    store.pipe("bucket/out/notes.txt", b"mine")
    with pytest.raises(sw.InputError, match="--overwrite"):
        run(rows, out="s3://bucket/out")
    with pytest.raises(sw.InputError, match="overlaps"):
        run("s3://bucket/in", out="s3://bucket/in/out")
    assert len(run(rows, out="s3://bucket/out", clusters=2, overwrite=True).clusters) == 2
    names = {name.removeprefix("bucket/out/") for name in store.find("bucket/out")}
    assert "notes.txt" in names and not any("points" in name or "staging" in name or "report" in name for name in names)


def test_a_mistyped_bucket_is_refused_and_not_made(client, serve_s3):
    store = serve_s3("127.0.0.1")
    with pytest.raises(sw.InputError, match=r"Cannot write to s3://bukket/out: .*bucket does not exist"):
        run(blobs(50)[0], out="s3://bukket/out")
    assert store.ls("", refresh=True) == ["bucket"]


def test_a_folder_whose_name_looks_like_a_glob(client, serve_s3):
    store, rows = serve_s3("127.0.0.1"), blobs(50)[0]
    store.pipe("bucket/run1/summary.json", b"mine")
    for clusters in (3, 2):
        run(rows, out="s3://bucket/run[1]*", clusters=clusters, overwrite=True)
    assert_array_equal(sw.load("s3://bucket/run[1]*").labels.cluster.compute(), labels(run(rows, clusters=2)))
    assert store.cat_file("bucket/run1/summary.json") == b"mine"


def test_a_store_that_never_answers_is_refused_soon(serve_s3, monkeypatch):
    serve_s3("127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as spare:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{spare.getsockname()[1]}")
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    done = command("status", "s3://bucket/out")
    assert done.returncode == 2 and done.stderr.count("\n") == 1 and "Cannot open s3://bucket/out" in done.stderr


def test_credentials_in_a_url_reach_no_output(start, tmp_path):
    table = write_parts(tmp_path / "in", blobs(50)[0], 1)
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    start(sys.executable, "-m", "http.server", "-b", "127.0.0.1", "-d", table, port, stdout=subprocess.DEVNULL)
    wait_for(lambda: socket.socket().connect_ex(("127.0.0.1", port)) == 0)
    (table / "a.csv").write_text("x\n1\n2\n9\n")
    for name, status in (("a.csv", 0), ("absent.csv", 2)):
        url = f"http://user:{SECRET}@127.0.0.1:{port}/{name}?signature={SECRET}"
        words = "run", url, "--out", tmp_path / "out", "--overwrite", "--verbose"
        done = command(*words, env=os.environ | {"no_proxy": "127.0.0.1"})
        assert done.returncode == status and SECRET not in done.stdout + done.stderr, done.stderr
    assert not any(SECRET.encode() in path.read_bytes() for path in (tmp_path / "out").rglob("*.*"))
