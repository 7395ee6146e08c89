"""Sending tasks to workers. The user's code goes by value, so none imports it from a file."""

import dis
import io
import pickle
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

from simnet.scenario.own_code import CACHED_FUNCTION, OwnCode
from simnet.schema.errors import SimnetError
from simnet.study.identity import code_digest
from simnet.study.running import ONE_AT_A_TIME, Finished, run_experiments
from simnet.study.tasks import Task

PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
_STAY_HERE = "Mend the plug-in, or keep to one process with --jobs 1 and no --cluster."


@dataclass(frozen=True)
class Parcel:
    """As bytes, a task needs no plug-ins on its way, and fails only where we can say why."""

    content: bytes
    code: str
    #: The version whose bytecode it holds, if any. Another would crash on it.
    python: str | None

    @classmethod
    def of(cls, task: Task) -> "Parcel":
        try:
            experiments = [group.experiment for group in task.groups]
            content = pack((experiments, task.replicates), task.code)
        except Exception as error:
            problem = f"A task cannot be sent to a worker ({type(error).__name__}: {error})."
            raise SimnetError(f"{problem} {_STAY_HERE}") from error
        return cls(content, code_digest(), PYTHON if task.code.homes else None)

    def run(self, worker: str) -> Finished:
        """`worker` is what errors call this process."""
        if self.python not in (None, PYTHON):
            raise SimnetError(
                f"{worker} has Python {PYTHON}, and cannot run a plug-in from Python "
                f"{self.python}. Start it with Python {self.python}."
            )
        if self.code != code_digest():
            raise SimnetError(
                f"{worker} has another version of simnet or NumPy. Install the same ones."
            )
        with ONE_AT_A_TIME:
            try:
                experiments, replicates = unpack(self.content)
            except Exception as error:
                raise SimnetError(
                    f"{worker} cannot load its task ({type(error).__name__}: {error}). "
                    f"It needs the same libraries as this command. {_STAY_HERE}"
                ) from error
            return run_experiments(experiments, replicates)


def pack(contents: Any, code: OwnCode) -> bytes:
    unregistered = code.homes - cloudpickle.list_registry_pickle_by_value()
    homes = [sys.modules[name] for name in unregistered if name in sys.modules]
    whole = [module for module, members in code.modules.items() if "__spec__" in members]
    importable = {each.__name__: each for each in whole if sys.modules.get(each.__name__) is each}
    importable.pop("__main__", None)
    for home in homes:
        cloudpickle.register_pickle_by_value(home)
    try:
        _Pickler(file := io.BytesIO(), code).dump((importable, contents))
    finally:
        for home in homes:
            cloudpickle.unregister_pickle_by_value(home)
    return file.getvalue()


def unpack(packed: bytes) -> Any:
    modules, contents = pickle.loads(packed)
    sys.modules.update(modules)  # For imports inside functions.
    return contents


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return lru_cache(**parameters)(function)


@dataclass
class _Namespace:
    """Arrives as the very dictionary of a module that is sent."""

    module: ModuleType

    def __reduce__(self) -> tuple[Any, ...]:
        return vars, (self.module,)


def _assigns_to_closure(function: FunctionType) -> bool:
    code = function.__code__
    steps = dis.get_instructions(code) if code.co_freevars else ()
    return any(step.opname == "STORE_DEREF" and step.argval in code.co_freevars for step in steps)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Adds what cloudpickle cannot send by value: modules that import each other, and caches."""

    def __init__(self, file: io.BytesIO, code: OwnCode) -> None:
        super().__init__(file)
        self._code = code
        # cloudpickle would give a module's functions a copy of its globals, which it finds by id.
        self.globals_ref.update({id(vars(each)): _Namespace(each) for each in code.modules})

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, ModuleType) and self._code.owns(value.__name__):
            names = self._code.modules.get(value, ())
            members = {name: member for name, member in vars(value).items() if name in names}
            return ModuleType, (value.__name__,), members
        is_own = isinstance(value, FunctionType) and self._code.owns(value.__module__)
        if is_own and _assigns_to_closure(value):  # Each function would get its own variable.
            raise ValueError(f"{value.__name__} assigns to a nonlocal variable")
        if isinstance(value, CACHED_FUNCTION) and self._code.owns(value.__module__):
            return _cached, (value.__wrapped__, value.cache_parameters())
        if type(value) is cached_property:
            return cached_property, (value.func,), {"attrname": value.attrname}
        return super().reducer_override(value)
