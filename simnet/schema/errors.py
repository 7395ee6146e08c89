"""The errors that simnet raises on purpose."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

Key = tuple[str | int, ...]


class SimnetError(Exception):
    """The root of simnet's errors. Its text is written for the user."""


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

    def __str__(self) -> str:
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
