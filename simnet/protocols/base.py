"""What a protocol is, and when a scheduled one talks."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sized
from fractions import Fraction
from typing import Annotated, Any, ClassVar

from pydantic import Field

from simnet.estimation.families import GAUSSIAN, Family
from simnet.protocols.agent import Process
from simnet.schema.base import Count, Kind, Name, Number, Whole
from simnet.schema.errors import InputError


class Protocol(Kind):
    """The program of one agent. Its fields are the keys of the scenario's `protocol` section."""

    label: Name | None = None

    misnomers: ClassVar = {
        **dict.fromkeys(["zeta", "ζ"], "period"),
        **dict.fromkeys(["S", "s"], "stop"),
        **dict.fromkeys(["T", "t", "q"], "rounds"),
    }
    #: It branches on data or reads the clock, so it runs on `agents`, one replicate at a time.
    branches: ClassVar[bool] = False
    #: It draws random numbers, so replicates differ even on a table.
    random: ClassVar[bool] = False
    #: It can use links that have no reverse.
    one_way: ClassVar[bool] = False
    #: A run with a smaller `stop` is the first phases of a run with a larger one.
    stop_is_prefix: ClassVar[bool] = False

    def uses_masks(self) -> bool:
        """Whether data decide who talks, so that replicates cannot share one sequence of events."""
        return False

    def last_round(self) -> int | None:
        """For a protocol whose curves run over rounds instead of steps, its last round."""
        return None

    def check_model(self, family: Family, outputs: int) -> None:
        """Refuse data that the protocol cannot fit."""
        if family != GAUSSIAN:
            raise InputError(
                f"{self.kind} fits least squares, and the data are {family.name}. Use newton."
            )

    def root_name(self) -> str | None:
        """The agent at the root of the spanning tree; None stands for the graph's centre."""
        return None

    def phases(self, steps: int) -> Iterable[int]:
        """The steps at which it may talk."""
        return range(1, steps + 1)

    def phase_count(self, steps: int) -> int:
        phases = self.phases(steps)
        return len(phases) if isinstance(phases, Sized) else sum(1 for _ in phases)

    @abstractmethod
    def run(self, agent: Any) -> Process:
        """`agent` is an Agent, or a SingleAgent if the protocol `branches`."""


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
        growth = Fraction(repr(self.growth))  # In floats, 1.1 × 100 is more than 110.
        step = multiples.start
        while step < multiples.stop:
            yield step
            step = math.ceil(growth * step / self.period) * self.period


class Rooted(Protocol):
    root: Name | None = None

    def root_name(self) -> str | None:
        return self.root
