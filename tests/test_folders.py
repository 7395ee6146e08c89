"""Results folders that are damaged, shared with the user's files, or oddly named."""

import contextlib
import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from support import assert_same_results, small

import simnet
from simnet.engine.outcome import Outcome
from simnet.study.folder import claimed
from simnet.study.store import Store

KEYS = ("a0", "a1")
CHUNK = range(2, 4)


def run(scenario=None, **options):
    return simnet.run(scenario or small(), **{"out": "out", "plots": False, **options})


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def flips(content, bits=range(8)):
    for at in range(len(content)):
        for bit in bits:
            yield content[:at] + bytes([content[at] ^ 1 << bit]) + content[at + 1 :]


def rewrite(path, content):
    path.unlink()  # Overwriting waits for the disk.
    path.write_bytes(content)


def stored_part(folder):
    Path(folder).mkdir()
    store = Store(Path(folder))
    for key in KEYS:
        store.ranges(key, 9)
    outcomes = [Outcome({"x": np.array([value])}, *[{}] * 6) for value in (0.5, 1.5)]
    store.put({(key, 9): outcome for key, outcome in zip(KEYS, outcomes, strict=True)}, CHUNK)
    return next(Path(folder, "parts").iterdir())


def offered(folder, *neighbours):
    with contextlib.closing(Store(Path(folder), [*map(Path, neighbours)])) as store:
        return [
            (store.ranges(key, 9), [each.curves["x"].item() for each in store.outcomes(key, 9)])
            for key in KEYS
        ]


WHOLE, NOTHING = [([CHUNK], [0.5]), ([CHUNK], [1.5])], [([], [])] * 2


def test_a_part_with_any_bit_flipped_or_cut_anywhere_is_right_or_unused():
    part = stored_part("out")
    content = part.read_bytes()
    assert offered("out") == WHOLE
    for damaged in [*flips(content), *(content[:size] for size in range(len(content)))]:
        rewrite(part, damaged)
        assert offered("out") in (WHOLE, NOTHING)


@pytest.mark.parametrize("hurt", ["out", "earlier"])
def test_a_damaged_part_does_not_hide_its_whole_twin(hurt):
    part = {folder: stored_part(folder) for folder in ("out", "earlier")}[hurt]
    for damaged in flips(part.read_bytes(), bits=[0]):
        rewrite(part, damaged)
        assert offered("out", "earlier") == WHOLE


def test_force_empties_the_cache_and_spares_the_users_files_in_it():
    run()
    (old,) = Path("out/parts").iterdir()
    Path("out/parts/drawings").mkdir()
    mine = [Path("out", name) for name in ("parts/a.zip", "parts/drawings/b.txt", ".lock")]
    for path in mine:
        path.write_text("mine")
    run(small(seed=1), force=True)
    assert [path.read_text() for path in mine] == ["mine"] * 3
    assert not old.exists()


def edited(**changes):
    return lambda text: json.dumps(json.loads(text) | changes)


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:100],
        lambda text: text[:10],
        lambda text: "",
        lambda text: "\0" * len(text),
        lambda text: text.replace('"files"', '"fhles"'),
        lambda text: text.replace('"shown_scenario"', '"shown"'),
        edited(cells=[]),
        edited(files=[1]),
        edited(format_version="1"),
    ],
    ids=range(9),
)
def test_force_sets_aside_what_a_damaged_manifest_cannot_vouch_for(damage):
    first, manifest = run(), Path("out/manifest.json")
    shutil.rmtree("out/parts")
    manifest.write_text(damage(manifest.read_text()))
    for name in ("notes.txt", "network.png", "planned.yaml"):
        Path("out", name).write_text("mine")
    before = contents("out")
    for refused in (run, lambda: simnet.load("out")):
        with pytest.raises(simnet.InputError, match=r"damaged.*force=True"):
            refused()
    assert contents("out") == before
    run(force=True)
    assert_same_results(simnet.load("out"), first, rtol=0)
    assert Path("out/notes.txt").read_text() == Path("out/planned.yaml").read_text() == "mine"
    for name in ("network.png", "planned.yaml", "summary.csv", "manifest.json"):
        assert Path("out/set-aside-1", name).read_bytes() == before[Path("out", name)]
    manifest.unlink()
    run(force=True)
    assert Path("out/set-aside-1/network.png").exists()
    assert Path("out/set-aside-2/summary.csv").exists()


def test_no_flipped_bit_of_a_manifest_blocks_force():
    manifest = {"program": "simnet", "format_version": 1, "finished": False}
    manifest |= {"cells": {"a": 2}, "files": ["summary.csv"]}
    for number, damaged in enumerate(flips(json.dumps(manifest).encode(), bits=[0, 1, 7])):
        folder = Path(str(number))
        stored_part(folder)
        (folder / "manifest.json").write_bytes(damaged)
        (folder / "summary.csv").touch()
        with claimed(folder, {"b": 1}, True, lambda note: None):
            assert not (folder / "summary.csv").exists()


def test_a_missing_file_and_one_of_the_users_do_not_make_the_manifest_damaged():
    run()
    Path("out/curves.csv").unlink()
    Path("out/trace.csv").write_text("mine")
    with pytest.raises(simnet.InputError, match=r"trace\.csv that this simnet did not write"):
        run()


def test_a_summary_without_rows_is_damage():
    run()
    summary = Path("out/summary.csv")
    summary.write_text(summary.read_text().splitlines()[0])
    with pytest.raises(simnet.InputError, match=r"damaged \(summary\.csv has no rows"):
        simnet.plot("out")


def test_the_saved_scenario_finds_a_file_that_no_cell_of_the_sweep_used():
    Path("t.csv").write_text("x,y\n1,2\n2,3\n3,5\n4,4\n")
    data = {"kind": "table", "path": "t.csv", "features": "x", "response": "y"}
    scenario = {
        "steps": 2,
        "graph": {"kind": "path", "agents": 2},
        "data": data,
        "protocol": "tree",
    }
    simnet.sweep(scenario, vary={"data": [small()["data"]]}, out="out", plots=False)
    assert_same_results(simnet.run("out/scenario.yaml"), simnet.run(scenario), rtol=0)


def test_another_programs_manifest_is_never_moved():
    Path("manifest.json").write_text('{"name": "my simnet page"}')
    with pytest.raises(simnet.InputError, match="did not write"):
        run(out=".", force=True)
    assert Path("manifest.json").read_text() == '{"name": "my simnet page"}'


def test_drawing_again_spares_a_figure_that_the_user_added():
    results = run(out=None)
    for _ in range(2):
        simnet.plot(results, out="figures")
    Path("figures/heatmap.pdf").write_text("mine")
    with pytest.raises(simnet.InputError, match=r"heatmap\.pdf that this simnet did not write"):
        simnet.plot(results, out="figures")
    assert Path("figures/heatmap.pdf").read_text() == "mine"


#: café in Latin-1, which is not UTF-8.
ODD = b"caf\xe9".decode(errors="surrogateescape")
odd_names = pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")


@odd_names
def test_names_need_not_be_valid_in_the_locale():
    Path(ODD).mkdir()
    os.chdir(ODD)
    Path(f"{ODD}.yaml").write_text(yaml.safe_dump(small()))
    folders = [run(f"{ODD}.yaml", out=out).folder for out in ("auto", ODD)]
    both = simnet.plot(*folders, out=f"{ODD} twice")
    assert both.summary.run[1] == "caf\ufffd"
    simnet.plot(ODD, out=ODD)
    assert "<h1>caf\ufffd</h1>" in Path(ODD, "report.html").read_text("utf-8")


@odd_names
def test_data_under_such_names_is_found_again_from_the_saved_scenario():
    Path(ODD).mkdir()
    os.chdir(ODD)
    tables = [Path("t.csv"), Path(f"{ODD} 100%25.csv")]
    for last, path in enumerate(tables):
        path.write_text(f"x,y\n1,2\n2,3\n3,5\n4,{last}\n")
    data = {"kind": "table", "path": "t.csv", "features": "x", "response": "y"}
    scenario = {"graph": {"kind": "path", "agents": 2}, "data": data, "protocol": "tree"}
    first = simnet.sweep(scenario, vary={"data.path": tables}, out="out", plots=False)
    assert first.summary["data.path"].tolist() == ["t.csv", "caf\ufffd 100%25.csv"]
    again = simnet.sweep("out/scenario.yaml")
    assert_same_results(again, first, rtol=0)
    assert again.scenario == first.scenario
