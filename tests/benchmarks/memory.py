"""Peak memory: of jobs beside a 2 GB column, and of workers that get what docs/clusters.md allows them.

python tests/benchmarks/memory.py [text] [rule] [--rows 100000000]
"""

import argparse
import tempfile
from pathlib import Path

from harness import COMMAND, print_machine, time_process
from synthetic import write_table
from text_tables import SHAPES, write_text_table

TEXT_ROWS, MAX_TEXT_BYTES = 250_000, 1e9
DRIVER_BYTES, WORKER_BYTES, THREAD_BYTES = 450e6, 300e6, 300e6
# PyArrow's default row groups make the largest blocks that there are.
ROWS_A_FILE = 1_000_000
KMEANS = ["--scale", "standard", "--components", 12, "-k", 50]
DBSCAN = ["--algorithm", "dbscan", "--columns", "x0,x1,x2", "--eps", 0.01, "--min-samples", 10, "--sample", "all"]


def show(title, command, allowed):
    try:
        timing = time_process([*COMMAND, *command], limit=3600)
        outcome = f"{timing!s:22}{'within' if timing.finished and timing.peak_bytes <= allowed else 'OVER'}"
    except RuntimeError as error:
        outcome = f"FAILED ({str(error).splitlines()[-1]}) in"
    print(f"{title:46}{outcome} {allowed / 1e9:.2f} GB", flush=True)


def beside_text(folder):
    run, predict = (["--out", folder / name, "--overwrite"] for name in ("run", "predict"))
    for name in SHAPES:
        path = write_text_table(folder / name, TEXT_ROWS)
        commands = {
            "run": ["run", path, *run],
            "run --sql": ["run", path, *run, "--sql", "FROM input WHERE x0 IS NOT NULL"],
            "run --keep all": ["run", path, *run, "--keep", "all"],
            "predict": ["predict", folder / "run", path, *predict],
            "inspect": ["inspect", path],
        }
        for title, command in commands.items():
            show(f"{name}, {title}", command, MAX_TEXT_BYTES)
        path.unlink()


def by_the_rule(folder, rows):
    write_table(folder / "table", rows, 32, 50, files=max(1, rows // ROWS_A_FILE), seed=11)
    for method, options, threads in (("k-means", KMEANS, 1), ("k-means", KMEANS, 2), ("exact DBSCAN", DBSCAN, 1)):
        limit = WORKER_BYTES + threads * THREAD_BYTES + (method != "k-means") * rows * (12 * 3 + 20)
        worker = ["--workers", 1, "--threads-per-worker", threads, "--memory-limit", f"{limit / 1e6:.0f}MB"]
        command = ["run", folder / "table", "--out", folder / "run", "--overwrite", *options, *worker]
        show(f"{rows:,} rows, {method}, {threads} thread(s)", command, DRIVER_BYTES + limit)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["text", "rule"])
    parser.add_argument("--rows", type=int, default=100_000_000, help="of 32 columns, at 140 bytes of disk a row")
    arguments = parser.parse_args()
    print_machine()
    with tempfile.TemporaryDirectory() as scratch:
        if "text" in arguments.parts:
            beside_text(Path(scratch))
        if "rule" in arguments.parts:
            by_the_rule(Path(scratch), arguments.rows)
