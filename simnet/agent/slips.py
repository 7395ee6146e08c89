"""Catching an operation that was called without `yield from`, and so never ran."""

import sys
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from types import CodeType
from typing import Any, TypeVar, cast

from simnet.agent.transport import Wait
from simnet.schema.errors import SimnetError

Method = TypeVar("Method", bound=Callable[..., Wait[Any]])


class Slips:
    def __init__(self) -> None:
        #: Operations that may not have begun, each with its name and the place of its call.
        self._called: list[tuple[Wait[Any], str, CodeType, int]] = []

    def note(self, steps: Wait[Any], name: str, code: CodeType, offset: int) -> None:
        if self._called and not _unbegun(self._called[-1][0]):
            self._called.pop()
        self._called.append((steps, name, code, offset))

    def forgive(self, steps: Wait[Any]) -> None:
        self._called = [call for call in self._called if call[0] is not steps]

    def check(self) -> None:
        for steps, name, code, offset in self._called:
            if _unbegun(steps):
                self._called.clear()
                line = next(line for _, end, line in code.co_lines() if offset < end)
                place = f"{Path(code.co_filename).name}, line {line}"
                raise SimnetError(f"agent.{name}() does nothing without `yield from`. ({place})")
        self._called.clear()


def _unbegun(steps: Any) -> bool:
    return steps.gi_frame is not None and not (steps.gi_suspended or steps.gi_running)


def operation(method: Method) -> Method:
    """Marks a method of Agent that takes time."""

    @wraps(method)
    def call(agent: Any, *arguments: Any, **options: Any) -> Wait[Any]:
        steps, caller = method(agent, *arguments, **options), sys._getframe(1)
        agent.slips.note(steps, method.__name__, caller.f_code, caller.f_lasti)
        return steps

    return cast(Method, call)
