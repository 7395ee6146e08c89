"""The built-in protocols run unchanged on a transport that is neither engine."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import socket_transport
from support import both_engines, cell_of, estimates_of, small

import simnet
from simnet.agent.experiment import Experiment

REPLICATES = 3
#: Degrees differ, and the tree has relays with several children.
GRAPH = {"kind": "grid", "rows": 3, "columns": 3}
LINEAR = {"kind": "linear", "theta": [[1.0, -2.0], [0.5, 3.0]]}
LOGISTIC = {"kind": "logistic", "theta": [0.5, 0.5, -0.5], "features": "uniform"}
COARSE = {"kind": "significant", "bits": 6}
CASES = {
    "consensus": (LINEAR, {"period": 20, "rounds": 3}),
    "consensus-rounded": (LINEAR, {"period": 20, "rounds": 3, "codec": COARSE}),
    "tree": (LINEAR, {"period": 20}),
    "tree-rounded": (LINEAR, {"period": 20, "codec": COARSE}),
    "tree-triggered": (LINEAR, {"period": 2, "trigger": 3}),
    "newton": (LOGISTIC, {"rounds": 2}),
    "newton-rounded": (LOGISTIC, {"rounds": 2, "bits": 6}),
}


@both_engines
@pytest.mark.parametrize("case", CASES)
def test_sockets_give_the_simulated_estimates(case, engine):
    data, keys = CASES[case]
    protocol = {"kind": case.partition("-")[0], **keys}
    scenario = small(steps=60, replicates=REPLICATES, graph=GRAPH, data=data, protocol=protocol)
    cell, simulated = cell_of(scenario), simnet.run(scenario, engine=engine)
    experiment = Experiment(cell.world, cell.network, cell.scenario.protocol, (60,), "agents")

    estimates = socket_transport.run_on_sockets(experiment, REPLICATES).transpose(3, 2, 0, 1)

    # The tables hold the estimates of the first replicate, and the errors of all.
    np.testing.assert_allclose(estimates[0].reshape(9, -1), estimates_of(simulated), rtol=1e-9)
    errors = np.linalg.norm(estimates - cell.world.source.theta, 2, axis=(2, 3))
    np.testing.assert_allclose(errors.mean(axis=1), simulated.replicates.error, rtol=1e-9)


def test_the_transport_is_short_and_needs_no_engine():
    path = Path(socket_transport.__file__)
    assert len(path.read_text(encoding="utf-8").splitlines()) < 100
    program = f"import runpy, sys; runpy.run_path({str(path)!r}); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "simnet.agent.agent" in loaded
    assert not {"simpy", "simnet.engine"} & {*loaded}
