"""The commands and programs in the README and the docs run as written, and give their figures."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import yaml
from support import RING6, ROOT, final, small
from typer.testing import CliRunner

import simnet
from simnet.cli import app

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if "```sh" in page.read_text("utf-8")],
    ids=lambda page: page.name,
)
def test_the_examples_run(page, monkeypatch):
    """In this process, with figures made but not saved, which would take most of the time."""
    monkeypatch.setattr(simnet.Results, "draw", lambda results, folder: results.figures)
    monkeypatch.setattr("simnet.study.workers._WORTH_WORKERS_SECONDS", np.inf)
    ran = 0
    for language, code in re.findall(r"```(\w+)\n(.*?)```", page.read_text("utf-8"), re.S):
        if named := re.match(r"# (\w+\.\w+)\n", code):
            Path(named[1]).write_text(code, "utf-8")
        elif language == "python":
            exec(code, {})
        elif language == "sh":
            for line in re.findall(r"^simnet (.*)", code.replace("\\\n", ""), re.M):
                arguments = shlex.split(line, comments=True)
                done = CliRunner().invoke(app, arguments, catch_exceptions=False)
                assert done.exit_code == 0, done.output
                ran += 1
    assert ran


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([\w./]+)#?([\w-]*)\)", page.read_text("utf-8")):
        path = page.parent / target
        assert path.exists(), target
        if anchor:
            assert f"# {anchor.replace('-', ' ')}\n" in path.read_text("utf-8").lower()


def prose(page):
    return " ".join((ROOT / page).read_text("utf-8").split())


def figures_in(page, sentence):
    """The numbers that stand where the sentence has a #."""
    found = re.search(re.escape(sentence).replace(r"\#", r"(\d[\d,]*(?:\.\d+)?)"), prose(page))
    assert found, f"{page} no longer says: {sentence}"
    return [float(number.replace(",", "")) for number in found.groups()]


def table_rows(page, heading):
    """The cells of the table whose first column has this heading."""
    text = (ROOT / page).read_text("utf-8")
    table = re.search(rf"^\| {heading} \|.*\n\|[-:|]+\n((?:\|.*\n)+)", text, re.M)[1]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()]


def test_the_readmes_plan():
    planned, least = figures_in("README.md", "stops at step # where the true minimum is about #.")
    assert simnet.plan(RING6, target=0.02, check=False).stop == planned
    summary = simnet.sweep(
        RING6,
        zeta=[round(0.9 * least), round(1.1 * least)],
        stop=[None],
        set={"steps": int(planned), "replicates": 1500, "target": 0.02},
        jobs=1,
    ).summary
    assert summary.within_target[0] < 0.95 < summary.within_target[1]


def test_the_tutorials_figures():
    results = simnet.run(RING6, jobs=1)
    assert figures_in("docs/tutorial.md", "simulates # replicates") == [len(results.replicates)]
    for page, sentence in [("README.md", "The #-cell sweep"), ("docs/tutorial.md", "the # cells")]:
        assert figures_in(page, sentence) == [simnet.check(RING6).cells]
    (stop,) = figures_in("docs/tutorial.md", "stop talking at step #, and is level from then on")
    curves = results.curves.set_index("step")
    assert curves.bytes.idxmax() == stop
    np.testing.assert_allclose(curves.error.loc[:stop], curves.pooled_error.loc[:stop], rtol=1e-4)
    np.testing.assert_allclose(curves.error.loc[stop:], curves.error[stop])


def test_the_coordinators_literal_bytes():
    p, q = figures_in("docs/coordinator.md", "each worker of a star, with p = # and q = #.")
    rows = table_rows("docs/coordinator.md", "Protocol")
    assert len(rows) >= 8
    for row in rows:
        protocol = {"kind": "newton", "literal": True}
        for code in re.findall("`(.*?)`", row[0]):
            protocol |= yaml.safe_load(code) if ":" in code else {"kind": code}
        if protocol["kind"] in ("newton", "csl"):
            protocol.setdefault("rounds", int(q))
        model = "linear" if protocol["kind"] == "pooling" else "logistic"
        data = {"kind": model, "theta": [0.3] * int(p)}
        star = {"kind": "star", "agents": 5}
        summary = final(small(graph=star, steps=100, data=data, protocol=protocol))
        assert f"{summary.uplink_bytes / 4:g}, {summary.downlink_bytes / 4:g}" == row[4], row[0]


def test_the_shootouts_figures():
    summary = simnet.sweep(ROOT / "scenarios" / "shootout.yaml", jobs=1).summary
    assert (summary.pooled_ratio <= 1.25).all()
    spent = dict(zip(summary.protocol, summary.bytes.round(), strict=True))
    rows = table_rows("docs/tuning.md", "Protocol")
    assert {row[0].strip("`"): int(re.sub(r"\D", "", row[1])) for row in rows} == spent
    sentence = "for # bytes with `residual`, # with `tree` and # with `consensus`"
    assert figures_in("README.md", sentence) == [
        spent[kind] for kind in ("residual", "tree", "consensus")
    ]


def test_the_tutorials_tables():
    page, hospitals = "docs/tutorial.md", ROOT / "scenarios" / "hospitals.yaml"
    shown = re.findall(r"```yaml\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S)[-2:]
    for text, name in zip(shown, ["hospitals", "weather"], strict=True):
        assert (ROOT / "scenarios" / f"{name}.yaml").read_text("utf-8").endswith(text)
    fits = (simnet.run(hospitals, set={"data.site_effects": own}) for own in (False, True))
    ratios = [fit.coefficients.set_index("feature").odds_ratio.age for fit in fits]
    assert figures_in(page, "falls from # to # once") == pytest.approx(ratios, abs=5e-4)
    summary = final(ROOT / "scenarios" / "weather.yaml")
    errors = [summary.prediction_error, summary.local_prediction_error]
    assert figures_in(page, "the error is # K, against # K") == pytest.approx(errors, abs=5e-5)
