"""The keys of a scenario."""

import re
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, Field, ValidationError

import simnet.models.state_space
import simnet.network.changes.at_random
import simnet.network.changes.trace
import simnet.network.changes.waypoint
import simnet.network.graphs
import simnet.network.media
import simnet.protocols  # noqa: F401  Importing registers the built-in kinds.
from simnet.agent.protocol import Protocol
from simnet.data.source import Data
from simnet.network.faults import Fault
from simnet.network.graphs.graph import Graph
from simnet.network.link import Link
from simnet.network.weights import WeightRule
from simnet.schema.assumptions import Assume
from simnet.schema.base import AS_SETTINGS, Count, Positive, Section, Whole
from simnet.schema.errors import InputError
from simnet.schema.look import Look
from simnet.schema.units import PositiveSeconds

MAX_REPLICATES = 10_000_000


class Plot(Look):
    """How figures look, and the first step that averages and pooled_ratio count."""

    from_step: Count | None = None


class Scenario(Section):
    """One cell. `steps`, `replicates` and `record_every` are settled once the data are read."""

    mistaken_keys: ClassVar = {
        **{word: f"protocol.{key}" for word, key in Protocol.mistaken_keys.items()},
        **{key: f"protocol.{key}" for key in ("period", "stop", "rounds")},
        "W": "weights",
        "agents": "graph.agents",
    }

    seed: Annotated[Whole, Field(lt=2**64)] = 0
    replicates: Annotated[Count, Field(le=MAX_REPLICATES)] | None = None
    steps: Count | None = None
    step_time: PositiveSeconds = 1.0
    record_every: Count | None = None
    graph: Graph
    weights: WeightRule = "metropolis"  # type: ignore[assignment]
    link: Annotated[Link, BeforeValidator(lambda given: given or {}), AS_SETTINGS] = Link()
    faults: Annotated[list[Fault], BeforeValidator(lambda given: given or [])] = Field([])
    data: Data
    assume: Assume | None = None
    protocol: Protocol
    target: Positive | None = None
    plot: Plot = Plot()


_EXPECTED = {
    "int": "a whole number",
    "float": "a number",
    "finite": "a finite number",
    "bool": "true or false",
    "string": "text",
    "list": "a list, such as [a, b]",
    "tuple": "a list, such as [a, b]",
    "model": "a mapping, such as {key: value}",
    "path": "the path of a file",
}


def explain(error: ValidationError) -> InputError:
    """The first of pydantic's complaints, in the user's terms."""
    detail: Any = error.errors(include_url=False)[0]
    key, cause = detail["loc"], detail.get("ctx", {}).get("error")
    if isinstance(cause, InputError):
        return InputError(cause.problem, *key, *cause.key)
    if detail["type"] == "missing":
        return InputError("is missing. Add it.", *key)
    expected = _EXPECTED.get(detail["type"].partition("_")[0])
    if cause:
        wish = str(cause).removesuffix(".")
    elif expected and detail["type"] != "string_too_short":
        wish = f"expected {expected}"
    else:
        wish = detail["msg"].replace("Input should be", "make it").replace(" after validation", "")
        wish = re.sub(r"\d{20,}", lambda digits: f"{float(digits[0]):g}", wish)
    given = "nothing" if detail["input"] is None else repr(detail["input"])
    given = given if len(given) <= 60 else f"{given[:57]}..."
    return InputError(f"got {given}; {wish}{'' if wish.endswith('?') else '.'}", *key)
