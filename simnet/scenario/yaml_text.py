"""YAML as plain lists, mappings and text, with the line of every key.

PyYAML's own constructor reads `1e-3` as text, `010` as 8 and `no` as false, and lets a repeated
key win. So scalars stay text here, and the schema gives each its type.
"""

from collections.abc import Iterator
from typing import Any

import yaml

from simnet.schema.errors import InputError, Key

MAX_DEPTH = 32
MAX_VALUES = 2_000_000

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_NULLS = ("", "~", "null", "Null", "NULL")


def parse_yaml(text: str, name: str) -> tuple[Any, dict[Key, int]]:
    """The value of `text`, and the line at which each path of keys begins."""
    reader = _Reader(yaml.parse(text, _LOADER), name)
    try:
        return reader.document(), reader.lines
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        line = mark.line + 1 if mark else 1
        opened = (
            f" ({error.context}, from line {error.context_mark.line + 1})"
            if error.context_mark
            else ""
        )
        raise InputError(
            f"not valid YAML: {error.problem}{opened}. Check the brackets, and indent with spaces.",
            place=f"{name}:{line}",
        ) from None
    except (yaml.YAMLError, UnicodeError):
        raise InputError("holds control characters. Save it as plain text.", place=name) from None


class _Reader:
    def __init__(self, events: Iterator[yaml.Event], name: str) -> None:
        self._events, self._name = events, name
        self.lines: dict[Key, int] = {}
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._values = self._deepest = 0

    def document(self) -> Any:
        values: list[Any] = []
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                if values:
                    raise self._error("holds a second document. Remove the `---`.", event, ())
                values.append(self._value(next(self._events), ()))
        return values[0] if values else None

    def _error(self, problem: str, event: Any, key: Key) -> InputError:
        return InputError(problem, *key[:6], place=f"{self._name}:{event.start_mark.line + 1}")

    def _note_line(self, key: Key, event: Any) -> None:
        self.lines.setdefault(key, event.start_mark.line + 1)

    def _count(self, values: int, depth: int, event: Any, key: Key) -> None:
        self._values += values
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise self._error(f"is nested more than {MAX_DEPTH} deep.", event, key)
        if self._values > MAX_VALUES:
            problem = f"holds over {MAX_VALUES:,} values, aliases expanded. Move data into a file."
            raise self._error(problem, event, ())

    def _value(self, event: Any, key: Key) -> Any:
        self._note_line(key, event)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(f"*{event.anchor} is not defined above it.", event, key)
            value, size, height = self._anchors[event.anchor or ""]
            self._count(size, len(key) + height, event, key)
            return value
        before, outer, self._deepest = self._values, self._deepest, 0
        self._count(1, len(key), event, key)
        if isinstance(event, yaml.ScalarEvent):
            value = None if not event.style and event.value in _NULLS else event.value
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, (*key, i)) for i, item in enumerate(self._children())]
        else:
            value = self._mapping(key)
        if event.anchor:
            self._anchors[event.anchor] = value, self._values - before, self._deepest - len(key)
        self._deepest = max(self._deepest, outer)
        return value

    def _children(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _mapping(self, key: Key) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for event in self._children():
            if not isinstance(event, yaml.ScalarEvent):
                raise self._error("has a key that is not a plain word.", event, key)
            inner = (*key, event.value)
            if event.value in mapping:
                problem = f"is repeated; it is also on line {self.lines[inner]}. Remove one."
                raise self._error(problem, event, inner)
            self._note_line(inner, event)
            mapping[event.value] = self._value(next(self._events), inner)
        merged = mapping.get("<<")
        for defaults in merged if isinstance(merged, list) else [merged]:
            if isinstance(defaults, dict):
                mapping = {k: v for k, v in (defaults | mapping).items() if k != "<<"}
        return mapping
