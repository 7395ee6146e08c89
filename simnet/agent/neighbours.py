"""Talking to all one's neighbours at once."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np

from simnet.agent.base import BaseAgent, Received, or_zero
from simnet.agent.changing import Changing
from simnet.agent.codecs import FLOAT64
from simnet.agent.incoming import Incoming
from simnet.agent.liars import Liars
from simnet.agent.message import Coding, Codings, Layout, Message, on_numbers
from simnet.agent.rules import MEAN, Mean, Rule
from simnet.agent.slips import operation
from simnet.agent.transport import Wait
from simnet.estimation.bounds import Spread
from simnet.estimation.sums import Sums
from simnet.network.spectrum import Interval
from simnet.network.weights import Weights
from simnet.schema.base import Array
from simnet.schema.errors import InputError, ProtocolError

if TYPE_CHECKING:
    from simnet.agent.agent import Agent

Field = TypeVar("Field", Sums, Array)

_MAX_INBOX_BYTES = 2 * 10**9


class WithNeighbours(BaseAgent):
    @cached_property
    def incoming(self) -> Incoming:
        """One's incoming links, with the arithmetic over them."""
        return Incoming(self._network.topology, self._part[0])

    @cached_property
    def _liars(self) -> list[Liars]:
        world, topology = self._experiment.world, self._network.topology
        stories = world.misconduct.lies if world.misconduct else []
        own = ((story, np.intersect1d(agents, self.ids)) for story, agents in stories)
        return [
            Liars(story, ids, world, topology, self._stream.replicates, self._transport)
            for story, ids in own
            if len(ids)
        ]

    @cached_property
    def _changing(self) -> Changing | None:
        network, world = self._network, self._experiment.world
        if not network.open_changes:
            return None
        topology, (agents, replicates) = network.topology, self._part
        links = np.arange(topology.links) if self.batch[0] > 1 else topology.links_out[agents.start]
        exist = network.open_changes(links, world.seed, self._stream.replicates[replicates])
        return Changing(self, exist, world.step_time, network.degree_bytes)

    # Configured in advance, and so free.

    @cached_property
    def link_weights(self) -> Array:
        """The weight W_ij of each incoming link, as a column."""
        return self._network.weights.on_links[self.incoming.links, None].copy()

    @cached_property
    def link_senders(self) -> Array:
        """The agent at the other end of each incoming link."""
        return self._network.topology.sender[self.incoming.links].copy()

    @property
    def weights(self) -> Weights:
        """All of W, with its graph."""
        return self._network.weights

    @property
    def rho(self) -> Interval:
        """Limits on ρ(W), equal unless the graph is large."""
        return self._network.weights.rho

    def spread(self, rounds: int) -> Spread:
        """Limits on the rows of W^T."""
        return self._network.powers.spread(rounds)

    # Operations.

    @operation
    def exchange(
        self, value: Message, codec: Codings = FLOAT64, where: Array | None = None
    ) -> Wait[Received[Message]]:
        """Send `value` to every neighbour and wait for theirs.

        In the result, an axis over incoming links takes the place of the agent axis.
        """
        layout, talks = self._layout(value, codec), self._mask(where)
        sent = layout.round(self._encode(layout, value, codec), self._dither(layout))
        if layout.has_filters and talks is not None:  # They must not count what was never sent.
            sent = np.where(talks | ~layout.filtered_rows, sent, 0)
        heard, arrived = yield from self._hop(layout, sent, talks)
        inbox = layout.filtered(layout.unpack(heard), codec, "incoming")
        return Received(inbox, arrived, layout.filtered(layout.unpack(sent), codec, "delivered"))

    @operation
    def mix(
        self,
        value: Field,
        rounds: int = 1,
        codec: Coding = FLOAT64,
        where: Array | None = None,
        rule: Rule = MEAN,
    ) -> Wait[Field]:
        """`rounds` times, z ← z + rule(ẑ, the neighbours' ẑ) − ẑ, where ẑ is z as it is decoded.

        By default that is z ← W z, and it keeps the network's total however ẑ is rounded.
        """
        layout, talks = self._layout(value, codec), self._mask(where)
        if not (rule.for_sums if isinstance(value, Sums) else rule.for_estimates):
            raise ProtocolError(
                f"The rule {rule.kind} is for {'sums' if rule.for_sums else 'estimates'} only."
            )
        is_plain = self.trusting and not (self._changing or layout.has_filters or layout.random)
        if type(rule) is Mean and is_plain:
            mixed: Any = yield from self._transport.shortcut(value, layout, rounds, talks)
            if mixed is not None:
                return mixed
        state, agent = layout.pack(value, self.batch), cast("Agent", self)
        for _ in range(rounds):
            if layout.exact and not layout.has_filters:
                heard, arrived = yield from self._hop(layout, state, talks)
                state = rule.combine(agent, state, heard, arrived)
            else:
                inbox = yield from self.exchange(layout.unpack(state), codec, talks)
                sent = layout.pack(inbox.sent, self.batch)
                heard = layout.pack(inbox.value, (len(inbox.arrived), self.batch[1]))
                state = state + (rule.combine(agent, sent, heard, inbox.arrived) - sent)
        return layout.unpack(state)

    def _hop(
        self, layout: Layout, numbers: Array, talks: Array | None
    ) -> Wait[tuple[Array, Array]]:
        route = self._network.everywhere
        if (size := 8 * layout.count * len(route.links)) > _MAX_INBOX_BYTES:
            raise InputError(
                f"an exchange on {len(route.links):,} links would take {size / 1e9:,.1f} GB; the "
                f"limit is {_MAX_INBOX_BYTES / 1e9:.0f} GB. Use fewer links or features.",
                "graph",
            )
        truth, numbers = numbers, numbers.copy() if self._liars else numbers
        for liars in self._liars:
            liars.tell(layout, truth, numbers)
        changing, carried = self._changing, layout
        if changing:
            carried, numbers = changing.next_round(layout, numbers)
        for hop in self._transport.open(route, carried, talks is not None or bool(changing)):
            on_links = None if talks is None else hop.of_senders(talks)
            if changing:
                on_links = changing.links & (True if on_links is None else on_links)
            if heard := (yield from self._transport.carry(hop, hop.of_senders(numbers), on_links)):
                arrived = self.incoming.all_arrived if heard.arrived is None else heard.arrived
                numbers = or_zero(heard)
                numbers = changing.without_degree(numbers) if changing else numbers
                for liars in self._liars:
                    liars.overhear(numbers, arrived)
                return numbers, arrived
        return np.empty(
            (layout.count, 0, self.batch[1])
        ), self.incoming.all_arrived  # One has no links.

    def on_links(self, own: Field) -> Field:
        """One's own value, repeated for each incoming link."""
        return on_numbers(self.incoming.repeated, own)

    def sum_over_links(self, per_link: Field) -> Field:
        """Add up values on incoming links, for each agent."""
        return on_numbers(self.incoming.total, per_link)

    def max_over_links(self, per_link: Array) -> Array:
        """The largest of the values on incoming links, for each agent; 0 if it has no link."""
        return self.incoming.largest(per_link)
