"""Work is shared and reused only if it is the same: in its settings, its files and its code."""

import enum
import importlib
import os
import pickle
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import both_engines, cell_of, small, write_table

import simnet
from simnet.data.linear import Linear
from simnet.data.tables.table import Table
from simnet.scenario.cells import expand
from simnet.scenario.document import Document
from simnet.scenario.keys import Keys
from simnet.study import identity, tables, tasks
from simnet.study.quantile import quantile
from simnet.study.shipping import pack
from simnet.study.workers import run_tasks

PROTOCOLS = [
    {"kind": "consensus", "period": 5, "rounds": 2},
    {"kind": "consensus", "period": 5, "rounds": 2, "blend": True},
    {"kind": "tree", "period": 4},
    {"kind": "newton", "rounds": 1},
]
AXES = {
    "protocol.stop": [0, 5, 7, 20, 40, None],
    "protocol.label": ["a", "b"],
    "replicates": [1, 2, 3],
    "record_every": [5, 20, None],
    "steps": [10, 20],
    "step_time": [1, 2],
    "seed": [0, 1],
    "target": [0.1, 0.5],
    "graph.kind": ["ring", "path"],
    "weights": ["metropolis", "max_degree"],
    "link.loss": [0, 0.3],
    "faults": [[], [{"agent": 1, "until": 8}], [{"link": [0, 1]}], [{"link": [1, 2]}]],
    "data.sigma_noise": [1, 2],
}


@st.composite
def sweeps(draw):
    protocol = draw(st.sampled_from(PROTOCOLS))
    keys = [key for key in AXES if key != "protocol.stop" or protocol["kind"] != "newton"]
    keys = draw(st.lists(st.sampled_from(keys), min_size=1, max_size=2, unique=True))
    return protocol, {
        key: draw(st.lists(st.sampled_from(AXES[key]), min_size=2, max_size=3)) for key in keys
    }


def assert_as_alone(results, number, alone):
    for name, table in alone.tables.items():
        rows = results.tables[name]["cell"] == number
        for column in table.keys() - {"cell", "pareto", *results.varied}:
            pd.testing.assert_series_equal(
                pd.Series(results.tables[name][column][rows], name=column),
                pd.Series(table[column], name=column),
                check_dtype=False,
                rtol=1e-8,
            )


@settings(max_examples=15)
@given(sweeps(), st.sampled_from(["agents", "batched"]))
@example((PROTOCOLS[0], {"protocol.stop": [5, 20, 40], "replicates": [2, 3]}), "agents")
@example((PROTOCOLS[2], {"protocol.stop": [40, 5, 5], "protocol.label": ["a", "b"]}), "batched")
@example((PROTOCOLS[1], {"protocol.stop": [5, 20]}), "batched")
@example((PROTOCOLS[3], {"record_every": [5, 20]}), "batched")
def test_each_cell_of_any_sweep_is_what_it_is_alone(sweep, engine):
    scenario, vary = small(protocol=sweep[0]), sweep[1]
    options = {"engine": engine, "trace": True, "plots": False}
    fresh = simnet.sweep(scenario, vary=vary, **options)
    with tempfile.TemporaryDirectory() as out:
        simnet.sweep(scenario, vary={key: vary[key][-1:] for key in vary}, out=out, **options)
        resumed = [simnet.sweep(scenario, vary=vary, out=out, **options) for _ in range(2)]
    for cell in expand(Document.load(scenario | {"sweep": vary}), sweep=True):
        alone = simnet.run(scenario, set={c.dotted: c.value for c in cell.choices}, **options)
        for results in (fresh, *resumed):
            assert_as_alone(results, cell.number, alone)


@pytest.mark.parametrize("key", sorted(AXES.keys() - {"protocol.label", "replicates"}))
def test_a_setting_that_can_change_the_numbers_changes_the_identity(key):
    values = [value for value in AXES[key] if value not in (None, 40)]
    cells = expand(Document.load(small(sweep={key: values})), sweep=True)
    assert len(set(map(identity.identity, cells))) == len(values)


@both_engines
def test_stops_share_one_run_and_each_traces_its_own_messages(engine):
    scenario = small(sweep={"protocol.stop": [5, 20, 40], "protocol.label": ["a", "b"]})
    cells = expand(Document.load(scenario), sweep=True)
    assert len({(cell.run_key, cell.world, cell.network) for cell in cells}) == 1
    assert len(set(map(identity.identity, cells))) == 2
    results = simnet.sweep(scenario, trace=True, engine=engine)
    assert results.trace.groupby("cell").size().tolist() == [16, 16, 64, 64, 64, 64]


def test_only_a_protocols_label_is_ignored():
    class Labelled(Linear):
        label: float

        def build(self, agents, seed):
            return Linear(theta=self.theta, sigma_noise=self.label).build(agents, seed)

    data = Labelled(theta=[[1, 2]], label=1)
    errors = simnet.sweep(small(data=data), vary={"data.label": [1, 100]}).summary.error
    assert errors[1] == pytest.approx(100 * errors[0])


PLUGIN = """
import simnet
{top}

class Shrunk(simnet.Scheduled):
    kind = "shrunk"

    def run(self, agent):
        {inside}
        own = yield from agent.observe_until(agent.steps)
        agent.publish({factor} * own.solve())
"""
#: Ways for a plug-in to come by a factor, which each has as FACTOR in one of its files.
USES = {
    "own file": ("", "", "FACTOR", {}),
    "constant": ("import aid", "", "aid.K", {"aid.py": "K = FACTOR"}),
    "function": ("from aid import k", "", "k()", {"aid.py": "def k(f=FACTOR): return f"}),
    "late": ("", "import aid", "aid.K", {"aid.py": "from deep import K", "deep.py": "K = FACTOR"}),
    "package": (
        "",
        "from aids.one import k",
        "k()",
        {"aids/one.py": "def k():\n from .two import K\n return K", "aids/two.py": "K = FACTOR"},
    ),
    "cycle": (
        "import aid",
        "",
        "aid.deep.k()",
        {
            "aid.py": "import deep",
            "deep.py": "import aid, functools\n@functools.cache\ndef k(): return FACTOR",
        },
    ),
    "shared globals": (
        "import aid",
        "aid.K = FACTOR; aid.prepare()",
        "aid.TWICE / 2",
        {"aid.py": "K = TWICE = 0\ndef prepare():\n global TWICE\n TWICE = 2 * K"},
    ),
    "one member": (
        "import aid",
        "",
        "aid.k()",
        {"aid.py": "import os\nUNUSED = os.urandom(9)\ndef k(): return FACTOR"},
    ),
    "partial": (
        "from functools import partial, update_wrapper\n"
        "k = update_wrapper(partial(abs, FACTOR), abs)",
        "",
        "k()",
        {},
    ),
    "resources": (
        "",
        "import aids",
        "aids.k()",
        {
            "aids/__init__.py": "from importlib.resources import files\n"
            "def k(): return FACTOR * files('aids').is_dir()"
        },
    ),
    "class": (
        "from aid import Gain",
        "",
        "Gain().k",
        {
            "aid.py": "import dataclasses, functools, numpy\n@dataclasses.dataclass\nclass Gain:\n"
            " size: int = 1\n table = numpy.array([FACTOR])\n"
            " @functools.cached_property\n def k(self): return self.table[0]"
        },
    ),
}


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    """Writes the plug-in `mine` and its files. Python forgets them if they are to be reloaded."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(simnet.Protocol, "kinds", dict(simnet.Protocol.kinds))
    Path("aids").mkdir()

    def forget():
        for name in ("mine", "aid", "deep", "aids", "aids.one", "aids.two"):
            sys.modules.pop(name, None)

    def write(use, factor, reload=True):
        top, inside, term, files = use
        files = files | {"mine.py": PLUGIN.format(top=top, inside=inside, factor=term)}
        for name, text in files.items():
            Path(name).write_text(text.replace("FACTOR", str(factor)))
        if reload:
            forget()
        importlib.invalidate_caches()
        return small(protocol=importlib.import_module("mine").Shrunk(), data=EXACT)

    yield write
    forget()


#: The estimate is 1 without noise, so the error tells which factor ran.
EXACT = {"kind": "linear", "theta": [[1.0]], "sigma_noise": 0}


def factor_and_reuse(scenario, **options):
    notes = []
    results = simnet.run(scenario, out="auto", plots=False, say=notes.append, **options)
    return round(1 + results.summary.error[0], 6), "Reusing" in " ".join(notes)


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_work_is_reused_only_for_the_code_that_made_it(plugin, use):
    assert factor_and_reuse(plugin(use, 2)) == (2, False)
    assert factor_and_reuse(plugin(use, 3, reload=False), set={"seed": 1}) == (2, False)
    assert factor_and_reuse(plugin(use, 3), set={"seed": 1}) == (3, False)
    assert factor_and_reuse(plugin(use, 2)) == (2, True)


def test_the_names_that_a_plug_in_uses_are_noted_wherever_it_keeps_its_code(plugin):
    aid = {"aid.py": "def k(): return (lambda: (2).real)()\ndef unused(): return (2).imag"}
    names = cell_of(plugin(("import aid", "", "aid.k()", aid), 2)).keys.code.names
    assert {"observe_until", "real"} <= names
    assert "imag" not in names


def test_a_value_that_is_changed_in_memory_is_other_code(plugin):
    scenario = plugin(USES["constant"], 2)
    assert factor_and_reuse(scenario) == (2, False)
    sys.modules["aid"].K = 3
    assert factor_and_reuse(scenario) == (3, False)


def test_a_plug_in_file_sees_an_edit_that_pythons_cache_would_miss(plugin, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    text = PLUGIN.format(top="import aid", inside="", factor="aid.K")
    Path("p.py").write_text(text)
    for factor in (2, 3):
        Path("aid.py").write_text(f"K = {factor}")
        os.utime("aid.py", (0, 0))
        sys.modules.pop("aid", None)
        scenario = small(protocol="shrunk", data=EXACT)
        assert factor_and_reuse(scenario, plugins=["p.py"]) == (factor, False)


def test_any_edit_of_a_plug_in_file_is_other_code(plugin):
    for remark, reused in [("# a", False), ("# a", True), ("# b", False)]:
        Path("p.py").write_text(PLUGIN.format(top=remark, inside="", factor=2))
        scenario = small(protocol="shrunk", data=EXACT)
        assert factor_and_reuse(scenario, plugins=["p.py"]) == (2, reused)


def test_a_global_that_a_run_changed_is_named_as_a_reason_for_refusing_a_folder(plugin):
    scenario = plugin(("CACHE = {}", "", "CACHE.setdefault(0, 2)", {}), 2)
    simnet.run(scenario, out="o", plots=False)
    with pytest.raises(simnet.InputError, match="a dict that a run has filled"):
        simnet.run(scenario, out="o", plots=False)


def test_a_plug_ins_fields_may_be_enums_and_have_tuple_keys():
    def scenario(factor, weight):
        class Rule(enum.StrEnum):
            soft = "soft"

            def scale(self):
                return factor

        class Scaled(Linear):
            rule: Rule
            by_link: dict[tuple[int, int], float]

            def build(self, agents, seed):
                return Linear(**{k: v for k, v in EXACT.items() if k != "kind"}).build(agents, seed)

        return small(data=Scaled(theta=[[1]], rule="soft", by_link={(0, 1): weight}))

    keys = [cell_of(scenario(*each)).run_key for each in [(1, 1), (1, 1), (2, 1), (1, 2)]]
    assert [keys.index(key) for key in keys] == [0, 0, 2, 3]
    results = simnet.sweep(scenario(1, 1), vary={"data.rule": ["soft"]}, out="o", plots=False)
    assert "rule: soft" in results.scenario


@pytest.mark.parametrize("named", ["folder", "folder/inner/gain"])
def test_a_folder_or_a_file_too_large_to_read_counts_by_its_changes(named, monkeypatch):
    monkeypatch.setattr("simnet.scenario.keys.MAX_FILE_BYTES", 0)
    Path("folder/inner").mkdir(parents=True)
    Path("folder/inner/gain").write_text("1")
    before = Keys().of(Path(named))
    assert Keys().of(Path(named)) == before
    Path("folder/inner/gain").write_text("10")
    assert Keys().of(Path(named)) != before


def test_another_process_gives_the_same_code_the_same_key(plugin):
    use = USES["class"]
    top = f"{use[0]}; from numpy.random import normal"
    scenario = plugin((top, "assert normal and 'a' in {'a', 'b', 'c', 'd'}", *use[2:]), 2)
    program = (
        "import mine, support\n"
        f"print(support.cell_of(support.small(protocol=mine.Shrunk(), data={EXACT})).run_key)"
    )
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    key = subprocess.check_output([sys.executable, "-c", program], env=env, text=True)
    assert key.strip() == cell_of(scenario).run_key


def test_workers_keep_no_code_from_an_earlier_call_and_read_no_newer_file(plugin):
    for factor in (2, 3):
        scenario = plugin(USES["late"], factor) | {"replicates": 501}
        cell_of(scenario)  # Imports the plug-in's files.
        plugin(USES["late"], 99, reload=False)
        assert factor_and_reuse(scenario, jobs=2, engine="batched") == (factor, False)


def test_a_worker_runs_the_code_that_was_packed_whatever_the_files_say(plugin):
    parcels, factors = [], range(2, 2 + 2 * len(USES))
    for factor, use in zip(factors, [*USES.values()] * 2, strict=True):
        cell = cell_of(plugin(use, factor))
        (group,) = tasks.make_groups([cell], "batched", trace=False)
        plugin(use, 99, reload=False)
        parcels.append(pack([group.experiment], cell.keys.code))
    worker = (
        "import pickle, sys\nfrom simnet.engine.run import finish, start\n"
        "from simnet.study.shipping import unpack\n"
        "for parcel in pickle.load(sys.stdin.buffer):\n"
        " print(1 + finish(start(unpack(parcel), range(1)))[0][0].by_replicate['error'][0])"
    )
    errors = subprocess.check_output([sys.executable, "-c", worker], input=pickle.dumps(parcels))
    assert [*map(float, errors.split())] == pytest.approx([*factors])


@pytest.mark.parametrize(
    ("top", "term", "reused"),
    [
        ("import importlib", "importlib.import_module('aid').K", False),
        ("import threading; LOCK = threading.Lock()", "(2 + LOCK.locked())", False),
        ("K = 2", "globals()['K']", False),
        ("K = 2", "eval('K')", False),
        ("import sys; K = 2", "sys.modules[__name__].K", False),
        ("import functools; k = functools.singledispatch(lambda x: x)", "k(2)", True),
        ("def f(n):\n def k():\n  nonlocal n; n = 2; return n\n return k\nk = f(2)", "k()", True),
        ("import numpy; k = numpy.errstate(all='ignore')(lambda: 2)", "k()", True),
    ],
)
def test_code_that_cannot_be_sent_runs_here(plugin, monkeypatch, top, term, reused):
    def only_here(tasks, jobs, cluster, *others):
        assert (jobs, cluster) == (1, None)
        return run_tasks(tasks, jobs, cluster, *others)

    monkeypatch.setattr("simnet.study.execute.run_tasks", only_here)
    scenario = plugin((top, "", term, {"aid.py": "K = FACTOR"}), 2)
    assert [factor_and_reuse(scenario, jobs=2) for _ in range(2)] == [(2, False), (2, reused)]
    with pytest.raises(simnet.InputError, match="cannot be sent to workers"):
        simnet.sweep(scenario, cluster="unused")


def test_simnet_edited_while_it_was_being_imported_is_never_reused(monkeypatch):
    monkeypatch.setattr(identity, "FIRST_IMPORTED", time.time())
    assert identity.code_digest.__wrapped__() == identity.code_digest.__wrapped__()
    monkeypatch.setattr(identity, "FIRST_IMPORTED", 0)
    assert identity.code_digest.__wrapped__() != identity.code_digest.__wrapped__()


def test_a_table_that_changes_while_it_is_read_is_refused(monkeypatch):
    def edit(*_):
        write_table("t.csv", {"x": range(9), "y": range(9)})
        return build(*_)

    write_table("t.csv", {"x": range(8), "y": range(8)})
    build = Table.build_on_clock
    monkeypatch.setattr(Table, "build_on_clock", edit)
    with pytest.raises(simnet.InputError, match=r"t\.csv changed while"):
        simnet.run(small(data={"kind": "table", "path": "t.csv", "features": "x", "response": "y"}))


@settings(max_examples=30)
@given(st.lists(st.floats(0, 1e300) | st.sampled_from([0.0, 1.0, 1 + 2**-52]), min_size=1))
@example([*np.random.default_rng(0).exponential(size=1000), np.inf, np.nan])
def test_a_quantile_by_passes_is_numpys(values):
    found = quantile(lambda: np.array_split(np.array(values), 3), len(values), 0.95)
    assert found == pytest.approx(np.quantile(np.nan_to_num(values, nan=1e300), 0.95), 1e-12, 0)


def test_memory_does_not_grow_with_the_replicates(monkeypatch):
    def peak_and_quantile(replicates):
        scenario = small(steps=1, replicates=replicates, graph={"kind": "ring", "agents": 2000})
        options = {"engine": "batched", "jobs": 1, "plots": False, "keeps_replicates": False}
        tracemalloc.start()
        try:
            results = simnet.run(
                scenario | {"data": EXACT | {"sigma_noise": 1}}, out="o", **options
            )
            return tracemalloc.get_traced_memory()[1], results.tables["summary"]["error_q95"][0]
        finally:
            tracemalloc.stop()

    with monkeypatch.context() as patch:
        patch.setattr(tables, "_MOST_ERRORS_HELD", 10**9)
        _, by_sorting = peak_and_quantile(150)
    assert peak_and_quantile(150)[1] == pytest.approx(by_sorting, rel=1e-12)
    few, many = peak_and_quantile(300)[0], peak_and_quantile(1500)[0]
    assert many - few < 1200 * 2000 * 8 / 40  # Half of the largest 5% of the added errors.
