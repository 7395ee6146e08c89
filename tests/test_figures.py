"""Figures show the tables' numbers in the units asked for, and go into a paper as they are."""

import io
import pickle
import re
from dataclasses import replace

import matplotlib
import numpy as np
import pytest
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.collections import LineCollection
from support import ROOT, small

import simnet
from simnet.report.figures import draw_all

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture(scope="module")
def swept():
    scenario = small(steps=200, replicates=30)
    return simnet.sweep(scenario, zeta=[5, 50], stop=[0, 100, 200], target=0.05)


def labelled(axes):
    return {line.get_label(): line for line in axes.lines}


def points(axes):
    linked = [each.get_offsets() for each in axes.collections if any(each.get_urls())]
    return sorted(np.vstack(linked).tolist())


def bar_ends(axes):
    (bars,) = [each for each in axes.collections if isinstance(each, LineCollection)]
    return np.array(bars.get_segments())[:, :, 1]


@pytest.mark.parametrize(
    ("metric", "factor", "label"), [("error", 20, "Error (dB)"), ("mse", 10, "MSD (dB)")]
)
def test_two_panels_hold_the_final_and_the_average_in_decibels(swept, metric, factor, label):
    figures = simnet.plot(swept, y=metric, db=True, xscale="linear").figures
    figure, summary = next(iter(figures.values())), swept.summary
    assert (figure.axes[0].get_ylabel(), len(figure.legends)) == (label, 1)
    for axes, name in zip(figure.axes, [metric, f"average_{metric}"], strict=True):
        columns = [name, f"{name}_low", f"{name}_high", f"local_{name}", f"pooled_{name}"]
        mean, low, high, local, pooled = factor * np.log10(summary[columns].to_numpy().T)
        assert (axes.get_xscale(), axes.get_yscale()) == ("linear", "linear")
        np.testing.assert_allclose(points(axes), sorted(zip(summary.bytes, mean, strict=True)))
        np.testing.assert_allclose(bar_ends(axes), np.c_[low, high])
        assert labelled(axes)["No communication"].get_ydata()[0] == pytest.approx(local[0])
        assert labelled(axes)["All samples pooled"].get_ydata()[0] == pytest.approx(pooled[0])
        assert ("Target" in labelled(axes)) == (name == "error")
    np.testing.assert_allclose(figures["heatmap"].axes[0].images[0].get_array().ravel(), mean)


def test_the_learning_curve_shows_the_metric_that_is_averaged():
    look = {"x": "step", "y": "average_mse", "db": True}
    results = simnet.run(small(step_time="1 min", replicates=30, plot=look))
    name, figure = next(iter(results.figures.items()))
    (axes,), curves = figure.axes, results.curves
    assert (name, axes.get_xscale(), len(axes.collections)) == ("mse_vs_step", "linear", 1)
    for line, column in zip(axes.lines, ["mse", "local_mse", "pooled_mse"], strict=True):
        expected = np.c_[curves.step, 10 * np.log10(curves[column])]
        np.testing.assert_allclose(line.get_xydata(), expected)


def test_a_column_holds_every_figure_and_its_legend():
    protocols = [{"kind": "tree", "label": "A very long name " * 4 + end} for end in "AB"]
    results = simnet.sweep(
        small(plot={"width": "column"}), vary={"protocol": protocols}, zeta=[2, 5], stop=[10, 20]
    )
    traced = simnet.run(small(plot={"width": "column"}), trace=True)
    assert len(results.figures) == 5
    for figure in [*results.figures.values(), traced.figures["timeline"]]:
        figure.savefig(io.BytesIO(), dpi=figure.dpi)
        assert figure.get_figwidth() == 3.5
        for legend in figure.legends:
            box = legend.get_window_extent()
            assert all(figure.bbox.contains(*corner) for corner in box.corners())
            assert not any(box.overlaps(axes.get_tightbbox()) for axes in figure.axes)
            assert min(text.get_size() for text in legend.texts) >= 7


@pytest.mark.parametrize("name", ["error_vs_bytes", "error_vs_time", "error_by_agent"])
def test_series_differ_in_more_than_colour(swept, name):
    lines = swept.figures[name].legends[0].get_lines()
    looks = {(e.get_marker(), e.get_ms(), str(e._unscaled_dash_pattern), e.get_lw()) for e in lines}
    assert len(looks) == len(lines) > 2


def test_a_users_own_files_have_no_type_3_fonts(swept):
    before = dict(matplotlib.rcParams)
    figure = pickle.loads(pickle.dumps(swept.figures["error_by_agent"]))
    for kind, good, bad in [("pdf", b"/FontFile2", b"/Type3"), ("eps", b"/sfnts", b"FontType 3")]:
        figure.savefig(file := io.BytesIO(), format=kind)
        assert good in file.getvalue()
        assert bad not in file.getvalue()
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert dict(matplotlib.rcParams) == before


def test_text_in_a_users_pdf_of_several_pages_matches_its_fonts(swept):
    with PdfPages(file := io.BytesIO()) as pages, matplotlib.rc_context({"pdf.compression": 0}):
        pages.savefig(swept.figures["error_by_agent"])
    assert b"/Type3" in file.getvalue()
    assert re.search(rb"\(A[g)]", file.getvalue())  # Type 3 fonts take one byte for a letter.


@pytest.mark.parametrize("count", [6, 70])
def test_each_agent_stands_beside_its_error_alone(count):
    results = simnet.run(small(graph={"kind": "ring", "agents": count}))
    lines = labelled(results.figures["error_by_agent"].axes[0])
    agents = results.agents if count == 6 else results.agents.sort_values("error")
    np.testing.assert_array_equal(lines["With the protocol"].get_ydata(), agents.error)
    np.testing.assert_array_equal(lines["No communication"].get_ydata(), agents.local_error)
    assert lines["All samples pooled"].get_ydata()[0] == results.summary.pooled_error[0]


def test_a_search_shows_all_it_tried_and_rings_the_winner():
    results = simnet.sweep(small(replicates=9), vary={"protocol": ["tracking", "tree"]}, target=9)
    tried = {
        "protocol": results.summary.protocol.to_numpy()[[1, 0, 1, 1]],
        "bytes": np.array([10.0, 20, 30, 40]),
        "error": np.array([0.1, 0.2, 0.3, 1e9]),
    }
    figures = draw_all(replace(results.record, tables={**results.tables, "tried": tried}))
    (axes,) = figures["error_vs_bytes"].axes
    np.testing.assert_array_equal(axes.lines[0].get_xydata(), [[20, 0.2]])
    np.testing.assert_array_equal(axes.lines[1].get_ydata(), [0.1, 0.3, np.nan])
    assert axes.get_title("right") == "1 of 4 tried lie above the plot"
    assert points(axes) == sorted(results.summary[["bytes", "error"]].to_numpy().tolist())
    assert labelled(axes)["Chosen"].get_xdata() == results.best.bytes
    assert labelled(axes)["Target"].get_ydata()[0] == 9


def test_results_without_averages_have_one_panel_and_open_intervals():
    results = simnet.load(ROOT / "tests" / "formats" / "1")
    (axes,) = results.figures["error_vs_bytes"].axes
    assert bar_ends(axes)[:, 1].tolist() == results.summary.error_high.tolist()
    assert bar_ends(axes)[:, 0].max() < 0.01 < axes.get_ylim()[0]
    assert "mse_by_agent" in simnet.plot(results, y="mse", x="step", db=True).figures
