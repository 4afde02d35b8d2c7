"""An image's dominant colours, found by k-means on its distinct colours, each weighted by its pixel count."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from shoalwork.algorithms.cluster.kmeans.centres import KMeansParams, assign_to_centres
from shoalwork.algorithms.cluster.kmeans.fit import fit_kmeans
from shoalwork.algorithms.metrics.distance import EUCLIDEAN
from shoalwork.algorithms.sampling.coreset import CoresetReference
from shoalwork.algorithms.stats.column_stats import column_stats
from shoalwork.engine.memory_backend import from_numpy
from shoalwork.errors import InputError
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.pixels import count_colours, look_up_colours


@dataclass(frozen=True)
class Quantized:
    """An image reduced to a few colours, as returned by `quantize`.

    Attributes
    ----------
    image : PIL.Image.Image
        The image in those colours, turned upright. Its mode is "P", or "RGBA" with the original's transparency if
        that had any.
    colours : ndarray of shape (n_colours, 3), uint8
        The palette's red, green and blue values, with the commonest colour first. It is empty if no pixel is visible.
    shares : ndarray of shape (n_colours,)
        The fraction of the pixels that has each colour, with pixels weighted by their opacity.
    error : float
        The mean squared distance from a pixel to its colour, weighted likewise, in RGB values from 0 to 255.
    """

    image: Any
    colours: Array
    shares: Array
    error: float


def quantize(image: Any, colors: int = 8, *, seed: int = 0) -> Quantized:
    """Reduce an image to its dominant colours with k-means.

    Pixels are weighted by their opacity, and keep it. A photo is turned upright by its EXIF data. Of an animated
    file, the first frame is used.

    Parameters
    ----------
    image : PIL.Image.Image or path
        The image, which is not changed, or a local file that Pillow can read.
    colors : int, default 8
        The most colours to use, from 1 to 256. The palette is smaller if the image has fewer.
    seed : int, default 0
        The seed of k-means.

    Returns
    -------
    Quantized
        The reduced image, its palette, each colour's share of the pixels, and the mean squared error.

    Raises
    ------
    InputError
        If `colors` is out of range, or the image cannot be read.

    Examples
    --------
    ::

        quantized = sw.quantize("coffee.png", 6)
        quantized.colours[0]  # the commonest colour
        quantized.image.save("coffee-6.png")
    """
    if not 1 <= colors <= 256:
        raise InputError(f"A palette has 1 to 256 colours, not {colors}.")
    image = _open_upright(image)
    is_opaque = image.mode == "RGB"
    pixels = np.frombuffer(image.tobytes("raw", "RGBX" if is_opaque else "RGBA"), "<u4")
    distinct, weights = count_colours(pixels)
    if not len(distinct):
        return Quantized(image, np.empty((0, 3), np.uint8), np.empty(0), 0.0)
    rows = np.array([distinct >> shift & 255 for shift in (0, 8, 16)], np.float32).T
    blocks = from_numpy(rows, weights)
    kmeans = fit_kmeans(
        blocks,
        CoresetReference.of(column_stats(blocks)),
        KMeansParams(min(colors, len(rows)), "search", 1, 300, 1e-5, EUCLIDEAN, seed),
    )
    labelled = assign_to_centres(blocks, kmeans.centres.round().clip(0, 255))
    dispersion, n_colours = labelled.dispersion, labelled.n_occupied
    colours = dispersion.centres[:n_colours].astype(np.uint8)
    result = Image.frombuffer(
        "P", image.size, look_up_colours(pixels, distinct, np.concatenate(labelled.labels.collect()))
    )
    result.putpalette(colours.tobytes())
    if not is_opaque:
        result = Image.merge("RGBA", (*result.convert("RGB").split(), image.getchannel("A")))
    result.info = (
        {"icc_profile": profile} if (profile := image.info.get("icc_profile")) and profile[16:19] == b"RGB" else {}
    )
    return Quantized(result, colours, dispersion.mass[:n_colours] / weights.sum(), dispersion.inertia / weights.sum())


def _open_upright(source: Any) -> Any:
    """Return an image or file upright by its EXIF data, in the mode RGB, or RGBA if it can be transparent."""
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
