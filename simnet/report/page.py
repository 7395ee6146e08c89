"""report.html: one offline file with the finding, the figures, the table and the scenario."""

import io
import re
from importlib import resources
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup, escape

from simnet.io.files import readable
from simnet.report.choose import best_row, worth_having
from simnet.report.console import shown_columns
from simnet.report.figures import save_figure
from simnet.report.labels import amount, number
from simnet.report.results import Results
from simnet.report.series import row_label

_MOST_ROWS = 2000
_ALSO_SHOWN = (
    "error_low",
    "error_high",
    "local_error",
    "pooled_error",
    "distance_to_pooled",
    "cost",
    "lag",
)
_CAPTIONS = {
    "error_vs_time": "Over the run. Bands are 95% confidence intervals.",
    "heatmap": "Each cell's final figure, and what it cost.",
    "network": "The network, with agents coloured by error and links by traffic.",
    "timeline": "The first traced messages.",
}
_TRADEOFF_CAPTION = "What accuracy costs. Rest the pointer on a point for its settings."


def _render(**values: Any) -> str:
    text = resources.files("simnet.report").joinpath("page.html").read_text("utf-8")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return readable(environment.from_string(text).render(values))


def _svg(results: Results, name: str) -> Markup:
    """A figure whose points carry their settings as tooltips."""
    summary, view = results.tables["summary"], results.view
    text = io.StringIO()
    save_figure(results.figures[name], text, "svg")

    def with_tooltip(link: re.Match[str]) -> str:
        row = int(np.searchsorted(summary["cell"], int(link[1])))
        settings = row_label(summary, results.varied, row) or results.manifest["label"]
        result = f"{view.metric} {number(summary[view.metric][row])}"
        tooltip = escape(f"{settings}\n{result}, {amount(summary[view.cost][row], view.cost)}")
        return f'<a href="#cell-{link[1]}"><title>{tooltip}</title>'

    drawing = text.getvalue()
    drawing = re.sub(
        r'<a xlink:href="#cell-(\d+)"[^>]*>', with_tooltip, drawing[drawing.index("<svg") :]
    )
    return Markup(re.sub(r"<style.*?</style>", "", drawing, count=1, flags=re.DOTALL))


def _table(results: Results, most: int) -> dict[str, Any]:
    summary, view = results.tables["summary"], results.view
    columns = list(dict.fromkeys([*shown_columns(results), *_ALSO_SHOWN]))
    front, chosen = worth_having(summary, view), best_row(summary, view)
    rows = [
        {
            "cell": summary["cell"][row],
            "kind": "chosen" if row == chosen else "front" if front[row] else "",
            "entries": [(summary[name][row], number(summary[name][row])) for name in columns],
        }
        for row in np.sort(np.argsort(~front, kind="stable")[:most])
    ]
    return {"columns": columns, "rows": rows, "cells": len(front)}


def _figure(results: Results, name: str) -> tuple[str, Markup, str]:
    return name, _svg(results, name), _CAPTIONS.get(name, _TRADEOFF_CAPTION)


def page(results: Results) -> str:
    figures = [_figure(results, name) for name in results.figures]
    return _render(results=results, figures=figures, table=_table(results, _MOST_ROWS), whole=True)


def notebook_view(results: Results) -> str:
    figures = [_figure(results, next(iter(results.figures)))]
    return _render(results=results, figures=figures, table=_table(results, 40), whole=False)
