"""The user's own code as this process holds it, which need not be what its files say by now.

So it is read from memory: a class, and every function, value and module that it refers to.
"""

import copyreg
import dis
import hashlib
import sys
import sysconfig
import uuid
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

from pydantic import BaseModel

CACHED_FUNCTION = type(cache(len))
#: The global in which a plug-in file's module holds the text that it was run from.
SOURCE = "__simnet_source__"
_FINDS_CODE_BY_NAME = {
    *("import_module", "__import__", "spec_from_file_location", "run_path", "getmodule"),
    *("globals", "__globals__", "f_globals", "eval", "exec", "modules"),
}
_ATTRIBUTE_STEPS = ("LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR")
_METHODS = (FunctionType, staticmethod, classmethod, property)


@cache
def is_installed(path: str) -> bool:
    among_packages = not {"site-packages", "dist-packages"}.isdisjoint(Path(path).parts)
    return among_packages or Path(path).is_relative_to(sysconfig.get_path("stdlib"))


def _file_of(module: str) -> str:
    held = getattr(sys.modules.get(module), "__dict__", {})
    return str(held.get("__file__") or next(iter(held.get("__path__", ())), ""))


def _is_compiled(module: str) -> bool:
    return _file_of(module).endswith(tuple(EXTENSION_SUFFIXES))


def _written_members(owner: type | ModuleType) -> dict[str, Any]:
    """Without the bookkeeping of Python and pydantic."""
    return {
        name: member
        for name, member in vars(owner).items()
        if isinstance(member, _METHODS) or not name.startswith(("__", "_abc_"))
    }


class OwnCode:
    """Digests the user's code, and notes what a worker needs in order to run the same."""

    def __init__(self) -> None:
        #: Packages that count as the user's though they are installed: those that define a kind.
        self.packages: set[str] = set()
        #: What was digested, and the modules that it refers to, with the members that it can reach.
        self.roots: list[Any] = []
        self.modules: dict[ModuleType, set[str]] = defaultdict(set)
        #: The names of the modules in which its functions and classes were defined.
        self.homes: set[str] = set()
        #: Every global and attribute that its functions name.
        self.names: set[str] = set()
        #: Why some of it could not be read.
        self.doubt: str | None = None

    def owns(self, module: str | None) -> bool:
        package = (module or "").partition(".")[0]
        if package == "simnet" or _is_compiled(module or ""):
            return False
        if package in self.packages:
            return True
        path = _file_of(package)
        return not (is_installed(path) if path else package in sys.stdlib_module_names)

    def digest(self, root: Any) -> str:
        """In case of doubt, one that will never recur."""
        self.roots.append(root)
        try:
            loaded = None
            while loaded != len(sys.modules):  # An import may add to a package already read.
                loaded, digest = len(sys.modules), hashlib.sha256()
                for word in self._words(root, {}):
                    digest.update(b"%d:%b" % (len(word), word))
        except Exception as error:
            self.doubt = str(error)
            return uuid.uuid4().hex
        return digest.hexdigest()

    def _words(self, value: Any, seen: dict[int, tuple[int, Any]]) -> Iterator[bytes]:
        """`seen` numbers the objects met, and keeps them alive so that no address is used twice.

        It goes by identity: code refers to itself, and one list used twice is not two equal lists.
        """
        if type(value) is bytes:
            yield from (b"bytes", value)
        elif type(value) in (type(None), bool, int, float, complex, str):
            yield ascii(value).encode()
        elif (address := id(value)) in seen:
            yield b"again %d" % seen[address][0]
        else:
            if type(value) not in (tuple, frozenset, CodeType):  # Python shares these at will.
                seen[address] = len(seen), value
            yield b"("
            for part in self._parts(value):
                yield from self._words(part, seen)
            yield b")"

    def _parts(self, value: Any) -> list[Any]:
        """All that decides how a value behaves."""
        kind = type(value)
        if kind in (list, tuple):
            return [kind.__name__, *value]
        if kind in (set, frozenset):  # Their own order differs from process to process.
            return [kind.__name__, *sorted(value, key=lambda item: [*self._words(item, {})])]
        if kind in (dict, MappingProxyType):
            return [kind.__name__, *value.items()]
        if isinstance(value, ModuleType):
            return self._of_module(value)
        if isinstance(value, type):
            return self._of_class(value)
        if isinstance(value, FunctionType):
            return self._of_function(value)
        if isinstance(value, CodeType):
            self.names.update(value.co_names)
            fields = "code consts names varnames argcount kwonlyargcount flags exceptiontable"
            return [getattr(value, f"co_{field}") for field in fields.split()]
        if isinstance(value, property | cached_property):
            return [kind, *(getattr(value, name, None) for name in ("fget", "fset", "func"))]
        if kind in (staticmethod, classmethod, CACHED_FUNCTION):
            return [kind, value.__wrapped__]
        if not self.owns(kind.__module__):
            # A library's own object, such as scipy.stats.norm, differs from process to process.
            for name, member in getattr(sys.modules.get(kind.__module__), "__dict__", {}).items():
                if member is value:
                    return [kind, name]
        reducer = copyreg.dispatch_table.get(kind)
        recipe = reducer(value) if reducer else value.__reduce_ex__(4)
        if isinstance(recipe, str):
            return [recipe, *self._of_library(getattr(value, "__module__", None) or "")]
        return [list(part) if isinstance(part, Iterator) else part for part in recipe]

    def _of_library(self, module: str) -> list[Any]:
        path = _file_of(module)
        if _is_compiled(module) and not is_installed(path):
            return [module, Path(path).read_bytes()]
        package = getattr(sys.modules.get(module.partition(".")[0]), "__dict__", {})
        return [module, str(package.get("__version__"))]

    def _of_module(self, module: ModuleType) -> list[Any]:
        if not self.owns(module.__name__):
            return self._of_library(module.__name__)
        self.modules[module].update(vars(module).keys() - {"__builtins__"})
        return [_written_members(module)]

    def _of_class(self, kind: type) -> list[Any]:
        if not self.owns(kind.__module__):
            return [kind.__qualname__, *self._of_library(kind.__module__)]
        self.homes.add(kind.__module__)
        fields = kind.model_fields if issubclass(kind, BaseModel) else {}
        defaults = [(name, field.default, field.default_factory) for name, field in fields.items()]
        source = getattr(sys.modules.get(kind.__module__), SOURCE, None)
        return [kind.__name__, kind.__bases__, _written_members(kind), defaults, source]

    def _of_function(self, function: FunctionType) -> list[Any]:
        namespace = function.__globals__
        # A decorator's wrapper has the name of one module and the namespace of another.
        homes = {home for home in (function.__module__, namespace.get("__name__")) if home}
        own = set(filter(self.owns, homes))
        if homes and not own and "<" not in function.__qualname__:
            return [function.__qualname__, *self._of_library(function.__module__)]
        self.homes |= own
        if function.__code__.co_qualname == "singledispatch.<locals>.wrapper":
            return [vars(function)["registry"]]  # Without its cache.
        reads_own_globals = self.owns(namespace.get("__name__"))
        return [
            function.__code__,
            function.__defaults__,
            function.__kwdefaults__,
            vars(function),
            [cell.cell_contents for cell in function.__closure__ or ()],
            *(self._used(function.__code__, namespace) if reads_own_globals else ()),
        ]

    def _used(self, code: CodeType, namespace: dict[str, Any]) -> Iterator[Any]:
        """The globals that the code reads, and the user's modules that it imports as it runs."""
        for name in sorted(_FINDS_CODE_BY_NAME.intersection(code.co_names)):
            raise ValueError(f"{code.co_name} uses `{name}`, which may find code by its name")
        steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        for number, step in enumerate(steps):
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval in namespace:
                yield self._narrowed(namespace[step.argval], steps[number + 1 :])
            elif step.opname == "IMPORT_NAME":
                level, names = steps[number - 2].argval, steps[number - 1].argval
                if level or self._would_own(step.argval.partition(".")[0]):
                    yield __import__(step.argval, namespace, None, names, level)
                    package = namespace["__package__"] if level else step.argval
                    yield sys.modules[package.partition(".")[0]]
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                yield from self._used(constant, namespace)

    def _narrowed(self, value: Any, steps: list[dis.Instruction]) -> Any:
        """`helper.shrink` uses one member of the user's module, whatever else that holds."""
        for step in steps:
            is_own = isinstance(value, ModuleType) and self.owns(value.__name__)
            if not (is_own and step.opname in _ATTRIBUTE_STEPS and step.argval in vars(value)):
                break
            self.modules[value].add(step.argval)
            value = vars(value)[step.argval]
        return value

    def _would_own(self, package: str) -> bool:
        """Without importing it, which for a library may be slow."""
        if package in sys.modules:
            return self.owns(package)
        spec = find_spec(package)
        path = spec and next(iter(spec.submodule_search_locations or ()), spec.origin)
        return bool(path and Path(path).exists() and not is_installed(path))
