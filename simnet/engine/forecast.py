"""A setup's traffic, foretold from its first phases."""

from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from simnet.engine.batched import BatchedSimulation
from simnet.engine.run import open_stream
from simnet.engine.setup import Setup
from simnet.schema.units import NANOSECONDS


@dataclass(frozen=True)
class Forecast:
    """`phase_seconds` is how long a phase lasts; under deadlines, how long it may."""

    phases: int
    traffic: dict[str, float]
    phase_seconds: float


def forecast(setup: Setup) -> Forecast:
    """Runs two phases of one replicate, and takes all later phases to be like the second."""
    world, protocol = setup.world, setup.protocol
    count, firsts = protocol.phase_count(world.steps), list(islice(protocol.phases(world.steps), 2))
    simulation = BatchedSimulation(
        replace(setup, stops=(*firsts, world.steps)), open_stream(world, range(1)), range(1)
    )
    lasts = 0
    for step in firsts:
        with np.errstate(over="ignore", invalid="ignore"):
            simulation.advance(step)
        if not lasts:
            clocks = simulation.everyone.clocks
            end = clocks.span[1] if setup.network.reliable else clocks.deadline
            lasts = end - step * world.step_time
    simulation.ledger.close()
    first, second = (0, len(firsts) // 2) if protocol.last_round() is None else (-1, -1)
    one, two = simulation.ledger.by_replicate(first), simulation.ledger.by_replicate(second)
    traffic = {name: (one[name] + (count - 1) * (two[name] - one[name])).item() for name in one}
    return Forecast(count, traffic, lasts / NANOSECONDS)
