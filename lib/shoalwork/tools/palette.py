"""`palette`: each image's dominant colours and a quantized copy, and the images grouped by their palettes."""

import csv
import json
from dataclasses import dataclass
from functools import partial
from glob import glob
from itertools import count, product
from pathlib import Path
from urllib.parse import quote

import numpy as np
from PIL import Image

from shoalwork.algorithms.cluster import DEFAULT_K_RANGE
from shoalwork.algorithms.cluster.choose_k import choose_k_for_kmeans
from shoalwork.algorithms.cluster.kmeans.centres import assign_to_centres
from shoalwork.algorithms.cluster.kmeans.fit import KMeansParams, fit_kmeans
from shoalwork.algorithms.metrics.distance import EUCLIDEAN
from shoalwork.algorithms.sampling.coreset import CoresetReference
from shoalwork.algorithms.stats.column_stats import column_stats
from shoalwork.engine.filesystem import as_path
from shoalwork.engine.memory_backend import from_numpy, thread_map
from shoalwork.engine.progress import Progress
from shoalwork.errors import InputError
from shoalwork.job.runtime.folder import refuse_overlap, staged
from shoalwork.job.runtime.publishing import SUMMARY
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.distances import squared_distances
from shoalwork.report.templates import render
from shoalwork.report.text import aligned, inert, printable
from shoalwork.tables.names import normalize_name
from shoalwork.tools.colours import quantize
from shoalwork.tools.settings import PaletteSettings

_LANDMARKS = np.array(list(product(np.linspace(0, 255, 6), repeat=3)))
_BLUR = 40.0
_FEWEST_GROUPED = 4


@dataclass(frozen=True)
class _Entry:
    source: str
    copy: str
    colours: list[str]
    shares: list[float]
    error: float
    signature: Array
    """The palette as a blurred histogram, in which near colours count as nearly the same."""


def palette_job(inputs: list[str], settings: PaletteSettings, progress: Progress) -> str:
    if settings.out is None:
        raise InputError("Say where the results go, with --out DIR.")
    paths, out = [path for given in inputs for path in _images(given)], as_path(settings.out)
    refuse_overlap(out, [*map(Path, inputs), *paths])
    if (settings.groups or 0) > len(paths):
        raise InputError(f"Cannot make {settings.groups:,} groups of {len(paths):,} images. Lower --groups.")
    with staged(out, settings.overwrite, progress) as staging:
        (staging.result / "quantized").mkdir()
        with progress.stage("quantize"):
            entries = thread_map(partial(_quantize, folder=staging.result, settings=settings), _with_names(paths))
        grouped = sorted(zip(_groups(entries, settings), entries, strict=True), key=lambda pair: pair[0])
        _write(staging.result, grouped)
    lines = [[str(group), entry.source, " ".join(entry.colours[:8])] for group, entry in grouped]
    return f"{aligned([['group', 'image', 'colours'], *lines], right=[0])}\n\nWritten to {printable(str(out))}"


def _images(given: str) -> list[Path]:
    readable = {suffix for suffix, kind in Image.registered_extensions().items() if kind in Image.OPEN}
    # Pillow would run Ghostscript on these, or knows only their headers.
    readable -= {".eps", ".ps", ".h5", ".hdf", ".mpg", ".mpeg", ".grib", ".bufr"}
    path = Path(given).expanduser()
    if path.is_file():
        return [path]
    inside = path.rglob("*") if path.is_dir() else map(Path, glob(str(path), recursive=True))  # noqa: PTH207
    found = sorted(own for own in inside if own.suffix.lower() in readable and not own.name.startswith("."))
    if not found:
        raise InputError(f"No image was found at {given}. Check the path.")
    return found


def _with_names(paths: list[Path]) -> list[tuple[Path, str]]:
    """A name for each copy that no other has, on a file system that ignores letter case and Unicode form too."""
    names: dict[str, tuple[Path, str]] = {}
    for path in paths:
        choices = (f"quantized/{path.stem}{f'-{turn}' * (turn > 1)}.png" for turn in count(1))
        name = next(choice for choice in choices if normalize_name(choice) not in names)
        names[normalize_name(name)] = path, name
    return list(names.values())


def _quantize(named: tuple[Path, str], folder: Path, settings: PaletteSettings) -> _Entry:
    path, name = named
    found = quantize(path, settings.colors, seed=settings.seed)
    with (folder / name).open("wb") as file:
        found.image.save(file, "PNG", compress_level=1)
    signature = np.exp(squared_distances(found.colours, _LANDMARKS) / (-2 * _BLUR**2)) @ found.shares
    colours = [f"#{colour.tobytes().hex()}" for colour in found.colours]
    return _Entry(str(path), name, colours, found.shares.tolist(), found.error, np.sqrt(signature))


def _groups(entries: list[_Entry], settings: PaletteSettings) -> list[int]:
    if len(entries) < _FEWEST_GROUPED and not settings.groups:
        return list(range(len(entries)))
    blocks = from_numpy(np.array([entry.signature for entry in entries]))
    reference, (low, high) = CoresetReference.of(column_stats(blocks)), DEFAULT_K_RANGE
    groups = settings.groups or choose_k_for_kmeans(blocks, reference, low, high, EUCLIDEAN, settings.seed).k
    found = fit_kmeans(blocks, reference, KMeansParams(groups, "search", 1, 300, 0.0, EUCLIDEAN, settings.seed))
    return [int(group) for part in assign_to_centres(blocks, found.centres).labels.collect() for group in part]


def _write(folder: Path, grouped: list[tuple[int, _Entry]]) -> None:
    with (folder / "palettes.csv").open("w", newline="", encoding="utf-8-sig", errors="replace") as file:
        writer = csv.writer(file)
        writer.writerow(["image", "group", "colour", "share"])
        for group, entry in grouped:
            writer.writerows(
                [inert(entry.source), group, *pair] for pair in zip(entry.colours, entry.shares, strict=True)
            )
    images = [
        {"group": group} | {name: value for name, value in vars(entry).items() if name != "signature"}
        for group, entry in grouped
    ]
    page = render("shoalwork.tools", "palettes.html", images=images, link=partial(quote, errors="surrogateescape"))
    (folder / "palettes.html").write_text(page, "utf-8", errors="replace")
    (folder / SUMMARY).write_text(json.dumps({"images": images}, indent=1), "utf-8")
