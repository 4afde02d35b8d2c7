"""The job on nulls, integers and categories, and on CSV, against the job on clean floats of the same encoded width."""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from harness import COMMAND, median_timing, print_machine, time_process
from synthetic import parts

WORDS = pa.array(["north", "south", "east", "west", "centre"])


def write_tables(folder, rows):
    rng = np.random.default_rng(0)
    for index, values in enumerate(parts(rows, 24, 20, 10, 1.0, 0)):
        columns = {f"x{at}": column for at, column in enumerate(np.ascontiguousarray(values.T))}
        messy = {}
        for at, (name, column) in enumerate(list(columns.items())[:16]):
            missing = rng.random(len(column)) < 0.05 if at % 2 else None
            words = WORDS.take(pa.array(np.clip(column + 2.5, 0, 4).astype(int), mask=missing))
            messy[name] = (
                words if at >= 14 else pa.array((100 * column).astype(int) if at < 7 else column, mask=missing)
            )
        for kind, table in (("clean", columns), ("messy", messy), ("csv", messy)):
            (folder / kind).mkdir(exist_ok=True)
            write, suffix = (pa.csv.write_csv, "csv") if kind == "csv" else (pq.write_table, "parquet")
            write(pa.table(table), folder / kind / f"{index}.{suffix}")


if __name__ == "__main__":
    print_machine()
    for rows in (10_000, 5_000_000):
        with tempfile.TemporaryDirectory() as scratch:
            write_tables(Path(scratch), rows)
            options = ["--out", Path(scratch, "out"), "--overwrite", "--no-report", "--columns", "*", "-k", 20]
            jobs = {
                kind: [*COMMAND, "run", Path(scratch, kind), *options, "--components", 12]
                for kind in ("clean", "messy", "csv")
            }
            rounds = [{kind: time_process(job) for kind, job in jobs.items()} for _ in range(4)][1:]
            timings = {kind: median_timing([timings[kind] for timings in rounds]) for kind in jobs}
            for kind, timing in timings.items():
                print(
                    f"{rows:>10,} rows, {kind:6}{timing!s:20}{timing.seconds / timings['clean'].seconds:.2f}x",
                    flush=True,
                )
