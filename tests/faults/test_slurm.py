import os

import pytest
from numpy.testing import assert_array_equal

from support import command, labels, run

_PROFILE = 'kind = "slurm"\njobs = 2\n[options]\ncores = 1\nmemory = "2GB"\nwalltime = "00:05:00"\n'
# Stand-ins for SLURM's commands, whose jobs run here.
_COMMANDS = {
    "sbatch": 'bash "$1" > slurm-$$.out 2>&1 < /dev/null & wait $!; echo "Submitted batch job $$"',
    "squeue": "exit 0",
    "scancel": "exit 0",
}


def test_jobs_that_die_at_start_give_their_error(table, tmp_path):
    for name, script in _COMMANDS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    options = 'python = "/no/such/python"\nshared_temp_directory = "."\nscheduler_options = { host = "127.0.0.1" }'
    (tmp_path / "slurm.toml").write_text(_PROFILE + options)
    environment = os.environ | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    done = command("run", table, "--out", "out", "--cluster", "slurm.toml", "--quiet", cwd=tmp_path, env=environment)
    assert done.returncode == 1 and done.stderr.count("\n") == 1
    assert "ended before a worker started" in done.stderr and "/no/such/python: No such file" in done.stderr


@pytest.mark.skipif(
    not os.environ.get("SHOALWORK_TEST_SLURM"), reason="SHOALWORK_TEST_SLURM holds no further options for a real SLURM"
)
def test_on_slurm(table, undisturbed, tmp_path):
    (tmp_path / "slurm.toml").write_text(_PROFILE + os.environ["SHOALWORK_TEST_SLURM"])
    assert_array_equal(labels(run(table, clusters=9, cluster=tmp_path / "slurm.toml")), undisturbed)
