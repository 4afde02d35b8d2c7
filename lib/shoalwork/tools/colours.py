"""An image's dominant colours, by k-means on its distinct colours weighted by their pixels."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from shoalwork.algorithms.cluster.kmeans.centres import assign_to_centres
from shoalwork.algorithms.cluster.kmeans.fit import KMeansParams, fit_kmeans
from shoalwork.algorithms.metrics.distance import EUCLIDEAN
from shoalwork.algorithms.sampling.coreset import CoresetReference
from shoalwork.algorithms.stats.column_stats import column_stats
from shoalwork.engine.memory_backend import from_numpy
from shoalwork.errors import InputError
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.pixels import count_colours, look_up_colours


@dataclass(frozen=True)
class Quantized:
    image: Any
    """A Pillow image, upright, with the original's transparency."""
    colours: Array
    """Red, green and blue from 0 to 255, the commonest first."""
    shares: Array
    error: float
    """The mean squared distance from a visible pixel to its colour."""


def quantize(image: Any, colors: int = 8, *, seed: int = 0) -> Quantized:
    """Reduce a Pillow image, or the file at a path, to at most 256 colours. Pixels count as far as they are opaque."""
    if not 1 <= colors <= 256:
        raise InputError(f"A palette has 1 to 256 colours, not {colors}.")
    image = _upright(image)
    opaque = image.mode == "RGB"
    pixels = np.frombuffer(image.tobytes("raw", "RGBX" if opaque else "RGBA"), "<u4")
    distinct, weights = count_colours(pixels)
    if not len(distinct):
        return Quantized(image, np.empty((0, 3), np.uint8), np.empty(0), 0.0)
    rows = np.array([distinct >> shift & 255 for shift in (0, 8, 16)], np.float32).T
    blocks = from_numpy(rows, weights)
    found = fit_kmeans(
        blocks,
        CoresetReference.of(column_stats(blocks)),
        KMeansParams(min(colors, len(rows)), "search", 1, 300, 1e-5, EUCLIDEAN, seed),
    )
    labelled = assign_to_centres(blocks, found.centres.round().clip(0, 255))
    geometry, used = labelled.dispersion, labelled.n_occupied
    colours = geometry.centres[:used].astype(np.uint8)
    result = Image.frombuffer(
        "P", image.size, look_up_colours(pixels, distinct, np.concatenate(labelled.labels.collect()))
    )
    result.putpalette(colours.tobytes())
    if not opaque:
        result = Image.merge("RGBA", (*result.convert("RGB").split(), image.getchannel("A")))
    result.info = (
        {"icc_profile": profile} if (profile := image.info.get("icc_profile")) and profile[16:19] == b"RGB" else {}
    )
    return Quantized(result, colours, geometry.mass[:used] / weights.sum(), geometry.inertia / weights.sum())


def _upright(source: Any) -> Any:
    """In the mode RGB, or RGBA if it can be transparent."""
    try:
        if isinstance(source, Image.Image):
            image = ImageOps.exif_transpose(source)
        else:
            with Image.open(os.fspath(source)) as image:
                image.load()
                ImageOps.exif_transpose(image, in_place=True)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"Cannot read {source} as an image: {error}") from None
    if image.mode.startswith(("I", "F")):  # Pillow would clip deep greys to white
        greys = np.nan_to_num(np.asarray(image))
        white = (
            1.0
            if image.mode == "F" and greys.max() <= 1
            else 65535.0
            if image.mode.startswith("I;16") or greys.max() > 255
            else 255.0
        )
        image = Image.fromarray((greys * (255 / max(white, greys.max()))).round().clip(0, 255).astype(np.uint8))
    mode = "RGBA" if image.has_transparency_data else "RGB"
    return image if image.mode == mode else image.convert(mode)
