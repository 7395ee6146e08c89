"""What a protocol is, and when a scheduled one talks."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sized
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple

from pydantic import Field, model_validator

from simnet.agent.codecs import Codec
from simnet.agent.rules import MEAN, Rule
from simnet.agent.transport import Process
from simnet.data.stream import Stream
from simnet.models.estimator import Estimator
from simnet.models.model import Model
from simnet.network.network import Network
from simnet.schema.base import Array, Count, Kind, Name, Number, Whole
from simnet.schema.errors import InputError
from simnet.schema.ranges import Values, between

if TYPE_CHECKING:
    from simnet.agent.agent import Agent


class Needs(NamedTuple):
    """What a protocol needs of the engine, gathered from its declarations."""

    branches: bool
    #: It talks through `plan_calls`.
    calls: bool
    #: It or one of its codecs draws random numbers.
    random: bool
    #: Data or chance decide who talks.
    masks: bool
    #: Workers keep all their rows, and have a pooled fit.
    rows: bool
    #: If its curves run over rounds instead of steps, the last.
    last_round: int | None
    #: Its key `rounds`, or 0 if it has none. Costs are estimated from that.
    rounds: int
    #: It has a codec that rounds.
    rounding: bool
    #: It has a rule that looks at each message, as the mean need not.
    judging: bool


@dataclass(frozen=True)
class Situation:
    """What a protocol may be refused for. It is used only for checking, never while running."""

    model: Model
    network: Network

    @property
    def reliable(self) -> bool:
        return not self.network.has_deadlines

    def obstacles_to_bounds(self, codec: Codec, forgetting: float) -> Iterator[str]:
        if not self.reliable:
            yield f"the bounds do not cover lost messages, and need {self.network.reliable_links}"
        if not codec.exact:
            yield "the bounds do not cover rounded messages"
        if self.network.misconduct:
            yield "the bounds do not cover faulty sensors or lies"
        for departure in self.model.source.departures:
            yield f"the bounds do not cover {departure}"
        if self.model.source.drifts or forgetting < 1:
            yield "the bounds do not cover drift or forgetting"


class Protocol(Kind):
    """The program of one agent. Its fields are the keys of the scenario's `protocol` section."""

    label: Name | None = None

    mistaken_keys: ClassVar = {
        **dict.fromkeys(["zeta", "ζ"], "period"),
        **dict.fromkeys(["S", "s"], "stop"),
        **dict.fromkeys(["T", "t", "q"], "rounds"),
    }
    keys_of_some: ClassVar = {
        "privacy": "Noise is added to the sums of each phase, so it is for those that send only "
        "these: consensus, tracking, push_sum and tree.",
        "rule": "A rule compares all neighbours' messages of a round, so it is for those that mix "
        "under W, such as consensus, tracking and diffusion_lms.",
    }
    #: It branches on data or reads the clock, so it runs on `agents`, one replicate at a time.
    branches: ClassVar[bool] = False
    #: It talks only through `agent.plan_calls`.
    plans_calls: ClassVar[bool] = False
    #: It draws random numbers, so replicates differ even on a table.
    random: ClassVar[bool] = False
    #: It can use links that have no reverse.
    one_way: ClassVar[bool] = False
    #: It is refused on a network with loss or faults.
    needs_reliable_links: ClassVar[bool] = False
    #: It relies on mixing to keep the network's total, and so is refused unless W is symmetric.
    needs_symmetric_weights: ClassVar[bool] = False
    #: It begins with `agent.likelihood()`.
    fits_rows: ClassVar[bool] = False
    #: It may ask for an agent's sums, also when `alone`. If not, only their total is kept.
    reads_sums: ClassVar[bool] = True
    #: The values that `tune` may give to its keys, beside those that its base classes declare.
    tunable: ClassVar[dict[str, Values]] = {}

    @model_validator(mode="before")
    @classmethod
    def _parse_default_parts(cls, given: Any) -> Any:
        """So that one may be written as in a scenario: `codec: Codec = "float32"`."""
        written = {
            name: field.default
            for name, field in cls.model_fields.items()
            if field.annotation in (Codec, Rule) and isinstance(field.default, str | dict)
        }
        return written | given if written and isinstance(given, dict) else given

    @classmethod
    def tunable_for(cls, model: Model) -> dict[str, Values]:
        """All of them, for these data. A schedule, `codec` and `rounds` need not be listed."""
        rounds = cls.model_fields.get("rounds")
        values = {"rounds": between(1, 2000)} if rounds and rounds.annotation is int else {}
        for base in reversed(cls.__mro__):
            values |= vars(base).get("tunable", {})
        return {**values}

    @property
    def in_step(self) -> bool:
        """Whether all agents talk together, in phases that can be rehearsed."""
        return not (self.branches or self.plans_calls)

    def needs(self) -> Needs:
        keys = {name: getattr(self, name) for name in type(self).model_fields}
        codecs = [value for value in keys.values() if isinstance(value, Codec)]
        rounds = keys["rounds"] if isinstance(keys.get("rounds"), int) else 0
        return Needs(
            self.branches,
            self.plans_calls,
            self.random or any(codec.random for codec in codecs),
            self.uses_masks(),
            self.fits_rows,
            self.last_round(),
            rounds,
            not all(codec.exact for codec in codecs),
            any(isinstance(value, Rule) and value != MEAN for value in keys.values()),
        )

    def alone(self, model: Model, stream: Stream) -> Estimator:
        """The protocol with no messages: the local baseline, and all that is held at first."""
        return model.local(stream)

    def stop_is_prefix(self) -> bool:
        """Whether a run with a smaller `stop` is the first phases of one with a larger."""
        return False

    def uses_masks(self) -> bool:
        """Whether data decide who talks, so that replicates cannot share one sequence of events."""
        return False

    def certified_target(self) -> float | None:
        """The error that the agents certify before they stop, if they do."""
        return None

    def last_round(self) -> int | None:
        """For a protocol whose curves run over rounds instead of steps, its last round."""
        return None

    def check(self, situation: Situation) -> None:
        """Raise an InputError if the protocol cannot run in this situation."""
        if not situation.model.has_sums:
            problem = f"{self.kind} fits least squares, and the data are {situation.model.name}."
            raise InputError(f"{problem} Use newton.", "kind")

    def notes(self, situation: Situation) -> Iterator[str]:
        """What a user should know before the run."""
        yield from ()

    def obstacles_to_bounds(self, situation: Situation) -> Iterator[str]:
        """Why the finite-sample bounds do not apply, if they do not."""
        yield "the bounds cover only consensus and tree"

    def expected_mse(self, situation: Situation, steps: int) -> Array | None:
        """By theory, for each step and agent, if estimates land within their step; or None."""
        return None

    def root_name(self) -> str | None:
        """The agent at the root of the spanning tree; None stands for the graph's centre."""
        return None

    def phases(self, steps: int) -> Iterable[int]:
        """The steps at which it may talk."""
        return range(1, steps + 1)

    def phase_count(self, steps: int) -> int:
        phases = self.phases(steps)
        return len(phases) if isinstance(phases, Sized) else sum(1 for _ in phases)

    def step_of_last_phase(self, steps: int) -> int:
        """0 if there is none."""
        phases = self.phases(steps)
        return max(phases[-1:] if isinstance(phases, range) else phases, default=0)

    @abstractmethod
    def run(self, agent: "Agent") -> Process: ...


class Scheduled(Protocol):
    """Phases at multiples of `period` (ζ), from `start` up to `stop` (S).

    With `growth` g > 1, the phase after step t is at the first such multiple that is at least g t.
    """

    period: Count = 1
    stop: Whole | None = None
    start: Count | None = None
    growth: Annotated[Number, Field(ge=1)] = 1.0

    def last_step(self, steps: int) -> int:
        return steps if self.stop is None else min(self.stop, steps)

    def phases(self, steps: int) -> Iterable[int]:
        first = math.ceil(Fraction(self.start or 1, self.period)) * self.period
        multiples = range(first, self.last_step(steps) + 1, self.period)
        return multiples if self.growth == 1 else self._thinned(multiples)

    def _thinned(self, multiples: range) -> Iterator[int]:
        growth = Fraction(str(self.growth))  # In floats, 1.1 × 100 is more than 110.
        step = multiples.start
        while step < multiples.stop:
            yield step
            step = math.ceil(growth * step / self.period) * self.period


class Rooted(Protocol):
    root: Name | None = None

    def root_name(self) -> str | None:
        return self.root
