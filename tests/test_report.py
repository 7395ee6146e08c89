"""Figures, the page and CSV files: they work, and users' text stays text."""

import csv
import io
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import command, small

import simnet
from simnet.report.csv_files import read_csv, write_csv

NAMES = [
    "=1+1",
    "</title><script>document.title='ran'</script>",
    r"$\frac{_$",
    "_under",
    "'=quoted",
    "-5",
    'a,"b"\nc',
]
LABEL = "<img src=x onerror=\"document.title='ran'\">"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    graph = {"kind": "edges", "edges": [[NAMES[0], name] for name in NAMES[1:]]}
    protocols = [{"kind": "tree", "label": label} for label in (LABEL, "_$x_$")]
    simnet.sweep(
        small(graph=graph),
        vary={"protocol": protocols, "protocol.period": [2, 5, 10]},
        target=0.2,
        out=folder,
    )
    return folder


def test_a_spreadsheet_runs_no_name_and_simnet_reads_each_back(folder):
    with open(folder / "agents.csv", newline="", encoding="utf-8") as file:
        cells = [row["agent"] for row in csv.DictReader(file)]
    assert [cell for cell in cells[:7] if cell[0] in "=+-@"] == ["-5"]
    assert simnet.load(folder).agents.agent.tolist()[:7] == NAMES


def test_figures_show_names_as_written(folder):
    figures = simnet.load(folder).figures
    assert "_$x_$" in [text.get_text() for text in figures["error_vs_bytes"].legends[0].texts]
    figures["network"].savefig(io.BytesIO())
    assert NAMES[2] in [text.get_text() for text in figures["network"].axes[0].texts]
    assert (folder / "error_vs_time.pdf").read_bytes().startswith(b"%PDF")


def test_the_page_in_a_browser(folder):
    browser_path = shutil.which("chromium") or shutil.which("google-chrome")
    if not browser_path and not os.environ.get("CI"):
        pytest.skip("needs Chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=browser_path).new_page(offline=True)
        requests, errors = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", errors.append)
        page.goto((folder / "report.html").as_uri())
        assert (len(requests), errors, page.title()) == (1, [], "scenario · simnet")
        assert "The cheapest with error ≤ 0.2" in page.inner_text(".finding")
        point = page.locator('a[href="#cell-1"]').first
        assert point.locator("title").text_content().startswith(f"{LABEL}, ζ = 5\nerror")
        for expected in (["0", "3", "1", "4", "2", "5"][::-1], ["0", "3", "1", "4", "2", "5"]):
            page.get_by_role("button", name="bytes").click()
            order = page.locator(".scroll tbody td:first-child").all_inner_texts()
            assert [int(cell) % 3 for cell in order] == [int(cell) % 3 for cell in expected]
        assert "kind: edges" in page.inner_text("pre")


def test_a_notebook_shows_a_table_and_a_figure(folder):
    html = simnet.load(folder)._repr_html_()
    assert "<table" in html
    assert "<svg" in html
    assert "<img" not in html


def test_plot_overlays_folders_on_any_axis():
    for kind in ("consensus", "push_sum"):
        simnet.run(
            small(link={"preset": "ble"}),
            set={"protocol.kind": kind},
            out=kind,
            plots=False,
            trace=True,
        )
    assert (
        command("plot", "consensus", "push_sum", "--x", "joules", "--out", "both").returncode == 0
    )
    assert Path("both/error_vs_joules.png").exists()
    legend = simnet.plot("consensus", "push_sum", x="time").figures["error_vs_end_time"].legends[0]
    assert [text.get_text() for text in legend.texts][:2] == ["consensus", "push_sum"]
    assert "timeline" in simnet.plot("consensus").figures


@pytest.mark.parametrize(
    "settings",
    [
        {"protocol.stop": 0},
        {"data.sigma_noise": 0, "data.theta": [[0]]},
        {"graph.agents": 1, "steps": 1, "replicates": 1},
        {"protocol": {"kind": "diffusion_lms", "step_size": 1e30}},
    ],
)
def test_degenerate_results_can_still_be_drawn(settings):
    simnet.sweep(small(), set=settings, zeta=[1, 2], vary={"seed": [1, 2]}, out="out")
    assert Path("out/report.html").stat().st_size > 10_000


@given(
    st.lists(
        st.tuples(
            st.floats(-1e300, 1e300) | st.sampled_from([np.nan, np.inf, -np.inf]),
            st.integers(-(2**62), 2**62),
            st.booleans(),
        ),
        min_size=1,
    )
)
def test_every_number_reads_back_exactly(rows):
    real, whole, flag = map(np.array, zip(*rows, strict=True))
    table = {"cell": np.arange(len(rows)), "real": real, "flag": flag, "whole": whole, "last": real}
    for names in (list(table), ["cell", "real"]):
        types = write_csv(Path("t.csv"), [{name: table[name] for name in names}])
        for name, column in read_csv(Path("t.csv"), types).items():
            np.testing.assert_array_equal(column, table[name], strict=True)
