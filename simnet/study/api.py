"""The Python twins of `simnet run`, `sweep` and `plot`, and a scenario's bounds."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from simnet.estimation.bounds import Spread
from simnet.report.choose import View
from simnet.report.labels import COSTS
from simnet.report.manifest import MANIFEST, read_manifest, refuse_foreign_files
from simnet.report.results import Results
from simnet.scenario.cells import expand, plot_of
from simnet.scenario.document import ScenarioLike
from simnet.schema.errors import InputError
from simnet.study.execute import Options, execute
from simnet.study.folder import make_room_for_figures
from simnet.study.guarantees import bound_of, obstacles, spread_of
from simnet.study.opening import axes_of, open_document
from simnet.study.views import asked

if TYPE_CHECKING:
    from pandas import DataFrame


def run(
    scenario: ScenarioLike,
    *,
    set: Mapping[str, Any] | None = None,
    plugins: Sequence[str | Path] = (),
    **options: Any,
) -> Results:
    """Simulate a scenario, given as a path or a dict, ignoring its `sweep`.

    `set` overrides dotted keys. The `options` are `out` (a folder to write, "auto" for the
    command line's default; without it nothing is written), `jobs`, `engine`, `trace`, `plots` and
    `force`.
    """
    document = open_document(scenario, set, plugins)
    cells = expand(document, sweep=False)
    plot = plot_of(cells)
    view = View(
        plot.y, plot.cost if plot.cost in COSTS or not document.data.get("sweep") else "bytes"
    )
    return execute(document, cells, Options(**options), view)


def sweep(
    scenario: ScenarioLike,
    *,
    zeta: Iterable[Any] | None = None,
    stop: Iterable[Any] | None = None,
    vary: Mapping[str, Iterable[Any]] | None = None,
    target: float | None = None,
    budget: float | str | None = None,
    metric: str | None = None,
    minimize: str | None = None,
    set: Mapping[str, Any] | None = None,
    plugins: Sequence[str | Path] = (),
    **options: Any,
) -> Results:
    """Simulate every cell of a scenario's sweep, on paired samples.

    `zeta`, `stop` and `vary` each replace or add an axis. With `target`, `Results.best` is the cell
    with the least `minimize` (bytes) whose `metric` (error) meets it; with `budget`, the cell with
    the least `metric` within that much. The rest is as for `run`; `cluster` is a Dask address.
    """
    document = open_document(scenario, set, plugins, axes_of(zeta, stop, vary))
    cells = expand(document, sweep=True)
    plot = plot_of(cells)
    view = asked(cells, metric or plot.y, minimize or plot.cost, target, budget)
    return execute(document, cells, Options(**options), view)


def bounds(
    scenario: ScenarioLike,
    steps: Sequence[int],
    *,
    confidence: float = 0.95,
    set: Mapping[str, Any] | None = None,
) -> "DataFrame":
    """Bounds on the local, the pooled and the communicated estimate of a phase at each step."""
    import pandas as pd

    (cell,) = expand(open_document(scenario, set, ()), sweep=False)
    if obstacle := next(obstacles(cell), None):
        raise InputError(f"no bound applies: {obstacle}.")
    spreads = {
        "local": Spread.equal(1),
        "pooled": Spread.equal(cell.world.agents),
        "communicated": spread_of(cell, cell.scenario.protocol.needs().rounds),
    }
    radii = {name: bound_of(cell, steps, spread, confidence) for name, spread in spreads.items()}
    return pd.DataFrame({"step": steps, **radii})


def load(folder: str | Path) -> Results:
    """The results stored in a folder."""
    return Results.load(Path(folder))


def plot(
    *results: Results | str | Path,
    out: str | Path | None = None,
    **look: Any,
) -> Results:
    """Draw stored results again, or several on the same axes; the figures are in `.figures`.

    The `look` has keys of a scenario's `plot`: `x`, `y`, `xscale`, `yscale`, `db` and `width`.
    """
    loaded = [each if isinstance(each, Results) else load(each) for each in results]
    shown = Results.overlay(loaded).viewed(**look)
    if out is not None:
        if shown.folder and shown.folder.resolve() == Path(out).resolve():
            refuse_foreign_files(shown.folder, [MANIFEST, *read_manifest(shown.folder)["files"]])
            shown.draw(shown.folder)
        else:
            make_room_for_figures(Path(out))
            shown.draw(Path(out))
    return shown
