"""Sending the user's code to workers by value, so that they never import it from a file."""

import io
import pickle
import sys
from collections.abc import Callable
from functools import cache, cached_property, lru_cache
from types import ModuleType
from typing import Any

import cloudpickle

from simnet.scenario.own_code import OwnCode

_CACHED_FUNCTION = type(cache(len))


def pack(contents: Any, code: OwnCode) -> bytes:
    unregistered = code.homes - cloudpickle.list_registry_pickle_by_value()
    homes = [sys.modules[name] for name in unregistered if name in sys.modules]
    for home in homes:
        cloudpickle.register_pickle_by_value(home)
    try:
        _Pickler(file := io.BytesIO(), code).dump((code.modules, contents))
    finally:
        for home in homes:
            cloudpickle.unregister_pickle_by_value(home)
    return file.getvalue()


def unpack(packed: bytes) -> Any:
    modules, contents = pickle.loads(packed)
    sys.modules.update(modules)  # For imports inside functions.
    return contents


def _module(name: str) -> ModuleType:
    return ModuleType(name)


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return lru_cache(**parameters)(function)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Adds what cloudpickle cannot send by value: modules that import each other, and caches."""

    def __init__(self, file: io.BytesIO, code: OwnCode) -> None:
        super().__init__(file)
        self._code = code

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, ModuleType) and self._code.owns(value.__name__):
            local = ("__builtins__", "__loader__", "__spec__")
            members = {name: member for name, member in vars(value).items() if name not in local}
            return _module, (value.__name__,), members
        if isinstance(value, _CACHED_FUNCTION) and self._code.owns(value.__module__):
            return _cached, (value.__wrapped__, value.cache_parameters())
        if type(value) is cached_property:
            return cached_property, (value.func,), {"attrname": value.attrname}
        return super().reducer_override(value)
