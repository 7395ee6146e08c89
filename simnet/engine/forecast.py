"""An experiment's traffic and duration, foretold from its first phases and rounds."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice

import numpy as np

from simnet.agent.experiment import Experiment
from simnet.agent.protocol import Protocol, Scheduled
from simnet.agent.world import World
from simnet.engine.prices import listening_joules
from simnet.engine.run import advance, start
from simnet.estimation.packing import packed_size
from simnet.network.framing import Framing
from simnet.network.network import Network
from simnet.schema.errors import InputError
from simnet.schema.kernels import compiling
from simnet.schema.units import NANOSECONDS

#: The most rounds that are simulated, and the fewest that a large problem is cut down to.
_MOST_ROUNDS, _FEWEST_ROUNDS = 100, 12
#: What a problem may spend on more than the fewest: messages, or numbers read in workers' rows.
_MESSAGES, _NUMBERS = 100_000, 100_000_000
#: Rows for each parameter that let workers find their fits quickly.
_ROWS_TO_FIT = 20
_WORTH_COMPILING = 0.7
_OF_THE_WHOLE_RUN = ("sleep_joules", "joules_worst", "joules_per_day", "battery_days")


@dataclass(frozen=True)
class Forecast:
    """`phase_seconds` is how long a phase lasts; under deadlines, how long it may.

    `last_seconds` is about when the last phase ends, or earlier if the phases thin out.
    """

    phases: int
    traffic: dict[str, float]
    phase_seconds: float
    last_seconds: float
    #: What the traffic rests on, if data may have it otherwise.
    proviso: str = ""


def forecast(world: World, network: Network, protocol: Protocol) -> Forecast:
    """Runs two phases of one replicate, and takes all later phases to be like the second."""
    count, sampling = protocol.phase_count(world.steps), world.steps * world.step_time
    due = [step * world.step_time for step in _first_phases(world, protocol) or [0]]
    if not protocol.uses_masks():  # Its traffic does not depend on the data, so few samples do.
        world, protocol = _with_few_samples(world, network, protocol)
    proviso = "if all phases are like the second" * (protocol.uses_masks() and count > 2)
    if protocol.last_round() is None:
        figures = _over_rounds_of_phases(world, network, protocol, count)
    else:
        figures, goes_on = _over_rounds_of_a_fit(world, network, protocol)
        proviso = "if it needs all its rounds" * (protocol.uses_masks() and goes_on)
    lasts, pace = figures.pop("lasts"), figures.pop("pace")
    last = due[0] + (count - 1) * max(due[-1] - due[0], pace) + lasts
    if network.table.always_listens:
        figures["joules"] += listening_joules(network.table, max(sampling, last) / NANOSECONDS)
    return Forecast(count, figures, lasts / NANOSECONDS, last / NANOSECONDS, proviso)


def contention_seconds(experiment: Experiment) -> float:
    """About how long a replicate's frames take to compete, if that loop is not compiled."""
    table, world = experiment.network.table, experiment.world
    if not table.link.medium.contended:
        return 0
    rounds = experiment.protocol.phase_count(world.steps) * (experiment.needs.rounds or 2)
    return 2e-4 * rounds * table.topology.links * table.frames(8 * packed_size(*world.model.shape))


def first_messages(world: World, network: Network, protocol: Protocol) -> Collection[Framing]:
    """The kinds of message that a protocol begins with, which are all that most have."""
    world, protocol = _with_few_samples(world, network, protocol)
    protocol = with_rounds(protocol, 2)
    return _Rehearsal(world, network, protocol).framings


def with_rounds(protocol: Protocol, most: int) -> Protocol:
    return (
        protocol.model_copy(update={"rounds": most}) if protocol.needs().rounds > most else protocol
    )


def _first_phases(world: World, protocol: Protocol) -> list[int]:
    return list(islice(protocol.phases(world.steps), 2))


def _with_few_samples(world: World, network: Network, protocol: Protocol) -> tuple[World, Protocol]:
    if protocol.needs().rows:
        is_timed = world.source.last_steps is not None  # Its first steps may bring no rows.
        steps = world.steps if is_timed else min(world.steps, _ROWS_TO_FIT * world.model.size)
        # The phase keeps its time, so that it meets the same outages.
        step_time = -(-world.steps * world.step_time // steps)
        return world.cut_to(steps, step_time), protocol
    if isinstance(protocol, Scheduled) and (count := len(_first_phases(world, protocol))):
        at_once = {"period": 1, "start": None, "growth": 1, "stop": count}
        # A second phase that is due at once shows how fast phases can follow each other.
        step_time = 1 if not network.has_deadlines else world.step_time
        if network.table.in_windows:  # A radio's guard time follows the gap, so that is the mean.
            last = protocol.step_of_last_phase(world.steps)
            step_time = last * world.step_time // protocol.phase_count(world.steps)
        world = world.cut_to(count, step_time)
        return world, protocol.model_copy(update=at_once)
    return world, protocol


def _affordable_rounds(budget: int, each: int) -> int:
    return min(max(budget // max(each, 1), _FEWEST_ROUNDS), _MOST_ROUNDS)


def _over_rounds_of_phases(
    world: World, network: Network, protocol: Protocol, count: int
) -> dict[str, float]:
    """Many rounds are read off the line through three smaller numbers of them."""

    def figures(rounds: int) -> dict[str, float]:
        rehearsal = _Rehearsal(world, network, with_rounds(protocol, rounds))
        one, two = map(rehearsal.figures, (0, min(count, 2) // 2))
        traffic = {name: one[name] + (count - 1) * (two[name] - one[name]) for name in one}
        return traffic | rehearsal.times

    rounds, most = protocol.needs().rounds, _affordable_rounds(_MESSAGES, network.topology.links)
    if rounds <= (_MOST_ROUNDS if protocol.uses_masks() else most):
        return figures(rounds)
    # An even stride, since a slow link may delay only every other round.
    stride = most // 6 * 2
    low, middle, high = (figures(k * stride) for k in (1, 2, 3))
    if not network.has_deadlines and any(
        low[k] + high[k] != 2 * middle[k] for k in ("messages", "bytes")
    ):
        return figures(rounds)  # A plug-in whose rounds are not alike.
    further = rounds - 3 * stride
    return {k: high[k] + max(high[k] - low[k], 0) / (2 * stride) * further for k in high}


def _over_rounds_of_a_fit(
    world: World, network: Network, protocol: Protocol
) -> tuple[dict[str, float], bool]:
    """The figures, and whether the fit was still going on in the last round that was simulated."""
    most = _affordable_rounds(_NUMBERS, world.rows * sum(world.model.shape))
    if not protocol.uses_masks() and not network.faults and not network.random:
        most = _FEWEST_ROUNDS
    rounds = protocol.needs().rounds
    most = min(most, rounds) if protocol.last_round() == rounds else rounds
    rehearsal = _Rehearsal(world, network, with_rounds(protocol, most))
    figures = rehearsal.figures(-1)
    if most == rounds:
        return figures | rehearsal.times, False
    # The last round is no guide, as it also announces the result.
    before, after = rehearsal.figures(-3), rehearsal.figures(-2)
    goes_on = after["messages"] > before["messages"]
    longer = rounds / most if goes_on or network.has_deadlines else 1
    figures = {k: figures[k] + (rounds - most) * (after[k] - before[k]) for k in figures}
    return figures | {name: time * longer for name, time in rehearsal.times.items()}, goes_on


class _Rehearsal:
    """The first two phases of one replicate.

    `times` has how long the first `lasts`, and the `pace` at which phases can follow each other.
    """

    def __init__(self, world: World, network: Network, protocol: Protocol) -> None:
        firsts = _first_phases(world, protocol)
        experiment = Experiment(world, network, protocol, (*firsts, world.steps), "batched")
        (simulation,) = start([experiment], range(1))
        is_long = contention_seconds(experiment) * len(
            firsts
        ) > _WORTH_COMPILING * protocol.phase_count(world.steps)
        by_the_clock = network.has_deadlines or network.table.in_windows
        transport, done, ends = simulation.everyone, 0, []
        for step in firsts:
            try:
                with np.errstate(over="ignore", invalid="ignore"), compiling(is_long):
                    advance([simulation], done, step)
            except InputError as error:  # simpy raises a copy, which lacks the key.
                raise (error.__cause__ or error) from None
            deadline = max(int(np.max(transport.air.deadline)), transport.due)
            ends.append(deadline if by_the_clock else transport.clocks()[2])
            done = step
        simulation.ledger.close(simulation.recorder.finished)
        self._table = network.table
        self._ledger, self.framings = simulation.ledger, transport.framings
        lasts = ends[0] - firsts[0] * world.step_time if firsts else 0
        pace = ends[-1] - ends[0] if firsts and not by_the_clock else lasts
        self.times = {"lasts": lasts, "pace": pace}

    def figures(self, checkpoint: int) -> dict[str, float]:
        """The traffic up to a checkpoint."""
        totals = {name: each.item() for name, each in self._ledger.by_replicate(checkpoint).items()}
        if self._table.always_listens:  # That goes by the run's length, and is added apart.
            totals["joules"] -= listening_joules(
                self._table, self._ledger.length[checkpoint].item()
            )
        return {name: total for name, total in totals.items() if name not in _OF_THE_WHOLE_RUN}
