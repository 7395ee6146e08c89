"""A figure that has a paper's width, and keeps its fonts wherever it is saved or shown."""

import io
import math
import textwrap
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from simnet.report.figures.style import COLUMN_SETTINGS, SETTINGS

_POINTS_PER_INCH = 72
#: In font sizes: a legend's handle with the space around it, and a line of its text.
_HANDLE, _LINE = 5, 1.5


@contextmanager
def styled(narrow: bool, **changes: Any) -> Iterator[None]:
    settings = SETTINGS | (COLUMN_SETTINGS if narrow else {}) | changes
    with matplotlib.rc_context(settings), warnings.catch_warnings():
        # A perfect fit has no error to put on a log axis, and a name may be in any script.
        warnings.filterwarnings("ignore", "Data has no positive|Glyph|Attempt")
        yield


def wrapped(text: str, letters: int) -> str:
    return textwrap.fill(text, letters, max_lines=3, placeholder="…")


class Chart(Figure):
    """As wide as a page or as a column, with a height in inches for each."""

    def __init__(self, width: str, page: float, column: float) -> None:
        self.narrow = width == "column"
        super().__init__(figsize=(3.5, column) if self.narrow else (7, page))

    def savefig(self, fname: Any, **options: Any) -> None:
        # PdfPages embeds its fonts when it is closed, and the text must be coded to match them.
        kept = ["pdf.fonttype", "ps.fonttype"] if isinstance(fname, PdfPages) else []
        with styled(self.narrow, **{k: v for k, v in matplotlib.rcParams.items() if k in kept}):
            super().savefig(fname, **options)

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=130)
        return image.getvalue()

    def note(self, *parts: str) -> None:
        """Small print above the panels."""
        if text := ". ".join(filter(None, parts)):
            self.suptitle(wrapped(text, 52 if self.narrow else 90), size="medium", color="0.35")

    def add_legend(self, handles: Iterable[Artist], below: bool = False) -> None:
        """One entry for each label. Where it goes below the panels, the figure grows to hold it."""
        entries = {str(handle.get_label()): handle for handle in handles}
        if not entries:
            return
        labels = [wrapped(label, 40) for label in entries]
        font = FontProperties(size=matplotlib.rcParams["legend.fontsize"])
        size = font.get_size_in_points()
        width, height = self.get_size_inches() * _POINTS_PER_INCH
        widths = np.array([_points_wide(label, font) + _HANDLE * size for label in labels])
        tall = sum(label.count("\n") + 1 for label in labels) * _LINE * size > height
        if not (below or self.narrow or tall or widths.max() > width / 3):
            self.legend(entries.values(), labels, loc="outside right upper")
            return
        for rows in range(1, len(labels) + 1):
            columns = math.ceil(len(labels) / rows)
            if sum(column.max() for column in np.array_split(widths, columns)) <= width:
                break
        legend = self.legend(entries.values(), labels, loc="outside lower center", ncols=columns)
        self.set_figheight(self.get_figheight() + legend.get_window_extent().height / self.dpi)


def _points_wide(text: str, font: FontProperties) -> float:
    measure = text_to_path.get_text_width_height_descent
    return max(measure(line, font, ismath=False)[0] for line in text.split("\n"))
