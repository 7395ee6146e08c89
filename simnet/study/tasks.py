"""Cutting cells and replicates into tasks. The cuts never depend on the number of workers."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from simnet.agent.experiment import Engine, Experiment
from simnet.agent.protocol import Rooted
from simnet.agent.world import World
from simnet.engine.forecast import contention_seconds
from simnet.estimation.packing import packed_size
from simnet.scenario.cells import Cell
from simnet.scenario.own_code import OwnCode
from simnet.schema.errors import InputError
from simnet.study.plugin_check import own_kinds

EngineChoice = Literal["auto", "agents", "batched"]

_CHUNKS = (2000, 1000, 500, 250, 100, 50, 25, 10, 5, 2, 1)
_CHUNK_NUMBERS = 200_000
_MOST_EXPERIMENTS = 32
_MOST_STOPS = 256
#: Each stop keeps figures by link, agent and record, at about 60 bytes each.
_STOP_FIGURES = 20_000_000
#: `auto` keeps a process for each agent while the whole study takes under this many seconds.
_UNNOTICED_SECONDS = 0.25
#: Loading the kernels takes about two thirds of this, and saves as much.
WORTH_COMPILING_SECONDS = 0.8
#: Of the time that competing frames take uncompiled.
_COMPILED_SHARE = 0.005


@dataclass(frozen=True, eq=False)
class CellGroup:
    """An experiment, and the cell that each of its stops gives."""

    experiment: Experiment
    cells: tuple[Cell, ...]

    @classmethod
    def of(
        cls, cells: Sequence[Cell], engine: Engine, trace: bool, compiled: bool = False
    ) -> "CellGroup":
        """The cells are of one run, in the order of their stops."""
        last, stops = cells[-1], tuple(cell.stop for cell in cells)
        protocol = last.scenario.protocol
        target = last.scenario.target or protocol.certified_target()
        experiment = Experiment(
            last.world, last.network, protocol, stops, engine, trace, target, compiled
        )
        return cls(experiment, tuple(cells))


@dataclass(frozen=True, eq=False, slots=True)
class Task:
    """Groups of one world, on one chunk of replicates."""

    groups: tuple[CellGroup, ...]
    replicates: range
    seconds: float

    @property
    def code(self) -> OwnCode:
        return self.groups[0].cells[0].keys.code


def seconds_needed(experiment: Experiment, replicates: int) -> float:
    """A rough guess, good enough to choose an engine and to size tasks. Sampling is apart."""
    world, network = experiment.world, experiment.network
    phases = experiment.protocol.phase_count(world.steps)
    rounds = phases * (experiment.needs.rounds or 2)
    links, size = network.topology.links, packed_size(*world.model.shape)
    scoring = len(world.records) * (1e-4 + 1e-8 * world.agents * replicates * size)
    scoring += _COMPILED_SHARE * replicates * contention_seconds(experiment)
    if network.table.in_windows:
        levels = network.tree.height if isinstance(experiment.protocol, Rooted) else 1
        scoring += 2e-4 * rounds * levels * (1 if experiment.engine == "batched" else replicates)
    if experiment.needs.rows:
        fits = 1e-4 * world.agents * replicates if experiment.engine == "agents" else 0
        scoring += (10 + rounds) * (fits + 1e-8 * world.rows * replicates * size**0.5)
    if experiment.needs.calls and experiment.engine == "batched":
        busy_steps = min(world.steps, rounds * world.agents * replicates)
        each = world.agents * (4e-5 + rounds * (2e-6 + 2e-8 * size))
        return scoring + 1e-4 * (busy_steps + 2 * rounds) + replicates * each
    if experiment.mixes_by_hops:
        scoring += 3e-9 * (1 + 3 * experiment.needs.judging) * rounds * links * size * replicates
    if experiment.engine == "agents":
        environments = 1 if experiment.shares_events else replicates
        instants = world.agents if network.random or network.has_deadlines else 1
        events = rounds * (2e-6 * links + 1e-4 * instants) + 8e-5 * phases * world.agents
        if experiment.needs.rounding or experiment.protocol.one_way:  # No shortcut serves these.
            events += 4e-5 * rounds * world.agents
        if experiment.mixes_by_hops:
            events += 4e-5 * (1 + 3 * experiment.needs.judging) * rounds * world.agents
        if not experiment.protocol.in_step:
            events = 2e-4 * (rounds + 2) * world.agents
        return scoring + environments * events + 2e-9 * rounds * links * size * replicates
    if experiment.needs.masks or experiment.needs.rounding:
        scoring += 5e-5 * phases + rounds * (5e-5 + 5e-9 * world.agents * replicates * size)
    if network.random or network.has_deadlines:
        return scoring + rounds * (1e-4 + links * replicates * (4e-8 + 1e-9 * size))
    return scoring + 3e-5 * phases


def _sampling_seconds(world: World, replicates: int) -> float:
    return 1.2e-8 * world.rows * replicates * sum(world.model.shape)


def _calls(experiment: Experiment) -> int:
    """About how many are planned in a replicate."""
    world, rounds = experiment.world, experiment.needs.rounds or 1
    return (
        experiment.needs.calls
        * world.agents
        * rounds
        * experiment.protocol.phase_count(world.steps)
    )


def _array_seconds(groups: Sequence[CellGroup]) -> float:
    """The part of the time that goes into arithmetic, and that kernels would cut."""
    worlds = {each.experiment.world: each.cells[0].replicates for each in groups}
    seconds = sum(_sampling_seconds(*each) for each in worlds.items() if each[0].model.has_sums)
    seconds += sum(
        contention_seconds(each.experiment) * each.cells[0].replicates for each in groups
    )
    for group in (each for each in groups if not each.experiment.needs.rows):
        experiment = replace(group.experiment, engine="batched")
        if experiment.needs.calls:
            seconds += 5e-5 * _calls(experiment) * group.cells[0].replicates
        if not experiment.needs.branches:
            seconds += seconds_needed(experiment, group.cells[0].replicates) - seconds_needed(
                experiment, 0
            )
    return seconds


def make_groups(
    cells: Sequence[Cell], engine: EngineChoice, trace: bool, repeats: int = 1
) -> list[CellGroup]:
    """The cells must differ in identity or replicates. Those of one run share an experiment.

    The command will do about `repeats` times this much.
    """
    runs: dict[tuple[str, int], list[Cell]] = defaultdict(list)
    for cell in cells:
        runs[cell.run_key, cell.replicates].append(cell)
        protocol = cell.scenario.protocol
        if protocol.branches and engine == "batched":
            raise InputError(
                f"{protocol.kind} cannot run on the batched engine. Use --engine auto."
            )
    groups = [group for run in runs.values() for group in _groups(run, trace)]
    slowly = sum(seconds_needed(group.experiment, group.cells[0].replicates) for group in groups)

    def batched(group: CellGroup) -> bool:
        """A plug-in's engine does not depend on the study's size, so stored work never mixes."""
        if engine == "agents" or group.experiment.needs.branches:
            return False
        return engine == "batched" or slowly > _UNNOTICED_SECONDS or bool(own_kinds(group.cells[0]))

    compiled = repeats * _array_seconds(groups) > WORTH_COMPILING_SECONDS
    return [
        CellGroup.of(each.cells, "batched" if batched(each) else "agents", trace, compiled)
        for each in groups
    ]


def _groups(cells: Sequence[Cell], trace: bool) -> Iterator[CellGroup]:
    cells = sorted(cells, key=lambda cell: cell.stop)
    world, links = cells[0].world, cells[0].network.topology.links
    each = links + 4 * world.agents + 3 * len(world.records)
    most = min(_MOST_STOPS, max(1, _STOP_FIGURES // each))
    for first in range(0, len(cells), most):
        yield CellGroup.of(cells[first : first + most], "agents", trace)


def chunk_size(experiment: Experiment, replicates: int) -> int:
    """Enough replicates to hide Python's overhead, and few enough to stay near the cache."""
    world, network = experiment.world, experiment.network
    if experiment.engine == "agents" and not experiment.shares_events:
        return max(1, min(10, 1000 // world.agents))
    numbers = world.agents * packed_size(*world.model.shape)
    if not experiment.needs_own_sums:
        numbers = max(world.agents * world.model.size, packed_size(*world.model.shape))
    # Each replicate may need its own clocks for each link, and any exchange a message on each.
    per_link = 8 * (not experiment.shares_events) + packed_size(*world.model.shape) / 250
    per_link += experiment.needs.judging * packed_size(*world.model.shape) / 2
    frames = network.table.frames(8 * packed_size(*world.model.shape))
    per_link += frames * (network.table.link.retries + 1) // 200
    numbers = max(numbers, int(network.topology.links * per_link))
    if experiment.needs.rows or not world.model.has_sums:  # Workers keep all their rows.
        numbers = max(numbers, world.rows * sum(world.model.shape) // 20)
    if experiment.needs.calls:  # All calls are kept, and sums on each link.
        numbers = max(
            numbers,
            _calls(experiment) // 20,
            network.topology.links * packed_size(*world.model.shape) // 10,
        )
    if network.faults:
        numbers = max(numbers, int(network.faults.spells(world.steps * world.step_time / 1e9) / 20))
    most = min(_CHUNK_NUMBERS // numbers, max(500, replicates // 5))  # Several, for several cores.
    return next(size for size in _CHUNKS if size <= max(most, 1))


def make_tasks(groups: Sequence[CellGroup], done: Mapping[Cell, list[range]]) -> list[Task]:
    """Tasks for the replicates that are not `done`."""
    wanted: dict[tuple[World, range], list[CellGroup]] = defaultdict(list)
    for group in groups:
        experiment = group.experiment
        lacking: dict[range, list[Cell]] = defaultdict(list)
        for cell in group.cells:
            for chunk in _gaps(
                done[cell], cell.replicates, chunk_size(experiment, cell.replicates)
            ):
                lacking[chunk].append(cell)
        for chunk, cells in lacking.items():
            settings = experiment.engine, experiment.trace, experiment.compiled
            part = group if len(cells) == len(group.cells) else CellGroup.of(cells, *settings)
            wanted[experiment.world, chunk].append(part)
    return [task for (_, chunk), together in wanted.items() for task in _tasks(together, chunk)]


def _gaps(done: list[range], replicates: int, chunk: int) -> Iterator[range]:
    first = 0
    for stored in [*done, range(replicates, replicates)]:
        while first < stored.start:
            yield range(first, first := min(stored.start, (first // chunk + 1) * chunk))
        first = stored.stop


def _tasks(groups: list[CellGroup], replicates: range) -> Iterator[Task]:
    """Groups stay together until they outweigh the drawing of the samples that they share."""
    world = groups[0].experiment.world
    sampling = _sampling_seconds(world, len(replicates))
    together: list[CellGroup] = []
    seconds = sampling
    for group in groups:
        together.append(group)
        seconds += seconds_needed(group.experiment, len(replicates))
        is_full = len(together) == _MOST_EXPERIMENTS or seconds > max(1, 6 * sampling)
        if is_full or group is groups[-1]:
            yield Task(tuple(together), replicates, seconds)
            together, seconds = [], sampling
