"""Long sweeps: interruption, reuse, failing cells, shared folders, clusters and old results."""

import contextlib
import errno
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import yaml
from support import ROOT, SCENARIOS, assert_same_results, command, small

import simnet

TABLES = ("summary.csv", "curves.csv", "replicates.csv", "agents.csv", "estimates.csv")

# A protocol that lets a test hold a sweep still after two of its chunks, and see who runs it.
GATED = """
import os, time
from pathlib import Path
import simnet

class Gated(simnet.Scheduled):
    kind = "gated"

    def run(self, agent):
        gate = Path(os.environ.get("GATE", "."), "gate")
        if gate.exists() and agent.batch[1] > 3:  # Not in the short check before the study.
            (gate / f"{os.getpid()}-{time.time_ns()}").touch()
            if len(list(gate.iterdir())) > 2:
                while gate.exists():
                    time.sleep(0.02)
        own = yield from agent.observe_until(agent.steps)
        agent.publish((yield from agent.mix(own, 2)))
"""
SWEEP = ["sweep", "s.yaml", "--plugin", "gated.py", "--no-plots", "--engine", "batched"]


@pytest.fixture
def unbroken():
    Path("gated.py").write_text(GATED)
    Path("s.yaml").write_text(yaml.safe_dump(small(replicates=3000, protocol="gated")))
    assert command(*SWEEP, "--out", "unbroken", "--jobs", 1).returncode == 0
    Path("gate").mkdir()
    return tables_in("unbroken")


def tables_in(folder):
    return [Path(folder, name).read_bytes() for name in TABLES]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@contextlib.contextmanager
def started(*arguments, module="simnet", **options):
    with subprocess.Popen(
        [sys.executable, "-m", module, *map(str, arguments)],
        stderr=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        text=True,
        **options,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def held_process():
    wait_until(lambda: len(os.listdir("gate")) > 2)
    return int(max(os.listdir("gate"), key=lambda name: name.split("-")[1]).split("-")[0])


def open_gate():
    Path("gate").rename("opened")


@pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
@pytest.mark.parametrize(("how", "jobs"), [("SIGINT", 1), ("SIGKILL", 1), ("SIGKILL", 2)])
def test_an_interrupted_sweep_carries_on_to_the_same_tables(unbroken, how, jobs):
    def default_interrupt():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with started(*SWEEP, "--out", "out", "--jobs", jobs, preexec_fn=default_interrupt) as process:
        victim = held_process()
        wait_until(lambda: list(Path("out/parts").glob("*.zip")))
        os.kill(victim, getattr(signal, how))
        assert process.wait(60) != 0
        open_gate()
        assert "Traceback" not in process.stderr.read()
    done = command(*SWEEP, "--out", "out")
    assert "Reusing" in done.stderr
    assert tables_in("out") == unbroken


@pytest.mark.parametrize("end", ["terminate", "kill"])
def test_workers_end_with_the_command(end):
    def running():
        alive = []
        for child in children:
            with contextlib.suppress(psutil.NoSuchProcess):
                alive += [child] * (child.status() != psutil.STATUS_ZOMBIE)
        return alive

    Path("gated.py").write_text(GATED)
    Path("s.yaml").write_text(yaml.safe_dump(small(replicates=3000, protocol="gated")))
    Path("gate").mkdir()
    with started(*SWEEP, "--jobs", 2) as process:
        held = held_process()
        children = psutil.Process(process.pid).children(recursive=True)
        assert held in [child.pid for child in children]
        getattr(process, end)()
        try:
            wait_until(lambda: not running())
        finally:
            for child in running():
                child.kill()


def test_two_commands_on_one_folder_take_turns(unbroken):
    with started(*SWEEP, "--out", "out", "--jobs", 1) as first:
        held_process()
        with started(*SWEEP, "--out", "out") as second:
            assert "Waiting" in second.stderr.readline()
            open_gate()
            assert (first.wait(60), second.wait(60)) == (0, 0)
    assert tables_in("out") == unbroken


def test_a_cluster_gives_the_same_tables_though_a_worker_dies(unbroken, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    address, elsewhere = f"tcp://127.0.0.1:{port}", tmp_path / "elsewhere"
    elsewhere.mkdir()
    apart = {
        "module": "dask",
        "cwd": elsewhere,
        "env": os.environ | {"GATE": str(tmp_path), "DASK_LOGGING__DISTRIBUTED": "critical"},
    }
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    worker = ["worker", address, "--nthreads", 1, "--no-nanny", *local]
    with (
        started("scheduler", "--port", port, *local, **apart),
        started(*worker, **apart) as one,
        started(*worker, **apart) as two,
        started(*SWEEP, "--out", "out", "--cluster", address) as sweep,
    ):
        victim = held_process()
        {one.pid: one, two.pid: two}[victim].kill()
        open_gate()
        assert sweep.wait(90) == 0, sweep.stderr.read()
    assert tables_in("out") == unbroken


def run_noting(scenario, **options):
    notes = []
    results = simnet.sweep(
        scenario,
        **{"out": "auto", "plots": False, "engine": "batched", **options},
        say=notes.append,
    )
    return results, " ".join(notes)


def test_a_full_disk_loses_nothing(monkeypatch):
    scenario, replace, written = small(replicates=1500), Path.replace, []

    def until_full(path, target):
        written.append(target)
        if len(written) > 2:
            raise OSError(errno.ENOSPC, "No space left on device")
        return replace(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", until_full)
        with pytest.raises(OSError, match="No space"):
            run_noting(scenario)
    results, notes = run_noting(scenario)
    assert "Reusing 500 " in notes
    assert_same_results(results, run_noting(scenario, out=None)[0], rtol=0)
    assert not list(results.folder.rglob("*.partial"))


def test_a_damaged_part_is_computed_again():
    first, _ = run_noting(small(replicates=1500))
    cut, flipped, _ = sorted((first.folder / "parts").iterdir())
    cut.write_bytes(cut.read_bytes()[:100])
    content = flipped.read_bytes()
    flipped.write_bytes(content[:9000] + b"?" * 8 + content[9008:])
    again, notes = run_noting(small(replicates=1500))
    assert "Reusing 500 " in notes
    assert_same_results(again, first, rtol=0)


@pytest.mark.parametrize("out", ["auto", "out"])
def test_more_cells_and_replicates_reuse_what_exists(out):
    first, _ = run_noting(small(replicates=30), zeta=[5], out=out)
    grown, notes = run_noting(small(replicates=50), zeta=[2, 5], out=out)
    assert "Reusing 30 " in notes
    assert (grown.folder == first.folder) == (out == "out")
    assert_same_results(
        grown, run_noting(small(replicates=50), zeta=[2, 5], out=None)[0], rtol=1e-10
    )
    assert_same_results(simnet.load(grown.folder), grown, rtol=0)


def test_changed_data_or_code_is_never_mixed_with_old_results(monkeypatch):
    scenario = simnet.example("grunfeld")
    Path("gated.py").write_text(GATED)
    options = {"plugins": ["gated.py"], "set": {"protocol": "gated", "sweep": None}}
    folders = {run_noting(scenario, **options)[0].folder}
    assert "Reusing" in run_noting(scenario, **options)[1]
    changes = [
        lambda: Path("grunfeld.csv").write_text(
            (SCENARIOS / "grunfeld.csv").read_text().replace("317.6", "1")
        ),
        lambda: Path("gated.py").write_text(GATED.replace("own, 2", "own, 3")),
        lambda: monkeypatch.setattr("simnet.study.identity.code_digest", lambda: "another version"),
    ]
    for change in changes:
        change()
        results, notes = run_noting(scenario, **options)
        assert "Reusing" not in notes
        folders.add(results.folder)
    assert len(folders) == 4


def test_a_folder_of_other_results_needs_force_which_spares_other_files():
    run_noting(small(), out="out")
    Path("out/notes.txt").write_text("mine")
    before = tables_in("out")
    with pytest.raises(simnet.InputError, match="force=True"):
        run_noting(small(seed=1), out="out")
    assert tables_in("out") == before
    run_noting(small(seed=1), out="out", force=True)
    assert tables_in("out") != before
    assert Path("out/notes.txt").read_text() == "mine"
    Path("summary.csv").write_text("mine")
    with pytest.raises(simnet.InputError, match="did not write"):
        run_noting(small(), out=".", force=True)


def test_running_again_keeps_what_still_belongs():
    simnet.plan(small(steps=200), target=0.5, out="out", trace=True)
    before = sorted(os.listdir("out"))
    simnet.run("out/planned.yaml", out="out", plots=False)
    assert sorted(os.listdir("out")) == before
    assert len(simnet.load("out").trace)
    simnet.run("out/planned.yaml", out="out", plots=False, force=True)
    Path("out/report.html").write_text("mine")
    with pytest.raises(simnet.InputError, match="did not write"):
        simnet.run("out/planned.yaml", out="out")
    Path("out/report.html").rename("report.html")
    with pytest.raises(simnet.InputError, match="did not write"):
        simnet.plot("out", out=".")
    with open("out/scenario.yaml", "a") as file:
        file.write("# my note\n")
    with pytest.raises(simnet.InputError, match="would overwrite"):
        simnet.run("out/scenario.yaml", out="out")


def test_a_failing_cell_is_named_and_the_others_finish():
    Path("p.py").write_text(
        "import simnet\nclass Brittle(simnet.Scheduled):\n    kind = 'brittle'\n"
        "    def stop_is_prefix(self): return True\n"
        "    def run(self, agent):\n        for step in self.phases(agent.steps):\n"
        "            agent.publish((yield from agent.observe_until(step)) / (1 // (step != 15)))\n"
    )
    Path("s.yaml").write_text(yaml.safe_dump(small(protocol="brittle")))
    done = command(
        "sweep",
        "s.yaml",
        "--plugin",
        "p.py",
        "--zeta",
        "4,5",
        "--stop",
        "10,20",
        "--out",
        "out",
        "--no-plots",
    )
    assert done.returncode == 1
    assert "Cell 3 (protocol.period=5, protocol.stop=20) failed: ZeroDivisionError" in done.stderr
    assert "p.py, line 7" in done.stderr
    assert simnet.load("out").summary.cell.tolist() == [0, 1, 2]


def test_results_of_format_1_still_open_whole():
    results = simnet.load(ROOT / "tests" / "formats" / "1")
    assert results.summary.bytes.tolist() == [1440, 640]
    assert results.agents.agent.tolist()[:3] == ["007", "NA", "=1+1"]
    sizes = {name: len(getattr(results, name)) for name in results.tables}
    assert sizes == {
        "summary": 2,
        "curves": 4,
        "estimates": 12,
        "replicates": 4,
        "agents": 6,
        "links": 8,
        "bounds": 4,
    }
    assert "error_vs_bytes" in results.figures
