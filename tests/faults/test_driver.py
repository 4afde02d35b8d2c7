import errno
import itertools
import os
import resource
import signal
import time
from subprocess import PIPE

import psutil
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import shoalwork as sw
from shoalwork.job.runtime import folder
from shoalwork.job.stages import scale
from support import blobs, command, contents, labels, read_until, run, wait_for, write, write_parts


def job(table, out):
    return ["run", table, "--out", out, "-k", 9, "--overwrite"]


@pytest.mark.parametrize("stage", ["read", "reduce", "cluster"])
def test_a_killed_driver_publishes_nothing_and_the_same_command_resumes(
    client, start, table, undisturbed, tmp_path, stage
):
    out = run(blobs(50)[0], clusters=2, out=tmp_path / "out").path
    before = contents(out)
    driver = start("shoalwork", *job(table, out), stderr=PIPE)
    read_until(driver, f"{stage}: done")
    driver.kill()
    driver.wait()
    assert contents(out).items() >= before.items() and len(labels(out)) == 50
    status = command("status", out)
    assert status.returncode == 1 and status.stdout.startswith("dead")
    again = command(*job(table, out), "--no-report" if stage == "read" else "--quiet")
    assert again.returncode == 0, again.stderr
    assert_array_equal(labels(out), undisturbed)
    # Another setting starts afresh.
    assert (sw.load(out).summary.get("resumed_after") or "nothing") in {
        "read": ["nothing"],
        "reduce": ["reduce", "cluster"],
        "cluster": ["cluster"],
    }[stage]
    assert not [name for name in contents(out) if name.startswith(".") and "manifest" not in name]


@pytest.mark.parametrize("touched", [False, True])
def test_staged_text_is_resumed_unless_the_input_changed(client, tmp_path, monkeypatch, touched):
    (table := tmp_path / "a.csv").write_text("x,kind\n1,a\n2,b\n9,a\n")
    options = {"clusters": 2, "out": tmp_path / "out", "columns": "x,kind"}
    with monkeypatch.context() as patch, pytest.raises(sw.ClusterError):
        patch.setattr(scale, "_fit", lambda *_: (_ for _ in ()).throw(sw.ClusterError("gone")))
        run(table, **options)
    if touched:
        table.write_text("x,kind\n1,a\n2,b\n9,a\n8,a\n")
    summary = run(table, **options).summary
    assert (summary["rows"], summary.get("resumed_after")) == ((4, None) if touched else (3, "read"))


@pytest.mark.parametrize("moves", [0, 2, 5])
def test_a_publication_that_is_cut_short_is_completed(client, tmp_path, monkeypatch, moves):
    out, replace, left = (
        run(blobs(50)[0], clusters=2, out=tmp_path / "out").path,
        folder.Path.replace,
        iter(range(moves)),
    )

    def replace_a_few(path, target):
        if ".shoalwork" not in str(target) and next(left, None) is None:
            raise SystemExit
        return replace(path, target)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(folder.Path, "replace", replace_a_few)
        run(blobs(700)[0], clusters=3, out=out, overwrite=True)
    assert not (out / "summary.json").exists()
    assert sw.load(out).summary["rows"] == len(labels(out)) == 700


@pytest.mark.parametrize(("number", "workers"), [(signal.SIGINT, 1), (signal.SIGTERM, 2)])
def test_an_interrupt_ends_at_once_and_leaves_nothing(start, table, tmp_path, number, workers):
    (scratch := tmp_path / "tmp").mkdir()
    words = *job(table, tmp_path / "out"), "--n-init", 999, "--workers", workers
    driver = start("shoalwork", *words, stderr=PIPE, env=os.environ | {"TMPDIR": str(scratch)})
    read_until(driver, "reduce: done")
    time.sleep(0.3)
    family = [driver, *driver.children(recursive=True)]
    driver.send_signal(number)
    assert driver.wait(3) == 1 and driver.stderr.read().endswith("shoalwork: Interrupted.\n")
    wait_for(lambda: all(not member.is_running() or member.status() == psutil.STATUS_ZOMBIE for member in family), 3)
    assert [path.name for path in tmp_path.rglob("*")] == ["tmp"]


def test_two_jobs_share_a_machine_but_not_a_folder(start, table, tmp_path):
    first = start("shoalwork", *job(table, tmp_path / "out"), "--n-init", 999, stderr=PIPE)
    read_until(first, "read: done")
    second = command(*job(table, tmp_path / "out"))
    assert second.returncode == 2 and "Another job is writing" in second.stderr
    assert command("status", tmp_path / "out").stdout.startswith("running: stage")
    other = command(
        "run",
        write(tmp_path / "a.parquet", blobs(99)[0]),
        "--out",
        tmp_path / "other",
        "--no-report",
        "--performance-report",
    )
    assert other.returncode == 0 and "Dask Performance Report" in (tmp_path / "other" / "performance.html").read_text()


def test_a_full_disk_gets_one_message(table, tmp_path):
    done = command(
        *job(table, tmp_path / "out"),
        "--quiet",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000,) * 2),
    )
    assert done.returncode == 1 and done.stderr.count("\n") == 1 and "The disk is full" in done.stderr
    assert command("status", tmp_path / "out").stdout.startswith("failed: The disk is full")


def test_reads_and_writes_that_fail_now_and_then(client, table, undisturbed, monkeypatch):
    luck, failures, open_file = {"rb": itertools.count(), "wb": itertools.count()}, [], pa.OSFile

    def unreliable(path, mode="rb"):
        file = open_file(path, mode)
        if next(luck[mode]) % 3 == 0:
            failures.append(mode)
            raise OSError(errno.EIO, "Input/output error")
        return file

    monkeypatch.setattr(pa, "OSFile", unreliable)
    result = run(table, clusters=9, keep="x0")
    monkeypatch.undo()
    assert {"rb", "wb"} <= set(failures)
    assert_array_equal(labels(result), undisturbed)


def test_a_file_that_changes_mid_run_is_named(client, tmp_path, monkeypatch):
    table, fit_scaling = write_parts(tmp_path / "in", blobs(100)[0], 2), scale._fit
    monkeypatch.setattr(
        scale,
        "_fit",
        lambda *given: write(table / "part-1.parquet", blobs(50, seed=1)[0]) and fit_scaling(*given),
    )
    with pytest.raises(sw.InputError, match=r"part-1\.parquet changed while"):
        run(table, clusters=2, keep="x0")
