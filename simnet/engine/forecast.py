"""A setup's traffic, foretold from its first phases."""

from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from simnet.engine.batched import BatchedSimulation
from simnet.engine.run import advance, open_stream
from simnet.engine.setup import Network, Setup, World
from simnet.protocols.base import Protocol, Scheduled
from simnet.schema.units import NANOSECONDS


@dataclass(frozen=True)
class Forecast:
    """`phase_seconds` is how long a phase lasts; under deadlines, how long it may."""

    phases: int
    traffic: dict[str, float]
    phase_seconds: float


def forecast(world: World, network: Network, protocol: Protocol) -> Forecast:
    """Runs two phases of one replicate, and takes all later phases to be like the second."""
    count = protocol.phase_count(world.steps)
    if isinstance(protocol, Scheduled) and count and not protocol.uses_masks():
        # Its traffic does not depend on the data, so two samples will do.
        at_once = {"period": 1, "start": None, "growth": 1, "stop": 2}
        protocol, world = (
            protocol.model_copy(update=at_once),
            replace(world, steps=2, record_every=1),
        )
    firsts = list(islice(protocol.phases(world.steps), 2))
    setup = Setup(world, network, protocol, (*firsts, world.steps), "batched")
    simulation = BatchedSimulation(setup, open_stream(world, range(1)), range(1))
    clocks, done, lasts = simulation.everyone.clocks, 0, 0
    for step in firsts:
        with np.errstate(over="ignore", invalid="ignore"):
            advance([simulation], done, step)
        if not done:
            lasts = (
                clocks.span[1] if network.reliable else clocks.deadline
            ) - step * world.step_time
        done = step
    simulation.ledger.close()
    stages = (0, len(firsts) // 2) if protocol.last_round() is None else (-1, -1)
    one, two = map(simulation.ledger.by_replicate, stages)
    traffic = {name: (one[name] + (count - 1) * (two[name] - one[name])).item() for name in one}
    return Forecast(count, traffic, lasts / NANOSECONDS)
