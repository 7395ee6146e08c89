"""Typical radios. docs/radios.md says where the figures come from and what they leave out."""

from typing import Any

import numpy as np

from simnet.schema.base import Array

#: Two AA cells, and a watch crystal.
_ON_BATTERIES = {"voltage": "3 V", "battery": "27 kJ", "clock_tolerance": "20 ppm"}

PRESETS: dict[str, dict[str, Any]] = {
    "ieee802154": {
        **_ON_BATTERIES,
        "medium": "csma",
        "bandwidth": "250 kbit/s",
        "header_bytes": 17,
        "ack_bytes": 11,
        "max_payload": 116,
        "retries": 3,
        "range": "100 m",
        "transmit_current": "17.4 mA",
        "receive_current": "18.8 mA",
        "listen_current": "18.8 mA",
        "sleep_current": "20 µA",
        "wake_time": "1.5 ms",
        "wake_joules": "12 µJ",
    },
    "ble": {
        **_ON_BATTERIES,
        "medium": "scheduled",
        "bandwidth": "1 Mbit/s",
        "header_bytes": 17,
        "ack_bytes": 10,
        "acknowledged": True,
        "max_payload": 244,
        "range": "100 m",
        "transmit_current": "4.8 mA",
        "receive_current": "4.6 mA",
        "listen_current": "4.6 mA",
        "sleep_current": "3.16 µA",
        "wake_time": "0.5 ms",
        "wake_joules": "6.9 µJ",
    },
    "lora": {
        **_ON_BATTERIES,
        "voltage": "3.3 V",
        "medium": "aloha",
        "spreading_factor": 7,
        "duty_cycle": "1%",
        "header_bytes": 13,
        "max_payload": 222,
        "range": "5 km",
        "transmit_current": "28 mA",
        "receive_current": "11.2 mA",
        "listen_current": "11.2 mA",
        "sleep_current": "0.2 µA",
        "wake_time": "0.3 ms",
        "wake_joules": "11 µJ",
    },
    "wifi": {
        **_ON_BATTERIES,
        "medium": "scheduled",
        "bandwidth": "6 Mbit/s",
        "header_bytes": 64,
        "ack_bytes": 33,  # As long as 14 bytes and their preamble: 44 µs.
        "max_payload": 1472,
        "range": "100 m",
        "transmit_current": "380 mA",
        "receive_current": "313 mA",
        "listen_current": "273 mA",
        "sleep_current": "33 mA",
    },
}

#: By spreading factor: a slower rate carries further, and LoRaWAN allows it less in a frame.
SLOWER_LORA: dict[int, dict[str, Any]] = {
    8: {"range": "6 km"},
    9: {"range": "8 km", "max_payload": 115},
    10: {"range": "10 km", "max_payload": 51},
    11: {"range": "12 km", "max_payload": 51},
    12: {"range": "15 km", "max_payload": 51},
}
#: A key that the user gives, and the preset's key that it stands in for.
REPLACES = {
    "bandwidth": "spreading_factor",
    "joules_per_byte_sent": "transmit_current",
    "joules_per_byte_received": "receive_current",
}


def lora_airtime(size: Array | int, spreading_factor: int) -> Array:
    """Nanoseconds on air for `size` bytes, by Semtech's formula.

    The settings are LoRaWAN's: 125 kHz, coding rate 4/5, 8 preamble symbols, an explicit header,
    a checksum, and low-data-rate optimisation from SF11 up. With b = SF, or SF − 2 when optimised,

        symbols = 12.25 + 8 + 5 max(0, ⌈(8 size − 4 SF + 44) / 4b⌉),   each 2^SF / 125 kHz long.
    """
    bits_per_block = 4 * (spreading_factor - 2 * (spreading_factor >= 11))
    blocks = np.maximum(0, -((4 * spreading_factor - 44 - 8 * np.asarray(size)) // bits_per_block))
    return (81 + 20 * blocks) * 2**spreading_factor * 2000
