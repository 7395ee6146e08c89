"""What the coordinator protocols share: one phase, after the last sample, counted in rounds."""

from collections.abc import Iterable, Iterator
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from simnet.agent.protocol import Rooted, Situation
from simnet.schema.base import Count, Positive, Whole
from simnet.schema.errors import InputError


class Coordinated(Rooted):
    """The workers are the agents, and the root is both the coordinator and a worker."""

    fits_rows = True

    #: The published steps and nothing else. Protocols of one pass have nothing to turn off.
    literal: bool = False

    def phases(self, steps: int) -> Iterable[int]:
        return [steps]

    def last_round(self) -> int:
        return 0

    def check(self, situation: Situation) -> None:
        if situation.model.outputs > 1:
            problem = f"{self.kind} fits one response, and the data have {situation.model.outputs}."
            raise InputError(f"{problem} Use tree.", "kind")

    def theory(self, parameters: int, workers: int, rows: int) -> Iterator[str]:
        """What the paper says of this protocol at these sizes, for `simnet check`."""
        yield from ()


class InRounds(Coordinated):
    """`literal` takes the published step `rounds` times, come what may.

    Otherwise the steps are safeguarded, and the root stops asking once it is within `tolerance`
    standard errors of the pooled estimate.
    """

    pilot_order: Annotated[Count, Field(le=6)] = 1
    rounds: Annotated[Whole, Field(le=1000)] = 20
    tolerance: Positive = 1e-6

    tunable: ClassVar = {
        "rounds": range(41),
        "pilot_order": [1, 2, 3],
        "tolerance": [1e-6, 1e-4, 1e-3, 0.01, 0.03, 0.1, 0.3, 1],
    }

    def last_round(self) -> int:
        return self.rounds

    def uses_masks(self) -> bool:
        return not self.literal


def refuse_site_effects(situation: Situation, key: str, remedy: str) -> None:
    """For a step that takes its curvature from one worker's rows."""
    if situation.model.source.intercepts > 1:
        problem = "steps by one site's rows, which say nothing of the other sites' intercepts."
        raise InputError(f"{problem} {remedy}, or remove site_effects.", key)


def frontier_line(exponent: float, workers: int, rows: int) -> str:
    own = np.log(workers) / np.log(max(rows, 2))
    side = "inside" if own < exponent else "outside"
    return f"frontier  sufficient α = {exponent:.4g}; log K / log N = {own:.4g}, {side} it"
