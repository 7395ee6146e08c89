"""The contract that every protocol keeps, as checks that you can run on your own.

    from simnet.testing import check_protocol

    def test_mine():
        check_protocol(Mine(period=10))
        check_protocol(Mine(period=10), medium="csma", lies="flip")

The keywords `medium`, `changes` and `lies` put it beside that part, which may be your own too.
`CHECKS` lists the checks, for pytest's parametrize. Each raises AssertionError with the reason, or
unittest.SkipTest if it does not apply, which pytest shows as a skip.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any
from unittest import SkipTest

import numpy as np

from simnet.agent.protocol import Protocol, Scheduled
from simnet.report.results import Results
from simnet.scenario.cells import expand
from simnet.scenario.document import Document
from simnet.schema.errors import InputError
from simnet.study import api

ProtocolLike = Protocol | Mapping[str, Any]

# The checks here are more thorough than a study's own, and say which part of the contract broke.
run, sweep = (partial(twin, checks_plugins=False) for twin in (api.run, api.sweep))

_STEPS = 60
_EDGES = [(0, 1), (1, 2), (2, 3), (3, 0), (3, 4)]
_STEADY = {"link": {"latency": "20 ms", "bandwidth": "50 kbit/s", "header_bytes": 3}}
_JITTERY = {"link": {"latency": "20 ms", "jitter": "30 ms"}}
_UNRELIABLE: dict[str, Any] = {
    "link": {"jitter": "5 ms", "loss": 0.1, "retries": 1},
    "faults": [{"agent": 1, "from": 20, "until": 40}],
}


@dataclass(frozen=True)
class _Case:
    """A protocol, and the parts beside it."""

    protocol: ProtocolLike
    medium: Any = None
    changes: Any = None
    lies: Any = None

    def scenario(self, mean: Any = 0, **sections: Any) -> dict[str, Any]:
        return self._scenario({"mean": mean, "drift": self._drift}, sections)

    def _scenario(self, data: dict[str, Any], sections: dict[str, Any]) -> dict[str, Any]:
        shared = {"medium": self.medium, "bandwidth": "250 kbit/s"} if self.medium else {}
        liar = [{"agent": 2, "lies": self.lies}] if self.lies else []
        return {
            "steps": _STEPS,
            "replicates": 3,
            "record_every": 10,
            "graph": {"kind": "edges", "edges": _EDGES, "changes": self.changes},
            "data": {"kind": "linear", "theta": [[1.0, -2.0]], **data},
            "protocol": self.protocol,
            **sections,
            "link": shared | sections.get("link", {}),
            "faults": [*sections.get("faults", []), *liar],
        }

    @cached_property
    def _drift(self) -> float:
        """Θ is still, unless the protocol refuses that, as a Kalman filter does."""
        try:
            _protocol_of(self._scenario({}, {}))
        except InputError:
            return 0.001
        return 0

    @cached_property
    def built(self) -> Protocol:
        """A case that is refused on any network is an error."""
        return _protocol_of(self.scenario())

    def skip_if_refused(self, scenario: dict[str, Any]) -> None:
        """A protocol may refuse an unreliable network, by `needs_reliable_links` or in `check`."""
        assert self.built
        try:
            _protocol_of(scenario)
        except InputError as error:
            if error.key[:1] not in (("protocol",), ("link",)):
                raise
            raise SkipTest(f"it refuses this network: {error}") from None

    @property
    def uneven(self) -> dict[str, Any]:
        """With jitter, unless that would lose messages and so be refused, as in windows."""
        try:
            self.skip_if_refused(self.scenario(**_JITTERY))
        except SkipTest:
            return {}
        return _JITTERY

    def skip_if_lied_to(self) -> None:
        if self.lies:
            raise SkipTest("no accuracy is promised beside a liar")


def _protocol_of(scenario: dict[str, Any]) -> Protocol:
    return expand(Document.load(scenario), sweep=False)[0].scenario.protocol


def _require(condition: Any, reason: str) -> None:
    if not condition:
        raise AssertionError(reason)


def _require_same(first: Results, second: Results, reason: str, tolerance: float = 1e-5) -> None:
    """Compares the second's only cell with the first's first."""
    for table in ("summary", "curves", "estimates"):
        rows = first.tables[table]["cell"] == 0
        for name, column in second.tables[table].items():
            if column.dtype.kind == "f":
                same = np.allclose(
                    first.tables[table][name][rows], column, tolerance, tolerance / 100, True
                )
                _require(same, f"{reason}: {name} differs in the {table}")


def _compare_engines(case: _Case, network: dict[str, Any]) -> None:
    if case.built.branches:
        raise SkipTest("it branches, so it runs on one engine only")
    runs = [run(case.scenario(**network), engine=each) for each in ("agents", "batched")]
    _require_same(runs[0], runs[1], f"the engines disagree on {network}")


def talks_and_pays_for_all(protocol: ProtocolLike, **parts: Any) -> None:
    case = _Case(protocol, **parts)
    results = run(case.scenario(replicates=1, **_STEADY), engine="agents", trace=True)
    trace, summary = results.tables["trace"], results.tables["summary"]
    _require(len(trace["bytes"]), "it sent nothing")
    _require(case.medium or not summary["dropped"][0], "a message was dropped on sound links")
    _require(trace["bytes"].sum() == summary["bytes"][0], "the ledger and the trace differ")
    _require(
        summary["delivered"][0] + summary["dropped"][0] == len(trace["bytes"]),
        "a message went missing",
    )


def publishes_an_estimate(protocol: ProtocolLike, **parts: Any) -> None:
    """Until an agent publishes, it is scored as if it had not talked."""
    case = _Case(protocol, **parts)
    summary = run(case.scenario()).tables["summary"]
    alone = np.allclose(summary["error"], summary["local_error"], rtol=1e-9, atol=0)
    _require(not alone, "it publishes nothing but the local estimate")


def reads_only_what_it_was_sent(protocol: ProtocolLike, **parts: Any) -> None:
    """With nothing delivered in time, an agent's curve must not depend on the others' data."""
    case = _Case(protocol, **parts)
    unheard = {"link": {"loss": 1}}
    case.skip_if_refused(case.scenario(**unheard))
    for engine in ("agents", "auto" if case.built.branches else "batched"):
        for agent in (0, 3, 4):
            estimates = []
            for others in (0, 5):
                means = [[0, 0] if i == agent else [others, -others] for i in range(5)]
                table = run(case.scenario(means, replicates=1, **unheard), engine=engine).tables[
                    "estimates"
                ]
                estimates.append(table["value"][table["agent"] == str(agent)])
            _require(
                np.allclose(*estimates),
                f"on {engine}, agent {agent} used data that never reached it",
            )


def repeats_itself_on_the_same_seed(protocol: ProtocolLike, **parts: Any) -> None:
    case = _Case(protocol, **parts)
    scenario = case.scenario(**case.uneven)
    _require_same(run(scenario), run(scenario), "two runs with one seed differ", tolerance=0)


def agrees_on_both_engines(protocol: ProtocolLike, **parts: Any) -> None:
    case = _Case(protocol, **parts)
    for network in (_STEADY, case.uneven):
        _compare_engines(case, network)


def agrees_on_both_engines_under_loss(protocol: ProtocolLike, **parts: Any) -> None:
    case = _Case(protocol, **parts)
    case.skip_if_refused(case.scenario(**_UNRELIABLE))
    _compare_engines(case, _UNRELIABLE)


def stop_is_a_prefix_if_declared(protocol: ProtocolLike, **parts: Any) -> None:
    case = _Case(protocol, **parts)
    if not case.built.stop_is_prefix():
        raise SkipTest("it does not declare stop_is_prefix")
    _require(isinstance(case.built, Scheduled), "only a Scheduled protocol has a stop")
    scenario = case.scenario(**_STEADY)
    both, alone = sweep(scenario, stop=[_STEPS // 2, _STEPS]), sweep(scenario, stop=[_STEPS // 2])
    _require_same(both, alone, "a smaller stop is not the beginning of a larger one")


def error_falls_with_data(protocol: ProtocolLike, **parts: Any) -> None:
    case = _Case(protocol, **parts)
    case.skip_if_lied_to()
    short, long = (run(case.scenario(steps=steps, replicates=10)) for steps in (_STEPS, 9 * _STEPS))
    before, after = (each.tables["summary"]["error"][0] for each in (short, long))
    _require(
        after < 0.7 * before,
        f"with nine times the data, the error went from {before:.3g} to {after:.3g}",
    )


def survives_loss(protocol: ProtocolLike, **parts: Any) -> None:
    """What does not arrive reads as zero, and must not be taken for an estimate."""
    case = _Case(protocol, **parts)
    case.skip_if_lied_to()
    scenario = case.scenario(steps=4 * _STEPS, replicates=10, link={"loss": 0.1})
    case.skip_if_refused(scenario)
    summary = run(scenario).tables["summary"]
    error, alone = summary["error"][0], summary["local_error"][0]
    _require(
        error < 2 * alone, f"at 10% loss the error is {error:.3g}, and alone it is {alone:.3g}"
    )


CHECKS: tuple[Callable[..., None], ...] = (
    talks_and_pays_for_all,
    publishes_an_estimate,
    reads_only_what_it_was_sent,
    repeats_itself_on_the_same_seed,
    agrees_on_both_engines,
    agrees_on_both_engines_under_loss,
    stop_is_a_prefix_if_declared,
    error_falls_with_data,
    survives_loss,
)


def check_protocol(protocol: ProtocolLike, **parts: Any) -> None:
    """Run all CHECKS that apply. Give a protocol with no `stop` that talks within 30 steps."""
    for check in CHECKS:
        with suppress(SkipTest):
            check(protocol, **parts)
