"""Rare inputs on which a fast path could go wrong without a sign."""

import numpy as np
import pytest
from support import both_engines, small

import simnet
from simnet.estimation.norms import spectral_norm
from simnet.io.frame import Wanted
from simnet.io.table_files import read_frame
from simnet.protocols.diffusion_lms import DiffusionLms


@pytest.mark.parametrize("rows", [5, 30, 40])
def test_the_norm_of_a_matrix_whose_top_value_repeats(rows, either_way, monkeypatch):
    monkeypatch.setattr("simnet.estimation.norms._MANY", 0)
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(rows, rows)))[0]
    tops = [np.where(np.arange(rows) < times, 1, 0.5) for times in (2, rows - 2, rows - 1, rows)]
    matrices = np.stack([basis * top for top in tops for basis in (turn, np.eye(rows))], axis=-1)
    np.testing.assert_allclose(spectral_norm(matrices), 1, 1e-9)


@pytest.mark.parametrize("rows", [2, 3, 4])
@pytest.mark.parametrize("scale", [0, 1e-100, 1e100])
def test_the_norm_at_any_scale(rows, scale, either_way):
    matrix = np.random.default_rng(0).normal(size=(rows, rows))
    expected = scale * np.linalg.norm(matrix, 2)
    np.testing.assert_allclose(spectral_norm(scale * matrix[..., None]), expected, 1e-12)


@pytest.mark.parametrize("delimiter", ",;|\t")
def test_a_note_after_a_space_is_not_read_as_rows(delimiter, tmp_path, monkeypatch):
    monkeypatch.setattr("simnet.io.bulk.LONG_BYTES", 0)
    text = 'x,note\n1,a\n2, "a ""b""\n9,c"\n3,d\n'
    (path := tmp_path / "notes.csv").write_text(text.replace(",", delimiter))
    assert read_frame(path, Wanted({"x": frozenset()}, [])).numbers["x"].tolist() == [1, 2, 3]


def planned(seconds, called, engine, numbers=1):
    class Planned(simnet.Protocol):
        kind, plans_calls, random = "planned", True, True

        def run(self, agent):
            calls = agent.plan_calls(lambda rng, neighbours: (seconds, called), numbers)
            while (yield from calls.next_turns()):
                pass

    return simnet.run(small(protocol=Planned()), engine=engine, checks_plugins=False)


@both_engines
@pytest.mark.parametrize("times", [[], [0, 2]])
def test_a_plan_may_be_plain_lists(times, engine):
    results = planned(times, [1] * len(times), engine)
    assert results.summary.messages[0] == 2 * 4 * len(times)


@both_engines
@pytest.mark.parametrize(
    ("seconds", "called", "numbers"),
    [
        ([2, 1], [0, 0], 1),
        ([-1], [0], 1),
        ([np.nan], [0], 1),
        ([np.inf], [0], 1),
        ([1, 2], [0], 1),
        ([1], [2], 1),
        ([1], [-1], 1),
        ([1], [0.5], 1),
        ([1], [0], 0),
    ],
)
def test_a_faulty_plan_is_refused(seconds, called, numbers, engine):
    with pytest.raises(simnet.SimnetError, match="plan_calls"):
        planned(np.array(seconds), np.array(called), engine, numbers)


def test_the_networks_total_is_never_given_as_an_agents_sums():
    class Peeking(DiffusionLms):
        kind = "peeking"

        def run(self, agent):
            agent.publish((yield from agent.observe_until(5)))

    with pytest.raises(simnet.SimnetError, match="reads_sums = True"):
        simnet.run(small(protocol=Peeking()), engine="batched", checks_plugins=False)
