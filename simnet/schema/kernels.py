"""Inner loops that are compiled by numba for a long job, and run by NumPy for a short one.

numba takes most of a second to start, so a short job never imports it. A kernel is still written
once, in one of two ways. Either it names the library call that does its work for a short job. Or
its innermost loops run over `lanes` of the batch, which NumPy takes as a single slice:

    for b in lanes(first, stop):
        total[i, b] += x[i, b] * y[i, b]

Such code must not branch on a lane's value, but use `choose`. Each parameter's annotation gives its
compiled type, and arrays must be contiguous.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, cached_property, update_wrapper
from typing import Annotated, Any, Generic, ParamSpec, TypeVar, get_type_hints

import numpy as np

from simnet.schema.base import Array

P = ParamSpec("P")
T = TypeVar("T")

#: Arrays by type, axes, and whether they are only read.
In1 = Annotated[Array, "float64", 1, True]
In2 = Annotated[Array, "float64", 2, True]
In3 = Annotated[Array, "float64", 3, True]
Out1 = Annotated[Array, "float64", 1, False]
Out2 = Annotated[Array, "float64", 2, False]
Out3 = Annotated[Array, "float64", 3, False]
Out4 = Annotated[Array, "float64", 4, False]
Indices = Annotated[Array, "int64", 1, True]
Flags = Annotated[Array, "boolean", 1, False]

_compiles: ContextVar[bool] = ContextVar("compiles", default=False)
_KERNELS: list["Kernel[..., Any]"] = []
#: Division by zero gives infinity, as in NumPy. Nothing may be reordered or fused.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "nogil": True}
_unregistered: list[Callable[..., Any]] = []


def compiles() -> bool:
    return _compiles.get()


@contextmanager
def compiling(wanted: bool = True) -> Iterator[None]:
    token = _compiles.set(wanted)
    try:
        yield
    finally:
        _compiles.reset(token)


def lanes(first: int, stop: int) -> Iterable[Any]:
    return (slice(first, stop),)


def widest(count: int) -> int:
    """How many lanes to work on at once. Compiled, it is about 256: NumPy prefers more."""
    return math.ceil(count / (1 + count // 3000)) or 1


def tiles(count: int) -> Iterable[tuple[int, int]]:
    """The first lane and the length of each such part of a batch."""
    return [(first, min(widest(count), count - first)) for first in range(0, count, widest(count))]


def beside(lane: Any, first: int) -> Any:
    """The place in the whole batch of a lane of the tile that begins at `first`."""
    return slice(lane.start + first, lane.stop + first)


def choose(condition: Any, if_so: Any, if_not: Any) -> Any:
    return np.where(condition, if_so, if_not)


def summed(terms: Any) -> Any:
    """For a sum over the lanes of the axis before the batch, which NumPy has all at once."""
    return terms.sum(axis=-2)


def across(value: Any) -> Any:
    """The same value for all lanes of the axis before the batch."""
    return value[..., None, :]


def inlined(function: Callable[P, T]) -> Callable[P, T]:
    """Lets kernels call this function. It must be in their own file, by which numba dates them."""
    _unregistered.append(function)
    return function


class Kernel(Generic[P, T]):
    def __init__(self, loops: Callable[P, T], plain: Callable[P, T] | None = None) -> None:
        self._loops, self._plain = loops, plain or loops
        update_wrapper(self, loops)
        _KERNELS.append(self)

    def __call__(self, *arguments: P.args, **keywords: P.kwargs) -> T:
        return (self.compiled if _compiles.get() else self._plain)(*arguments, **keywords)

    @cached_property
    def compiled(self) -> Callable[P, T]:
        numba, hints = _numba(), get_type_hints(self._loops, include_extras=True)
        while _unregistered:
            numba.extending.register_jitable(forceinline=True, **_OPTIONS)(_unregistered.pop())
        signature = tuple(_type(numba, hint) for name, hint in hints.items() if name != "return")
        function = numba.njit(**_OPTIONS)(self._loops)
        with suppress(RuntimeError):  # No folder can be written, so each process compiles.
            function.enable_caching()
        function.compile(signature)
        function.disable_compile()
        return function


def kernel(loops: Callable[P, T]) -> Kernel[P, T]:
    return Kernel(loops)


def kernel_for(plain: Callable[P, T]) -> Callable[[Callable[P, T]], Kernel[P, T]]:
    """A kernel whose work, in a short job, this library call does."""
    return lambda loops: Kernel(loops, plain)


def load_all(say: Callable[[str], None]) -> None:
    """From numba's cache, or else into it, so that no worker has to compile."""
    events = _numba().core.event
    note = cache(lambda: say("Compiling simnet's inner loops. This is done once."))

    class Announcer(events.Listener):  # type: ignore[name-defined, misc]
        def on_start(self, event: Any) -> None:
            if any(event.data["dispatcher"].py_func is each._loops for each in _KERNELS):
                note()

        def on_end(self, event: Any) -> None:
            pass

    with events.install_listener("numba:compile", Announcer()):
        for each in _KERNELS:
            each.compiled  # noqa: B018


def _type(numba: Any, hint: Any) -> Any:
    if hint in (int, float, bool):
        return numba.typeof(hint())
    element, axes, readonly = hint.__metadata__
    return numba.types.Array(getattr(numba.types, element), axes, "C", readonly=readonly)


@cache
def _numba() -> Any:
    """With the compiled meaning of the functions above.

    An unsigned index cannot count from the end, and without that test loops are vectorised.
    """
    import numba
    import numba.core.event
    import numba.extending

    def compiled_lanes(first: int, stop: int) -> Iterable[Any]:
        return range(np.uint64(first), np.uint64(stop))

    def compiled_widest(count: int) -> int:
        return 8 * math.ceil(count / (8 * (1 + count // 320))) or 1

    def compiled_beside(lane: Any, first: int) -> Any:
        return lane + np.uint64(first)

    def compiled_choose(condition: Any, if_so: Any, if_not: Any) -> Any:
        return if_so if condition else if_not

    def itself(value: Any) -> Any:
        return value

    for plain, compiled in [
        (summed, itself),
        (across, itself),
        (lanes, compiled_lanes),
        (tiles, tiles),
        (widest, compiled_widest),
        (beside, compiled_beside),
        (choose, compiled_choose),
    ]:
        overload = numba.extending.overload(plain, {"forceinline": True}, strict=False)
        overload(lambda *types, compiled=compiled: compiled)
    return numba
