"""Filling in an HTML template. Every value is escaped unless it is marked as markup."""

from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from shoalwork.report.text import colour_of, format_number, format_value, given_name, printable, traits_text


def render(package: str, name: str, **values: Any) -> str:
    """Fill in the Jinja template `name` of `package` with `values`, and with the report's CSS as `style`."""
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {
        "number": format_number,
        "shown": format_value,
        "colour": colour_of,
        "text": printable,
        "traits": traits_text,
    }
    environment.filters |= {"count": "{:,}".format, "percent": _percent, "given_name": given_name}
    style = Markup(files("shoalwork.report").joinpath("page.css").read_text("utf-8"))
    return environment.from_string(files(package).joinpath(name).read_text("utf-8")).render(style=style, **values)


def _percent(share: float) -> str:
    return f"{share:.1%}" if share >= 0.0005 or not share else "<0.1%"
