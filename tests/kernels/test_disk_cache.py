"""The cache of compiled kernels, used by real processes, and a Numba whose private names have moved."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest

from shoalwork.kernels.numba_internals import known_options
from support import FLIGHTS, command, contents

SUMS = """
import sys
import numpy as np
from numba.core.event import install_recorder
from shoalwork.kernels.columns import column_sums

rows = np.arange(60.0).reshape(20, 3)
with install_recorder("numba:compile") as compilations:
    for layout in (rows, np.asfortranarray(rows)):
        np.testing.assert_array_equal(column_sums(layout, None, np.zeros(3))[1], rows.sum(axis=0))
print("compiled" if compilations.buffer else "loaded")
"""
STALLING = """
import numpy as np
from numba.core import event
from shoalwork.kernels.columns import count_not_finite

class Stall(event.Listener):
    def on_start(self, _event):
        print("compiling", flush=True)
        input()

    def on_end(self, _event):
        pass

event.register("numba:compile", Stall())
count_not_finite(np.ones((2, 2)))
"""


def environment(cache, **more):
    return os.environ | {"NUMBA_CACHE_DIR": str(cache)} | more


def output(script, cache, **more):
    words = [sys.executable, "-c", script]
    return subprocess.check_output(words, env=environment(cache, **more), text=True, timeout=240).split()


@pytest.fixture(scope="module")
def _filled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cache")
    assert output(SUMS, folder) == ["compiled"]
    return folder


@pytest.fixture
def cache(_filled, tmp_path):
    return shutil.copytree(_filled, tmp_path / "cache")


def test_every_private_name_of_numba_still_does_its_work(cache):
    imported = "print(*{'numba.np.linalg', 'sparse'} & set(sys.modules))"  # Numba's compiler, and an extension
    assert output(SUMS + imported, cache) == ["loaded"]
    options = dict.fromkeys(("_nrt", "forceinline", "no_cfunc_wrapper", "no_cpython_wrapper"), True)
    assert known_options(**options) == options
    assert hasattr(numba.njit(lambda: 0), "_compilation_chain_init_hook")


def test_a_second_job_compiles_nothing(tmp_path):
    words = "run", FLIGHTS / "2013-02.parquet", "--columns", "dep_delay,distance", "--algorithm", "dbscan"
    assert command(*words, "--out", tmp_path / "first").returncode == 0
    # Numba prints each function that it compiles.
    second = command(*words, "--out", tmp_path / "second", env=os.environ | {"NUMBA_DUMP_BYTECODE": "1"})
    assert second.returncode == 0
    assert "LOAD_FAST" not in second.stdout


def flipped(stored):
    middle = len(stored) // 2
    return stored[:middle] + bytes([stored[middle] ^ 1]) + stored[middle + 1 :]


@pytest.mark.parametrize("damage", [lambda stored: stored[: len(stored) // 2], flipped], ids=["cut", "one bit"])
def test_a_damaged_file_is_compiled_anew_and_mended(cache, damage):
    for name, stored in contents(cache).items():
        (cache / name).write_bytes(damage(stored))
    assert output(SUMS, cache) == ["compiled"]
    assert output(SUMS, cache) == ["loaded"]


def test_kernels_run_when_the_disk_fills(tmp_path):
    pytest.importorskip("resource")
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))"
    assert output(limit + SUMS, tmp_path, PYTHONDONTWRITEBYTECODE="1") == ["compiled"]
    assert set(map(len, contents(tmp_path).values())) == {1000}


def test_a_process_that_is_compiling_holds_up_no_other(cache, start):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    stalled = start(sys.executable, "-c", STALLING, env=environment(cache), **pipes)
    assert stalled.stdout.readline() == "compiling\n"
    assert output(SUMS, cache) == ["loaded"]
    assert stalled.poll() is None


@pytest.mark.parametrize(
    "names",
    ["_cache|_compilation_chain_init_hook|_nrt|no_cfunc_wrapper", "rtsys|_rebuild|_reduce|DefaultOptions"],
    ids=["on the dispatcher", "behind it"],
)
def test_results_are_right_when_private_names_have_moved(cache, tmp_path, names):
    site = tmp_path / "site"
    shutil.copytree(Path(numba.__file__).parent, site / "numba", ignore=shutil.ignore_patterns("tests", "cuda"))
    for path in site.rglob("*.py"):
        moved, count = re.subn(rf"\b({names})\b", r"\1_moved", path.read_text("utf-8"))
        if count:
            path.write_text(moved, "utf-8")
    assert output(f"import sys; sys.path.insert(0, {str(site)!r})" + SUMS, cache) == ["compiled"]
