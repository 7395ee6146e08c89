"""What a user must be told about finished cells, lest a mean hide it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, pairwise

import numpy as np

from simnet.agent.protocol import Situation
from simnet.engine.metrics import with_averages
from simnet.engine.outcome import Columns
from simnet.scenario.cells import Cell
from simnet.schema.base import Array
from simnet.schema.errors import listed
from simnet.study.guarantees import rounding_of

_SHARES = {
    "failed": "failed (no step could be taken, or the steps grew), which the means include",
    "no_pilot": "had no worker with a valid fit, and started from a fixed point",
    "no_pooled_fit": "had no single pooled estimate: the data are separated, or too few",
}


def shortest_gap(cell: Cell) -> float:
    """Seconds between the first two phases, which later gaps never undercut."""
    firsts = islice(cell.scenario.protocol.phases(cell.world.steps), 2)
    return next(((b - a) * cell.scenario.step_time for a, b in pairwise(firsts)), float("inf"))


def notes_before(cells: Sequence[Cell]) -> list[str]:
    """What is known before the run: how inputs were tidied, and what a certificate rests on."""
    reasons = Counter(error.problem for error in cells[0].set_aside)
    notes = [f"Set aside {n:,} cell{'s' * (n > 1)}, since {why}" for why, n in reasons.items()]
    for cell in cells:
        source, assume = cell.world.source, cell.world.assume
        notes += [*cell.network.topology.notes, *source.notes]
        notes += cell.scenario.protocol.notes(Situation(cell.world.model, cell.network))
        if cell.world.misconduct:
            notes.append("Errors and baselines cover only the agents that neither lie nor misread.")
        if source.limits and (broken := assume.contradictions(source.limits)):
            notes.append(f"The data break assume.{broken[0]}, so bounds that use it do not hold.")
        if source.limits is None and cell.scenario.protocol.certified_target():
            level = (
                "of one unknown level"
                if assume.sigma_noise is None
                else f"at most {assume.sigma_noise:g}"
            )
            notes.append(
                "The certificate is about the true Θ, not the table's pooled fit. It assumes that "
                "one linear model holds at every agent, that the features do not depend on the "
                f"noise, and that the noise is Gaussian, {level}, and independent from row to row. "
                "simnet cannot check this; time series usually break it."
            )
    return list(dict.fromkeys(notes))


def remarks(cells: Sequence[Cell], tables: Mapping[str, Columns]) -> list[str]:
    return [
        *_backlog(cells, tables["summary"]),
        *_diverged(cells, tables["summary"]),
        *_rounded(cells, tables["summary"]),
        *_heavy_tails(tables),
        *_left_out(tables),
        *_shares(cells, tables["summary"]),
    ]


def _in_cells(summary: Columns, chosen: Array) -> str:
    return (
        f" in cell{'s' * int(chosen.sum() > 1)} {listed(summary['cell'][chosen])}"
        if len(chosen) > 1
        else ""
    )


def _backlog(cells: Sequence[Cell], summary: Columns) -> Iterator[str]:
    gaps = [shortest_gap(cell) if cell.scenario.protocol.in_step else np.inf for cell in cells]
    late = summary["lag"] > np.array(gaps) * (1 + 1e-9)
    if late.any():
        yield (
            f"The network cannot keep up{_in_cells(summary, late)}: a phase was still running when "
            f"the next was due, and estimates lag by up to {summary['lag'][late].max():,.4g} s. "
            "Talk less, or less often."
        )


def _diverged(cells: Sequence[Cell], summary: Columns) -> Iterator[str]:
    sizes = np.array([np.linalg.norm(cell.world.source.theta) for cell in cells])
    wild = summary["error"] > 100 * np.fmax(summary["local_error"], sizes)
    if wild.any():
        yield f"The estimates diverged{_in_cells(summary, wild)}."


def _rounded(cells: Sequence[Cell], summary: Columns) -> Iterator[str]:
    """The pooled error of Gaussian data is about ση √(n l / N) / σx, unless float64 adds to it."""

    def rounded(cell: Cell, error: float) -> bool:
        source, model = cell.world.source, cell.world.source.limits
        if not (model and model.sigma_x and model.sigma_x[0]) or source.drifts or cell.world.faults:
            return False
        noise = (model.sigma_noise or 0) * (source.theta.size / cell.world.rows) ** 0.5
        return 1e-6 + 10 * noise / model.sigma_x[0] < error < rounding_of(cell)

    chosen = np.array([*map(rounded, cells, summary["pooled_error"])])
    if chosen.any():
        yield (
            f"The errors{_in_cells(summary, chosen)} come mostly from rounding in float64, "
            "as real agents' would, and not from noise. Centre the features."
        )


def _heavy_tails(tables: Mapping[str, Columns]) -> Iterator[str]:
    summary, curves = tables["summary"], tables["curves"]

    def hidden(table: Columns, name: str) -> Array:
        several = summary["replicates"][np.searchsorted(summary["cell"], table["cell"])] > 1
        return several & np.isfinite(table[name]) & np.isnan(table[f"{name}_low"])

    final = {name: hidden(summary, name) for name in with_averages() if name in summary}
    places, cells = [], np.any(list(final.values()), axis=0)
    if cells.any():
        places.append(f"for {listed([name for name in final if final[name].any()])}")
    if (rows := hidden(curves, "error")).any():
        by_round = "round" in curves and not np.isnan(curves["round"][rows]).any()
        across = "round" if by_round else "step"
        at = np.unique(curves[across][rows]).astype(int)
        places.append(f"in the curves at {across}{'s' * (len(at) > 1)} {listed(at)}")
        cells |= np.isin(summary["cell"], curves["cell"][rows])
    if places:
        yield (
            f"No interval is given {', or '.join(places)}{_in_cells(summary, cells)}: a few "
            "replicates decide the mean there, so it would cover too seldom. Fits from few "
            "samples or few bits often have such tails; otherwise more replicates may give one."
        )


def _left_out(tables: Mapping[str, Columns]) -> Iterator[str]:
    agents = tables["agents"]
    share = agents.get("left_out", np.zeros(1))
    if np.any(share > 0):
        always = dict.fromkeys(agents["agent"][share == 1])
        who = listed(always) or f"up to {np.nanmax(tables['summary']['left_out']):.2%} of workers"
        yield (
            f"Left out of the pilot, for lack of a valid local fit: {who}. Their rows count only "
            "in rounds after it, if there are any; agents.csv has the column left_out."
        )


def _shares(cells: Sequence[Cell], summary: Columns) -> Iterator[str]:
    shares = {words: summary[name] for name, words in _SHARES.items() if name in summary}
    if "converged" in summary:
        certifies = np.array([bool(cell.scenario.protocol.certified_target()) for cell in cells])
        missed = 1 - summary["converged"]
        # Agents judge from what they hold, so they may well be closer than they can tell.
        unsure = missed * ~certifies
        distance = np.max(summary["distance_to_pooled"], where=unsure > 0, initial=0)
        most = "at most " * int(np.sum(unsure > 0) > 1)
        words = "could not confirm reaching the pooled estimate"
        shares[f"{words} (the mean distance_to_pooled is {most}{distance:.3g})"] = unsure
        shares["never certified the target"] = missed * certifies
    for words, share in shares.items():
        if (chosen := share > 0).any():
            most = f"{'Up to ' * int(np.ptp(share[chosen]) > 0)}{100 * share[chosen].max():.3g}%"
            subject = "The run" if summary["replicates"].max() == 1 else f"{most} of replicates"
            yield f"{subject}{_in_cells(summary, chosen)} {words}."
