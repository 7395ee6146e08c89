"""The batched engine: one simpy process stands for all agents.

The environment's time is the step of the current phase. The agents' own times, which differ and
may run far ahead of it, are kept by `Clocks`.
"""

from functools import cached_property, partial
from typing import Any

import numpy as np
import simpy

from simnet.agent.agent import Codecs, Mixable, Payload, Received, Reduced, T, Wait
from simnet.agent.codecs import FLOAT64, Codec
from simnet.data.stream import Stream
from simnet.engine.clocks import Clocks
from simnet.engine.message import layout_of
from simnet.engine.mixing import (
    LossyMixer,
    Mixer,
    link_summer,
    lossless_mixer,
    multiply,
    with_rounding,
    without_zeros,
)
from simnet.engine.recorder import Publication
from simnet.engine.setup import Experiment
from simnet.engine.simulation import SimulatedAgent, Simulation
from simnet.estimation.sums import Sums
from simnet.network.routes import Route
from simnet.schema.base import Array
from simnet.schema.errors import InputError
from simnet.schema.units import NEVER

#: Rounds wait to be mixed with a flag for each message, until they take this many bytes.
_UNMIXED_BYTES = 2**26
_MAX_INBOX_BYTES = 2 * 10**9


class BatchedSimulation(Simulation):
    def __init__(self, experiment: Experiment, stream: Stream, replicates: range) -> None:
        super().__init__(experiment, stream, replicates)
        self._env = simpy.Environment()
        self.everyone = AllAgents(self, self._env)

    def advance(self, step: int | None) -> None:
        until = NEVER if step is None else self.experiment.world.end_of(step)
        while self._env.peek() < until:
            self._env.step()

    def oldest_step_needed(self) -> int:
        return self.everyone.needs_from


class AllAgents(SimulatedAgent):
    def __init__(self, simulation: Simulation, env: simpy.Environment) -> None:
        agents, replicates = simulation.stream.batch
        super().__init__(simulation, env, (slice(0, agents), slice(0, replicates)))
        self.clocks = Clocks(simulation.experiment, simulation.replicates, self._ledger)
        self._lag: Array = np.zeros((agents, 1), np.int64)

    def _own(self, sums: Sums) -> Sums:
        return sums

    def _begin_phase(self, due: int) -> None:
        self.clocks.begin_phase(due)

    def when(self, wanted: Array, steps: Wait[T]) -> Wait[T | None]:
        outer = self.clocks.only
        if self.reliable and not wanted.all():
            self.clocks.only = wanted[:1] if outer is None else outer & wanted[:1]
        result = yield from super().when(wanted, steps)
        self.clocks.only = outer
        return result

    def _send(self, route: Route, size: int, where: Array | None) -> Array:
        """Which messages (links, replicates) arrive."""
        framing = self._network.framing(route, size)
        arrived = self.clocks.send(framing, 1, self._checkpoint, where)
        return np.ones((len(route.links), 1), bool) if arrived is None else arrived[0]

    def exchange(
        self, value: Payload, codec: Codecs = FLOAT64, where: Array | None = None
    ) -> Wait[Received[Payload]]:
        yield from ()
        where = self._checked_mask(where)
        layout, route = layout_of(value, codec), self._network.everywhere
        if (size := 8 * layout.count * len(route.links)) > _MAX_INBOX_BYTES:
            raise InputError(
                f"an exchange on {len(route.links):,} links would take {size / 1e9:,.1f} GB; the "
                f"limit is {_MAX_INBOX_BYTES / 1e9:.0f} GB. Use fewer links or features.",
                "graph",
            )
        arrived = self._send(route, layout.size, where)
        heard = layout.round(layout.pack(value, self.batch)).take(route.sender, axis=1)
        return Received(
            layout.unpack(heard if arrived.all() else np.where(arrived, heard, 0)), arrived
        )

    def _on_links(self, own: Array) -> Array:
        everyone = np.broadcast_to(own, (*own.shape[:-2], self.batch[0], own.shape[-1]))
        return everyone.take(self._network.topology.receiver, axis=-2)

    @cached_property
    def _link_summer(self) -> Any:
        return link_summer(self._network.topology)

    def _sum_over_links(self, per_link: Array) -> Array:
        *axes, links, replicates = per_link.shape
        if not links:
            return np.zeros((*axes, 1, replicates))
        summer = self._link_summer
        summer = summer if np.isfinite(per_link.sum()) else without_zeros(summer)
        sums = multiply([summer], per_link.reshape(-1, links, replicates))
        return sums.reshape(*axes, -1, replicates)

    @cached_property
    def _lossy_mixer(self) -> LossyMixer:
        return LossyMixer(self._network.weights, self.batch[1])

    def _mixer(self, rounds: int, arrived: list[Array] | None) -> Mixer:
        if arrived is None or all(heard.all() for heard in arrived):
            return lossless_mixer(self._network.weights, rounds)
        return partial(self._lossy_mixer, arrived=arrived)

    def mix(
        self, value: Mixable, rounds: int = 1, codec: Codec = FLOAT64, where: Array | None = None
    ) -> Wait[Mixable]:
        yield from ()
        network, layout = self._network, layout_of(value, codec)
        most = max(1, _UNMIXED_BYTES // (network.topology.links * self.batch[1] + 500))
        at_once = self.reliable and codec.exact and where is None
        while rounds > most and not at_once:
            value, rounds = (yield from self.mix(value, most, codec, where)), rounds - most
            if isinstance(value, Sums):
                value = value.like(value.packed)  # Mixed now, so that its flags can go.
        framing = network.framing(network.everywhere, layout.size)
        arrived = self.clocks.send(framing, rounds, self._checkpoint, self._checked_mask(where))
        if codec.exact:
            mixer = self._mixer(rounds, arrived)
        else:
            each = [self._mixer(1, arrived and arrived[k : k + 1]) for k in range(rounds)]
            mixer = partial(with_rounding, each, codec.round)
        if isinstance(value, Sums):
            return value.after(mixer)
        mixed: Array = layout.unpack(mixer(layout.pack(value, self.batch)))
        return mixed

    def reduce(
        self, value: Payload, codec: Codecs = FLOAT64, where: Array | None = None
    ) -> Wait[Reduced[Payload]]:
        yield from ()
        where = self._checked_mask(where)
        layout, route = layout_of(value, codec), self._network.up
        arrived = self._send(route, layout.size, where)
        totals = layout.pack(value, self.batch)
        if where is not None:
            totals = np.where(where, totals, 0)
        rounding = np.zeros_like(totals)
        for hop in route.hops:
            passed = held = totals[:, hop.sender]
            if not layout.exact:
                passed = layout.round(held)
                rounding[:, hop.sender] = held - passed
            if not arrived.all():
                passed = np.where(arrived[hop.part], passed, 0)
            totals[:, hop.listeners] += np.add.reduceat(passed, hop.starts, axis=1)
        return Reduced(layout.unpack(self.at_root(totals).copy()), layout.unpack(rounding))

    def broadcast(
        self, value: Payload | None, codec: Codecs = FLOAT64, where: Array | None = None
    ) -> Wait[Received[Payload]]:
        yield from ()
        where = self._checked_mask(where)
        layout, route = layout_of(value, codec), self._network.down
        numbers = layout.round(layout.pack(value, (1, self.batch[1])))
        if where is None and self.reliable:
            self._send(route, layout.size, None)
            everyone = np.broadcast_to(numbers, (layout.count, *self.batch))
            return Received(layout.unpack(everyone), np.ones(self.batch, bool))
        has = np.zeros((self.batch[0], 1 if where is None else where.shape[-1]), bool)
        has[self._network.tree.root] = True if where is None else np.ravel(where)
        arrived = np.broadcast_to(has, self.batch).copy()
        arrived[route.receiver] = self._send(route, layout.size, has)
        return Received(layout.unpack(np.where(arrived, numbers, 0)), arrived)

    def publish(self, estimate: Sums | Array, where: Array | None = None) -> None:
        clocks = self.clocks
        times, (earliest, latest) = clocks.ready, clocks.span
        if clocks.outages:
            up = ~clocks.outages.down(np.arange(self.batch[0]), times)
            where = up if where is None else where & up
        where = None if where is None or np.all(where) else np.array(where, bool)
        waited = times - self.step * self._step_time
        self._lag = np.maximum(self._lag, waited if where is None else waited * where)
        first, last = self._recorder.record_of(earliest), self._recorder.record_of(latest)
        publication = Publication(
            self._check_estimate(estimate), where, times, self._lag, first, last
        )
        self._recorder.publish(publication, self._checkpoint)
