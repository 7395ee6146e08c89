"""Opening a scenario together with its overrides and the user's own kinds."""

import sys
import traceback
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from simnet.io.files import read_bytes
from simnet.scenario.document import Document, ScenarioLike, split_key
from simnet.scenario.keys import digest
from simnet.scenario.own_code import SOURCE
from simnet.schema.errors import InputError, Key


def plugin_module(path: Path) -> str:
    return f"simnet_plugin_{digest(str(path.resolve()))}"


def load_plugins(paths: Sequence[str | Path]) -> None:
    """Run each file. Defining a class with a `kind` is all it takes to register it."""
    for path in map(Path, paths):
        source = read_bytes(path)
        module = ModuleType(plugin_module(path))
        module.__file__ = str(path.resolve())
        setattr(module, SOURCE, source)
        sys.modules[module.__name__] = module
        # Python's cache of what the file imports would miss an edit made in the same second.
        writes_no_cache, sys.dont_write_bytecode = sys.dont_write_bytecode, True
        try:
            exec(compile(source, module.__file__, "exec"), vars(module))
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [frame.lineno for frame in frames if frame.filename == module.__file__]
            line = lines[-1] if lines else getattr(error, "lineno", 1)
            raise InputError(f"{type(error).__name__}: {error}", place=f"{path}:{line}") from error
        finally:
            sys.dont_write_bytecode = writes_no_cache


def open_document(
    scenario: ScenarioLike,
    overrides: Mapping[str, Any] | None,
    plugins: Sequence[str | Path],
    axes: Sequence[tuple[str, Iterable[Any], str]] = (),
) -> Document:
    """Each of the `axes` is a key, its values, and the option that gave them."""
    load_plugins(plugins)
    document = Document.load(scenario)
    settings = [(dotted, value, "--set") for dotted, value in (overrides or {}).items()]
    refuse_repeats([*settings, *axes])
    # A section goes first, so that it does not undo a key inside it.
    for setting in sorted(settings, key=lambda setting: len(split_key(setting[0]))):
        document.set(*setting)
    for axis in axes:
        document.vary(*axis)
    return document


def axes_of(
    zeta: Iterable[Any] | None, stop: Iterable[Any] | None, vary: Mapping[str, Iterable[Any]] | None
) -> list[tuple[str, Any, str]]:
    named = [("protocol.period", zeta, "--zeta"), ("protocol.stop", stop, "--stop")]
    axes = [(key, values, option) for key, values, option in named if values is not None]
    return axes + [(key, values, "--vary") for key, values in (vary or {}).items()]


def refuse_repeats(given: Iterable[tuple[str, Any, str]]) -> None:
    options: dict[Key, str] = {}
    for dotted, _, option in given:
        if (key := split_key(dotted, option)) in options:
            raise given_twice(dotted, options[key], option)
        options[key] = option


def given_twice(key: str, first: str, second: str) -> InputError:
    also = "twice" if first == second else f"by {first} too"
    remedy = "Remove one." if "--set" in (first, second) else "Put all its values in one list."
    return InputError(f"is given {also}. {remedy}", key, place=second)
