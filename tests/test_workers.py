"""Tasks in other processes and threads: the same numbers, or an error that names the cause."""

import threading
from dataclasses import replace
from pathlib import Path

import distributed
import pytest
from support import assert_same_results, small
from threadpoolctl import threadpool_info, threadpool_limits

import simnet
from simnet.study import running
from simnet.study.shipping import PYTHON, Parcel

PLUGIN = """
import importlib, os, signal
import simnet

class Cargo:
    def __reduce__(self):
        return {reduced}

CARGO = Cargo()

class Laden(simnet.Scheduled):
    kind = "laden"
    rounds: int = 2

    def run(self, agent):
        assert CARGO
        own = yield from agent.observe_until(agent.steps)
        agent.publish((yield from agent.mix(own, self.rounds)))
"""


def sweep(reduced="Cargo, ()", protocol="laden", **options):
    Path("laden.py").write_text(PLUGIN.format(reduced=reduced))
    scenario = small(protocol=protocol)
    return simnet.sweep(scenario, plugins=["laden.py"], vary={"seed": [1, 2, 3, 4]}, **options)


@pytest.fixture
def cluster():
    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(
        n_workers=0, threads_per_worker=4, processes=False, **local
    ) as cluster:
        yield cluster


def test_a_plugin_gives_the_same_results_on_several_cores():
    assert_same_results(sweep(jobs=2), sweep(jobs=1), rtol=0)


@pytest.mark.parametrize(
    ("reduced", "cause"),
    [
        ("importlib.import_module, ('absent',)", "cannot load its task .*'absent'"),
        ("os._exit, (3,)", r"crashed \(EXIT\(3\)\)"),
        ("signal.raise_signal, (9,)", "lack of memory"),
    ],
    ids=["unpacking", "crash", "killed"],
)
def test_only_a_killed_worker_is_blamed_on_memory(reduced, cause):
    with pytest.raises(simnet.SimnetError, match=cause) as caught:
        sweep(reduced, jobs=2)
    assert ("memory" in str(caught.value)) == ("memory" in cause)


def test_a_cluster_without_workers_says_so_once_and_waits(cluster, monkeypatch, caplog):
    looks, nthreads = [], distributed.Client.nthreads

    def look(client):
        looks.append(nthreads(client))
        if len(looks) == 5:
            cluster.scale(1)
        return looks[-1]

    monkeypatch.setattr(distributed.Client, "nthreads", look)
    monkeypatch.setattr("simnet.study.cluster._LOOK_EVERY_SECONDS", 0.01)
    assert_same_results(sweep(cluster=cluster.scheduler_address), sweep(jobs=1), rtol=0)
    assert caplog.text.count(f"{cluster.scheduler_address} has no workers") == 1


def test_a_worker_with_threads_gives_the_same_results(cluster, caplog):
    cluster.scale(1)
    cluster.wait_for_workers(1)
    assert_same_results(sweep(cluster=cluster.scheduler_address), sweep(jobs=1), rtol=0)
    assert "--nthreads 1" in caplog.text


def test_threads_take_turns_at_tasks(monkeypatch):
    order, second_began = [], threading.Event()
    second = threading.Thread(target=running.run_experiments, args=([], range(2)))

    def outcomes(experiments, replicates, progress):
        order.append(len(replicates))
        if len(replicates) == 1:
            second.start()
            second_began.wait(0.3)
        second_began.set()
        order.append(len(replicates))
        return []

    monkeypatch.setattr(running, "_outcomes", outcomes)
    running.run_experiments([], range(1))
    second.join()
    assert order == [1, 1, 2, 2]


def test_a_task_has_one_blas_thread(monkeypatch):
    monkeypatch.setattr(running, "_outcomes", lambda *_: [threadpool_info()])
    with threadpool_limits(2):
        (pools,) = running.run_experiments([], range(1))
    assert {pool["num_threads"] for pool in pools} == {1}


def test_a_worker_that_differs_is_refused_by_name(cluster, monkeypatch):
    def sent_with(**changes):
        monkeypatch.setattr(Parcel, "of", lambda task: replace(pack(task), **changes))

    pack, on_cluster = Parcel.of, {"cluster": cluster.scheduler_address}
    cluster.scale(1)
    sent_with(python="3.99", content=b"would crash")
    with pytest.raises(simnet.SimnetError, match=f"worker 0 on .* has Python {PYTHON}.*3.99"):
        sweep(**on_cluster)
    sent_with(code="other")
    with pytest.raises(simnet.SimnetError, match=r"worker 0 on .* another version of simnet"):
        sweep(**on_cluster)


@pytest.mark.parametrize(("protocol", "python"), [("laden", PYTHON), ("tree", None)])
def test_only_a_plugin_needs_the_same_python(protocol, python, cluster, monkeypatch):
    needs, pack = set(), Parcel.of

    def noting(task):
        needs.add(pack(task).python)
        return pack(task)

    monkeypatch.setattr(Parcel, "of", noting)
    cluster.scale(1)
    sweep(protocol=protocol, cluster=cluster.scheduler_address)
    assert needs == {python}
