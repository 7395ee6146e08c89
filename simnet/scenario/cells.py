"""The cells of a sweep: each a validated scenario with its parts built."""

import itertools
import math
from collections.abc import Iterator, Sequence, Sized
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from pydantic import ValidationError

from simnet.agent.protocol import Scheduled
from simnet.agent.world import World
from simnet.network.network import Network
from simnet.network.reach import OutOfRange
from simnet.scenario.build import Builder
from simnet.scenario.document import Document, replaced, split_key
from simnet.scenario.keys import Keys
from simnet.scenario.model import Plot, Scenario, explain
from simnet.schema.base import Section
from simnet.schema.errors import InputError, Key

MAX_CELLS = 100_000


@dataclass(frozen=True)
class Choice:
    """One value on one axis. `at` is its path in the sweep section."""

    dotted: str
    key: Key
    value: Any
    at: Key


@dataclass(frozen=True, eq=False)
class Cell:
    number: int
    choices: tuple[Choice, ...]
    scenario: Scenario
    world: World
    network: Network
    #: Cells with the same one are the same run, each up to its own `stop`.
    run_key: str
    #: The files and the code behind the keys of all cells.
    keys: Keys
    #: Why the sweep's other cells, if any, were left out.
    set_aside: Sequence[InputError] = ()

    @property
    def stop(self) -> int:
        protocol, steps = self.scenario.protocol, self.world.steps
        return protocol.last_step(steps) if isinstance(protocol, Scheduled) else steps

    @property
    def replicates(self) -> int:
        return self.scenario.replicates or 1

    def setting(self, key: Key) -> Any:
        """The validated value at a path of keys."""
        return reduce(part_of, key, self.scenario)


def plot_of(cells: Sequence[Cell]) -> Plot:
    """Its `y` follows the data by default. If the cells differ in that, it is one that all have."""
    plot = cells[0].scenario.plot
    is_shared = all(cell.scenario.plot.y == plot.y for cell in cells)
    return plot if is_shared else plot.model_copy(update={"y": "error"})


def part_of(value: Any, part: str | int) -> Any:
    """One step down in validated settings, or None if there is no such part."""
    if isinstance(value, Section):
        aliases = {info.alias: name for name, info in type(value).model_fields.items()}
        return getattr(value, aliases.get(str(part), str(part)), None)
    try:
        return value[part]
    except (LookupError, TypeError):
        return None


def expand(document: Document, sweep: bool, builder: Builder | None = None) -> list[Cell]:
    """Every cell, checked before any work starts. A `builder` shares parts between calls."""
    base = {key: value for key, value in document.data.items() if key != "sweep"}
    builder = builder or Builder()
    cells: list[Cell] = []
    validated: dict[tuple[Key, ...], Any] = {}
    section_keys: dict[tuple[Key, ...], str] = {}
    names = list(Scenario.model_fields)
    refusals: list[InputError] = []
    for choices in _choices(document) if sweep else [()]:
        try:
            data = base
            for choice in sorted(choices, key=lambda choice: len(choice.key)):
                data = replaced(data, choice.key, choice.value)
            # A section is validated and keyed once for each combination of the axes that touch it.
            versions: dict[str, tuple[Key, ...]] = {name: ((name,),) for name in [*names, *data]}
            for choice in choices:
                versions[str(choice.key[0])] += (choice.at,)
            data = {name: validated.get(versions[name], given) for name, given in data.items()}
            scenario = Scenario.model_validate(data, context={"folder": document.folder})
            for name, version in versions.items():
                if version not in validated:
                    validated[version] = getattr(scenario, name)
                    section_keys[version] = builder.keys.of(validated[version])
            keys = {name: section_keys[version] for name, version in versions.items()}
            parts = builder.build(scenario, keys)
            cells.append(Cell(len(cells), choices, *parts, builder.keys, refusals))
        except OutOfRange as error:
            refusals.append(_located(error, document, choices))
        except ValidationError as error:
            raise _located(explain(error), document, choices) from None
        except InputError as error:
            raise _located(error, document, choices) from None
    if not cells:
        refusals[0].problem += _others(refusals)
        raise refusals[0]
    builder.keys.check_files()
    return cells


def _others(refusals: Sequence[InputError]) -> str:
    return " No other cell of the sweep can either." * (len({e.problem for e in refusals}) > 1)


def _choices(document: Document) -> Iterator[tuple[Choice, ...]]:
    grids = [list(_axes(document, at, grid)) for at, grid in document.grids()]
    count = sum(math.prod(map(len, axes)) for axes in grids)
    if count > MAX_CELLS:
        problem = f"has {count:,} cells; the limit is {MAX_CELLS:,}. Split it, or thin an axis."
        raise InputError(problem, "sweep", place=document.place(("sweep",)))
    return itertools.chain.from_iterable(itertools.product(*axes) for axes in grids)


def _axes(document: Document, grid_at: Key, grid: dict[str, Any]) -> Iterator[list[Choice]]:
    spellings: dict[Key, str] = {}
    for dotted, values in grid.items():
        at = (*grid_at, dotted)
        try:
            if not isinstance(values, Sized) or isinstance(values, str | dict) or not len(values):
                problem = "expected a list of values, such as [5, 20]. Keys are dotted here."
                raise InputError(problem)
            if len(values) > MAX_CELLS:
                raise InputError(f"has more values than the limit of {MAX_CELLS:,} cells.")
            key = split_key(dotted)
            if key[0] in ("sweep", "plot"):
                raise InputError("cannot be varied.")
            if (other := spellings.setdefault(key, dotted)) != dotted:
                raise InputError(f"is the same key as {other}. Remove one.")
        except InputError as error:
            raise InputError(error.problem, *at, place=document.place(at)) from None
        listed: Any = values.tolist() if isinstance(values, np.ndarray) else values
        yield [
            Choice(dotted, key, document.overridden(key, value), (*at, i))
            for i, value in enumerate(listed)
        ]


def _located(error: InputError, document: Document, choices: tuple[Choice, ...]) -> InputError:
    """Point at the sweep's value if that is what the error is about."""
    key = error.key
    for choice in sorted(choices, key=lambda choice: len(choice.key)):
        shared = min(len(choice.key), len(error.key))
        about_parent = len(error.key) < len(choice.key) and error.key in document.places
        if shared and error.key[:shared] == choice.key[:shared] and not about_parent:
            key = (*choice.at, *error.key[len(choice.key) :])
    error.place = error.place or document.place(key)
    return error
