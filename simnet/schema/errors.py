"""The errors that simnet raises on purpose."""

import difflib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

Key = tuple[str | int, ...]

_FLAG = re.compile(
    r"(?<!\S)--(?P<name>budget|by|cluster|confidence|engine|force|jobs|metric|minimize|out|plugin"
    r"|protocols|set|stop|target|vary|zeta)(?![\w/-])(?: (?P<value>auto|1)\b)?"
)


class SimnetError(Exception):
    """The root of simnet's errors. Its text is written for the user.

    It is written with the command line's flags, and Python shows its own keywords in their place.
    """

    def with_flags(self) -> str:
        return super().__str__()

    def __str__(self) -> str:
        return _FLAG.sub(_keyword, self.with_flags())


def _keyword(flag: re.Match[str]) -> str:
    name = "plugins" if flag["name"] == "plugin" else flag["name"]
    if value := flag["value"]:
        return f"{name}={value if value.isdigit() else repr(value)}"
    is_place = flag.start() == 0
    return name if is_place else f"{name}={'True' if name == 'force' else ''}"


class InputError(SimnetError):
    """Something that the user gave cannot be used.

    `problem` names the cause and the remedy. `key` is the path to the setting at fault, and grows
    as the error passes up through the sections. `place` is a file and line, once that is known.
    """

    def __init__(self, problem: str, *key: str | int, place: str = "") -> None:
        super().__init__(problem)
        self.problem = problem
        self.key: Key = key
        self.place = place

    def with_flags(self) -> str:
        dotted = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in self.key)
        return ": ".join(filter(None, [self.place, dotted.removeprefix("."), self.problem]))


class ProtocolError(SimnetError):
    """A protocol broke the rules of the Agent."""


@contextmanager
def under(*key: str | int) -> Iterator[None]:
    """Attribute input errors raised in the block to the section `key`."""
    try:
        yield
    except InputError as error:
        error.key = (*key, *error.key)
        raise


def listed(items: Iterable[object], most: int = 8) -> str:
    """Items joined by commas, with a count in place of those past `most`."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def suggest(word: object, choices: Iterable[str]) -> str:
    """The remedy for a name that is not among `choices`."""
    choices = list(choices)
    close = difflib.get_close_matches(str(word).lower(), choices, n=1, cutoff=0.7)
    return f"Did you mean {close[0]}?" if close else f"Choose from: {listed(choices, 24)}."
