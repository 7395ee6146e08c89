"""The sizes and times for which a cell is refused, before any work."""

import math
from collections.abc import Collection

from simnet.agent.protocol import Protocol
from simnet.agent.world import World
from simnet.data.synthetic import SyntheticSource
from simnet.engine.forecast import first_messages
from simnet.estimation.packing import packed_size
from simnet.network.faults import MAX_SPELLS
from simnet.network.framing import MAX_ATTEMPTS, MAX_FRAMES, Framing, LinkTable
from simnet.network.network import Network
from simnet.protocols.gossip import Gossip
from simnet.protocols.push_sum import PushSum
from simnet.scenario.conditioning import check_conditioning
from simnet.scenario.model import Scenario
from simnet.schema.errors import InputError
from simnet.schema.units import LONGEST_SECONDS, NANOSECONDS, NEVER, nanoseconds

MAX_RECORDS = 2_000_000
#: Of all agents' sums, or all workers' rows, in one replicate. A run holds several such arrays.
MAX_SUMS_BYTES = 2 * 10**9
#: Of rounds × (links + 4 × agents) in a coordinator protocol, at about 60 bytes each.
MAX_ROUND_FIGURES = 150_000_000
MAX_TICKS = 100_000_000
#: What it takes to simulate a lone message or a link that carries them, apart from the numbers.
_BYTES_TO_TRACK = 1000


def check_limits(scenario: Scenario, world: World, network: Network) -> None:
    steps, protocol = world.steps, scenario.protocol
    if steps * scenario.step_time > LONGEST_SECONDS:
        raise InputError(f"makes {steps:,} steps last over 100 years. Shorten it.", "step_time")
    if steps > MAX_RECORDS * world.record_every:
        raise InputError(f"gives over {MAX_RECORDS:,} records. Raise it.", "record_every")
    _check_memory(protocol, world, network)
    check_churn(network, steps * scenario.step_time)
    if isinstance(world.source, SyntheticSource):
        check_conditioning(world.source, steps)
    if isinstance(protocol, Gossip):
        _check_gossip(protocol, world, network)
    elif protocol.in_step:
        _check_messages(protocol, world, network)


def check_churn(network: Network, seconds: float) -> None:
    if network.faults and 4 * network.faults.spells(seconds) > MAX_SPELLS:
        problem = f"churn has over {MAX_SPELLS // 4:,} spells in {seconds:,.6g} s. Lengthen them."
        raise InputError(problem, "faults")


def check_end(seconds: float) -> None:
    if seconds * NANOSECONDS >= NEVER:
        raise InputError(
            f"makes the messages take until year {100 * seconds / LONGEST_SECONDS:,.0f}; the limit "
            "is 146. Make the links faster, or talk less.",
            "link",
        )


def largest_message(world: World) -> int:
    """More bytes than a built-in protocol sends at once. It only tells which cells need a look."""
    return 2 * _sums_bytes(world) + 100


def _sums_bytes(world: World) -> int:
    return 8 * packed_size(*world.model.shape)


def _check_bytes(size: float, what: str, remedy: str, *key: str) -> None:
    if size > MAX_SUMS_BYTES:
        limit = f"the limit is {MAX_SUMS_BYTES / 1e9:.0f} GB"
        raise InputError(f"{what} take {size / 1e9:,.1f} GB; {limit}. {remedy}", *key)


def _check_memory(protocol: Protocol, world: World, network: Network) -> None:
    agents, links, needs = world.agents, network.topology.links, protocol.needs()
    what = f"the sums of {agents:,} agents would"
    _check_bytes(agents * _sums_bytes(world), what, "Use fewer agents or features.", "data")
    if isinstance(protocol, PushSum) and protocol.phase_count(world.steps):
        what = f"push_sum keeps sums on each of {links:,} links, which would"
        _check_bytes(links * _sums_bytes(world), what, "Use fewer links or features.", "graph")
    if needs.rows or not world.model.has_sums:
        size = 8 * world.rows * sum(world.model.shape)
        _check_bytes(size, "makes the workers' rows", "Use fewer rows or workers.", "steps")
    most, last_round = MAX_ROUND_FIGURES // (links + 4 * agents), needs.last_round or 0
    if last_round > most:
        raise InputError(
            f"is {last_round:,}, and each round keeps figures for {agents:,} agents and {links:,} "
            f"links. Make it at most {most:,}, or use a smaller graph.",
            *("protocol", "rounds"),
        )


def _check_gossip(protocol: Gossip, world: World, network: Network) -> None:
    """It cannot be rehearsed, but all its messages are alike."""
    links, size = network.topology.links, _sums_bytes(world) + 8
    ticks = world.agents * protocol.rounds * protocol.phase_count(world.steps) if links else 0
    if not ticks:
        return
    if ticks > MAX_TICKS:
        raise InputError(
            f"gives about {ticks:,} exchanges in a replicate; the limit is {MAX_TICKS:,}. "
            "Lower it, or raise period.",
            *("protocol", "rounds"),
        )
    messages, tracked = 2 * ticks, size + _BYTES_TO_TRACK
    used = -links * math.expm1(-messages / links)
    what = f"gossip keeps sums on about {used:,.0f} links, which would"
    _check_bytes(used * tracked, what, "Use fewer links or features.", "graph")
    framing = network.framing(network.quickest_link, size)
    # Even if all links were the quickest, and no frame were repeated:
    busy = messages / links * int(framing.slot.sum()) + int(network.table.latency.min())
    check_end(busy / NANOSECONDS)
    waiting = ticks * (1 - world.end_of(protocol.last_step(world.steps)) / max(busy, 1))
    what = f"is too slow for this gossip: about {waiting:,.0f} messages would wait at once, and"
    _check_bytes(waiting * tracked, what, "Make it faster, or talk less.", "link")


def _check_messages(protocol: Protocol, world: World, network: Network) -> None:
    """Only the protocol knows its messages, so it is rehearsed wherever they could be at fault."""
    table, link, size = network.table, network.table.link, largest_message(world)
    timeout = (
        None if not network.has_deadlines or link.timeout is None else nanoseconds(link.timeout)
    )
    frames = table.frames(size)
    if (
        not (link.medium.windowed and link.timeout is not None and not link.medium.contended)
        and frames <= MAX_FRAMES
        and frames * (link.retries + 1) * network.topology.links <= MAX_ATTEMPTS
        and table.longest(size) <= (LONGEST_SECONDS * NANOSECONDS if timeout is None else timeout)
    ):
        return
    framings = first_messages(world, network, protocol)  # Each refuses a message too large for it.
    if timeout is not None and framings:
        _check_timeout(timeout, framings, table)


def _check_timeout(timeout: int, framings: Collection[Framing], table: LinkTable) -> None:
    quickest = min(framings, key=lambda framing: framing.soonest.min())
    at = int(quickest.soonest.argmin())
    takes, number = quickest.soonest[at].item(), quickest.route.links[at]
    if takes > timeout:
        raise InputError(
            f"is {timeout / NANOSECONDS:.9g} s, but the quickest message takes "
            f"{takes / NANOSECONDS:.9g} s because of {table.causes_of_delay(number, quickest)}, so "
            "none would arrive in time. Raise it, or leave it out.",
            *("link", "timeout"),
        )
