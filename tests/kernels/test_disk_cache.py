"""The cache of compiled kernels, used by real processes, and a Numba whose private names have moved."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import psutil
import pytest

from shoalwork.engine.threads import core_count
from shoalwork.kernels.numba_internals import known_options
from support import FLIGHTS, command, contents, wait_for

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


KERNELS_OF = """
import sys
import numpy as np
from shoalwork.kernels import disk_cache, precompile

def entry_path(*key, original=disk_cache.entry_path):
    print((path := original(*key)).name)
    return path

disk_cache.entry_path = entry_path
if sys.argv[1] == "examples":
    for call in precompile.example_calls(sys.argv[2]):
        call()
else:
    import shoalwork as sw
    sw.run(np.random.default_rng(0).normal(size=(20_000, 6)).astype(sys.argv[2]), k=4, out=sys.argv[1], quiet=True)
"""


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_job_needs_every_kernel_that_is_compiled_ahead_of_it(dtype, tmp_path):
    ahead, needed = (
        set(subprocess.check_output([sys.executable, "-c", KERNELS_OF, what, dtype], text=True, timeout=240).split())
        for what in ("examples", tmp_path / "out")
    )
    assert len(ahead) >= 9
    assert ahead <= needed


@pytest.mark.skipif(core_count() < 2, reason="there is no spare core")
def test_a_new_cache_is_filled_by_a_second_process_once_which_ends_with_the_first(tmp_path):
    script = """
import time, psutil
from distributed import Client
from shoalwork.deploy.local_cluster import local_cluster
from shoalwork.deploy.profiles import Local
from shoalwork.job.runtime.precompiling import precompile_on_workers

with local_cluster(Local(1, 2), None) as cluster, Client(cluster):
    precompile_on_workers("float32")
    time.sleep(1)
    print(*[child.pid for child in psutil.Process().children() if "float32" in child.cmdline()])
"""
    (helper,) = output(script, tmp_path)
    wait_for(lambda: not psutil.pid_exists(int(helper)) or psutil.Process(int(helper)).status() == "zombie")
    assert output(script, tmp_path) == []
