"""Talking up and down the spanning tree."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar, cast

import numpy as np

from simnet.agent.base import BaseAgent, Received, or_zero
from simnet.agent.codecs import FLOAT64
from simnet.agent.message import Codings, Message, on_numbers
from simnet.agent.slips import operation
from simnet.agent.transport import Wait
from simnet.estimation.likelihood import Likelihood
from simnet.estimation.sums import Sums
from simnet.schema.base import Array
from simnet.schema.errors import InputError

Own = TypeVar("Own", bound=Array | Sums | Likelihood)


@dataclass(frozen=True)
class Reduced(Generic[Message]):
    """`total` is the sum that reached the root, with one entry on the agent axis; None elsewhere.

    `sent` is one's own part of that sum: one's value, less what one's codec took off.
    """

    total: Message | None
    sent: Message


class WithRoot(BaseAgent):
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

    def _need_a_fixed_tree(self) -> None:
        if not self.trusting:
            raise InputError("lies reach only protocols that exchange or mix.", "faults")
        if self._network.changes:
            raise InputError("leave no fixed tree for reduce or broadcast.", "graph", "changes")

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
                totals[:, hop.listeners] += hop.by_listener(np.add, or_zero(heard))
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
