"""What several test files need: tables on disk, the command, and references."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

import shoalwork as sw
from shoalwork.tables.sources.frames import frame_block

ROOT = Path(__file__).resolve().parents[1]
FLIGHTS = ROOT / "jobs" / "data" / "flights"
COMMAND = [sys.executable, "-m", "shoalwork"]
SECRET = "secret-that-must-not-leak"
_DATA = Path(os.environ.get("SHOALWORK_DATA", ROOT.parent / "shared" / "data"))


def public_data(name):
    if not (_DATA / name).exists():
        pytest.skip(f"{name} is not under SHOALWORK_DATA")
    return _DATA / name


def needs_pyarrow(major, reason):
    return pytest.mark.skipif(
        int(pa.__version__.split(".")[0]) < major, reason=f"PyArrow {major} is the first {reason}"
    )


def write(path, columns, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(columns, np.ndarray):
        columns = {f"x{index}": column for index, column in enumerate(columns.T)}
    pq.write_table(pa.table(columns), path, **options)
    return path


def write_parts(folder, rows, files):
    for index, part in enumerate(np.array_split(rows, files)):
        write(folder / f"part-{index}.parquet", part)
    return folder


def blobs(rows, width=3, groups=4, seed=0, spread=10.0):
    rng = np.random.default_rng(seed)
    truth = rng.integers(groups, size=rows)
    return rng.normal(0, spread, (groups, width))[truth] + rng.standard_normal((rows, width)), truth


def skewed_blobs(rows, width=3, groups=4, seed=0, spread=6.0):
    """Gaussian groups that each have a covariance of their own."""
    rng = np.random.default_rng(seed)
    truth, shapes = rng.integers(groups, size=rows), rng.normal(0, 0.5, (groups, width, width)) + np.eye(width)
    noise = np.einsum("ni,nij->nj", rng.standard_normal((rows, width)), shapes[truth])
    return rng.normal(0, spread, (groups, width))[truth] + noise, truth


def run(*inputs, **options):
    return sw.run(*inputs, **{"quiet": True, "no_report": True} | options)


def predict(result, *inputs, **options):
    return sw.predict(result, *inputs, **{"quiet": True} | options)


def saved(folder, content, name="a.csv"):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


def rows_read(*inputs, **options):
    """Every column of the rows that a job takes in, as a pandas frame."""
    table = label_table(run(*inputs, **{"clusters": 1, "keep": "all"} | options))
    return table.drop_columns(["source_file", "source_row", "cluster"]).to_pandas()


def agreement(truth, result):
    return adjusted_rand_score(truth, labels(result))


def command(*words, **options):
    return subprocess.run([*COMMAND, *map(str, words)], capture_output=True, text=True, timeout=240, **options)


def peak_bytes(*words):
    """The most memory that a command and its children were seen to hold."""
    process, peak = psutil.Popen([*COMMAND, *map(str, words)], stdout=subprocess.DEVNULL), 0
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(member.memory_info().rss for member in [process, *process.children(recursive=True)]))
        time.sleep(0.02)
    assert process.returncode == 0
    return peak


def label_table(result):
    folder = Path(getattr(result, "path", result)) / "labels"
    return pa.concat_tables(pq.read_table(part) for part in sorted(folder.iterdir()))


def labels(result):
    """With -9 for a row that has no label."""
    return label_table(result)["cluster"].fill_null(-9).to_numpy()


def read(path, **options):
    return sw.read_parquet(path, **options).compute()


def inertia(rows, centres, weights=1.0):
    return (cdist(rows, centres, "sqeuclidean").min(axis=1) * weights).sum()


def same_grouping(left, right):
    return np.array_equal(pd.factorize(np.asarray(left))[0], pd.factorize(np.asarray(right))[0])


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def prepared(result, frame):
    """The rows of `frame` in the space that the saved model clusters."""
    model = sw.load(result.path).model
    return frame_block(frame, model.encoding, model.dtype).then(*model.steps).values


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return outcome


def read_until(process, text):
    """The first line of a running command's standard error that holds `text`."""
    return next(line for line in process.stderr if text in line)
