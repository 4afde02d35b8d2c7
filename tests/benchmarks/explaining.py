"""What choosing k and the report add to a job; palettes; and `evaluate` on faces.

python tests/benchmarks/explaining.py [WORK...]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import COMMAND, DATA, ROOT, median_timing, print_machine, time_calls, time_process
from PIL import Image
from sklearn import cluster
from synthetic import write_table

import shoalwork as sw


def job():
    with tempfile.TemporaryDirectory() as scratch:
        write_table(Path(scratch, "in"), 10_000_000, 32, 12, seed=3)
        start = [*COMMAND, "run", Path(scratch, "in"), "--out", Path(scratch, "out"), "--overwrite", "--components", 12]
        time_process(start)
        k = sw.load(Path(scratch, "out")).summary["n_clusters"]
        jobs = {f"-k {k}": ["-k", k, "--no-report"], "-k auto": ["--no-report"], f"-k {k} with the report": ["-k", k]}
        rounds = [{name: time_process(start + words) for name, words in jobs.items()} for _ in range(3)]
        for name in jobs:
            print(f"10M x 32, {name:24}{median_timing([timings[name] for timings in rounds])}")
        print(f"the report has {Path(scratch, 'out', 'report.html').stat().st_size / 1e6:.2f} MB")


def palette():
    """The photo is enlarged, and given a sensor's noise so that it has as many colours as a real one."""
    large = np.asarray(Image.open(ROOT / "jobs/data/photos/coffee.png").resize((4242, 2828), Image.Resampling.BICUBIC))
    photo = Image.fromarray((large + np.random.default_rng(0).normal(0, 4, large.shape)).clip(0, 255).astype(np.uint8))
    pixels = np.asarray(photo, np.float32).reshape(-1, 3)
    for colours in (8, 32):
        calls = {
            "ours": lambda n=colours: sw.quantize(photo, n),
            "theirs": lambda n=colours: cluster.KMeans(n, random_state=0).fit(pixels),
        }
        seconds, found = time_calls(calls, repeats=3, patience=10)
        theirs = (
            np.mean((pixels - found["theirs"].cluster_centers_.round()[found["theirs"].labels_]) ** 2, dtype=float) * 3
        )
        ratios = (
            f"{seconds['theirs'] / seconds['ours']:.1f}x, error {found['ours'].error / theirs:.4f} of scikit-learn's"
        )
        print(f"12 megapixels, {colours} colours: {seconds['ours']:.2f} s, {ratios}")


def faces():
    options = {
        "target": "label",
        "columns": "p[0-9]*",
        "model": "mlp",
        "params": "max_iter=1000",
        "holdout": 0.25,
        "quiet": True,
    }
    for variant in (
        {"scale": "maxabs"},
        {"scale": "maxabs", "components": 0.9, "whiten": True},
        {"scale": "maxabs", "reduce": "nmf", "components": 40},
    ):
        print(sw.evaluate(DATA / "orl_faces", **options, **variant))


if __name__ == "__main__":
    print_machine()
    for work in sys.argv[1:] or ["job", "palette", "faces"]:
        globals()[work]()
