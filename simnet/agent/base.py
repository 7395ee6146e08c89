"""What an agent knows, the samples that it draws, and what all ways of talking share."""

from dataclasses import dataclass
from typing import Any, Generic

import numpy as np

from simnet.agent import masks
from simnet.agent.chance import Chance
from simnet.agent.experiment import Experiment
from simnet.agent.message import Codings, Layout, Message, form_of
from simnet.agent.slips import Slips, operation
from simnet.agent.transport import Heard, Observer, T, Transport, Wait
from simnet.data.samples import Samples
from simnet.data.stream import Stream
from simnet.estimation.likelihood import Likelihood
from simnet.estimation.sums import Sums
from simnet.schema.base import Array
from simnet.schema.errors import ProtocolError
from simnet.schema.units import NANOSECONDS

_KEPT_LAYOUTS = 16


@dataclass(frozen=True)
class Received(Generic[Message]):
    """`value` is zero unless it `arrived`. `sent` is one's own message, as receivers decode it.

    After a broadcast only the root has sent one, and the others have None.
    """

    value: Message
    arrived: Array
    sent: Message


class BaseAgent:
    def __init__(
        self, experiment: Experiment, stream: Stream, transport: Transport, observer: Observer
    ) -> None:
        world, network, (agents, replicates) = experiment.world, experiment.network, transport.part
        self._experiment, self._network, self._stream = experiment, network, stream
        self._transport, self._observer, self._part = transport, observer, transport.part
        self.slips = Slips()
        self._chance = Chance(world.seed, stream.replicates, transport)
        self._layouts: dict[object, tuple[Codings, Layout]] = {}
        #: The last step of the run, the seconds between two, and the step last observed.
        self.steps, self.step_time, self.step = world.steps, world.step_time / NANOSECONDS, 0
        #: What is estimated. Θ is outputs × features, and `assume` is all that is known of it.
        self.model, self.assume = world.model, world.assume
        self.outputs, self.features = world.model.shape
        self.network_size = world.agents
        #: The lengths of the two batch axes.
        self.batch = agents.stop - agents.start, replicates.stop - replicates.start
        #: Whether every message is sure to arrive.
        self.reliable = not network.has_deadlines
        #: Each agent's number, and how many neighbours it sends to, as columns.
        self.ids = np.arange(agents.start, agents.stop)[:, None]
        self.out_degree = network.topology.out_degree[agents, None].copy()
        #: The step last asked for, and the first that the stream must still keep.
        self.wanted_step = self.needs_from = 0
        #: Whether every message is what its sender's protocol made it.
        self.trusting = not network.has_liars

    # Data.

    @operation
    def observe_until(self, step: int) -> Wait[Sums]:
        """Wait for `step`, which begins a phase, and return one's own sums up to it."""
        if not self._experiment.protocol.reads_sums:
            raise ProtocolError("A protocol that calls observe_until() must set reads_sums = True.")
        yield from self._wait_for(step, needs_from=step)
        sums = self._stream.sums(step)
        return sums if self.batch == self._stream.batch else sums.like(sums.packed[:, *self._part])

    @operation
    def samples_until(self, step: int) -> Wait[Samples]:
        """Wait for `step`, which begins a phase, and return the samples since the last one."""
        steps = range(self.step + 1, step + 1)
        draws = np.count_nonzero(self._stream.drawing(steps.start, self._part[0]))
        yield from self._wait_for(step, needs_from=min(steps.start, step) if draws else step)
        return self._stream.samples(steps, *self._part)

    @operation
    def likelihood(self) -> Wait[Likelihood]:
        """Wait for the last step, and return the likelihood of all one's rows, shuffled."""
        if self.outputs > 1 or not self._stream.keep_rows():
            raise ProtocolError("likelihood() needs one response, and must be the first wait.")
        yield from self._wait_for(self.steps, needs_from=self.steps)
        everyones = self._stream.likelihood()
        return everyones if self.batch == self._stream.batch else everyones.part(*self._part)

    def sample_count(self) -> Array:
        """How many samples one has taken up to the step last observed."""
        return self._stream.count(self.step)[self._part].astype(float)

    def _wait_for(self, step: int, needs_from: int) -> Wait[None]:
        self.slips.check()
        if not self.step <= step <= self.steps:
            raise ProtocolError(f"Step {step} is not between {self.step} and {self.steps}.")
        self.wanted_step, self.needs_from = step, needs_from
        yield from self._transport.wait_for(int(step))
        self.step = self.needs_from = self._transport.step = step
        self._transport.checkpoint = self._experiment.checkpoint_of(step)

    # Who takes part.

    @operation
    def when(self, wanted: Array, steps: Wait[T]) -> Wait[T | None]:
        """Go through `steps` only in the replicates where `wanted`; None if there are none.

        On a reliable network all agents must agree on `wanted`, as after a broadcast, and the other
        replicates spend no time, and send, publish and report nothing. Otherwise agents cannot
        agree, so `steps` always run, and must talk under masks of their own.
        """
        self.slips.forgive(steps)
        if not self.reliable:
            return (yield from steps)
        outer = self._transport.only
        result = (yield from steps) if self._narrow_to(wanted) else None
        self._transport.only = outer
        return result

    def go_on_in(self, wanted: Array | None) -> bool:
        """As `when`, for the rest of a loop; whether any replicate is left. None brings all back.

        Mere silence would keep radios listening in the replicates that have finished.
        """
        if wanted is None:
            self._transport.only = None
        return not self.reliable or self._narrow_to(wanted)

    def _narrow_to(self, wanted: Array | None) -> bool:
        only = self._mask(wanted)
        if only is not None and np.any(only != only[:1]):
            raise ProtocolError("All agents must agree on the mask that they give to when().")
        self._transport.only = None if only is None or only.all() else only[:1]
        return only is None or bool(only.any())

    def _mask(self, where: Array | None) -> Array | None:
        """Who talks. Replicates that share their events can only have one mask among them."""
        if where is not None:
            where = np.atleast_2d(np.asarray(where, bool))
            if self._experiment.shares_events:
                if np.any(where != where[:, :1]):
                    raise ProtocolError(
                        "If data or chance decide who talks, return True from uses_masks()."
                    )
                where = where[:, :1]
        return self._taking_part(where)

    def _taking_part(self, where: Array | None) -> Array | None:
        only = self._transport.only
        return where if only is None else only if where is None else only & where

    # Messages.

    def _layout(self, value: Any, codec: Codings) -> Layout:
        """A few are kept, since a protocol sends the same again and again."""
        known = self._layouts.get(form := form_of(value))
        if known is None or known[0] is not codec or type(codec) is dict:  # A dict may change.
            if len(self._layouts) > _KEPT_LAYOUTS:
                self._layouts.clear()
            known = self._layouts[form] = codec, Layout(value, codec)
        return known[1]

    def _encode(
        self, layout: Layout, value: Any, codec: Codings, batch: tuple[int, int] | None = None
    ) -> Array:
        return layout.pack(layout.filtered(value, codec, "outgoing"), batch or self.batch)

    def _dither(self, layout: Layout) -> Array | None:
        return self._chance.random((layout.count, *self.batch)) if layout.random else None


def or_zero(heard: Heard) -> Array:
    return heard.numbers if heard.arrived is None else masks.where(heard.arrived, heard.numbers)
