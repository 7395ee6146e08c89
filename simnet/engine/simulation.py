"""One experiment on one chunk of replicates: its agents, as simpy processes on a transport."""

from functools import partial

import simpy

from simnet.agent.agent import Agent
from simnet.agent.experiment import Experiment
from simnet.data.stream import Stream
from simnet.engine.arrays import ArrayTransport
from simnet.engine.calls import CallTransport
from simnet.engine.collector import Collector
from simnet.engine.events import EventTransport, Exchange
from simnet.engine.ledger import Ledger
from simnet.engine.marks import Marks
from simnet.engine.mixing import Mixing
from simnet.engine.recorder import Recorder
from simnet.engine.simulated import SimulatedTransport
from simnet.models.estimator import Estimator
from simnet.network.air import Air
from simnet.network.lone import Post
from simnet.schema.errors import ProtocolError
from simnet.schema.units import NEVER


class Simulation:
    """Replicates that have the same events share an environment, and so do all on `batched`."""

    def __init__(
        self, experiment: Experiment, stream: Stream, pooled: Estimator, mixing: Mixing
    ) -> None:
        self.experiment, self.pooled = experiment, pooled
        self.stream = stream
        world, replicates = experiment.world, stream.replicates
        self.ledger, batched = Ledger(experiment, len(replicates)), experiment.engine == "batched"
        protocol, model = experiment.protocol, world.model
        unused = world.sketch and next(iter(protocol.phases(world.steps)), NEVER) <= world.from_step
        self.alone = model.local(stream) if unused else protocol.alone(model, stream)
        self.marks = Marks(experiment, self.alone.settles, pooled.settles)
        recorder = Recorder if batched else Collector
        self.recorder = recorder(experiment, len(replicates), self.marks.boundaries)
        self._groups: list[tuple[simpy.Environment, list[Agent]]] = []
        self._exchanges: list[Exchange] = []
        if batched and experiment.needs.calls:
            self._start([CallTransport(experiment, replicates, self.ledger, self.recorder)])
            return
        if batched:
            self.everyone = ArrayTransport(experiment, replicates, self.ledger, mixing)
            self._start([self.everyone])
            return
        width = len(replicates) if experiment.shares_events else 1
        for first in range(0, len(replicates), width):
            columns = slice(first, first + width)
            log = partial(self.ledger.add, columns)
            air = Air(experiment.network, world.seed, replicates[columns][:1], 1, log)
            exchange = Exchange(air, Post(air, partial(self.ledger.add_lone, first)))
            self._exchanges.append(exchange)
            self._start(
                [EventTransport(exchange, i, columns, world.step_time) for i in range(world.agents)]
            )

    def _start(self, transports: list[SimulatedTransport]) -> None:
        agents = [Agent(self.experiment, self.stream, each, self.recorder) for each in transports]
        self._groups.append((transports[0].env, agents))
        for agent in agents:
            transports[0].env.process(agent.live())

    def advance(self, step: int | None) -> None:
        """Run every phase due by `step`, at least until the next sample; None runs to the end."""
        until = NEVER if step is None else self.experiment.world.end_of(step)
        for env, agents in self._groups:
            try:
                while env.peek() < until:
                    env.step()
                # Work off a backlog now, so that its samples need not be kept.
                for agent in agents if step and self.experiment.protocol.in_step else ():
                    while agent.wanted_step < (step or 0) and env.peek() < NEVER:
                        env.step()
            except Exception:
                for agent in agents:  # A missing `yield from` shows as some other error.
                    agent.slips.check()
                raise
        if step is None:
            for agent in (agent for _, agents in self._groups for agent in agents):
                agent.slips.check()
            if any(exchange.operations for exchange in self._exchanges):
                raise ProtocolError("Some agents wait in an operation that others never called.")
            for exchange in self._exchanges:
                exchange.post.close()
        self.recorder.catch_up()

    def oldest_step_needed(self) -> int:
        live = (agents for env, agents in self._groups if env.peek() < NEVER)
        return min((agent.needs_from for agents in live for agent in agents), default=NEVER)
