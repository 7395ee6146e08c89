"""A discrete-event simulator for distributed estimation: error against communication."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from simnet.agent.agent import Agent as Agent
    from simnet.agent.agent import Process as Process
    from simnet.agent.agent import SingleAgent as SingleAgent
    from simnet.agent.codecs import Codec as Codec
    from simnet.agent.protocol import Protocol as Protocol
    from simnet.agent.protocol import Scheduled as Scheduled
    from simnet.data.source import Data as Data
    from simnet.data.source import Samples as Samples
    from simnet.data.source import Source as Source
    from simnet.estimation.bounds import Spread as Spread
    from simnet.estimation.bounds import error_bound as error_bound
    from simnet.estimation.sums import Sums as Sums
    from simnet.network.topology import Graph as Graph
    from simnet.network.topology import Topology as Topology
    from simnet.report.results import Results as Results
    from simnet.scenario.json_schema import json_schema as json_schema
    from simnet.schema.assumptions import Assume as Assume
    from simnet.schema.errors import InputError as InputError
    from simnet.schema.errors import SimnetError as SimnetError
    from simnet.study.api import bounds as bounds
    from simnet.study.api import load as load
    from simnet.study.api import plot as plot
    from simnet.study.api import run as run
    from simnet.study.api import sweep as sweep
    from simnet.study.check import check as check
    from simnet.study.examples import example as example
    from simnet.study.examples import examples as examples
    from simnet.study.execute import CellsFailed as CellsFailed
    from simnet.study.plan import Plan as Plan
    from simnet.study.plan import plan as plan

# Loaded on first use, so that `simnet --help` need not wait for NumPy.
_HOMES = {
    "data.source": ["Data", "Samples", "Source"],
    "schema.assumptions": ["Assume"],
    "estimation.bounds": ["Spread", "error_bound"],
    "estimation.sums": ["Sums"],
    "agent.codecs": ["Codec"],
    "network.topology": ["Graph", "Topology"],
    "agent.agent": ["Agent", "Process", "SingleAgent"],
    "agent.protocol": ["Protocol", "Scheduled"],
    "report.results": ["Results"],
    "scenario.json_schema": ["json_schema"],
    "schema.errors": ["InputError", "SimnetError"],
    "study.api": ["bounds", "load", "plot", "run", "sweep"],
    "study.check": ["check"],
    "study.examples": ["example", "examples"],
    "study.execute": ["CellsFailed"],
    "study.plan": ["Plan", "plan"],
}
__all__ = [name for names in _HOMES.values() for name in names]


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"simnet.{home}"), name)
    raise AttributeError(f"module 'simnet' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
