"""How a message of a given size occupies the links of a route, apart from chance."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from simnet.network.faults import FaultPlan
from simnet.network.link import Link
from simnet.network.radios import lora_airtime
from simnet.network.routes import Route
from simnet.network.topology import Topology
from simnet.schema.base import Array
from simnet.schema.errors import InputError
from simnet.schema.units import LONGEST_SECONDS, NANOSECONDS, nanoseconds

T = TypeVar("T")

#: The default timeout lets e⁻⁷, about 0.1%, of delays run over.
JITTERS_AWAITED = 7
MAX_FRAMES = 100_000
#: Of frames × attempts × links in one round. Each is followed, at about 30 bytes.
MAX_ATTEMPTS = 250_000_000


class LinkTable:
    """Each link's values, as columns. Times are nanoseconds."""

    def __init__(
        self, link: Link, topology: Topology, faults: FaultPlan | None = None, in_step: bool = True
    ) -> None:
        """Unless agents talk `in_step`, there are no windows to sleep between."""

        def column(key: str, default: float) -> Array:
            own = topology.link_values.get(key, np.full(topology.links, np.nan))
            return np.where(np.isnan(own), default, own)[:, None]

        self.link, self.topology = link, topology
        self.latency = np.rint(column("latency", link.latency) * NANOSECONDS).astype(np.int64)
        #: Added to the travel of what a slow agent sends.
        slowness = faults.slowness if faults else None
        self.slowness = 0 * self.latency if slowness is None else slowness[topology.sender, None]
        self.loss = column("loss", link.loss)
        self.bandwidth = column("bandwidth", link.bandwidth or np.inf)
        self.jitter = nanoseconds(link.jitter)
        self.ack_bytes = link.header_bytes if link.ack_bytes is None else link.ack_bytes
        # With broadcast, an agent's links share one transmitter, which goes at the slowest's pace.
        one_radio = link.broadcast or link.medium.windowed
        self.queue = topology.sender if one_radio else np.arange(topology.links)
        if link.broadcast:
            slowest = np.full((topology.agents, 1), np.inf)
            np.minimum.at(slowest, topology.sender, self.bandwidth)
            self.bandwidth = slowest[topology.sender]
        self.lossy = bool(self.loss.any())
        if link.medium.windowed and link.retries and link.acknowledges and not link.broadcast:
            self.lossy |= bool(np.any(topology.reverse < 0))  # No answer comes back on these.
        self.random = self.lossy or self.jitter > 0
        self.in_windows = link.medium.windowed and in_step
        #: Deadlines apply throughout a run that can lose a message, and otherwise never.
        self.can_lose = self.lossy or link.medium.loses or faults is not None
        self.can_lose |= self.in_windows and self.jitter > 0  # A window must end.
        self.always_listens = link.listening == "always" or not in_step
        #: Whether airtime, collisions and each agent's energy are counted.
        self.metered = link.spends_energy or link.medium.windowed
        self._longest: dict[int, float] = {}
        self._known: dict[object, Any] = {}

    def once(self, key: object, make: Callable[[], T]) -> T:
        """For what a medium works out about these links."""
        if key not in self._known:
            self._known[key] = make()
        return self._known[key]

    def airtime(self, size: Array | int, links: Array) -> Array:
        if self.link.spreading_factor:
            return lora_airtime(size, self.link.spreading_factor) + np.zeros_like(self.loss[links])
        return np.rint(size * 8.0 * NANOSECONDS / self.bandwidth[links])

    def frames(self, size: int) -> int:
        return max(1, -(-size // (self.link.max_payload or max(size, 1))))

    def longest(self, size: int) -> float:
        """A quick bound on the `patience` of any Framing up to this size."""
        if size not in self._longest and self.topology.links:
            link, narrowest = self.link, self.bandwidth.argmin(axis=0)
            frame = min(size, link.max_payload or size) + link.header_bytes
            airtime = self.airtime(max(frame, self.ack_bytes), narrowest).item()
            latency = int(self.latency.max())
            slot = 2 * airtime * (1 + self.topology.out_degree.max() / link.duty_cycle)
            slots = self.frames(size) * (link.retries + 1)
            travel = latency + int(self.slowness.max()) + JITTERS_AWAITED * self.jitter
            self._longest[size] = slots * (slot + 2.0 * latency * link.acknowledges) + travel
        return self._longest.get(size, 0)

    def causes_of_delay(self, number: int, framing: "Framing") -> str:
        """The keys that make this link slow, as the user wrote them."""

        def key(name: str) -> str:
            own = self.topology.link_values.get(name)
            return f"link.{name}" if own is None or np.isnan(own[number]) else f"the graph's {name}"

        link, waits = self.link, len(framing.payload) > 1
        causes = {
            key("latency"): self.latency[number].item(),
            "link.spreading_factor": link.spreading_factor,
            key("bandwidth"): not link.spreading_factor and self.bandwidth[number].item() < np.inf,
            "link.duty_cycle": waits and link.duty_cycle < 1,
            "link.retries": waits and framing.attempts > 1,
            "a fault's slow": self.slowness[number].item(),
        }
        return " and ".join(name for name, counts in causes.items() if counts)


class Framing:
    """A message of `size` bytes cut into frames. Arrays broadcast to (frames, links, 1).

    An attempt holds its link for a `slot`: the frame's airtime; with retries, two latencies and
    the acknowledgement's airtime more; and never less than the duty cycle allows. A radio's duty
    cycle is divided equally among its links, unless it broadcasts. On a medium with windows, all
    slots are alike, and the medium sees to the duty cycle.
    """

    def __init__(self, table: LinkTable, route: Route, size: int) -> None:
        link, links = table.link, route.links
        self.table, self.route, self.size, self.queue = table, route, size, table.queue[links]
        frames, most = table.frames(size), link.max_payload or max(size, 1)
        if frames > MAX_FRAMES:
            problem = f"cuts a message into over {MAX_FRAMES:,} frames. Raise it."
            raise InputError(problem, "link", "max_payload")
        # Nobody acknowledges a broadcast.
        self.acknowledged = link.acknowledges and not route.shared
        self.attempts = link.retries + 1 if self.acknowledged else 1
        if frames * self.attempts * len(links) > MAX_ATTEMPTS:
            raise InputError(
                f"frames × attempts × links is {frames:,} × {self.attempts} × {len(links):,}; the "
                f"limit is {MAX_ATTEMPTS:,}. Raise max_payload, or lower retries.",
                "link",
            )
        self.payload = np.diff([*range(0, max(size, 1), most), size])
        latency = table.latency[links]
        airtime = table.airtime(self.payload[:, None, None] + link.header_bytes, links)
        ack_airtime = table.airtime(table.ack_bytes, links) * self.acknowledged
        slot = airtime + 2 * latency + ack_airtime if self.acknowledged else airtime
        if link.medium.windowed:
            slot = np.full_like(slot, slot.max(initial=0)) if self.attempts > 1 else slot
        elif link.duty_cycle < 1:
            sharers = 1 if link.broadcast else table.topology.out_degree[route.sender, None]
            # A real radio's limit also covers its answers to the frames that come the other way.
            busy = airtime + ack_airtime * bool(link.preset)
            slot = np.maximum(slot, np.rint(busy * sharers / link.duty_cycle))
        if slot.sum(axis=0).max(initial=0) * self.attempts > LONGEST_SECONDS * NANOSECONDS:
            raise InputError(f"a message of {size:,} bytes would take over 100 years.", "link")
        self.slot = slot.astype(np.int64)
        latency = latency + table.slowness[links]
        self.airtime, self.ack_airtime = airtime.astype(np.int64), ack_airtime.astype(np.int64)
        self.flight = self.airtime + latency
        #: The longest that a frame is awaited once it has left its sender.
        self.travel = int(latency.max(initial=0)) + JITTERS_AWAITED * table.jitter
        #: The longest that the message can hold each link.
        self.longest = self.attempts * self.slot.sum(axis=0)
        self.patience = (
            int((self.longest + latency).max(initial=0)) + JITTERS_AWAITED * table.jitter
        )

    @cached_property
    def timeout(self) -> int:
        return self.table.link.medium.timeout(self) if len(self.route.links) else self.patience

    def on_all_links(self) -> "Framing":
        return Framing(self.table, Route.of_all(self.table.topology, self.route.shared), self.size)

    @cached_property
    def soonest(self) -> Array:
        """How long the message takes on each link, with no queue, loss or jitter."""
        return (self.slot.cumsum(axis=0) - self.slot + self.flight).max(axis=0)
