"""Cutting cells and replicates into tasks. The cuts never depend on the number of workers."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from simnet.engine.setup import Engine, Setup, World
from simnet.estimation.packing import packed_size
from simnet.scenario.cells import Cell
from simnet.scenario.own_code import OwnCode
from simnet.schema.errors import InputError

EngineChoice = Literal["auto", "agents", "batched"]

_CHUNKS = (500, 250, 100, 50, 25, 10, 5, 2, 1)
_CHUNK_NUMBERS = 200_000
_MOST_SETUPS = 32
_MOST_STOPS = 256
#: Each stop keeps figures by link, agent and record, at about 60 bytes each.
_STOP_FIGURES = 20_000_000
#: `auto` keeps a process for each agent while the whole study takes under this many seconds.
_UNNOTICED_SECONDS = 0.25


@dataclass(frozen=True, eq=False)
class Job:
    """A setup, and the cell that each of its stops gives."""

    setup: Setup
    cells: tuple[Cell, ...]


@dataclass(frozen=True, eq=False, slots=True)
class Task:
    """Jobs of one world, on one chunk of replicates."""

    jobs: tuple[Job, ...]
    replicates: range
    seconds: float

    @property
    def code(self) -> OwnCode:
        return self.jobs[0].cells[0].keys.code


def seconds_needed(setup: Setup, replicates: int) -> float:
    """A rough guess, good enough to choose an engine and to size tasks. Sampling is apart."""
    world, network = setup.world, setup.network
    phases = setup.protocol.phase_count(world.steps)
    rounds = phases * int(getattr(setup.protocol, "rounds", None) or 2)
    links, size = network.topology.links, packed_size(*world.source.theta.shape)
    scoring = len(world.records) * (1e-4 + 1e-8 * world.agents * replicates * size)
    if setup.protocol.last_round() is not None:
        fits = 1e-4 * world.agents * replicates if setup.engine == "agents" else 0
        scoring += (10 + rounds) * (fits + 1e-8 * world.rows * replicates * size**0.5)
    if setup.engine == "agents":
        environments = 1 if setup.shares_events else replicates
        events = 2e-6 * rounds * (links + 10 * network.random) + 4e-5 * phases * world.agents
        return scoring + environments * events + 2e-9 * rounds * links * size * replicates
    if network.random or not network.reliable:
        return scoring + rounds * (1e-4 + links * replicates * (4e-8 + 1e-9 * size))
    return scoring + 3e-5 * phases


def make_jobs(cells: Sequence[Cell], engine: EngineChoice, trace: bool) -> list[Job]:
    """The cells must differ in identity or replicates. Those of one run share a setup."""
    groups: dict[tuple[str, int], list[Cell]] = defaultdict(list)
    for cell in cells:
        groups[cell.run_key, cell.replicates].append(cell)
        protocol = cell.scenario.protocol
        if protocol.branches and engine == "batched":
            raise InputError(
                f"{protocol.kind} cannot run on the batched engine. Use --engine auto."
            )
    jobs = [job for group in groups.values() for job in _jobs(group, "agents", trace)]
    slowly = sum(seconds_needed(job.setup, job.cells[0].replicates) for job in jobs)
    if engine == "batched" or (engine == "auto" and slowly > _UNNOTICED_SECONDS):
        jobs = [
            job
            if job.setup.protocol.branches
            else replace(job, setup=replace(job.setup, engine="batched"))
            for job in jobs
        ]
    return jobs


def _jobs(cells: Sequence[Cell], engine: Engine, trace: bool) -> Iterator[Job]:
    cells = sorted(cells, key=lambda cell: cell.stop)
    world, links = cells[0].world, cells[0].network.topology.links
    each = links + 4 * world.agents + 3 * len(world.records)
    most = min(_MOST_STOPS, max(1, _STOP_FIGURES // each))
    for first in range(0, len(cells), most):
        some = tuple(cells[first : first + most])
        stops, last = tuple(cell.stop for cell in some), some[-1]
        protocol = last.scenario.protocol
        target = last.scenario.target or protocol.certified_target()
        yield Job(Setup(last.world, last.network, protocol, stops, engine, trace, target), some)


def only(job: Job, stages: Sequence[int]) -> Job:
    """The job cut down to some of its stops."""
    if len(stages) == len(job.cells):
        return job
    protocol = job.cells[stages[-1]].scenario.protocol
    setup = replace(job.setup, protocol=protocol, stops=tuple(job.setup.stops[s] for s in stages))
    return Job(setup, tuple(job.cells[stage] for stage in stages))


def chunk_size(setup: Setup) -> int:
    """Enough replicates to hide Python's overhead, and few enough to stay near the cache."""
    world, network = setup.world, setup.network
    if setup.engine == "agents" and not setup.shares_events:
        return max(1, min(10, 1000 // world.agents))
    numbers = world.agents * packed_size(*world.source.theta.shape)
    # Each replicate may need its own clocks for each link, and any exchange a message on each.
    per_link = 8 * (not setup.shares_events) + packed_size(*world.source.theta.shape) / 250
    frames = network.table.frames(8 * packed_size(*world.source.theta.shape))
    per_link += frames * (network.table.link.retries + 1) // 200
    numbers = max(numbers, int(network.topology.links * per_link))
    if setup.protocol.last_round() is not None:  # Workers keep all their rows.
        numbers = max(numbers, world.rows * sum(world.source.theta.shape) // 20)
    if network.faults:
        numbers = max(numbers, int(network.faults.spells(world.steps * world.step_time / 1e9) / 20))
    return next(size for size in _CHUNKS if size == 1 or size * numbers <= _CHUNK_NUMBERS)


def make_tasks(jobs: Sequence[Job], done: Callable[[Cell], list[range]]) -> list[Task]:
    """Tasks for the replicates that are not `done`."""
    wanted: dict[tuple[World, range], list[Job]] = defaultdict(list)
    for job in jobs:
        stages: dict[range, list[int]] = defaultdict(list)
        for stage, cell in enumerate(job.cells):
            for chunk in _gaps(done(cell), cell.replicates, chunk_size(job.setup)):
                stages[chunk].append(stage)
        for chunk, some in stages.items():
            wanted[job.setup.world, chunk].append(only(job, some))
    return [task for (_, chunk), group in wanted.items() for task in _tasks(group, chunk)]


def _gaps(done: list[range], replicates: int, chunk: int) -> Iterator[range]:
    first = 0
    for stored in [*done, range(replicates, replicates)]:
        while first < stored.start:
            yield range(first, first := min(stored.start, (first // chunk + 1) * chunk))
        first = stored.stop


def _tasks(jobs: list[Job], replicates: range) -> Iterator[Task]:
    """Jobs stay together until they outweigh the drawing of the samples that they share."""
    world = jobs[0].setup.world
    sampling = 1.2e-8 * world.rows * len(replicates) * sum(world.source.theta.shape)
    group: list[Job] = []
    seconds = sampling
    for job in jobs:
        group.append(job)
        seconds += seconds_needed(job.setup, len(replicates))
        if job is jobs[-1] or len(group) == _MOST_SETUPS or seconds > max(1, 6 * sampling):
            yield Task(tuple(group), replicates, seconds)
            group, seconds = [], sampling
