"""Everything that a protocol can see and do.

One `Agent` stands for a single agent or for all of them, and for many replicates. So every array
ends in two batch axes, (agents, replicates), and a protocol treats them alike without looking at
their lengths.

Operations that take time are generators: call them with `yield from`. All agents must call
`exchange`, `mix`, `reduce` and `broadcast` in the same order, with values of the same shape. Where
data decide who talks, pass a mask (agents, replicates) as `where`.
"""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar, cast

import numpy as np

from simnet.agent import masks
from simnet.agent.calls import Calls, CallsByMail, Plan, Switchboard
from simnet.agent.chance import Chance
from simnet.agent.changing import Changing
from simnet.agent.codecs import FLOAT64
from simnet.agent.experiment import Experiment
from simnet.agent.liars import Liars
from simnet.agent.message import Coding, Codings, Layout, Message, form_of, on_numbers
from simnet.agent.rules import MEAN, Mean, Rule
from simnet.agent.slips import Slips, operation
from simnet.agent.transport import Heard, Letter, Mailbox, Observer, Process, T, Transport, Wait
from simnet.data.samples import Samples
from simnet.data.stream import Stream
from simnet.estimation.bounds import Spread
from simnet.estimation.likelihood import Likelihood
from simnet.estimation.sums import Sums
from simnet.network.spectrum import Interval
from simnet.network.weights import Weights
from simnet.schema.base import Array
from simnet.schema.errors import InputError, ProtocolError
from simnet.schema.randomness import Purpose, generator
from simnet.schema.units import NANOSECONDS, NEVER

Field = TypeVar("Field", Sums, Array)
Own = TypeVar("Own", bound=Array | Sums | Likelihood)

_MAX_INBOX_BYTES = 2 * 10**9
_KEPT_LAYOUTS = 16


@dataclass(frozen=True)
class Received(Generic[Message]):
    """`value` is zero unless it `arrived`. `sent` is one's own message, as receivers decode it.

    After a broadcast only the root has sent one, and the others have None.
    """

    value: Message
    arrived: Array
    sent: Message


@dataclass(frozen=True)
class Reduced(Generic[Message]):
    """`total` is the sum that reached the root, with one entry on the agent axis; None elsewhere.

    `sent` is one's own part of that sum: one's value, less what one's codec took off.
    """

    total: Message | None
    sent: Message


class Agent:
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
        self._incoming = slice(*network.topology.first_in[[agents.start, agents.stop]].tolist())
        self._all_arrived = np.ones((self._incoming.stop - self._incoming.start, 1), bool)
        #: The step last asked for, and the first that the stream must still keep.
        self.wanted_step = self.needs_from = 0
        plan = network.misconduct
        self._liars = (
            Liars(self, plan, self._chance, world.step_time) if plan and plan.lies else None
        )
        #: Whether every message is what its sender's protocol made it.
        self.trusting = self._liars is None
        self._changing = None
        if network.open_changes:
            topology, own = network.topology, stream.replicates[replicates]
            links = (
                topology.links_out[agents.start]
                if self.batch[0] == 1
                else np.arange(topology.links)
            )
            exist = network.open_changes(links, world.seed, own)
            self._changing = Changing(self, exist, world.step_time, network.degree_bytes)

    def live(self) -> Process:
        """The protocol's whole run."""
        program = self._experiment.protocol.run(self)
        if not isinstance(program, Generator):
            raise ProtocolError("run() never waits. Call the agent's operations with `yield from`.")
        yield from program
        self.slips.check()
        self.wanted_step = self.needs_from = NEVER

    # Configured in advance, and so free.

    @cached_property
    def link_weights(self) -> Array:
        """The weight W_ij of each incoming link, as a column."""
        return self._network.weights.on_links[self._incoming, None].copy()

    @cached_property
    def link_senders(self) -> Array:
        """The agent at the other end of each incoming link."""
        return self._network.topology.sender[self._incoming].copy()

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

    @property
    def tree_height(self) -> int:
        return self._network.tree.height

    @cached_property
    def is_root(self) -> bool:
        """Whether this is, or includes, the root of the spanning tree."""
        return bool(0 <= self._root.start < self.batch[0])

    @cached_property
    def _root(self) -> slice:
        root = self._network.tree.root - self._part[0].start
        return slice(root, root + 1)

    def at_root(self, own: Own) -> Own:
        """The root's own part. Only for code that runs under `is_root`."""
        whole: Any = own
        if isinstance(own, Likelihood):
            return whole.part(self._root, slice(None))
        return on_numbers(
            lambda each: each if each.shape[-2] == 1 else each[..., self._root, :], own
        )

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

    @property
    def rng(self) -> Any:
        """One's own random numbers: a `Chance`, or NumPy's Generator if the protocol branches."""
        if not self._experiment.random:
            raise ProtocolError("A protocol that draws random numbers must set random = True.")
        return self._generator if self._experiment.needs.branches else self._chance

    @cached_property
    def _generator(self) -> np.random.Generator:
        return self._generator_of(self.index, self._part[1].start)

    def _generator_of(self, agent: int, column: int) -> np.random.Generator:
        replicate = self._stream.replicates[column]
        return generator(self._experiment.world.seed, Purpose.PROTOCOL, replicate, agent)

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

    # Neighbours.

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
        is_plain = self.trusting and not (self._changing or layout.has_filters or layout.random)
        if type(rule) is Mean and is_plain:
            mixed: Any = yield from self._transport.shortcut(value, layout, rounds, talks)
            if mixed is not None:
                return mixed
        state = layout.pack(value, self.batch)
        for _ in range(rounds):
            if layout.exact and not layout.has_filters:
                heard, arrived = yield from self._hop(layout, state, talks)
                state = rule.combine(self, state, heard, arrived)
            else:
                inbox = yield from self.exchange(layout.unpack(state), codec, talks)
                sent = layout.pack(inbox.sent, self.batch)
                heard = layout.pack(inbox.value, (len(inbox.arrived), self.batch[1]))
                state = state + (rule.combine(self, sent, heard, inbox.arrived) - sent)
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
        numbers = self._liars.told(layout, numbers) if self._liars else numbers
        changing, carried = self._changing, layout
        if changing:
            carried, numbers = changing.next_round(layout, numbers)
        for hop in self._transport.open(route, carried, talks is not None or bool(changing)):
            on_links = None if talks is None else hop.of_senders(talks)
            if changing:
                on_links = changing.links & (True if on_links is None else on_links)
            if heard := (yield from self._transport.carry(hop, hop.of_senders(numbers), on_links)):
                arrived = self._all_arrived if heard.arrived is None else heard.arrived
                numbers = _or_zero(heard)
                numbers = changing.without_degree(numbers) if changing else numbers
                if self._liars:
                    self._liars.overhear(numbers, arrived)
                return numbers, arrived
        return np.empty((layout.count, 0, self.batch[1])), self._all_arrived  # One has no links.

    def on_links(self, own: Field) -> Field:
        """One's own value, repeated for each incoming link."""

        def repeated(array: Array) -> Array:
            if array.shape[-2] == 1:
                return array.repeat(len(self._all_arrived), axis=-2)
            return array.take(self._network.topology.receiver, axis=-2)

        return on_numbers(repeated, own)

    def sum_over_links(self, per_link: Field) -> Field:
        """Add up values on incoming links, for each agent."""
        if self.batch[0] > 1:
            return on_numbers(self._network.topology.sum_incoming, per_link)
        return on_numbers(lambda array: array.sum(axis=-2, keepdims=True), per_link)

    def max_over_links(self, per_link: Array) -> Array:
        """The largest of the values on incoming links, for each agent; 0 if it has no link."""
        first = self._network.topology.first_in[self._part[0]] - self._incoming.start
        if not per_link.shape[-2]:
            return np.zeros((*per_link.shape[:-2], 1, per_link.shape[-1]))
        return np.maximum.reduceat(per_link, first, axis=-2)

    def _need_a_fixed_tree(self) -> None:
        if self._liars:
            raise InputError("lies reach only protocols that exchange or mix.", "faults")
        if self._changing:
            raise InputError("leave no fixed tree for reduce or broadcast.", "graph", "changes")

    # A root.

    @operation
    def reduce(
        self, value: Message, codec: Codings = FLOAT64, where: Array | None = None
    ) -> Wait[Reduced[Message]]:
        """Add `value` up the tree. A lost message leaves its whole branch out.

        An agent outside `where` adds nothing, and sends only if it has something to relay.
        """
        self._need_a_fixed_tree()
        layout, talks = self._layout(value, codec), self._mask(where)
        sent, chance = self._encode(layout, value, codec), self._dither(layout)
        if talks is not None:
            sent, talks = np.where(talks, sent, 0), np.broadcast_to(talks, self._mask_shape).copy()
        totals = sent.copy()
        for hop in self._transport.open(self._network.up, layout, talks is not None):
            passed = held = totals[:, hop.senders]
            if held.size and not layout.exact:
                passed = layout.round(held, None if chance is None else chance[:, hop.senders])
                passed = passed if talks is None else np.where(talks[hop.senders], passed, 0)
                sent[:, hop.senders] -= held - passed
            heard = yield from self._transport.carry(
                hop, passed, None if talks is None else talks[hop.senders]
            )
            if heard:
                totals[:, hop.listeners] += hop.by_listener(np.add, _or_zero(heard))
                if talks is not None:
                    some = heard.arrived is None or hop.by_listener(np.logical_or, heard.arrived)
                    talks[hop.listeners] |= some
        total = None
        if self.is_root:
            total = layout.filtered(layout.unpack(self.at_root(totals).copy()), codec, "incoming")
        return Reduced(total, layout.filtered(layout.unpack(sent), codec, "delivered"))

    @operation
    def broadcast(
        self, value: Message | None, codec: Codings = FLOAT64, where: Array | None = None
    ) -> Wait[Received[Message]]:
        """Pass the root's `value` down the tree, `where` the root says. Others give None.

        The root too receives the value as the codec rounds it.
        """
        self._need_a_fixed_tree()
        layout: Any = None
        numbers: Any = None
        has = np.zeros(self._mask_shape, bool)
        masked = where is not None or self._transport.only is not None or not self.reliable
        if self.is_root:
            layout, talks = self._layout(value, codec), self._mask(where)
            has[self._root] = True if talks is None else self.at_root(talks)
            numbers = self._encode(layout, value, codec, (1, self.batch[1]))
            chance = self._dither(layout)
            numbers = layout.round(numbers, None if chance is None else self.at_root(chance))
        for hop in self._transport.open(self._network.down, layout, masked):
            if heard := (yield from self._transport.carry(hop, numbers, has[hop.senders])):
                layout, numbers = heard.layout, heard.numbers
                has[hop.listeners] = True if heard.arrived is None else heard.arrived
        self._chance.regroup()
        arrived, sent = np.broadcast_to(has, self.batch), None
        copies = np.where(arrived, numbers, 0)
        inbox = layout.filtered(layout.unpack(copies), codec, "incoming")
        if self.is_root:
            sent = layout.filtered(layout.unpack(self.at_root(copies).copy()), codec, "delivered")
        return Received(inbox, arrived, cast(Message, sent))

    @cached_property
    def _mask_shape(self) -> tuple[int, int]:
        return self.batch[0], 1 if self._experiment.shares_events else self.batch[1]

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

    # Results.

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

    # For a protocol that plans its calls.

    def plan_calls(
        self, draw: Callable[[np.random.Generator, int], tuple[Array, Array]], numbers: int
    ) -> Calls:
        """Fix all of one's calls. Each call and each reply holds so many `numbers`.

        `draw` is given one agent's own generator and its count of neighbours. It returns rising
        times in seconds, and for each which of the neighbours is called.
        """
        transport, topology, size = self._transport, self._network.topology, FLOAT64.size(numbers)
        needs = self._experiment.needs
        if not (needs.calls and needs.random) or np.any(topology.reverse < 0):
            raise ProtocolError("plan_calls() needs plans_calls = random = True and two-way links.")
        if numbers < 1:
            raise ProtocolError("plan_calls() needs `numbers` of at least 1.")

        def plan(agent: int, column: int) -> Plan:
            if not len(links := topology.links_out[agent]):
                return Plan(links, links)
            return Plan.of(*draw(self._generator_of(agent, column), len(links)), links)

        if isinstance(transport, Switchboard):
            return transport.connect(plan, numbers, size)
        own = plan(self.index, self._part[1].start)
        return CallsByMail(
            self._mailbox, self._observer, topology, own, numbers, size, lambda: self.current_step
        )

    # For a protocol that branches: one agent, in one replicate.

    @cached_property
    def _mailbox(self) -> Mailbox:
        if self._experiment.protocol.in_step or not isinstance(self._transport, Mailbox):
            raise ProtocolError(
                "A protocol that reads the clock, or has one index or lone messages, must set "
                "branches = True. Any protocol has agent.ids and agent.rng."
            )
        return self._transport

    @cached_property
    def index(self) -> int:
        return int(self._mailbox.part[0].start)

    @cached_property
    def _links_out(self) -> dict[int, int]:
        links = self._network.topology.links_out[self.index]
        return dict(
            zip(self._network.topology.receiver[links].tolist(), links.tolist(), strict=True)
        )

    @cached_property
    def neighbours(self) -> list[int]:
        """The agents that this one can send to."""
        return list(self._links_out)

    @property
    def now(self) -> float:
        """Simulated seconds."""
        return self._mailbox.now() / NANOSECONDS

    @property
    def current_step(self) -> int:
        """The latest step whose sample has arrived."""
        return min(self._mailbox.now() // self._experiment.world.step_time, self.steps)

    def send(self, neighbour: int, value: Message, codec: Codings = FLOAT64) -> None:
        """Queue a message on the link to a neighbour, and go on at once. It has no deadline."""
        if neighbour not in self._links_out:
            raise ProtocolError(f"Agent {self.index} has no link to agent {neighbour}.")
        layout = self._layout(value, codec)
        if layout.has_filters:
            raise ProtocolError("A lone message takes codecs only, and no filters.")
        if layout.exact and layout.is_single:
            value = layout.copy_of_single(value)
        else:
            numbers = layout.round(layout.pack(value, self.batch), self._dither(layout))
            value = layout.unpack(numbers)
        self._mailbox.send(self._links_out[neighbour], layout.size, Letter(self.index, value))

    @operation
    def receive(self, until: float | None = None) -> Wait[Letter | None]:
        """The next message that `send` brought, or None if the time `until` comes first."""
        return self._mailbox.receive(None if until is None else round(until * NANOSECONDS))

    @operation
    def sleep(self, seconds: float) -> Wait[None]:
        return self._mailbox.sleep(round(seconds * NANOSECONDS))


def _or_zero(heard: Heard) -> Array:
    return heard.numbers if heard.arrived is None else masks.where(heard.arrived, heard.numbers)
