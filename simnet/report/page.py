"""report.html: one offline file with the finding, the figures, the table and the scenario."""

import io
import re
from collections.abc import Mapping
from importlib import resources

import jinja2
import numpy as np
from markupsafe import Markup, escape
from matplotlib.figure import Figure

from simnet.engine.metrics import against, baseline_columns
from simnet.io.files import readable
from simnet.report.choose import best_row, by_protocol, worth_having
from simnet.report.coefficients import shown_coefficients
from simnet.report.figures import save_figure
from simnet.report.finding import finding
from simnet.report.labels import amount, number
from simnet.report.record import Record

_MOST_ROWS, _MOST_NOTEBOOK_ROWS = 2000, 40
_ALSO_SHOWN = (
    *("error_low", "error_high", "average_error_low", "average_error_high"),
    *(
        *baseline_columns(),
        *against("pooled"),
        "joules_worst",
        "sleep_joules",
        "access_failures",
        "cost",
        "lag",
        "last_phase",
    ),
)
#: By how a figure's name ends.
_CAPTIONS = {
    "error_vs_time": "Over the run. Bands are 95% confidence intervals.",
    "_vs_step": "The learning curve. Bands are 95% confidence intervals.",
    "_by_agent": "Each agent's error in the chosen cell, beside its error alone.",
    "heatmap": "Each cell's figure, averaged over the steps where it can be, and what it cost.",
    "forest": "Each site's own fit, beside the protocol's and the pooled one, with 95% intervals.",
    "network": "The network, with agents coloured by error and links by traffic.",
    "timeline": "Traced messages, or on a shared medium their frames, from the first phase.",
    "": "What accuracy costs. Rest the pointer on a point for its settings.",
}
_TRIED_CAPTION = (
    "Faint points are the settings that were tried. Full markers are each protocol's best, on "
    "fresh replicates. Rest the pointer on one for its settings."
)


def _caption(record: Record, name: str) -> str:
    ending = next(ending for ending in _CAPTIONS if name.endswith(ending))
    return _TRIED_CAPTION if not ending and "tried" in record.tables else _CAPTIONS[ending]


def _svg(record: Record, figure: Figure) -> Markup:
    """A figure whose points carry their settings as tooltips."""
    summary, view = record.summary, record.view
    text = io.StringIO()
    save_figure(figure, text, "svg")

    def with_tooltip(link: re.Match[str]) -> str:
        row = int(np.searchsorted(summary["cell"], int(link[1])))
        settings = record.label(row, record.naming) or record.manifest["label"]
        result = f"{view.metric} {number(summary[view.metric][row])}"
        tooltip = escape(f"{settings}\n{result}, {amount(summary[view.cost][row], view.cost)}")
        return f'<a href="#cell-{link[1]}"><title>{tooltip}</title>'

    drawing = text.getvalue()
    drawing = re.sub(
        r'<a xlink:href="#cell-(\d+)"[^>]*>', with_tooltip, drawing[drawing.index("<svg") :]
    )
    return Markup(re.sub(r"<style.*?</style>", "", drawing, count=1, flags=re.DOTALL))


def page(record: Record, figures: Mapping[str, Figure], whole: bool = True) -> str:
    """Unless `whole`, only what a notebook shows: the first figure and a short table."""
    summary, view = record.summary, record.view
    front = worth_having(summary, view)
    front_first = np.argsort(~front, kind="stable")
    source = resources.files("simnet.report").joinpath("page.html").read_text("utf-8")
    text = jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True).render(
        manifest=record.manifest,
        summary=summary,
        view=view,
        whole=whole,
        finding=finding(record),
        by_protocol=by_protocol(summary, record.naming, view),
        coefficients=shown_coefficients(record),
        figures=[
            (name, _svg(record, figures[name]), _caption(record, name))
            for name in list(figures)[: None if whole else 1]
        ],
        columns=[
            name for name in dict.fromkeys([*record.main_columns, *_ALSO_SHOWN]) if name in summary
        ],
        rows=np.sort(front_first[: _MOST_ROWS if whole else _MOST_NOTEBOOK_ROWS]),
        front=front,
        chosen=best_row(summary, view),
        number=number,
    )
    return readable(text)
