"""One job on the same rows in each format and with a filter, against that on Parquet. Polars only reads CSV."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.feather
import pyarrow.parquet as pq
from deltalake import write_deltalake
from harness import COMMAND, median_timing, print_machine, time_process
from pyiceberg.catalog.sql import SqlCatalog
from synthetic import parts


def write_formats(folder, rows):
    values = np.concatenate(list(parts(rows, 16, 20, 4, 1.0, 0))).astype(np.float64).round(4)
    table = pa.table({f"x{at}": column for at, column in enumerate(np.ascontiguousarray(values.T))})
    pq.write_table(table, folder / "a.parquet", row_group_size=250_000)
    write_deltalake(folder / "delta", table)
    catalog = SqlCatalog("benchmark", uri=f"sqlite:///{folder}/catalog.db", warehouse=f"file://{folder}")
    catalog.create_namespace("iceberg")
    catalog.create_table("iceberg.table", table.schema).append(table)
    pa.feather.write_feather(table, folder / "a.arrow")
    np.save(folder / "a.npy", values)
    pa.csv.write_csv(table, folder / "a.csv")
    table.to_pandas().to_json(folder / "a.jsonl", orient="records", lines=True)
    return ["a.parquet", "delta", "iceberg", "a.arrow", "a.npy", "a.csv", "a.jsonl"]


if __name__ == "__main__":
    print_machine()
    for rows in (1000, 2_000_000):
        with tempfile.TemporaryDirectory() as scratch:
            options = ["--out", Path(scratch, "out"), "--overwrite", "--no-report", "-k", 20]
            names = write_formats(Path(scratch), rows)
            jobs = {name: [*COMMAND, "run", Path(scratch, name), *options] for name in names}
            jobs["--sql"] = [*jobs["a.parquet"], "--sql", "FROM input WHERE x0 > -8"]
            jobs["Polars"] = [sys.executable, "-c", f"import polars; polars.read_csv({scratch!r} + '/a.csv')"]
            rounds = [{name: time_process(job) for name, job in jobs.items()} for _ in range(3)]
            timings = {name: median_timing([timings[name] for timings in rounds]) for name in jobs}
            for name, timing in timings.items():
                ratio = timing.seconds / timings["a.parquet"].seconds
                print(f"{rows:>10,} rows, {name:10}{timing!s:20}{ratio:.2f}x", flush=True)
