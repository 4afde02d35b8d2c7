import os

import numpy as np
import pytest

import shoalwork as sw
from shoalwork.cli.main import main
from support import FLIGHTS, blobs, command, labels, write


def test_results_go_to_stdout_and_progress_to_stderr(tmp_path):
    done = command("run", FLIGHTS, "--out", tmp_path / "out", "-k", 4)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("cluster") and "336,776 rows in 4 clusters" in done.stdout
    assert "Dashboard: http://127.0.0.1:" in done.stderr and "Left out, constant: year" in done.stderr
    again = command("predict", tmp_path / "out", FLIGHTS, "--out", tmp_path / "again", "--quiet")
    assert (again.returncode, again.stderr) == (0, "")
    assert (labels(tmp_path / "again") == labels(tmp_path / "out")).all()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("-k 0", "1 or more"),
        ("-k 9..3", "a range such as"),
        ("--cluster missing.toml", "or a profile"),
        ("-k 3 --colums x0", "Did you mean '--columns'"),
        ("-k 3 --columns xx0", "Did you mean 'x0'"),
        ("-k 3 --algorithm kmean", "Did you mean 'kmeans'"),
        ("-k 3 --batch-size 10", "--batch-size does not apply to --algorithm kmeans"),
        ("-k 3 --reduce none --whiten", "--whiten does not apply"),
        ("-k 3 --components 1.5", "a share between 0 and 1"),
        ("-k 3 --components 9", "Cannot keep 9 components"),
        ("-k 3 --algorithm dask-ml --metric cosine", "does not apply to dask-ml"),
        ("-k 3 --workers 0", "--workers cannot be '0'"),
        ("-k 3 --memory-limit lots", "--memory-limit cannot be 'lots'"),
        ("--algorithm dbscan -k 3", "--clusters does not apply to --algorithm dbscan"),
        ("--algorithm dbscan --eps 2km", "Units go only with --metric haversine"),
        ("--algorithm dbscan --metric haversine --eps 2", "with its unit"),
        ("--algorithm dbscan --sample some", "--sample cannot be"),
        ("--algorithm dbscan --p 3", "--p does not apply to --metric euclidean"),
        ("--algorithm agglomerative -k 2 --metric cosine", "does not apply to Ward"),
        ("-k 3 --tol nan", "--tol cannot be"),
        ("-k 3 --init kmeans++", "Did you mean 'k-means++'"),
    ],
)
def test_a_mistake_gets_one_message_and_status_2(client, tmp_path, capsys, words, message):
    table = write(tmp_path / "a.parquet", blobs(20)[0])
    assert main(["run", str(table), "--out", str(tmp_path / "out"), "--quiet", *words.split()]) == 2
    printed = capsys.readouterr()
    assert message in printed.err and printed.err.count("\n") == 1 and not printed.out
    assert not (tmp_path / "out").exists()


def test_the_command_line_wins_over_a_job_file(client, tmp_path):
    write(tmp_path / "jobs" / "a.parquet", blobs(20)[0])
    (tmp_path / "jobs" / "job.toml").write_text('input = "a.parquet"\nout = "../out"\nclusters = 2\nn-init = 3')
    assert main(["run", str(tmp_path / "jobs" / "job.toml"), "-k", "3"]) == 0
    settings = sw.load(tmp_path / "out").summary["settings"]
    assert (settings["clusters"], settings["n_init"]) == (3, 3)


def test_help_loads_no_heavy_library(monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    done = command("run", "--help")
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "--clusters" in done.stdout and "argparse" in imported
    assert not imported & {"numpy", "dask", "pyarrow", "numba"}


def test_inspect_shows_each_columns_fate_and_what_would_stop_a_job(tmp_path, capsys):
    (tmp_path / "a.csv").write_text("user_id,x,name,mass\n" + "4,1.5,a,7\n9,,b,8\n" * 3 + "2,3,c,heavy\n")
    assert main(["inspect", str(tmp_path)]) == 0
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert lines[1:4] == [
        "user_id int64 0 left out: identifier; kept beside the labels",
        "x double 3 feature: numbers",
        "name string 0 left out: text",
    ]
    assert "would stop the job" in lines[4] and "'heavy' in row 6" in lines[4]
    assert lines[-1].startswith("7 rows from 1 file. `run` would use 1 feature")


def test_output_in_a_narrow_encoding(tmp_path):
    table = write(tmp_path / "a.parquet", dict(zip(["温度", "湿度", "x"], blobs(200)[0].T, strict=True)))
    for words in (["run", table, "--out", tmp_path / "结果"], ["inspect", table], ["status", tmp_path / "结果"]):
        done = command(*words, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, encoding="cp1252")
        assert done.returncode == 0 and "\\u" in done.stdout, done.stderr


def test_verbose_shows_versions_logs_and_the_traceback(tmp_path):
    words = "run", write(tmp_path / "a.parquet", blobs(50)[0]), "--out", tmp_path / "out", "-k", 99, "--quiet"
    assert command(*words).stderr.count("\n") == 1
    done = command(*words, "--verbose")
    assert done.returncode == 2 and done.stderr.splitlines()[-1].startswith("shoalwork: ")
    assert all(text in done.stderr for text in (f"numpy {np.__version__}", "Stage read", "distributed.", "Traceback"))
