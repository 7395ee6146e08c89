"""Opening a scenario together with its overrides and the user's own kinds."""

import sys
import traceback
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from simnet.scenario.document import Document, ScenarioLike
from simnet.schema.errors import InputError
from simnet.schema.files import read_bytes
from simnet.study.identity import digest


def load_plugins(paths: Sequence[str | Path]) -> None:
    """Run each file. Defining a class with a `kind` is all it takes to register it."""
    for path in map(Path, paths):
        source = read_bytes(path)
        module = ModuleType(f"simnet_plugin_{digest(str(path.resolve()))}")
        module.__file__ = str(path.resolve())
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
        import cloudpickle

        # Workers cannot import the file, and on a cluster may not even see it.
        cloudpickle.register_pickle_by_value(module)


def open_document(
    scenario: ScenarioLike, overrides: Mapping[str, Any] | None, plugins: Sequence[str | Path]
) -> Document:
    load_plugins(plugins)
    document = Document.load(scenario)
    for key, value in (overrides or {}).items():
        document.set(key, value, "--set")
    return document
