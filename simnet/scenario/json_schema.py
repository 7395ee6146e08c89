"""A JSON Schema of scenarios, so that editors can complete and check them."""

import inspect
from collections.abc import Iterator
from typing import Any

from simnet.scenario.model import Scenario
from simnet.schema.base import Kind, Section

_LIMITS = {
    "ge": "minimum",
    "le": "maximum",
    "gt": "exclusiveMinimum",
    "lt": "exclusiveMaximum",
    "multiple_of": "multipleOf",
}


def _descendants(root: type[Section]) -> Iterator[type[Section]]:
    for child in root.__subclasses__():
        yield child
        yield from _descendants(child)


def json_schema() -> dict[str, Any]:
    own = {
        each.__name__: each
        for each in _descendants(Section)
        if each.__module__.startswith("simnet.")
    }
    definitions: dict[str, Any] = {}

    def of_section(section: type[Section]) -> Any:
        schema = section.model_json_schema()
        definitions.update(tidied(schema.pop("$defs", {})))
        return tidied(schema)

    def of_family(family: type[Kind]) -> Any:
        kinds = {name: kind for name, kind in sorted(family.kinds.items()) if kind in own.values()}
        cases = []
        for name, kind in kinds.items():
            schema = of_section(kind)
            schema["properties"]["kind"] = {"const": name}
            is_kind = {"properties": {"kind": {"const": name}}, "required": ["kind"]}
            cases.append({"if": {"type": "object", **is_kind}, "then": schema})
        # Other names stay open, for plug-ins.
        names = {"type": "string", "examples": list(kinds)}
        return {
            "type": ["object", "string"],
            "required": ["kind"],
            "properties": {"kind": names},
            "allOf": cases,
        }

    def tidied(node: Any) -> Any:
        if isinstance(node, list):
            return [tidied(item) for item in node]
        if not isinstance(node, dict):
            return node
        if isinstance(name := node.get("section"), str):
            if name not in definitions:
                section = own[name]
                definitions[name] = (
                    of_family(section) if issubclass(section, Kind) else of_section(section)
                )
            return {"$ref": f"#/$defs/{name}"}
        tidy = {key: tidied(value) for key, value in node.items() if key != "title"}
        tidy |= {name: tidy.pop(key) for key, name in _LIMITS.items() if key in tidy}
        if isinstance(tidy.get("description"), str):
            tidy["description"] = inspect.cleandoc(tidy["description"]).partition("\n\n")[0]
        return tidy

    scenario = of_section(Scenario)
    grid = {"type": "object", "additionalProperties": {"type": "array", "minItems": 1}}
    scenario["properties"]["sweep"] = {"anyOf": [grid, {"type": "array", "items": grid}]}
    scenario |= {
        "description": "A simnet scenario.",
        "if": {"not": {"required": ["sweep"]}},
        "then": {"required": scenario.pop("required")},
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **scenario,
        "$defs": definitions,
    }
