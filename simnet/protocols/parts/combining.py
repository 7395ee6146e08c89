"""The `rule` of a protocol that mixes."""

from collections.abc import Iterator
from typing import Any, ClassVar

from simnet.agent.protocol import Protocol, Situation
from simnet.agent.rules import MEAN, Rule
from simnet.rules.robust import Robust
from simnet.schema.errors import InputError


class Combining(Protocol):
    rule: Rule = MEAN

    #: Whether it mixes sums. If not, it mixes estimates.
    mixes_sums: ClassVar[bool] = True

    @classmethod
    def rules_like(cls, given: Any) -> list[Any]:
        """The built-in ones that it can use, each tolerating as many liars as the given one."""
        given = given.settings() if isinstance(given, Rule) else given
        tolerate = given.get("tolerate", 1) if isinstance(given, dict) else 1
        return ["mean"] + [
            name if tolerate == 1 else {"kind": name, "tolerate": tolerate}
            for name, rule in Rule.kinds.items()
            if rule.__module__.startswith("simnet.rules")
            and (rule.for_sums if cls.mixes_sums else rule.for_estimates)
        ]

    def check(self, situation: Situation) -> None:
        super().check(situation)
        rule, weights = self.rule, situation.network.weights
        if self.mixes_sums and not rule.for_sums:
            problem = f"{rule.kind} can leave β indefinite, and {self.kind} mixes sums."
            raise InputError(f"{problem} Use fit.", "rule")
        if not (self.mixes_sums or rule.for_estimates):
            problem = f"{rule.kind} judges sums, and {self.kind} mixes estimates."
            raise InputError(f"{problem} Use ios.", "rule")
        if isinstance(rule, Robust) and weights.has_negative:
            raise InputError("cannot use negative weights. Use weights: metropolis.", "rule")

    def notes(self, situation: Situation) -> Iterator[str]:
        degrees = situation.network.topology.out_degree
        if isinstance(self.rule, Robust) and (few := sum(degrees <= 2 * self.rule.tolerate)):
            yield (
                f"{few:,} of {len(degrees):,} agents have no more than {2 * self.rule.tolerate} "
                f"neighbours, which is too few for {self.rule.kind} to outvote liars."
            )
        elif isinstance(self.rule, Robust) and situation.network.changes:
            most = 2 * self.rule.tolerate
            yield f"An agent cannot outvote liars while it has no more than {most} links."
