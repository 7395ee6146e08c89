"""A discrete-event simulator for distributed estimation: error against communication."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from simnet.report.results import Results as Results
    from simnet.schema.errors import InputError as InputError
    from simnet.schema.errors import SimnetError as SimnetError
    from simnet.study.api import load as load
    from simnet.study.api import plot as plot
    from simnet.study.api import run as run
    from simnet.study.api import sweep as sweep
    from simnet.study.check import check as check
    from simnet.study.examples import example as example
    from simnet.study.examples import examples as examples
    from simnet.study.execute import CellsFailed as CellsFailed

# Loaded on first use, so that `simnet --help` need not wait for NumPy.
_HOMES = {
    "report.results": ["Results"],
    "schema.errors": ["InputError", "SimnetError"],
    "study.api": ["load", "plot", "run", "sweep"],
    "study.check": ["check"],
    "study.examples": ["example", "examples"],
    "study.execute": ["CellsFailed"],
}
__all__ = [name for names in _HOMES.values() for name in names]


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"simnet.{home}"), name)
    raise AttributeError(f"module 'simnet' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
