"""The `link` section: what every link is like, unless the graph gives it values of its own."""

import math
from contextlib import suppress
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    PlainValidator,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WithJsonSchema,
    model_validator,
)

from simnet.network.medium import Dedicated, Medium
from simnet.network.radios import PRESETS, REPLACES, SLOWER_LORA
from simnet.schema.base import (
    Count,
    KeyedProblem,
    NonNegative,
    Number,
    Positive,
    Section,
    Whole,
    also_accepts,
)
from simnet.schema.errors import suggest
from simnet.schema.units import (
    JOULES,
    METRES,
    Amperes,
    BitsPerSecond,
    Joules,
    Metres,
    Seconds,
    Share,
    Tolerance,
    Volts,
    quantity,
)


def _who_hears(given: Any) -> str | float:
    if given in ("neighbours", "all"):
        return given
    with suppress(ValueError, TypeError):
        if 0 < (distance := float(quantity(given, METRES))) < math.inf:
            return distance
    raise ValueError("expected neighbours, all, or a distance such as 30 m")


def _in_joules(given: Any, info: ValidationInfo) -> Any:
    """A charge counts at the link's voltage."""
    volts = info.data.get("voltage")
    if not volts and str(given).endswith("Ah"):
        raise ValueError("a charge needs link.voltage, or a preset")
    return quantity(
        given, JOULES | {"mAh": str(3.6 * (volts or 0)), "Ah": str(3600 * (volts or 0))}
    )


Bytes = Annotated[Whole, Field(le=10**9)]
Hears = Annotated[
    str | float, PlainValidator(_who_hears), WithJsonSchema({"type": ["string", "number"]})
]
Battery = Annotated[Positive, BeforeValidator(_in_joules), also_accepts("string")]
_CURRENTS = ("transmit_current", "receive_current", "listen_current", "sleep_current")
_PRICES = ("joules_per_byte_sent", "joules_per_byte_received", "joules_per_frame", "wake_joules")


class Link(Section):
    mistaken_keys: ClassVar = {"delay": "latency", "rate": "bandwidth", "mtu": "max_payload"}

    preset: str | None = None
    medium: Medium = Dedicated()
    hears: Hears = "neighbours"
    stagger: Seconds | None = None
    capture: bool = True
    range: Metres | None = None
    latency: Seconds = 0.0
    jitter: Seconds = 0.0
    bandwidth: BitsPerSecond | None = None
    loss: Share = 0.0
    burst: Annotated[Number, Field(ge=1)] | None = None
    retries: Annotated[Whole, Field(le=63)] = 0
    acknowledged: bool | None = None
    timeout: Seconds | None = None
    header_bytes: Bytes = 0
    ack_bytes: Bytes | None = None
    max_payload: Count | None = None
    broadcast: bool = False
    duty_cycle: Annotated[Share, Field(ge=1e-6)] = 1.0
    spreading_factor: Annotated[Whole, Field(ge=7, le=12)] | None = None
    cost_per_message: NonNegative = 1.0
    cost_per_byte: NonNegative = 0.0
    joules_per_byte_sent: Joules = 0.0
    joules_per_byte_received: Joules = 0.0
    joules_per_frame: Joules = 0.0
    voltage: Volts | None = None
    transmit_current: Amperes = 0.0
    receive_current: Amperes = 0.0
    listen_current: Amperes = 0.0
    sleep_current: Amperes = 0.0
    wake_time: Seconds = 0.0
    wake_joules: Joules = 0.0
    clock_tolerance: Tolerance = 0.0
    listening: Literal["phases", "always"] = "phases"
    battery: Battery | None = None

    @model_validator(mode="wrap")
    @classmethod
    def _fill_from_preset(cls, given: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        preset = given.get("preset") if isinstance(given, dict) else None
        if preset is None:
            return validate(given)
        if not isinstance(preset, str) or preset not in PRESETS:
            raise KeyedProblem(f"unknown preset {preset!r}. {suggest(preset, PRESETS)}", "preset")
        replaced = [REPLACES[key] for key in REPLACES if given.get(key) is not None]
        filled = {key: value for key, value in PRESETS[preset].items() if key not in replaced}
        link = validate(filled | given)
        if preset == "lora" and link.spreading_factor in SLOWER_LORA:
            link = validate(filled | SLOWER_LORA[link.spreading_factor] | given)
        # What the preset filled in must give way to another preset.
        link.model_fields_set.intersection_update(given)
        return link

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.bandwidth and self.spreading_factor:
            raise KeyedProblem("follows from spreading_factor. Remove one of them.", "bandwidth")
        if self.burst and self.loss < 1 and self.burst * (1 - self.loss) < self.loss - 1e-12:
            raise KeyedProblem(
                f"cannot be so short at a loss of {self.loss:g}. "
                f"Make it at least {self.loss / (1 - self.loss):.4g}.",
                "burst",
            )
        if not self.voltage and any(getattr(self, key) for key in _CURRENTS):
            raise KeyedProblem("is missing. A current needs it, or a preset.", "voltage")
        if self.battery and not self.spends_energy:
            raise KeyedProblem(
                "is never drained. Give a preset, or the radio's currents.", "battery"
            )
        if None not in (self.stagger, self.timeout) and (self.stagger or 0) >= (self.timeout or 0):
            raise KeyedProblem("must be shorter than timeout, which ends the window.", "stagger")
        return self

    @property
    def spends_energy(self) -> bool:
        return any(getattr(self, key) for key in (*_CURRENTS, *_PRICES))

    @property
    def acknowledges(self) -> bool:
        return self.retries > 0 if self.acknowledged is None else self.acknowledged

    def settings(self) -> dict[str, Any]:
        # An explicit null overrides a preset, so it has to be written out.
        cleared = dict.fromkeys(PRESETS.get(self.preset or "", {}))
        return {**cleared, **super().settings()}
