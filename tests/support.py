"""Scenarios and shortcuts that many tests use."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import simnet
from simnet.scenario.cells import expand
from simnet.scenario.document import Document

ROOT = Path(__file__).parent.parent
SCENARIOS = ROOT / "scenarios"
RING6 = SCENARIOS / "ring6.yaml"
DATA = ROOT.parent / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the real data sets are not here")
both_engines = pytest.mark.parametrize("engine", ["agents", "batched"])

MOLENE = {
    "kind": "table",
    "path": DATA / "molene" / "molene_hourly.csv",
    "agent": "station",
    "features": ["td", "u", "ff"],
    "response": "t",
}


def small(**sections):
    return {
        "steps": 20,
        "replicates": 2,
        "graph": {"kind": "ring", "agents": 4},
        "data": {"kind": "linear", "theta": [[1.0, -2.0]]},
        "protocol": {"kind": "consensus", "period": 5, "rounds": 2},
        **sections,
    }


def cell_of(scenario):
    return expand(Document.load(scenario), sweep=False)[0]


def final(scenario, **options):
    return simnet.run(scenario, **options).summary.iloc[0]


def samples_of(scenario, replicates=range(1)):
    cell = cell_of(scenario)
    stream = cell.world.open(replicates)
    return stream.samples(range(1, cell.world.steps + 1), slice(None), slice(None))


def estimates_of(results):
    """(agents, outputs × features) in the first cell."""
    table = results.estimates[results.estimates.cell == 0]
    return table.value.to_numpy().reshape(table.agent.nunique(), -1)


def refusal(scenario, **options):
    with pytest.raises(simnet.InputError) as caught:
        simnet.check(scenario, **options)
    return str(caught.value)


def assert_same_results(first, second, rtol=1e-7):
    assert first.tables.keys() == second.tables.keys()
    for name in first.tables:
        pd.testing.assert_frame_equal(
            getattr(first, name),
            getattr(second, name),
            rtol=rtol,
            atol=rtol / 100,
            check_dtype=False,
        )


def command(*arguments, **options):
    return subprocess.run(
        [sys.executable, "-m", "simnet", *map(str, arguments)],
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        **options,
    )


def write_table(path, columns):
    pd.DataFrame(columns).to_csv(path, index=False)
    return Path(path)


def dense_weights(cell):
    return np.asarray(cell.network.weights.matrix(dense=True))
