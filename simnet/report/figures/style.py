"""What all figures share: fonts, colours that colour-blind readers can tell apart, and log axes."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import matplotlib
import numpy as np
from matplotlib.axis import Axis
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullFormatter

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
MARKERS = "os^Dv<>PX*pdhH"
DASHES: Any = (
    "-",
    (0, (7, 1.5)),
    (0, (5, 1, 1, 1)),
    (0, (2, 1)),
    (0, (4, 1, 1, 1, 1, 1)),
    (0, (3, 3)),
)
LOCAL: Any = {"color": "0.45", "linestyle": "--", "linewidth": 1.1, "label": "No communication"}
POOLED: Any = {"color": "black", "linestyle": ":", "linewidth": 1.3, "label": "All samples pooled"}

THEORY: Any = {"color": "black", "linewidth": 0.6, "label": "Theory"}

SETTINGS: Any = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "legend.handlelength": 2.8,
    "legend.handletextpad": 0.6,
    "legend.columnspacing": 1.2,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "0.92",
    "figure.constrained_layout.use": True,
    "text.parse_math": False,  # Names from users' files may hold $ and _.
    "pdf.fonttype": 42,  # Journals refuse Type 3 fonts.
    "ps.fonttype": 42,
    "savefig.bbox": "standard",  # Cropping would change the width.
    "svg.fonttype": "none",
    "svg.hashsalt": "simnet",
}
COLUMN_SETTINGS = {"font.size": 8, "axes.titlesize": 8, "legend.fontsize": 7}


def colours(count: int, ordered: bool = False) -> Sequence[Any]:
    if count <= len(COLOURS) and not (ordered and count > 1):
        return COLOURS
    return list(matplotlib.colormaps["viridis"](np.linspace(0, 0.9, count)))


def showable(values: Any, scale: str) -> Array:
    """NaN in place of what an axis of this scale cannot show."""
    return np.where((values > (0 if scale == "log" else -1e100)) & (values < 1e100), values, np.nan)


def spread_out(items: Iterable[T], most: int) -> list[T]:
    """At most `most` of the items, evenly chosen, the first and last included."""
    every = list(items)
    return [every[i] for i in np.unique(np.linspace(0, len(every) - 1, most).round().astype(int))]


def cycled(choices: Sequence[T], number: int) -> T:
    return choices[number % len(choices)]


def marks(x: Array, scale: str, number: int, count: int) -> dict[str, Any]:
    """Markers for one of `count` curves: a few, staggered so that equal curves all show."""
    look: dict[str, Any] = {"marker": cycled(MARKERS, number), "markersize": 3.8}
    shown = np.flatnonzero(np.isfinite(x))
    if len(shown) <= (30 if count == 1 else 12):
        return look
    if count == 1:
        return {}
    along = np.log(x[shown]) if scale == "log" else x[shown]
    shares = (np.arange(5) + (number + 0.5) / count) / 5
    at = np.searchsorted(along, along[0] + shares * (along[-1] - along[0]))
    return look | {"markevery": shown[np.minimum(at, len(shown) - 1)].tolist()}


def label_log_axis(axis: Axis, prefixes: bool = False, narrow: bool = False) -> None:
    """Plain numbers, at 1, 2 and 5 where few decades are shown. Call it once the data are drawn."""
    low, high = sorted(axis.get_view_interval())
    decades = np.log10(high / low)
    subs = (1, 2, 5) if decades < (1.3 if narrow else 2.6) else (1, 3) if decades < 2 else (1,)
    axis.set_major_locator(
        MaxNLocator(4 if narrow else 6, steps=[1, 2, 5, 10])
        if decades < 0.6
        else LogLocator(subs=subs, numticks=10)
    )
    axis.set_major_formatter(EngFormatter(sep="") if prefixes else "{x:g}")
    axis.set_minor_formatter(NullFormatter())
