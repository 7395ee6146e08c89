"""What all figures share: fonts, colours that colour-blind readers can tell apart, and log axes."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import matplotlib
import numpy as np
from matplotlib.axis import Axis
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullFormatter

from simnet.engine.outcome import Columns
from simnet.schema.base import Array

T = TypeVar("T")

#: Okabe and Ito's palette without its yellow, then some of Paul Tol's.
COLOURS = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#CC79A7",
    "#56B4E9",
    "#D55E00",
    "#332288",
    "#999933",
    "#882255",
    "#44AA99",
    "#AA4499",
    "#117733",
    "#661100",
    "#888888",
)
MARKERS = "os^Dv<>PXh*"
LOCAL: Any = {"color": "0.45", "linestyle": "--", "linewidth": 1.1, "label": "No communication"}
POOLED: Any = {"color": "black", "linestyle": ":", "linewidth": 1.3, "label": "All samples pooled"}

SETTINGS: Any = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "0.92",
    "figure.constrained_layout.use": True,
    "text.parse_math": False,  # Names from users' files may hold $ and _.
    "pdf.fonttype": 42,  # Journals refuse Type 3 fonts.
    "svg.fonttype": "none",
    "svg.hashsalt": "simnet",
}


def colours(count: int, ordered: bool = False) -> Sequence[Any]:
    if count <= len(COLOURS) and not (ordered and count > 1):
        return COLOURS
    return list(matplotlib.colormaps["viridis"](np.linspace(0, 0.9, count)))


def positive(values: Array) -> Array:
    """NaN in place of what a log axis cannot show."""
    return np.where((values > 0) & (values < 1e100), values, np.nan)


def spread_out(items: Iterable[T], most: int) -> list[T]:
    """At most `most` of the items, evenly chosen, the first and last included."""
    every = list(items)
    return [every[i] for i in np.unique(np.linspace(0, len(every) - 1, most).round().astype(int))]


def interval(table: Columns) -> tuple[Array, Array]:
    """The error's confidence interval, for a log axis."""
    return positive(table["error_low"]), positive(table["error_high"])


def label_log_axis(axis: Axis, prefixes: bool = False, narrow: bool = False) -> None:
    """Plain numbers, at 1, 2 and 5 where few decades are shown. Call it once the data are drawn."""
    low, high = sorted(axis.get_view_interval())
    decades = np.log10(high / low)
    subs = (1, 2, 5) if decades < (1.3 if narrow else 2.6) else (1,)
    axis.set_major_locator(MaxNLocator(5) if decades < 0.6 else LogLocator(subs=subs, numticks=10))
    axis.set_major_formatter(EngFormatter(sep="") if prefixes else lambda value, _: f"{value:g}")
    axis.set_minor_formatter(NullFormatter())
