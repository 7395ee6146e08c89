import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import DATA, estimates_of, needs_data, refusal, small, write_table

import simnet
from simnet.estimation.norms import spectral_norm
from simnet.estimation.packing import sum_products
from simnet.estimation.recursive import RecursiveFit
from simnet.estimation.sums import Sums

sizes, seeds = st.integers(1, 6), st.integers(0, 10_000)


def sums_of(x, y):
    return Sums(sum_products(np.concatenate([x, y], axis=1), x.shape[1]), y.shape[1], x.shape[1])


@given(sizes, sizes, st.integers(0, 10), st.sampled_from([1, 200]), seeds)
def test_solve_is_least_squares_and_of_least_norm_when_singular(outputs, n, steps, batch, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(steps + 1, n, batch)) * rng.uniform(0.2, 5, (n, 1))
    y = rng.normal(size=(steps + 1, outputs, batch))
    expected = (np.linalg.pinv(x.transpose(2, 0, 1)) @ y.transpose(2, 0, 1)).T
    solved = sums_of(x, y).solve()
    assert np.all(np.abs(solved - expected) <= 1e-5 * np.abs(expected).max(axis=(0, 1)))


@pytest.mark.parametrize("batch", [1, 200])
def test_the_units_of_features_do_not_matter(batch):
    x = np.random.default_rng(0).normal(size=(30, 3, batch))
    scale = np.array([1e-12, 1, 1e12])[:, None]
    solved = sums_of(x * scale, x.sum(axis=1, keepdims=True)).solve()
    np.testing.assert_allclose(solved[0] * scale, 1, rtol=1e-10)


@given(sizes, sizes, seeds)
def test_spectral_norm(rows, columns, seed):
    matrices = np.random.default_rng(seed).normal(size=(rows, columns, 4, 300))
    matrices[..., 0, 0] = 0
    matrices[..., 0, 1] = np.eye(rows, columns)
    np.testing.assert_allclose(
        spectral_norm(matrices), np.linalg.norm(matrices, 2, axis=(0, 1)), rtol=1e-8
    )


def test_sherman_morrison_does_not_drift_over_many_steps():
    rng, fit = np.random.default_rng(0), RecursiveFit()
    x = rng.normal(size=(200_000, 2, 1)) * [[1], [1e4]] + [[30], [0]]
    y = x.sum(axis=1, keepdims=True) + rng.normal(size=(len(x), 1, 1))
    packed = np.cumsum(
        [x[:, 0] ** 2, x[:, 0] * x[:, 1], x[:, 0] * y[:, 0], x[:, 1] ** 2, x[:, 1] * y[:, 0]],
        axis=1,
    )
    direct_solves = []

    def sums():
        direct_solves.append(step)
        return Sums(packed[:, step], 1, 2)

    for step in range(len(x)):
        estimate = fit.update(x[step], y[step], sums)
    assert len(direct_solves) < len(x) / 200
    assert direct_solves[-1] < step
    np.testing.assert_allclose(
        estimate.ravel(), np.linalg.lstsq(x[..., 0], y[:, 0, 0])[0], rtol=1e-9
    )


def test_local_errors_at_every_step_equal_the_direct_ones():
    scenario = small(steps=600, data={"kind": "linear", "theta": {"shape": [2, 8]}, "mean": 2})
    every, some = (simnet.run(scenario | {"record_every": k}).curves for k in (1, 3))
    np.testing.assert_allclose(every.local_error[2::3], some.local_error, rtol=1e-7)


def nist(name):
    lines = (DATA / "nist" / f"{name}.dat").read_text().splitlines()
    certified = {
        m[1]: float(m[2]) for line in lines[30:60] if (m := re.match(r"\s*B(\d+)\s+(\S+)", line))
    }
    y, *x = np.loadtxt(lines[60:]).T
    if len(x) == 1:
        x = [x[0] ** int(power) for power in certified if power != "0"]
    features = {f"x{i}": column for i, column in enumerate(x)}
    data = {"kind": "table", "path": write_table("nist.csv", {"y": y, **features}), "response": "y"}
    data |= {"features": list(features), "intercept": "0" in certified}
    return {"graph": {"kind": "complete", "agents": 3}, "data": data}, list(certified.values())


@needs_data
@pytest.mark.parametrize("protocol", [{"kind": "consensus", "rounds": 1}, {"kind": "tree"}])
@pytest.mark.parametrize(
    "name",
    ["Longley", "NoInt1", "NoInt2", "Norris", "Pontius", *(f"Wampler{i}" for i in range(1, 6))],
)
def test_five_digits_of_nists_certified_values(name, protocol):
    scenario, certified = nist(name)
    estimates = estimates_of(simnet.run(scenario | {"protocol": protocol}))
    np.testing.assert_allclose(estimates, [certified] * 3, rtol=1e-5)


@needs_data
def test_filip_is_refused_with_the_cause():
    assert "condition number" in refusal(nist("Filip")[0] | {"protocol": {"kind": "tree"}})
