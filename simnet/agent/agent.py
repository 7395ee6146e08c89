"""Everything that a protocol can see and do.

One `Agent` stands for a single agent or for all of them, and for many replicates. So every array
ends in two batch axes, (agents, replicates), and a protocol treats them alike without looking at
their lengths.

Operations that take time are generators: call them with `yield from`. All agents must call
`exchange`, `mix`, `reduce` and `broadcast` in the same order, with values of the same shape. Where
data decide who talks, pass a mask (agents, replicates) as `where`.
"""

from collections.abc import Generator
from typing import Any

import numpy as np

from simnet.agent.neighbours import WithNeighbours
from simnet.agent.out_of_step import OutOfStep
from simnet.agent.transport import Process
from simnet.agent.with_root import WithRoot
from simnet.estimation.sums import Sums
from simnet.schema.base import Array
from simnet.schema.errors import ProtocolError
from simnet.schema.units import NEVER


class Agent(WithNeighbours, WithRoot, OutOfStep):
    """Each base holds one way of talking. Here are its random numbers, and its results."""

    def live(self) -> Process:
        """The protocol's whole run."""
        program = self._experiment.protocol.run(self)
        if not isinstance(program, Generator):
            raise ProtocolError("run() never waits. Call the agent's operations with `yield from`.")
        yield from program
        self.slips.check()
        self.wanted_step = self.needs_from = NEVER

    @property
    def rng(self) -> Any:
        """One's own random numbers: a `Chance`, or NumPy's Generator if the protocol branches."""
        if not self._experiment.random:
            raise ProtocolError("A protocol that draws random numbers must set random = True.")
        return self._generator if self._experiment.needs.branches else self._chance

    def publish(self, estimate: Sums | Array, where: Array | None = None) -> None:
        """Make this one's estimate from now on: Θ (l, n, ...), or sums that stand for α β⁺."""
        if not isinstance(estimate, Sums):
            if np.ndim(estimate) != 4 or estimate.shape[:2] != self.model.shape:
                raise ProtocolError(
                    f"An estimate has the shape {(*self.model.shape, *self.batch)}: "
                    f"(outputs, features, agents, replicates). This one has {np.shape(estimate)}."
                )
            estimate = np.array(estimate, float)
        self._observer.publish(self._transport, "", estimate, self._taking_part(where))

    def report(
        self, name: str, value: Array | float, where: Array | None = None, curve: bool = False
    ) -> None:
        """Set a figure whose mean, over those who set it, is a column of the summary.

        With `curve`, it is a column of the curves too, and counts from when an estimate would.
        """
        where = self._taking_part(where)
        self._observer.report(self._transport, name, value, where, self._part[0])
        if curve:
            values = np.full((1, 1, *self.batch), value, float)
            self._observer.publish(self._transport, name, values, where)

    def report_from_root(self, name: str, value: Array | float, where: Array | None = None) -> None:
        """Likewise, for code that runs under `is_root`."""
        root, where = self._network.tree.root, self._taking_part(where)
        self._observer.report(self._transport, name, value, where, slice(root, root + 1))

    def report_coverage(self, samples: Array, where: Array | None = None) -> None:
        """On the root: how many samples the estimate rests on. `coverage` gives their share."""
        taken = self._stream.count(self.step)[:, self._part[1]].sum(axis=0)
        share = np.where(taken > 0, samples / np.maximum(taken, 1), 1)
        self.report_from_root("coverage", share, where)

    def publish_standard_errors(self, errors: Array) -> None:
        """On the root: the standard errors (l, n, 1, replicates) of its final estimate."""
        self._observer.standard_errors(self._transport, errors)

    def begin_round(self, number: int) -> None:
        """Book what follows under this round, in a protocol that has a `last_round`."""
        if not self._transport.checkpoint <= number < self._experiment.checkpoints:
            raise ProtocolError("Rounds must rise, up to the protocol's last_round().")
        self._transport.checkpoint = number
