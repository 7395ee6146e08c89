"""The `link` section: what every link is like, unless the graph gives it values of its own."""

from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, ValidatorFunctionWrapHandler, model_validator

from simnet.network.medium import Dedicated, Medium
from simnet.network.radios import LORA_ENERGY, PRESETS
from simnet.schema.base import Count, KeyedProblem, NonNegative, Number, Section, Whole
from simnet.schema.errors import suggest
from simnet.schema.units import BitsPerSecond, Joules, Seconds, Share

Bytes = Annotated[Whole, Field(le=10**9)]


class Link(Section):
    mistaken_keys: ClassVar = {"delay": "latency", "rate": "bandwidth", "mtu": "max_payload"}

    preset: str | None = None
    medium: Medium = Dedicated()
    latency: Seconds = 0.0
    jitter: Seconds = 0.0
    bandwidth: BitsPerSecond | None = None
    loss: Share = 0.0
    burst: Annotated[Number, Field(ge=1)] | None = None
    retries: Annotated[Whole, Field(le=63)] = 0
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

    @model_validator(mode="wrap")
    @classmethod
    def _fill_from_preset(cls, given: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        preset = given.get("preset") if isinstance(given, dict) else None
        if preset is None:
            return validate(given)
        if not isinstance(preset, str) or preset not in PRESETS:
            raise KeyedProblem(f"unknown preset {preset!r}. {suggest(preset, PRESETS)}", "preset")
        filled = dict(PRESETS[preset])
        if given.get("bandwidth") is not None:
            filled.pop("spreading_factor", None)
        link = validate(filled | given)
        if preset == "lora" and link.spreading_factor in LORA_ENERGY:
            link = validate(filled | LORA_ENERGY[link.spreading_factor] | given)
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
        return self

    def settings(self) -> dict[str, Any]:
        # An explicit null overrides a preset, so it has to be written out.
        cleared = dict.fromkeys(PRESETS.get(self.preset or "", {}))
        return {**cleared, **super().settings()}
