"""What the two engines have in common: all of Agent except the delivery of messages."""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Generator

import numpy as np
import simpy

from simnet.agent.agent import Agent, Process, T, Wait
from simnet.data.source import Samples
from simnet.data.stream import Stream
from simnet.engine.ledger import Ledger
from simnet.engine.message import ProtocolError
from simnet.engine.recorder import Recorder
from simnet.engine.setup import Experiment
from simnet.estimation.bounds import Spread
from simnet.estimation.likelihood import Likelihood
from simnet.estimation.sums import Sums
from simnet.network.spectrum import Interval
from simnet.schema.base import Array
from simnet.schema.errors import SimnetError
from simnet.schema.units import NEVER


class Simulation(ABC):
    """One experiment on one chunk of replicates."""

    def __init__(self, experiment: Experiment, stream: Stream, replicates: range) -> None:
        self.experiment, self.stream, self.replicates = experiment, stream, replicates
        self.ledger = Ledger(experiment, len(replicates))
        self.recorder = Recorder(experiment, len(replicates))

    @abstractmethod
    def advance(self, step: int | None) -> None:
        """Run every phase due by `step`, at least until the next sample; None runs to the end."""

    @abstractmethod
    def oldest_step_needed(self) -> int: ...


def check_time(time: int) -> None:
    if time >= NEVER:
        raise SimnetError("Simulated time passed 146 years. Make the links faster, or talk less.")


class SimulatedAgent(Agent):
    """Stands for `part`: a slice of the agents and a slice of the chunk's replicates."""

    def __init__(
        self, simulation: Simulation, env: simpy.Environment, part: tuple[slice, slice]
    ) -> None:
        experiment, self._stream = simulation.experiment, simulation.stream
        self._experiment, self._network, self._env, self._part = (
            experiment,
            experiment.network,
            env,
            part,
        )
        self._recorder, self._ledger = simulation.recorder, simulation.ledger
        self._step_time = experiment.world.step_time
        self.steps, self.network_size = experiment.world.steps, experiment.world.agents
        self.outputs, self.features = self._stream.outputs, self._stream.features
        self.batch = part[0].stop - part[0].start, part[1].stop - part[1].start
        self.reliable, self.assume = self._network.reliable, experiment.world.assume
        self.gaussian_features = experiment.world.source.limits is not None
        topology = self._network.topology
        self.out_degree = topology.out_degree[part[0], None]
        self._incoming = slice(*topology.first_in[[part[0].start, part[0].stop]].tolist())
        self.step = self._checkpoint = 0
        #: The step last asked for, and the first that the stream must still keep.
        self.wanted_step = self.needs_from = 0
        env.process(self._live())

    def _live(self) -> Process:
        program = self._experiment.protocol.run(self)
        if not isinstance(program, Generator):
            raise ProtocolError("run() never waits. Call the agent's operations with `yield from`.")
        yield from program
        self.wanted_step = self.needs_from = NEVER

    @property
    def link_weights(self) -> Array:
        return self._network.weights.on_links[self._incoming, None]

    @property
    def rho(self) -> Interval:
        return self._network.weights.rho

    @property
    def tree_height(self) -> int:
        return self._network.tree.height

    @property
    def is_root(self) -> bool:
        return bool(self._part[0].start <= self._network.tree.root < self._part[0].stop)

    def spread(self, rounds: int) -> Spread:
        return self._network.powers.spread(rounds)

    def when(self, wanted: Array, steps: Wait[T]) -> Wait[T | None]:
        if self.reliable and not np.any(self._checked_mask(wanted)):
            return None
        return (yield from steps)

    def at_root(self, own: Array) -> Array:
        root = self._network.tree.root - self._part[0].start
        return own if own.shape[-2] == 1 else own[..., root : root + 1, :]

    def observe_until(self, step: int) -> Wait[Sums]:
        yield from self._wait_for(step, needs_from=step)
        return self._own(self._stream.sums(step))

    def samples_until(self, step: int) -> Wait[Samples]:
        steps = range(self.step + 1, step + 1)
        draws = np.count_nonzero(self._stream.drawing(steps.start, self._part[0]))
        yield from self._wait_for(step, needs_from=min(steps.start, step) if draws else step)
        return self._stream.samples(steps, *self._part)

    def likelihood(self) -> Wait[Likelihood]:
        if self.outputs > 1 or not self._stream.keep_rows():
            raise ProtocolError("likelihood() needs one response, and must be the first wait.")
        yield from self._wait_for(self.steps, needs_from=self.steps)
        everyones = self._stream.likelihood()
        return everyones if self.batch == self._stream.batch else everyones.part(*self._part)

    def likelihood_at_root(self, own: Likelihood) -> Likelihood:
        root = self._network.tree.root - self._part[0].start
        return own.part(slice(root, root + 1), slice(None))

    def begin_round(self, number: int) -> None:
        if not self._checkpoint <= number < self._experiment.checkpoints:
            raise ProtocolError("Rounds must rise, up to the protocol's last_round().")
        self._checkpoint = number

    def publish_standard_errors(self, errors: Array) -> None:
        if self._part[1].start == 0:
            self._recorder.standard_errors = np.array(errors[:, :, 0, 0])

    def sample_count(self) -> Array:
        return self._stream.count(self.step)[self._part].astype(float)

    def report(self, name: str, value: Array | float, where: Array | None = None) -> None:
        self._recorder.report(name, value, where, self._checkpoint, self._part)

    def report_from_root(self, name: str, value: Array | float, where: Array | None = None) -> None:
        root = self._network.tree.root
        self._recorder.report(
            name, value, where, self._checkpoint, (slice(root, root + 1), self._part[1])
        )

    def report_coverage(self, samples: Array, where: Array | None = None) -> None:
        taken = self._stream.count(self.step)[:, self._part[1]].sum(axis=0)
        self.report_from_root(
            "coverage", np.where(taken > 0, samples / np.maximum(taken, 1), 1), where
        )

    def _wait_for(self, step: int, needs_from: int) -> Wait[None]:
        if not self.step <= step <= self.steps:
            raise ProtocolError(f"Step {step} is not between {self.step} and {self.steps}.")
        self.wanted_step, self.needs_from = step, needs_from
        due = int(step) * self._step_time
        if due > self._env.now:
            yield self._env.timeout(due - self._env.now)
        self.step = self.needs_from = step
        self._checkpoint = min(
            bisect_left(self._experiment.stops, step), len(self._experiment.stops) - 1
        )
        self._begin_phase(due)

    def _checked_mask(self, where: Array | None) -> Array | None:
        """Replicates that share their events can only have one mask among them."""
        if where is None or not self._experiment.shares_events:
            return where
        if np.any(where != where[:, :1]):
            raise ProtocolError(
                "If data decide who talks, the protocol must say so in uses_masks()."
            )
        return where[:, :1]

    def _check_estimate(self, estimate: Sums | Array) -> Sums | Array:
        if isinstance(estimate, Sums):
            return estimate
        if np.ndim(estimate) != 4 or estimate.shape[:2] != (self.outputs, self.features):
            raise ProtocolError(
                f"An estimate has the shape {(self.outputs, self.features, *self.batch)}: "
                f"(outputs, features, agents, replicates). This one has {np.shape(estimate)}."
            )
        return np.array(estimate, float)

    @abstractmethod
    def _own(self, sums: Sums) -> Sums:
        """This agent's part of everyone's sums."""

    @abstractmethod
    def _begin_phase(self, due: int) -> None: ...
