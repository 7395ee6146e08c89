"""Fits of tables against statsmodels: coefficients, times, lags and held-out rows."""

from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from support import (
    DATA,
    SCENARIOS,
    assert_same_results,
    both_engines,
    command,
    estimates_of,
    needs_data,
    refusal,
)

import simnet
from simnet.data import stream


def on(table, protocol="newton", graph="star", **keys):
    data = {"kind": "table", "path": table, "agent": "site", "features": ["x"], "response": "y"}
    return {"graph": graph, "data": data | keys, "protocol": protocol}


@pytest.fixture(scope="module")
def sites():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"site": rng.choice([*"abc"], 240), "x": rng.normal(size=240)})
    table["z"], table["years"] = rng.normal(size=240), rng.uniform(1, 900, 240)
    table["group"] = rng.choice([2, 10, 1], 240)
    eta = 0.5 * table.x + 0.4 * (table.site == "b")
    table["y"], table["ill"] = eta + rng.normal(size=240), (rng.logistic(size=240) < eta) * 1
    return table.assign(cases=rng.poisson(table.years * np.exp(eta - 5)))


def assert_same_fit(table, fit):
    table = table.set_index("feature")
    spelt = fit.params.index.str.replace(
        r"C\((\w+)\)\[(?:T\.)?([^]]*?)(?:\.0)?\]", r"\1[\2]", regex=True
    )
    table = table.loc[spelt.str.replace(r"Intercept|site(?=\[)", "intercept", regex=True)]
    assert np.abs((table.estimate.to_numpy() - fit.params) / fit.bse).max() < 1e-6
    np.testing.assert_allclose(table.standard_error, fit.bse, 1e-6)
    np.testing.assert_allclose(table[["low", "high"]], fit.conf_int(), 1e-5)
    if "p_value" in table:
        np.testing.assert_allclose(table.p_value, fit.pvalues, 1e-4)


def glm(formula, table, family, **options):
    return smf.glm(formula, table, family=family, **options).fit(tol=1e-13)


@pytest.mark.parametrize("site_effects", [False, True])
@pytest.mark.parametrize("protocol", ["newton", "tree", "pooling"])
def test_least_squares_with_categories(sites, protocol, site_effects):
    keys = {"features": ["x", "group"], "categorical": "group", "site_effects": site_effects}
    results = simnet.run(on(sites, protocol, offset="z", **keys))
    formula = f"I(y - z) ~ {'0 + C(site) + ' * site_effects}x + C(group)"
    assert_same_fit(results.coefficients, smf.ols(formula, sites).fit())
    assert results.coefficients.feature.tolist()[-2:] == ["group[2]", "group[10]"]
    own = results.site_fits.query("agent == 'b'")
    alone = smf.ols("I(y - z) ~ x + C(group)", sites[sites.site == "b"]).fit()
    np.testing.assert_allclose(
        own.query("feature == 'x'")[["low", "high"]], [alone.conf_int().loc["x"]]
    )
    assert results.summary.no_local_fit[0] == 0


@both_engines
@pytest.mark.parametrize("site_effects", [False, True])
def test_poisson_with_an_exposure(sites, site_effects, engine):
    keys = {"family": "poisson", "response": "cases", "site_effects": site_effects}
    formula = f"cases ~ {'0 + C(site) + ' * site_effects}x"
    expected = glm(formula, sites, sm.families.Poisson(), exposure=sites.years)
    logged = sites.assign(log=np.log(sites.years))
    for offset in ({"exposure": "years"}, {"offset": "log"}):
        table = simnet.run(on(logged, **keys, **offset), engine=engine).coefficients
        assert_same_fit(table, expected)
        np.testing.assert_allclose(table.rate_ratio_high, np.exp(table.high))
    assert "give it as `exposure`" in refusal(on(sites, **keys, offset="years"))
    assert "whole number" in refusal(on(sites, family="poisson", response="years"))


def test_aee_is_the_fixed_effect_meta_analysis(sites):
    fits = [glm("ill ~ x", own, sm.families.Binomial()) for _, own in sites.groupby("site")]
    keys = {"family": "logistic", "response": "ill"}
    slope = simnet.run(on(sites, "aee", site_effects=True, **keys)).coefficients.iloc[-1]
    weights = np.array([fit.bse.x**-2 for fit in fits])
    assert slope.estimate == pytest.approx(
        np.average([fit.params.x for fit in fits], weights=weights)
    )
    assert slope.standard_error == pytest.approx(weights.sum() ** -0.5)
    assert "other sites' intercepts" in refusal(on(sites, "csl", site_effects=True, **keys))


@pytest.mark.parametrize("family", ["logistic", "gaussian"])
def test_aee_with_site_effects_goes_on_without_a_site_that_has_no_fit(sites, family):
    table = sites.assign(x=sites.x * (sites.site != "a"))
    keys = {"family": family, "response": "ill", "site_effects": True}
    found = simnet.run(on(table, "aee", **keys)).coefficients.set_index("feature")
    others = simnet.run(on(table[table.site != "a"], "aee", **keys)).coefficients
    others, columns = others.set_index("feature"), ["estimate", "standard_error"]
    np.testing.assert_allclose(found.loc[others.index, columns], others[columns])
    assert found.estimate["intercept[a]"] == pytest.approx(others.estimate[:2].mean())
    assert np.isnan(found.standard_error["intercept[a]"])


def test_designs_that_would_fit_something_else_are_refused(sites):
    keys = {"features": ["group"], "categorical": "group"}
    for key in ("offset", "exposure"):
        assert f"{key}: 'group' is categorical" in refusal(on(sites, **keys, **{key: "group"}))
    twice = on(sites.assign(**{"group[2]": sites.z}), **keys | {"features": ["group", "group[2]"]})
    assert "two features would be named group[2]" in refusal(twice)
    table = sites.assign(ill=sites.ill | (sites.site == "b"), t=(sites.site == "b") * 5)
    assert "site_effects: ill never varies at b" in refusal(
        on(table, family="logistic", response="ill", site_effects=True)
    )
    assert "no row to fit" in refusal(on(table, time="t", holdout="1 s", site_effects=True))


def test_perfect_fits(sites):
    assert simnet.run(on(sites.assign(y=0.3), "tree")).summary.error_in_se[0] < 1e-6
    table = simnet.run(on(sites[:2], "tree")).coefficients
    assert table[["standard_error", "low", "p_value", "pooled_low"]].isna().all(axis=None)


def test_the_finding_says_when_silence_has_no_fit_to_predict_with(sites):
    keys = {"family": "logistic", "response": "ill", "holdout": 0.2}
    table = sites.assign(ill=sites.x + sites.z / 2 > 0)
    assert "flatters" not in simnet.run(on(table, **keys)).finding
    results = simnet.run(on(table, features=["x", "site"], categorical="site", **keys))
    assert results.summary.local_prediction_error[0] == pytest.approx(2 * np.log(2))
    assert "flatters talking: alone, 100% of agents have no fit" in results.finding


def test_worse_than_silence_shows_figures_that_differ():
    table = pd.DataFrame({"site": [*"aabb"], "y": [0, -20, 0.02, 20.02]})
    scenario = on(table, "tree", features=[], holdout=0.5) | {"plot": {"y": "prediction_error"}}
    assert "prediction_error 20.01, against 20 with" in simnet.run(scenario).finding


def test_rounds_used_are_enough_and_one_fewer_takes_fewer_bytes(sites):
    scenario = on(sites, family="logistic", response="ill")
    used = simnet.run(scenario).summary.iloc[0]
    rounds = [int(used.rounds_used) - 1, int(used.rounds_used)]
    fewer, same = simnet.sweep(scenario, vary={"protocol.rounds": rounds}).summary.itertuples()
    assert (same.bytes, same.error_in_se) == (used.bytes, used.error_in_se)
    assert fewer.bytes < used.bytes and fewer.rounds_used == rounds[0]


def test_an_estimate_far_from_the_pooled_fit_has_no_interval(sites):
    table = simnet.run(on(sites, {"kind": "tree", "stop": 10})).coefficients
    assert table[["standard_error", "low", "p_value"]].isna().all(axis=None)
    np.testing.assert_allclose(
        table[["pooled_low", "pooled_high"]], smf.ols("y ~ x", sites).fit().conf_int()
    )


def test_error_in_se_is_the_largest_over_responses(sites):
    results = simnet.run(on(sites, {"kind": "tree", "stop": 10}, response=["y", "years"]))
    estimates, distances = estimates_of(results)[0].reshape(2, 2), []
    for estimate, name in zip(estimates, ["y", "years"], strict=True):
        fit = smf.ols(f"{name} ~ x", sites).fit()
        gap = estimate - fit.params
        distances.append(np.sqrt(gap @ np.linalg.solve(fit.cov_params(), gap)))
    assert results.view.metric == "error_in_se"
    assert results.summary.error_in_se[0] == pytest.approx(max(distances))


@settings(max_examples=12)
@given(
    st.sampled_from(["x", "z", "y"]),
    st.floats(-3, 3),
    st.floats(-1000, 1000),
    st.sampled_from([None, 0.5, 3]),
    st.booleans(),
)
def test_units_change_neither_the_error_nor_the_advice(
    sites, column, decades, shift, target, site_effects
):
    def swept(table):
        scenario = on(
            table,
            {"kind": "consensus", "rounds": 2},
            "path",
            features=["x", "z"],
            site_effects=site_effects,
        )
        scenario["steps"] = 100
        return simnet.sweep(scenario, zeta=[10, 20, 25], stop=[50, 100], target=target, jobs=1)

    clean, moved = (
        swept(sites),
        swept(sites.assign(**{column: (sites[column] + shift) * 10**decades})),
    )
    columns = ["error_in_se", "average_error_in_se", "local_error_in_se"]
    np.testing.assert_allclose(moved.summary[columns], clean.summary[columns], 1e-4, 1e-6)
    assert moved.finding == clean.finding
    assert moved.summary.pareto.tolist() == clean.summary.pareto.tolist()


@pytest.mark.parametrize("family", ["gaussian", "logistic", "poisson"])
def test_prediction_error_is_over_all_held_out_rows(sites, family):
    name = {"gaussian": "y", "logistic": "ill", "poisson": "cases"}[family]
    law = {"gaussian": sm.families.Gaussian, "logistic": sm.families.Binomial}.get(
        family, sm.families.Poisson
    )()
    table = sites.assign(x=sites.x + 1e4)
    by_site = table.groupby("site")
    held = by_site.cumcount(ascending=False) < (by_site.x.transform("size") * 0.3 + 0.5) // 1
    root = np.sqrt if family == "gaussian" else float

    def deviance(fitted, judged):
        mean = glm(f"{name} ~ I(x - 1e4)", fitted, law).predict(judged)
        return law.deviance(judged[name].to_numpy(), mean.to_numpy())

    alone = sum(deviance(own[~held[own.index]], own[held[own.index]]) for _, own in by_site)
    results = simnet.run(on(table, family=family, response=name, holdout=0.3))
    summary, b = results.summary.iloc[0], table[held & (table.site == "b")]
    assert summary.local_prediction_error == pytest.approx(root(alone / held.sum()))
    pooled = root(deviance(table[~held], table[held]) / held.sum())
    assert [summary.prediction_error, summary.pooled_prediction_error] == pytest.approx(
        [pooled] * 2
    )
    own = results.agents.set_index("agent").prediction_error["b"]
    assert own == pytest.approx(root(deviance(table[~held], b) / len(b)))


def test_the_finding_says_whether_talking_helps_prediction(sites):
    unlike = sites.assign(y=sites.y + 3 * (sites.site == "a"))
    assert (
        "Talking does not help prediction:" in simnet.run(on(unlike, "tree", holdout=0.2)).finding
    )
    rivals = {"protocol": ["tree", "diffusion_lms"], "protocol.stop": [0, 40]}
    shifted = on(unlike.assign(x=unlike.x + 50), holdout=0.2)
    assert "does not help prediction in any cell" in simnet.sweep(shifted, vary=rivals).finding
    few = sites[:30]
    assert (
        "Talking helps prediction:"
        in simnet.run(on(few, "tree", features=["x", "z", "years"], holdout=0.4)).finding
    )
    advice = simnet.sweep(
        on(unlike, "tree", holdout=0.2), zeta=[5, 9], metric="prediction_error", target=1.2
    )
    assert advice.finding.startswith("No communication is needed")
    with pytest.raises(simnet.InputError, match="needs a table with a `holdout`"):
        simnet.sweep(on(sites, "tree"), metric="prediction_error")


@pytest.fixture(scope="module")
def timed(sites):
    """Out of order, with gaps, with several rows in a step, and with agents that end early."""
    seconds = np.random.default_rng(1).uniform(0, 600, 240).round(1) * np.where(
        sites.site == "c", 0.5, 1
    )
    table = sites.assign(time=seconds)[(seconds < 200) | (seconds > 260)]
    return table.assign(step=1 + np.ceil((table.time - table.time.min()).round(6) / 10))


@both_engines
@pytest.mark.parametrize("forgetting", [1, 0.9])
def test_rows_arrive_at_their_times(timed, forgetting, engine, monkeypatch):
    monkeypatch.setattr(stream, "WINDOW_NUMBERS", 200)
    for stop in (7, 24, 45):
        protocol = {"kind": "tree", "period": stop, "stop": stop, "forgetting": forgetting}
        results = simnet.run(on(timed, protocol, time="time") | {"step_time": 10}, engine=engine)
        early = timed[timed.step <= stop]
        expected = smf.wls("y ~ x", early, weights=forgetting ** (stop - early.step)).fit().params
        np.testing.assert_allclose(estimates_of(results), [expected] * 3)
    assert results.curves.step.max() == timed.step.max()
    own, pooled = timed[timed.site == "a"], smf.ols("y ~ x", timed).fit().params
    alone = smf.wls("y ~ x", own, weights=forgetting ** (own.step.max() - own.step)).fit().params
    assert results.agents.set_index("agent").local_error["a"] == pytest.approx(
        np.linalg.norm(alone - pooled)
    )


def test_a_coordinator_sees_the_rows_that_arrive_while_their_agent_is_up(timed):
    scenario = on(timed, time="time", family="poisson", response="cases", exposure="years")
    scenario |= {"step_time": 10, "steps": 40, "faults": [{"agent": "a", "from": 95, "until": 155}]}
    seen = timed[(timed.step <= 40) & ~((timed.site == "a") & timed.step.between(10, 15))]
    expected = glm("cases ~ x", seen, sm.families.Poisson(), exposure=seen.years).params
    np.testing.assert_allclose(estimates_of(simnet.run(scenario))[0], expected, 1e-6)


@pytest.mark.parametrize(
    "kind",
    ["residual", "diffusion_lms", "diffusion_rls", "innovations", "push_sum", "gossip", "tracking"],
)
def test_the_engines_agree_on_timed_rows(timed, kind):
    scenario = on(
        timed,
        {"kind": kind} | {"push_sum": {"rounds": 2}}.get(kind, {}),
        "ring",
        time="time",
        holdout=0.2,
    ) | {
        "step_time": 10,
        "replicates": 2,
    }
    first, second = (simnet.run(scenario, engine=engine) for engine in ("agents", "batched"))
    assert_same_results(first, second)
    assert first.summary.error_in_se[0] < 1.5 * first.summary.local_error_in_se[0]


@pytest.mark.parametrize(
    ("times", "form"),
    [
        (
            ["2024-03-31T00:00+01:00", "2024-03-31T03:00+02:00", "2024-03-31 03:00:00.001+02:00"],
            None,
        ),
        ([1.7e9 + 0.1, 1.7e9 + 7200.1, 1.7e9 + 7200.2], None),
        ([45292.041667, 45292.125, 45292.166667], "days"),
        ([1.7e12, 1.7e12 + 7.2e6, 1.7e12 + 7.3e6], "milliseconds"),
        (["31/03/2024 23h", "01/04/2024 01h", "01/04/2024 02h"], "%d/%m/%Y %Hh"),
        (pd.to_datetime(["2024-03-31 00:00", "2024-03-31 02:00", "2024-03-31 02:30"]), None),
    ],
)
def test_a_row_comes_at_the_first_step_that_is_not_before_it(times, form):
    table = pd.DataFrame({"site": "a", "t": times, "y": [1, 3, 8]})
    scenario = on(table, "tree", features=[], time="t", time_format=form) | {"step_time": "1 h"}
    assert simnet.run(scenario).curves.error.tolist() == pytest.approx([3, 3, 2, 0])


def test_times_that_cannot_be_read_are_refused():
    table = pd.DataFrame({"site": "a", "t": [20140101000000, 20140101010000], "y": [1, 3]})
    assert 'time_format to "%Y%m%d%H%M%S"' in refusal(on(table, features=[], time="t"))
    table["t"] = ["2014-01-01", "01/02/2014"]
    assert "row 1: '01/02/2014' is not an ISO date" in refusal(on(table, features=[], time="t"))
    table["t"] = [45292, 45292.5]
    assert "time_format to days or to seconds" in refusal(on(table, features=[], time="t"))
    table["t"] = [0, 3600]
    assert "set step_time: 1 h" in refusal(on(table, features=[], time="t", lags={"y": 1}))


@pytest.mark.parametrize("time", [None, "hour"])
def test_a_lag_is_the_agents_own_and_never_crosses_a_gap(sites, time):
    table = sites.assign(hour=sites.groupby("site").cumcount())
    table.loc[table.index % 11 == 0, "y"] = table.loc[table.index % 7 == 0, "x"] = np.nan
    lags = {f"back{k}": table.groupby("site").y.shift(k) for k in (1, 3)}
    expected = smf.ols("y ~ x + back1 + back3", table.assign(**lags)).fit()
    given = table.dropna(subset="y").sample(frac=1, random_state=0) if time else table
    found = simnet.run(on(given, lags={"y": [1, 3]}, time=time)).coefficients
    assert found.feature.tolist() == ["intercept", "x", "y[-1]", "y[-3]"]
    np.testing.assert_allclose(found.estimate, expected.params)


def test_a_dataframe_and_a_networkx_graph_are_saved_with_their_results(sites):
    graph = nx.path_graph("bac")
    nx.set_edge_attributes(graph, np.float64(0.25), "latency")
    scenario = on(sites.assign(patient="private"), {"kind": "tree", "period": 50}, graph)
    first = simnet.sweep(scenario, vary={"data.features": [["x"], ["z"]]}, out="out", plots=False)
    assert first.summary.lag.tolist() == [0.5, 0.5]
    (saved,) = Path("out").glob("*.parquet")
    assert list(pd.read_parquet(saved)) == ["site", "x", "z", "y"]
    assert_same_results(first, simnet.sweep("out/scenario.yaml", plots=False))
    simnet.run(on(sites[1:]), out="out", force=True, plots=False)
    assert not saved.exists()


def test_a_dataframes_contents_are_its_identity(sites):
    said, table = [], sites.copy()
    for each in (table, table.copy()):
        simnet.run(on(each), out="out", plots=False, say=said.append)
    assert said == ["Reusing 1 stored replicates."]
    table.loc[5, "y"] += 1
    with pytest.raises(simnet.InputError, match="other settings, data or code"):
        simnet.run(on(table), out="out")


def test_the_terminal_and_the_page_show_odds_ratios():
    shown = command("run", SCENARIOS / "hospitals.yaml", "--out", "out")
    sex = pd.read_csv("out/coefficients.csv").set_index("feature").loc["sex"]
    interval = f"{sex.odds_ratio_low:.3f} to {sex.odds_ratio_high:.3f}"
    page = Path("out/report.html").read_text("utf-8")
    for text in (shown.stdout + shown.stderr, page):
        assert all(part in text for part in (interval, "Left out", "rounds after the pilot"))
    results = simnet.load("out")
    drawn = results.figures["forest"].axes[1].lines[0].get_xdata()
    np.testing.assert_allclose(drawn, np.exp(results.site_fits.query("feature == 'sex'").estimate))


@needs_data
@pytest.mark.parametrize("site_effects", [False, True])
def test_four_hospitals_from_their_raw_files(site_effects):
    names = "age sex cp bp chol fbs ecg rate exang st slope ca thal num"
    files = sorted((DATA / "heart" / "raw").iterdir())
    parts = [pd.read_csv(path, names=names.split(), usecols=range(14), dtype=str) for path in files]
    table = pd.concat(parts, keys=[path.stem for path in files], names=["site", None])
    table = table.apply(pd.to_numeric, errors="coerce").dropna(subset="num").reset_index("site")
    keys = {
        "agent": None,
        "names": names.split(),
        "features": ["age", "sex", "cp", "ecg", "rate", "st"],
        "categorical": ["cp", "ecg"],
        "response": "num",
        "positive": [1, 2, 3, 4],
        "family": "logistic",
    }
    results = simnet.run(on(DATA / "heart" / "raw" / "*", site_effects=site_effects, **keys))
    formula = f"ill ~ {'0 + C(site) + ' * site_effects}age + sex + C(cp) + C(ecg) + rate + st"
    table = table.assign(ill=(table.num > 0) * 1).reset_index(drop=True)
    assert_same_fit(results.coefficients, glm(formula, table, sm.families.Binomial()))


@needs_data
def test_weather_stations_from_their_raw_files():
    keys = {"agent": "numer_sta", "time": "date", "time_format": "%Y%m%d%H%M%S", "missing": "mq"}
    keys |= {"features": ["td", "u", "ff"], "response": "t", "lags": {"t": [1]}, "holdout": "7 d"}
    scenario = on(DATA / "molene" / "raw" / "*", {"kind": "tree", "period": 24}, **keys)
    results = simnet.run(scenario | {"step_time": "1 h"})
    assert results.curves.step.max() == 24 * 24
    assert "Talking does not help prediction" in results.finding
