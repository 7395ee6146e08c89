"""A short run on both engines, before a study in which the user's own code decides the talk."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from simnet.agent.experiment import Engine, Experiment
from simnet.engine.forecast import with_rounds
from simnet.engine.outcome import Columns
from simnet.engine.run import finish, start
from simnet.scenario.cells import Cell, expand
from simnet.scenario.document import Document
from simnet.scenario.keys import Keys
from simnet.schema.base import Kind
from simnet.schema.errors import InputError
from simnet.study.running import describe

_CELLS_OF_A_KIND = 3
_AGENTS, _PHASES, _STEPS, _ROUNDS = 30, 8, 60, 4
#: A protocol with a schedule of its own may publish nothing in its first phases.
_UNTIL_PUBLISHED = tuple(16**power for power in range(9))
#: A figure this large, such as the condition number of a few samples, divides by rounding error.
_MOSTLY_ROUNDING = 1e12
_BATCHED_RULES = (
    "To branch on data, set branches = True. Otherwise treat the last two axes of every array "
    "alike, and let all agents draw in the same order, with"
)


def own_kinds(cell: Cell) -> tuple[type, ...]:
    """The user's classes among those that decide how agents talk."""
    protocol = cell.scenario.protocol
    parts = [protocol, cell.scenario.link.medium, *dict(protocol).values(), cell.network.changes]
    parts += [fault.lies for fault in cell.scenario.faults]
    kinds = (type(part) for part in parts if isinstance(part, Kind))
    return tuple(kind for kind in kinds if not kind.__module__.startswith("simnet."))


def check_plugins(cells: Sequence[Cell]) -> None:
    by_kinds: dict[tuple[type, ...], dict[str, Cell]] = {}
    for cell in cells:
        if (kinds := own_kinds(cell)) and cell.scenario.protocol.phase_count(cell.world.steps):
            by_kinds.setdefault(kinds, {})[cell.run_key] = cell
    for alike in map(list, map(dict.values, by_kinds.values())):
        for number in {round(i) for i in np.linspace(0, len(alike) - 1, _CELLS_OF_A_KIND)}:
            cell = alike[number]
            for at_least in _UNTIL_PUBLISHED:
                experiment = _shortened(cell, min(at_least, cell.world.steps))
                if not experiment or _check(experiment) or at_least >= cell.world.steps:
                    break


def _shortened(cell: Cell, at_least: int) -> Experiment | None:
    """The first phases. A large graph gives way to a small one, if the protocol accepts that."""
    protocol, world = cell.scenario.protocol, cell.world
    phases = list(islice(protocol.phases(world.steps), _PHASES))
    steps = min(phases[-1], max(phases[:3][-1], _STEPS))
    steps = min(steps, 4 * _STEPS + 10 * world.model.size) if protocol.fits_rows else steps
    steps = max(steps, at_least)
    if world.agents > _AGENTS:
        kind = "linear" if world.model.has_sums else world.model.name
        lies = [fault.lies for fault in cell.scenario.faults if type(fault.lies) in own_kinds(cell)]
        changes = cell.network.changes if type(cell.network.changes) in own_kinds(cell) else None
        small = {
            "steps": steps,
            "graph": {"kind": "grid", "agents": 6, "changes": changes},
            "faults": [{"agent": 0, "lies": each} for each in lies[:1]],
            "link": cell.scenario.link,
            "data": {"kind": kind, "theta": {"shape": list(world.model.shape)}},
            "protocol": protocol.model_copy(update={"root": None} if protocol.root_name() else {}),
        }
        try:
            (cell,) = expand(Document.load(small), sweep=False)
        except InputError:
            return None
    world = cell.world.cut_to(steps)
    return Experiment(world, cell.network, with_rounds(protocol, _ROUNDS), (steps,), "agents")


def _check(experiment: Experiment) -> bool:
    """Whether it published. What fails on both engines is left to the study to report."""
    protocol, published = experiment.protocol, []

    def run(engine: Engine, replicates: range) -> Columns | str:
        try:
            simulations = start([replace(experiment, engine=engine)], replicates)
            outcome = finish(simulations)[0][0]
        except Exception as error:
            return describe(error)
        published.append(simulations[0].recorder.has_published)
        return outcome.by_replicate

    alone = [run("agents", range(r, r + 1)) for r in range(2)]
    if published and not any(published):
        (keys := Keys()).of(protocol)
        if "publish" not in keys.code.names and keys.code.homes and not keys.code.doubt:
            raise InputError(
                f"{protocol.kind} never calls agent.publish, so it has no estimate.", "protocol"
            )
    together = run("agents", range(2)) if protocol.branches else run("batched", range(3))
    # One replicate may differ by a tie in rounding.
    ways = (
        ("one run", "another") if protocol.branches else ("the agents engine", "the batched engine")
    )
    differences = [_difference(each, together, r, ways) for r, each in enumerate(alone)]
    if all(differences):
        remedy = "Keep no state between runs, and draw" if protocol.branches else _BATCHED_RULES
        raise InputError(
            f"{protocol.kind} gives no single answer, since {differences[0]}. {remedy} random "
            "numbers only from agent.rng (in a codec, by round_at_random).",
            "protocol",
        )
    return any(published)


def _difference(
    alone: Columns | str, together: Columns | str, replicate: int, ways: tuple[str, str]
) -> str | None:
    if isinstance(alone, str) and isinstance(together, str):
        return None
    if isinstance(alone, str) or isinstance(together, str):
        way, problem = (ways[0], alone) if isinstance(alone, str) else (ways[1], together)
        return f"only {way} fails, with {str(problem).removesuffix('.')}"
    if not alone["error"] < 1e6 * (1 + alone["pooled_error"]):
        return None  # Divergence amplifies rounding.
    for name in (name for name in alone if name in together):
        first, second = alone[name][0], together[name][replicate]
        if min(abs(first), abs(second)) > _MOSTLY_ROUNDING:
            continue
        if not np.isclose(first, second, 1e-4, 1e-7 * (1 + alone["error"][0]), equal_nan=True):
            return f"its {name} is {first:.6g} on {ways[0]} and {second:.6g} on {ways[1]}"
    return None
