"""From what is counted on links to bytes, cost and joules."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from simnet.network.framing import LinkTable
from simnet.schema.base import Array
from simnet.schema.units import DAY

#: The counters of someone's outgoing links, or of the incoming ones.
Counts = Mapping[str, Array]


def traffic(out: Counts, into: Counts, table: LinkTable) -> dict[str, Array]:
    link = table.link
    header = out["frames"] * link.header_bytes
    acknowledgements = into["acks"] * table.ack_bytes
    sent = out["payload"] + header + acknowledgements
    columns = {
        "messages": out["messages"],
        "frames": out["frames"],
        "bytes": sent,
        "cost": link.cost_per_message * out["messages"] + link.cost_per_byte * sent,
        "joules": 0 * sent,
        "delivered": into["delivered"],
        "dropped": into["dropped"],
        "payload_bytes": out["payload"],
        "header_bytes": header,
        "ack_bytes": acknowledgements,
        "acks": into["acks"],
    }
    if table.metered:
        columns |= {"collisions": into["collisions"], "access_failures": out["access_failures"]}
    return columns


class Use(NamedTuple):
    """Of a radio: its seconds on traffic, and the joules that are priced by the byte or frame."""

    transmitting: Array
    receiving: Array
    joules: Array

    @classmethod
    def of(cls, out: Counts, into: Counts, table: LinkTable) -> "Use":
        """It is linear in the counters."""
        link = table.link
        heard = into["payload_heard"] + into["frames_heard"] * link.header_bytes
        return cls(
            out["airtime"] + into["ack_airtime"],
            into["airtime_heard"] + out["ack_airtime"],
            link.joules_per_byte_sent * traffic(out, into, table)["bytes"]
            + link.joules_per_byte_received * (heard + out["acks"] * table.ack_bytes)
            + link.joules_per_frame * out["frames"],
        )


def energy(
    use: Use, awake: Array, wakes: Array, length: Array, table: LinkTable
) -> dict[str, Array]:
    """Power × time by state, in a run of this `length`. All times are seconds.

    A radio that is `awake` with nothing to do listens. Without windows it wakes for its frames
    alone, unless it always listens.
    """
    link, volts = table.link, table.link.voltage or 0
    if table.always_listens:
        awake, wakes = length, 0 * wakes
    idle, waking = np.maximum(awake - use.transmitting - use.receiving, 0), wakes * link.wake_time
    asleep = np.maximum(length - use.transmitting - use.receiving - idle - waking, 0)
    charge = link.transmit_current * use.transmitting + link.receive_current * use.receiving
    return {
        "joules": use.joules
        + volts * (charge + link.listen_current * idle)
        + wakes * link.wake_joules,
        "sleep_joules": volts * link.sleep_current * asleep,
        "transmit_seconds": use.transmitting,
        "listen_seconds": use.receiving + idle,
        "wake_seconds": waking,
        "sleep_seconds": asleep,
    }


def listening_joules(table: LinkTable, seconds: float) -> float:
    """Of all radios, if they do nothing else."""
    return (table.link.voltage or 0) * table.link.listen_current * table.topology.agents * seconds


def in_silence(table: LinkTable, seconds: float) -> dict[str, float]:
    """What radios spend with no messages, and so no protocol. They still sleep, or listen."""
    link = table.link
    listens = link.listening == "always"
    worst = seconds * (link.voltage or 0) * (link.listen_current if listens else link.sleep_current)
    daily = worst * DAY / seconds
    awake = listening_joules(table, seconds) * listens
    columns = {"joules": awake, "joules_worst": worst, "joules_per_day": daily}
    if link.battery:
        columns["battery_days"] = link.battery / daily if daily else np.inf
    return {f"local_{name}": value for name, value in columns.items()}
