"""Compiled kernels give what NumPy and LAPACK give, and only long jobs load them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import RING6, assert_same_results, cell_of, command, small

import simnet
from simnet.data.normals import Normals
from simnet.engine.run import start
from simnet.estimation.norms import spectral_norm
from simnet.estimation.packing import sum_products, through_beta
from simnet.estimation.solve import least_squares
from simnet.scenario.cells import expand
from simnet.scenario.document import Document
from simnet.schema import kernels
from simnet.schema.randomness import Purpose, generator
from simnet.study import tasks


@pytest.mark.parametrize("replicates", [1, 7, 130])
def test_normal_numbers_are_numpys_bit_for_bit(replicates, either_way):
    def generators():
        return [generator(3, Purpose.SAMPLES, r) for r in range(replicates)]

    normals, count = Normals(generators()), 600_000 // replicates
    drawn = np.vstack([normals.fill(np.empty((n, replicates))) for n in (1, 0, count - 1)])
    expected = np.transpose([each.standard_normal(count) for each in generators()])
    assert np.sum(np.abs(expected) > 3.66) > 50  # The tail has a method of its own.
    np.testing.assert_array_equal(drawn, expected)


SHAPES = [(1, 1), (1, 4), (2, 2), (3, 3), (5, 3), (8, 8), (7, 19), (20, 20), (2, 45), (42, 42)]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("count", [3, 41, 1100])
def test_sums_and_solves_are_those_of_lapack(shape, count, either_way):
    (outputs, features), rng = shape, np.random.default_rng(count)
    count = min(count, 20_000 // features**2 + 3)
    samples = rng.normal(size=(2 * features + 7, features + outputs, count))
    packed = sum_products(samples[6:], features, sum_products(samples[:6], features))
    x, y = np.split(samples.transpose(2, 0, 1), [features], axis=2)
    expected = np.linalg.pinv(x) @ y
    np.testing.assert_allclose(least_squares(packed, *shape), expected.T, atol=1e-10)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_spectral_norms_are_those_of_lapack(shape, either_way):
    rng, rank = np.random.default_rng(0), min(shape)
    left, _, right = np.linalg.svd(rng.normal(size=(900, *shape)), full_matrices=False)
    values = rng.random((900, 1, rank))
    values[:100], values[100:200, :, 1:], values[200:210] = 1, 0, 0
    values[300:500, :, :2] = 2 + 10.0 ** rng.integers(-16, 0, (200, 1, 1)) * np.arange(2)[:rank]
    matrices = (left * values) @ right * 10.0 ** rng.integers(-60, 60, (900, 1, 1))
    matrices[500:520] = np.eye(*shape) * rng.integers(0, 3, (20, 1, shape[1]))
    rtol = 1e-7 if rank == 3 else 1e-10  # The cubic's formula loses digits at a double root.
    expected = np.linalg.norm(matrices, 2, axis=(1, 2))
    np.testing.assert_allclose(spectral_norm(matrices.transpose(1, 2, 0)), expected, rtol=rtol)
    matrices[0, 0, 0], matrices[1, 0, 0] = np.nan, np.inf
    with np.errstate(invalid="ignore"):
        assert np.isfinite(spectral_norm(matrices.transpose(1, 2, 0))).tolist()[:3] == [0, 0, 1]


DATA = [
    {"kind": "linear", "theta": {"shape": [4, 5]}, "sigma_x": 2, "sigma_noise": 0.5, "mean": 1},
    {"kind": "linear", "theta": [1, -2], "drift": 0.01, "rows": [70, 0, 33, 70]},
    {"kind": "linear", "theta": [[1, 2], [3, 4]], "sigma_noise": 3},
]
PROTOCOLS = [
    {"kind": "consensus", "rounds": 2},
    {"kind": "tree", "forgetting": 0.9},
    {"kind": "residual"},
    {"kind": "diffusion_rls"},
    {"kind": "diffusion_lms", "step_size": 0.01},
    {"kind": "innovations"},
]


@pytest.mark.parametrize("data", DATA, ids=str)
def test_a_long_job_gives_what_a_short_one_would(data, monkeypatch):
    sweep = {"protocol": [each | {"period": 9} for each in PROTOCOLS]}
    scenario = small(steps=70, replicates=90, record_every=10, data=data, sweep=sweep)
    results = []
    for limit in (np.inf, -1):
        monkeypatch.setattr(tasks, "WORTH_COMPILING_SECONDS", limit)
        results.append(simnet.sweep(scenario, jobs=1, plots=False))
    assert_same_results(*results)


def test_lms_keeps_only_the_total_of_the_sums_and_has_the_same_baselines():
    data = {"kind": "linear", "theta": {"shape": [1, 12]}, "rows": [60, 60, 5, 0]}
    scenario = small(steps=60, data=data, protocol={"kind": "diffusion_lms", "period": 5})
    cells = [cell_of(scenario), cell_of(scenario | {"protocol": "tree"})]
    lms, tree = (tasks.CellGroup.of([cell], "batched", False).experiment for cell in cells)
    assert start([lms], range(2))[0].stream.sums(60).packed.shape[1] == 1
    assert tasks.chunk_size(lms, 10**6) > tasks.chunk_size(tree, 10**6)
    alone = simnet.run(scenario)
    beside_sums = simnet.sweep(scenario, vary={"protocol.kind": ["diffusion_lms", "tree"]})
    for name in ("local_error", "no_local_fit", "pooled_average_error", "distance_to_pooled"):
        assert alone.summary[name][0] == pytest.approx(beside_sums.summary[name][0], rel=1e-9)
    assert alone.summary.no_local_fit[0] == pytest.approx(1 / 3)


def test_a_short_job_never_imports_numba():
    program = f"import simnet, sys; simnet.run({str(RING6)!r}); sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_the_first_long_job_says_that_it_compiles_and_serves_its_workers():
    Path("long.yaml").write_text(json.dumps(small(steps=3000, replicates=3000)))
    cold = os.environ | {"NUMBA_CACHE_DIR": str(Path("cache").resolve())}
    runs = [
        command("run", "long.yaml", "--no-plots", "--out", jobs, "--jobs", jobs, env=cold)
        for jobs in (2, 1)
    ]
    assert [each.stderr.count("Compiling") for each in runs] == [1, 0]
    assert Path("2/summary.csv").read_bytes() == Path("1/summary.csv").read_bytes()


def test_kernels_run_where_no_cache_can_be_written(monkeypatch):
    def refuse(*arguments):
        raise PermissionError

    monkeypatch.setattr("numba.core.caching._CacheLocator.ensure_cache_path", refuse)
    monkeypatch.setattr(kernels, "_KERNELS", [])

    @kernels.kernel
    def double(values: kernels.Out1) -> None:
        for b in kernels.lanes(0, len(values)):
            values[b] *= 2

    double.compiled(values := np.ones(3))
    assert values.tolist() == [2, 2, 2]


@pytest.mark.parametrize("shape", [(1, 1), (1, 4), (3, 2)])
def test_a_form_through_packed_beta(shape, either_way):
    gaps, alpha = np.random.default_rng(0).standard_normal((2, *shape, 5, 300))
    beta = np.einsum("li...,lj...->ij...", alpha, alpha)
    forms = through_beta(gaps, simnet.Sums.of(alpha, beta).packed)
    np.testing.assert_allclose(forms, np.einsum("li...,ij...,lj...->...", gaps, beta, gaps))


def test_a_stop_that_is_added_later_is_compiled_as_the_others_were(monkeypatch):
    monkeypatch.setattr(tasks, "WORTH_COMPILING_SECONDS", -1)
    cells = expand(Document.load(small(sweep={"protocol.stop": [5, 10]})), sweep=True)
    groups = tasks.make_groups(cells, "batched", trace=False)
    (task,) = tasks.make_tasks(groups, {cells[0]: [range(2)], cells[1]: []})
    assert task.groups[0].experiment.compiled
