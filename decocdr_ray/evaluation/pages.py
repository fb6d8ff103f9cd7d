"""One HTML page that opens offline, in which users' text stays text."""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import jinja2
import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

COLOURS = ("#0b6bb0", "#d9730d", "#6b7280", "#1b8a5a", "#a23b8f", "#b8a000")
_LABEL_LETTERS = 30
_STYLE = {
    "axes.axisbelow": True,
    "axes.grid": True,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 10,
    "grid.color": "#e5e7eb",
    "legend.frameon": False,
    "svg.fonttype": "none",  # the browser draws the letters, in any script
    "svg.hashsalt": "decocdr",
    "text.parse_math": False,  # a dollar sign in a name is only that
}


@dataclass
class Plot:
    axes: Axes
    uri: str = ""
    """For the `src` of an `img`, once the block has ended. No script runs inside an image."""


@contextmanager
def plot(height: float = 3.0) -> Iterator[Plot]:
    """Draw on `.axes` inside the block. The figure is narrow enough to be read on a phone."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = Figure(figsize=(4.8, height), layout="constrained")
        drawn = Plot(figure.add_subplot())
        yield drawn
        svg = io.BytesIO()
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    drawn.uri = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def label(name: str) -> str:
    """A user's name for something, made short and fit for a plot."""
    printable = "".join(letter if letter.isprintable() else " " for letter in name)
    return printable if len(printable) <= _LABEL_LETTERS else printable[: _LABEL_LETTERS - 1] + "…"


def render_page(template: str, **context: object) -> str:
    """Fill a file of `templates/`, which extends `page.html`. Every value is escaped."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(template).render(**context)
