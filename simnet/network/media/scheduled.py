"""Turns without collisions."""

import math

import numpy as np

from simnet.network.air import Air, Transmissions
from simnet.network.framing import Framing, LinkTable
from simnet.network.media.hearing import Arena, earshot
from simnet.network.media.windows import Window, Windowed
from simnet.network.topology import MAX_LINKS
from simnet.schema.base import Array
from simnet.schema.errors import InputError
from simnet.schema.units import NANOSECONDS, nanoseconds

#: networkx's DSATUR takes time as the square of the agents. Above this, the busiest go first.
_MOST_FOR_DSATUR = 300


class Scheduled(Windowed):
    """Agents within two hops of hearing have different colours, and colours take turns.

    A turn is long enough for the longest queue, with all the retries that it can need. Only the
    colours that have something to send in a window get one. Agents that do not talk in step have no
    windows: turns then go round for ever, with room for one message each.
    """

    kind = "scheduled"
    waits = False

    def timeout(self, framing: Framing) -> int:
        table, link = framing.table, framing.table.link
        if table.in_windows:
            needed = max(_length(framing, arena) for arena in Arena.all_of(table, framing.route))
        else:
            needed = _cycle(framing)[1] * (int(table.topology.out_degree.max()) + 1)
        if link.timeout is None:
            return needed + framing.travel
        if table.in_windows and nanoseconds(link.timeout) < needed:
            problem = f"is {link.timeout:g} s, but the turns take {needed / NANOSECONDS:.4g} s."
            raise InputError(f"{problem} Raise it, or leave it out.", "link", "timeout")
        return max(nanoseconds(link.timeout), 0 if table.can_lose else needed + framing.travel)

    def play(
        self, air: Air, sent: Transmissions, window: Window, talks: Array, works: Array
    ) -> Array:
        arena, message = window.arena, _message_time(sent.framing)
        before = _turns(sent.framing.table, arena)[0] + arena.rank
        sent.start[arena.part] = window.opens + message * before[:, None]
        if air.conditions:
            sent.block(arena.part, ~works)
        return sent.start[arena.part] + sent.fate.delay[arena.part]

    def transmit(
        self,
        air: Air,
        sent: Transmissions,
        part: Array | slice,
        ready: Array,
        talks: Array | None,
    ) -> Array:
        framing, table = sent.framing, sent.framing.table
        if table.in_windows:
            return super().transmit(air, sent, part, ready, talks)
        (turn, cycle), sender = _cycle(framing), framing.route.sender[part]
        talking = np.broadcast_to(True if talks is None else talks, sent.start[part].shape)
        start = np.maximum(ready, air.free[sender])
        start = start + (colours(table)[sender, None] * turn - start) % cycle
        if not framing.route.shared and len(sender) > 1:
            start = start + cycle * _queued_before(sender, talking)
        if air.conditions:
            talking = talking & air.conditions.agent_up(sender, start)
            sent.block(part, ~air.conditions.link_works(framing.route.links[part], start))
        if air.conditions or talks is not None:
            sent.silence(part, ~talking)
        np.maximum.at(air.free, sender, (start + 1) * talking)
        sent.start[part] = start
        return start + sent.fate.delay[part]


def colours(table: LinkTable) -> Array:
    return table.once("colours", lambda: _coloured(table))


def _coloured(table: LinkTable) -> Array:
    within, agents = earshot(table), table.topology.agents
    if within is None or np.diff(within.first_in).max() == agents - 1:
        return np.arange(agents)
    if np.sum(within.out_degree.astype(float) ** 2) > MAX_LINKS:
        problem = f"puts over {MAX_LINKS:,} pairs of agents within two hops, too many to schedule."
        raise InputError(f"{problem} Use fewer links, or dedicated.", "link", "medium")
    import networkx as nx

    graph = nx.empty_graph(agents)
    graph.add_edges_from(zip(within.sender.tolist(), within.receiver.tolist(), strict=True))
    strategy = "DSATUR" if agents <= _MOST_FOR_DSATUR else "largest_first"
    colour = nx.greedy_color(nx.power(graph, 2), strategy)
    return np.array([colour[agent] for agent in range(agents)])


def _message_time(framing: Framing) -> int:
    """Where nothing can be lost, no time is kept for retries."""
    return int(framing.longest.max()) // (1 if framing.table.can_lose else framing.attempts)


def _turns(table: LinkTable, arena: Arena) -> tuple[Array, int]:
    """In messages: when the turn of each link's sender begins, and when the last ends."""

    def make() -> tuple[Array, int]:
        colour = colours(table)[arena.agents]
        longest = np.zeros(colour.max() + 1, int)
        np.maximum.at(longest, colour, arena.sends)
        begins = longest.cumsum() - longest
        return begins[colour[arena.sender]], int(longest.sum())

    return table.once((Scheduled, arena), make)


def _length(framing: Framing, arena: Arena) -> int:
    """Of all turns, or longer if the duty cycle asks for that."""
    table = framing.table
    answers = framing.ack_airtime.max() * len(framing.payload) * arena.is_sent
    busiest = np.max(framing.airtime.sum(axis=0).max() * arena.sends + answers)
    rest = float(busiest) * (framing.attempts if table.can_lose else 1) / table.link.duty_cycle
    return max(_turns(table, arena)[1] * _message_time(framing), math.ceil(rest))


def _cycle(framing: Framing) -> tuple[int, int]:
    """Without windows: a turn, for a message of this size on any link, and a whole cycle."""
    table = framing.table

    def make() -> tuple[int, int]:
        turn = _message_time(framing.on_all_links()) or 1
        answers = int(np.diff(table.topology.first_in).max()) * framing.acknowledged
        rest = turn * (1 + answers) / table.link.duty_cycle * (table.link.duty_cycle < 1)
        return turn, max(turn * (int(colours(table).max()) + 1), math.ceil(rest))

    return table.once((Scheduled, framing.size, framing.route.shared), make)


def _queued_before(sender: Array, talks: Array) -> Array:
    """For each link, how many of its sender's earlier links talk."""
    order = np.argsort(sender, kind="stable")
    earlier, before = talks[order].cumsum(axis=0) - talks[order], np.empty(talks.shape, int)
    before[order] = earlier - earlier[sender[order].searchsorted(sender[order])]
    return before
