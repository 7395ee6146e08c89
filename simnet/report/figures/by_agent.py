"""Each agent's error, beside its error alone."""

from typing import Any

import numpy as np

from simnet.engine.outcome import Columns
from simnet.report.choose import shown_row
from simnet.report.figures.chart import Chart, wrapped
from simnet.report.figures.scale import Scale, has
from simnet.report.figures.style import COLOURS, LOCAL, MARKERS, THEORY
from simnet.report.record import Record

_NAMES_PER_INCH, _MOST_CELLS = 8, 4


def _honest(record: Record, cell: int) -> Columns:
    agents = record.of_cell("agents", cell)
    return (
        {k: v[agents["honest"] != 0] for k, v in agents.items()} if "honest" in agents else agents
    )


def by_agent(record: Record, metric: str) -> Chart | None:
    """Of a few cells, or the one that the finding names. Agents too many to name are ranked."""
    if "agents" not in record.tables:
        return None
    summary, scale = record.summary, Scale(metric, record.look)
    if (row := shown_row(summary, record.view)) is None:
        return None
    agents = _honest(record, summary["cell"][row])
    names, count = agents["agent"], len(agents["agent"])
    if not count:
        return None
    figure = Chart(record.look.width, 3.8, 2.9)
    axes = figure.subplots()
    axes.set(yscale=scale.kind, ylabel=wrapped(scale.label.replace(", mean over agents", ""), 30))
    named = count <= _NAMES_PER_INCH * figure.get_figwidth()
    order = np.arange(count) if named else np.argsort(agents[metric], kind="stable")
    x, y = np.arange(1, count + 1), scale(agents[metric][order])
    dots: dict[str, Any] = {
        "linestyle": "",
        "markersize": np.clip(30 / np.sqrt(count), 1.2, 5),
        "rasterized": count > 2000,
    }
    # A few cells on the same agents can share the figure.
    cells = [_honest(record, cell) for cell in summary["cell"][: _MOST_CELLS + 1]]
    together = named and 1 < len(cells) <= _MOST_CELLS
    together = together and all(np.array_equal(each["agent"], names) for each in cells)
    handles = []
    for number, own in enumerate(cells if together else [agents]):
        label = record.label(number, record.varied) if together else "With the protocol"
        look: dict[str, Any] = {"marker": MARKERS[number], "color": COLOURS[number], "label": label}
        handles += axes.plot(x, scale(own[metric][order]), **look, **dots)
        if has(own, f"theory_{metric}"):
            dashes = THEORY | dots | {"marker": "_", "markersize": 2.2 * dots["markersize"]}
            handles += axes.plot(x, scale(own[f"theory_{metric}"][order]), zorder=3, **dashes)
    unfitted = 0
    if f"local_{metric}" in agents:
        unfitted = int(np.isnan(agents[f"local_{metric}"]).sum())
    if has(agents, f"local_{metric}"):
        alone = scale(agents[f"local_{metric}"][order])
        handles += axes.plot(x, alone, **LOCAL | dots | {"marker": "x", "mew": 0.8, "zorder": 1.9})
        if named:
            axes.vlines(x, y, alone, "0.8", linewidth=0.8, zorder=1)
    for levels, line in scale.baselines(summary):
        if line is not LOCAL and np.isfinite(levels[row]):
            handles.append(axes.axhline(levels[row], **line))
    if named:
        labels = [name[:24] for name in names]
        fit = (max(map(len, labels)) + 1) * count < 10 * figure.get_figwidth()
        axes.set_xticks(x, labels, rotation=0 if fit else 90, size=None if fit else 7)
        axes.set(xlabel="Agent", xlim=(0.4, count + 0.6))
        axes.grid(False, axis="x")
        figure.set_figheight(figure.get_figheight() + (not fit) * 0.06 * max(map(len, labels)))
    else:
        axes.set_xlabel("Agents, ranked from the best to the worst")
    scale.ticks(axes)
    figure.note(
        "" if together else record.label(row, record.varied),
        "" if named else f"The worst is agent {names[order[-1]][:24]}",
        f"{unfitted:,} of {count:,} agents have no fit of their own" * bool(unfitted),
    )
    figure.add_legend(handles, below=True)
    for handle in figure.legends[0].get_lines():
        handle.set_markersize(5)
    return figure
