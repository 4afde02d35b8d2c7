"""The `palette` command, which quantizes images, lists their dominant colours, and groups them by those."""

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
from shoalwork.algorithms.cluster.kmeans.centres import KMeansParams, assign_to_centres
from shoalwork.algorithms.cluster.kmeans.fit import fit_kmeans
from shoalwork.algorithms.cluster.kmeans.sweep import choose_k_for_kmeans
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
from shoalwork.report.text import escape_formula, format_table, printable
from shoalwork.tables.names import normalize_name
from shoalwork.tools.colours import quantize
from shoalwork.tools.settings import PaletteSettings

_HISTOGRAM_COLOURS = np.array(list(product(np.linspace(0, 255, 6), repeat=3)))
"""The bins of a palette's signature: a 6 x 6 x 6 grid over the RGB cube, with shape `(216, 3)`."""
_BLUR_SIGMA = 40.0
_MIN_GROUPED_IMAGES = 4


@dataclass(frozen=True)
class _Palette:
    """One image's palette. The fields other than `signature` are written to `summary.json` under these names."""

    source: str
    copy: str
    """The path of the quantized image, relative to the result's folder."""
    colours: list[str]
    """Written as "#rrggbb", with the commonest first."""
    shares: list[float]
    error: float
    signature: Array
    """The square root of the palette's blurred histogram, in which near colours count as nearly the same."""


def palette_job(inputs: list[str], settings: PaletteSettings, progress: Progress) -> str:
    """Quantize and group the images, publish the result in `--out`, and return a table for the terminal."""
    if settings.out is None:
        raise InputError("Say where the results go, with --out DIR.")
    paths, out = [path for given in inputs for path in _find_images(given)], as_path(settings.out)
    refuse_overlap(out, [*map(Path, inputs), *paths])
    if (settings.groups or 0) > len(paths):
        raise InputError(f"Cannot make {settings.groups:,} groups of {len(paths):,} images. Lower --groups.")
    with staged(out, settings.overwrite, progress) as staging:
        (staging.result / "quantized").mkdir()
        with progress.stage("quantize"):
            palettes = thread_map(
                partial(_quantize_and_save, folder=staging.result, settings=settings), _with_copy_names(paths)
            )
        grouped = sorted(zip(_group_palettes(palettes, settings), palettes, strict=True), key=lambda pair: pair[0])
        _write_results(staging.result, grouped)
    rows = [[str(group), palette.source, " ".join(palette.colours[:8])] for group, palette in grouped]
    return f"{format_table([['group', 'image', 'colours'], *rows], right=[0])}\n\nWritten to {printable(str(out))}"


def _find_images(given: str) -> list[Path]:
    """Return the file `given`, or the images under that folder or matching that glob, apart from hidden files."""
    readable = {suffix for suffix, format_ in Image.registered_extensions().items() if format_ in Image.OPEN}
    # Pillow would run Ghostscript on these, or knows only their headers.
    readable -= {".eps", ".ps", ".h5", ".hdf", ".mpg", ".mpeg", ".grib", ".bufr"}
    path = Path(given).expanduser()
    if path.is_file():
        return [path]
    candidates = path.rglob("*") if path.is_dir() else map(Path, glob(str(path), recursive=True))  # noqa: PTH207
    files = sorted(file for file in candidates if file.suffix.lower() in readable and not file.name.startswith("."))
    if not files:
        raise InputError(f"No image was found at {given}. Check the path.")
    return files


def _with_copy_names(paths: list[Path]) -> list[tuple[Path, str]]:
    """Pair each image with a name for its copy that is unique even if letter case and Unicode form are ignored."""
    names: dict[str, tuple[Path, str]] = {}
    for path in paths:
        choices = (f"quantized/{path.stem}{f'-{number}' * (number > 1)}.png" for number in count(1))
        name = next(choice for choice in choices if normalize_name(choice) not in names)
        names[normalize_name(name)] = path, name
    return list(names.values())


def _quantize_and_save(named: tuple[Path, str], folder: Path, settings: PaletteSettings) -> _Palette:
    path, name = named
    quantized = quantize(path, settings.colors, seed=settings.seed)
    with (folder / name).open("wb") as file:
        quantized.image.save(file, "PNG", compress_level=1)
    signature = (
        np.exp(squared_distances(quantized.colours, _HISTOGRAM_COLOURS) / (-2 * _BLUR_SIGMA**2)) @ quantized.shares
    )
    colours = [f"#{colour.tobytes().hex()}" for colour in quantized.colours]
    return _Palette(str(path), name, colours, quantized.shares.tolist(), quantized.error, np.sqrt(signature))


def _group_palettes(palettes: list[_Palette], settings: PaletteSettings) -> list[int]:
    """Return each image's group, by k-means on the signatures. Without `--groups`, a few images each stand alone."""
    if len(palettes) < _MIN_GROUPED_IMAGES and not settings.groups:
        return list(range(len(palettes)))
    blocks = from_numpy(np.array([palette.signature for palette in palettes]))
    reference = CoresetReference.of(column_stats(blocks))
    n_groups = settings.groups or choose_k_for_kmeans(blocks, reference, DEFAULT_K_RANGE, EUCLIDEAN, settings.seed).k
    kmeans = fit_kmeans(blocks, reference, KMeansParams(n_groups, "search", 1, 300, 0.0, EUCLIDEAN, settings.seed))
    return [int(group) for part in assign_to_centres(blocks, kmeans.centres).labels.collect() for group in part]


def _write_results(folder: Path, grouped: list[tuple[int, _Palette]]) -> None:
    with (folder / "palettes.csv").open("w", newline="", encoding="utf-8-sig", errors="replace") as file:
        writer = csv.writer(file)
        writer.writerow(["image", "group", "colour", "share"])
        for group, palette in grouped:
            writer.writerows(
                [escape_formula(palette.source), group, *pair]
                for pair in zip(palette.colours, palette.shares, strict=True)
            )
    images = [
        {"group": group} | {name: value for name, value in vars(palette).items() if name != "signature"}
        for group, palette in grouped
    ]
    page = render("shoalwork.tools", "palettes.html", images=images, link=partial(quote, errors="surrogateescape"))
    (folder / "palettes.html").write_text(page, "utf-8", errors="replace")
    (folder / SUMMARY).write_text(json.dumps({"images": images}, indent=1), "utf-8")
