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
        self.called: list[tuple[Wait[Any], str, CodeType, int]] = []

    def forgive(self, steps: Wait[Any]) -> None:
        self.called = [call for call in self.called if call[0] is not steps]

    def check(self) -> None:
        for steps, name, code, offset in self.called:
            if _unbegun(steps):
                self.called.clear()
                line = next(line for _, end, line in code.co_lines() if offset < end)
                place = f"{Path(code.co_filename).name}, line {line}"
                raise SimnetError(f"agent.{name}() does nothing without `yield from`. ({place})")
        self.called.clear()


def _unbegun(steps: Any) -> bool:
    return steps.gi_frame is not None and not (steps.gi_suspended or steps.gi_running)


def operation(method: Method) -> Method:
    """Marks a method of Agent that takes time."""

    @wraps(method)
    def call(agent: Any, *arguments: Any, **options: Any) -> Wait[Any]:
        steps, caller = method(agent, *arguments, **options), sys._getframe(1)
        called = agent.slips.called
        if called and not _unbegun(called[-1][0]):
            called.pop()
        called.append((steps, method.__name__, caller.f_code, caller.f_lasti))
        return steps

    return cast(Method, call)
