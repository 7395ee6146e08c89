"""The protocols that take part, and what the user has fixed for them."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from simnet.agent.protocol import Protocol
from simnet.engine.metrics import over_the_run
from simnet.network.reach import OutOfRange
from simnet.scenario.build import Builder
from simnet.scenario.cells import Cell, expand
from simnet.scenario.document import Document
from simnet.schema.errors import InputError, suggest
from simnet.schema.ranges import Values
from simnet.study.execute import Options
from simnet.study.opening import plugin_module
from simnet.study.plugin_check import check_plugins
from simnet.study.tuning.space import Changes, Space
from simnet.study.tuning.trials import Trials, changed

#: Between them they accept any data and graph.
_STAND_INS = ("tree", "newton", {"kind": "push_sum", "rounds": 1})
_RANGE_KEYS = ("link", "link.preset", "link.spreading_factor", "link.range")
#: The keys without which a cost is 0.
_PRICES = {
    "joules": "link.preset to a radio, or link.joules_per_byte_sent",
    "collisions": "link.medium to csma or aloha",
    "access_failures": "link.medium to csma",
    "cost": "link.cost_per_message or link.cost_per_byte",
    "lag": "link.latency or link.bandwidth",
}


def given_protocol(document: Document) -> dict[str, Any]:
    given = document.data.get("protocol") or {}
    if isinstance(given, Protocol):
        return {"kind": given.kind, **given.given()}
    return dict(given) if isinstance(given, Mapping) else {"kind": given}


def _kept(document: Document, kind: type[Protocol]) -> dict[str, Any]:
    """The scenario's keys that mean the same for this kind, as they come from a common base."""
    given = given_protocol(document)
    own = Protocol.kinds.get(given.get("kind", ""), Protocol)
    common = [base for base in own.__mro__ if issubclass(kind, base) and issubclass(base, Protocol)]
    keys = {key for base in common for key in base.model_fields} - {"label"}
    return {key: value for key, value in given.items() if key in keys}


def base_cell(document: Document) -> Cell:
    """The scenario's own, whose protocol may lack the keys that are to be found."""
    try:
        return expand(document, sweep=False)[0]
    except InputError as error:
        if error.key[:1] != ("protocol",) or not error.problem.startswith("is missing"):
            raise
    problems = []
    for protocol in _STAND_INS:
        try:
            return expand(changed(document, {"protocol": protocol}), sweep=False)[0]
        except InputError as error:
            problems.append(error)
    # The user has not named a stand-in, so an error that does is beside the point.
    raise min(
        problems, key=lambda error: any(f"{kind} " in error.problem for kind in Protocol.kinds)
    )


def radios_in_range(document: Document, chosen: dict[str, Values]) -> tuple[Document, list[str]]:
    """Takes out of `chosen` the radios that cannot span the graph, and says why.

    The scenario that it gives has one that can.
    """
    keys = [key for key in chosen if key in _RANGE_KEYS]
    spanning, refusals = [], []
    for values in product(*(chosen[key] for key in keys)) if keys else ():
        try:
            base_cell(changed(document, radio := dict(zip(keys, values, strict=True))))
        except OutOfRange as error:
            refusals.append(error)
            continue
        except InputError:
            pass  # The search has its own words for that.
        spanning.append(radio)
    if not refusals:
        return document, []
    if not spanning:
        raise refusals[0]
    chosen |= {k: [v for v in chosen[k] if any(v == each[k] for each in spanning)] for k in keys}
    reasons = dict.fromkeys(error.problem for error in refusals)
    return changed(document, spanning[0]), [f"Set aside a radio, since {why}" for why in reasons]


def kinds_of(
    names: Sequence[str] | None, document: Document, plugins: Sequence[str | Path]
) -> list[type[Protocol]]:
    """By default the built-in ones, the scenario's own, and those of the plug-in files."""
    for name in names or ():
        if not isinstance(name, str) or name not in Protocol.kinds:
            problem = f"unknown kind {name!r}. {suggest(name, Protocol.kinds)}"
            raise InputError(problem, place="--protocols")
    if names:
        return [Protocol.kinds[name] for name in dict.fromkeys(names)]
    own, modules = given_protocol(document).get("kind"), [plugin_module(Path(p)) for p in plugins]
    return [
        kind
        for name, kind in Protocol.kinds.items()
        if name == own or kind.__module__.startswith("simnet.") or kind.__module__ in modules
    ]


def listed_values(key: str, values: Any, option: str) -> Values:
    if key == "protocol" or key.split(".")[0] in ("plot", "sweep", "seed", "replicates", "steps"):
        remedy = "Name kinds with --protocols." if key == "protocol" else "Use --set."
        raise InputError(f"cannot be tuned. {remedy}", key, place=option)
    if not isinstance(values, Collection) or isinstance(values, str | dict) or not len(values):
        raise InputError("expected a list of values, such as [5, 20].", key, place=option)
    return [_as_number(value) for value in values]


def _as_number(value: Any) -> Any:
    """The command line gives text, and a search must know which values are near each other."""
    if isinstance(value, str) and re.fullmatch(r"(0|[1-9]\d*)(\.\d+)?", value):
        return float(value) if "." in value else int(value)
    return value.item() if isinstance(value, np.generic) else value


class Entrants:
    """`spaces` has one for each protocol that can run. `chosen` limits keys to some values."""

    def __init__(
        self,
        document: Document,
        cell: Cell,
        kinds: Sequence[type[Protocol]],
        chosen: Mapping[str, Values],
        metric: str,
    ) -> None:
        steps = cell.world.steps
        only_the_end = {} if over_the_run(metric) else {"plot.from_step": steps}
        #: The scenario, scored only where the metric looks.
        self.lean = changed(document, {"record_every": steps, **only_the_end})
        self._metric, self._builder, world = metric, Builder(), base_cell(self.lean).world
        self.spaces: list[Space] = []
        self.refusals: list[InputError] = []
        #: Valid settings that talk: one for each protocol, and for each chosen value.
        self._examples: list[Changes] = []
        self.is_private = given_protocol(document).get("privacy") or any(
            key.startswith("protocol.privacy") and any(v not in (None, "null") for v in values)
            for key, values in chosen.items()
        )
        for space in (Space(kind, world, _kept(document, kind), chosen) for kind in kinds):
            if self.is_private and "privacy" not in space.kind.model_fields:
                problem = f"{space.kind.kind} cannot keep the samples private."
                self.refusals.append(InputError(problem, "protocol", "privacy"))
                continue
            built = list(self._built(space, {}))
            if valid := [each for each in built if not isinstance(each, InputError)]:
                check_plugins([self._cell(valid[0])])
                self._examples.append(valid[0])
                self.spaces.append(space)
            elif isinstance(refusal := built[0], InputError):
                self.refusals.append(refusal)
        for key, values in chosen.items() if self.spaces else ():
            self._check(key, values)

    def _check(self, key: str, values: Values) -> None:
        """A value that suits no protocol is a mistake."""
        spaces = [space for space in self.spaces if key in space.axes]
        if not spaces:
            keys = {f"protocol.{k}" for space in self.spaces for k in space.kind.model_fields}
            raise InputError(
                f"is a key of none of the protocols. {suggest(key, sorted(keys))}", key
            )
        for value in values:
            refusals = []
            for built in (each for space in spaces for each in self._built(space, {key: value})):
                if not isinstance(built, InputError):
                    self._examples.append(built)
                    break
                refusals.append(built)
            else:
                raise refusals[0]

    def cells(self) -> list[Cell]:
        """Among them they have every protocol, and every chosen value."""
        return [self._cell(each) for each in self._examples]

    def check_cost(self, cost: str, replicates: int, options: Options) -> None:
        """Where talk is free, any setting would do. It uses a replicate after the scenario's."""
        if cost in ("bytes", "messages"):
            return
        trials = Trials(self.lean, range(replicates, replicates + 1), options, sketch=True)
        summaries = trials.run([trials.cell(each) for each in self._examples])
        costs = [each[cost][0] for each in summaries if isinstance(each, dict) and each["bytes"][0]]
        if costs and not any(costs):
            remedy = f"Set {_PRICES[cost]}, or minimize" if cost in _PRICES else "Minimize"
            problem = f"{cost} is 0 whatever is sent. {remedy} another column."
            raise InputError(problem, place="--minimize")

    def _cell(self, changes: Changes) -> Cell:
        return expand(changed(self.lean, changes), sweep=False, builder=self._builder)[0]

    def _built(self, space: Space, changes: Changes) -> Iterator[Changes | InputError]:
        scan = space.scan(np.random.default_rng(0))
        for point in [*scan, *space.ladder(scan[0])[1:3]]:
            try:
                cell = self._cell(setting := space.changes(point) | changes)
                if over_the_run(self._metric) and cell.scenario.protocol.last_round() is not None:
                    problem = f"talks only once all samples are in, so it has no {self._metric}."
                    raise InputError(f"{space.kind.kind} {problem}")
                yield setting
            except InputError as error:
                yield InputError(error.problem, *error.key)
