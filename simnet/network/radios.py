"""Typical radios. docs/network.md says where the figures come from and what they leave out."""

from typing import Any

import numpy as np

from simnet.schema.base import Array

PRESETS: dict[str, dict[str, Any]] = {
    "ieee802154": {
        "bandwidth": "250 kbit/s",
        "header_bytes": 17,
        "ack_bytes": 5,
        "max_payload": 116,
        "joules_per_byte_sent": "1.67 µJ",
        "joules_per_byte_received": "1.80 µJ",
    },
    "ble": {
        "bandwidth": "1 Mbit/s",
        "header_bytes": 17,
        "max_payload": 244,
        "joules_per_byte_sent": "0.115 µJ",
        "joules_per_byte_received": "0.110 µJ",
    },
    "lora": {
        "spreading_factor": 7,
        "duty_cycle": "1%",
        "header_bytes": 13,
        "max_payload": 222,
        "joules_per_byte_sent": "135 µJ",
        "joules_per_byte_received": "54 µJ",
    },
    "wifi": {
        "bandwidth": "6 Mbit/s",
        "header_bytes": 64,
        "max_payload": 1472,
        "joules_per_byte_sent": "1.52 µJ",
        "joules_per_byte_received": "1.25 µJ",
        "joules_per_frame": "0.4 mJ",
    },
}


#: The radio draws the same power at any spreading factor, for a time a byte of 2^SF / SF.
LORA_ENERGY = {
    factor: {
        "joules_per_byte_sent": 135e-6 * 2 ** (factor - 7) * 7 / factor,
        "joules_per_byte_received": 54e-6 * 2 ** (factor - 7) * 7 / factor,
    }
    for factor in range(8, 13)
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
