"""What the tools write, where lines end and file names compare as they do on Windows and macOS."""

import os

import numpy as np
from PIL import Image

from shoalwork.cli.main import main
from support import blobs, write


def test_copies_have_names_that_macos_tells_apart(tmp_path):
    images = [tmp_path / "a" / "caf\u00e9.png", tmp_path / "b" / "Cafe\u0301.png"]
    for image in images:
        image.parent.mkdir()
        Image.fromarray(np.array([[0, 255]], np.uint8)).save(image)
    assert main(["palette", *map(str, images), "--out", str(tmp_path / "out")]) == 0
    assert {copy.name for copy in (tmp_path / "out" / "quantized").iterdir()} == {"caf\u00e9.png", "Cafe\u0301-2.png"}


def test_the_evaluation_has_no_blank_lines_on_windows(tmp_path, monkeypatch):
    rows, truth = blobs(200)
    path = write(tmp_path / "a.parquet", {"x": rows[:, 0], "y": rows[:, 1], "kind": truth})
    monkeypatch.setattr(os, "linesep", "\r\n")
    assert main(["evaluate", str(path), "--target", "kind", "--model", "tree", "--out", str(tmp_path / "out")]) == 0
    # Here a file in text mode adds no carriage return, so any would be a second one there.
    assert (b"\r\r" if os.name == "nt" else b"\r") not in (tmp_path / "out" / "evaluation.csv").read_bytes()
