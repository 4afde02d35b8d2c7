"""Matplotlib figures in one style, with users' text kept as plain text in any script."""

import io
import logging
import unicodedata
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import matplotlib as mpl
from matplotlib import font_manager
from matplotlib.figure import Figure

from shoalwork.report.text import NOISE_COLOUR, printable

INK, MUTED, ACCENT = "#1f2933", "#66727f", "#2166ac"
_WIDE_SCRIPT_FONTS = ("Noto Sans CJK SC", "Noto Sans CJK JP", "PingFang SC", "Microsoft YaHei", "Arial Unicode MS")
_MAX_NAME_CHARACTERS = 28
_CHARACTER_INCHES = 0.08


class Picture(Figure):
    """A figure that shows itself in a notebook as SVG, where the browser's fonts serve every script."""

    def _repr_svg_(self) -> str:
        text = io.StringIO()
        with styled(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            self.savefig(text, format="svg", dpi=130, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
        return text.getvalue()[text.getvalue().index("<svg") :]


@contextmanager
def styled() -> Iterator[None]:
    """Apply the report's Matplotlib style to the figures that are made or saved in the body."""
    with mpl.rc_context(_style()):
        yield


@cache
def _style() -> Any:
    logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)
    installed = font_manager.fontManager.get_font_names()
    return {
        "font.family": ["DejaVu Sans", *(name for name in _WIDE_SCRIPT_FONTS if name in installed), "sans-serif"],
        "font.size": 9,
        "text.parse_math": False,
        "text.usetex": False,
        "svg.fonttype": "none",
        "svg.hashsalt": "shoalwork",
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.edgecolor": NOISE_COLOUR,
        "axes.formatter.useoffset": False,
        "axes.formatter.limits": (-5, 8),
        **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"), INK),
        **dict.fromkeys(("xtick.color", "ytick.color"), NOISE_COLOUR),
    }


def new_axes(
    width: float, height: float, panels: int = 1, left: float = 0.85, right: float = 0.2, bottom: float = 0.5
) -> Any:
    """Make a figure with `panels` side by side. Return its axes, as an array if there are several.

    The size and the margins are in inches. Margins are given because measuring them takes a third of the time.
    """
    picture = Picture((width, height))
    margins = {"left": left / width, "right": 1 - right / width, "bottom": bottom / height, "top": 1 - 0.15 / height}
    return picture.subplots(1, panels, gridspec_kw=margins | {"wspace": 0.3})


def shorten(name: Any) -> str:
    """Make a name fit for an axis label: escape its control characters, and cut out its middle if it is long."""
    text = printable(str(name))
    return (
        text
        if len(text) <= _MAX_NAME_CHARACTERS
        else f"{text[: _MAX_NAME_CHARACTERS // 2]}…{text[1 - _MAX_NAME_CHARACTERS // 2 :]}"
    )


def label_inches(names: Iterable[str]) -> float:
    """Estimate the margin, in inches, that the longest of `names` needs as a tick label."""
    widths = (
        sum(
            1.75 if unicodedata.east_asian_width(char) in "WF" else 1.2 if char.isupper() or not char.isascii() else 1
            for char in name
        )
        for name in names
    )
    return 0.25 + _CHARACTER_INCHES * max(widths, default=0)
