"""Tables as people save them."""

import gzip
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import estimates_of, refusal

import simnet
from simnet.io import bulk
from simnet.io.files import read_text
from simnet.io.frame import Wanted
from simnet.io.sheet import Body
from simnet.io.table_files import read_frame

CLEAN = (
    "site,air temp,y\n007,1.5,2\nNA,2,-3.25\nZürich,1234.5,4\n007,3,1e-3\nNA,0.125,7\nZürich,5,6\n"
)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture(autouse=True, params=["short", "long"])
def length(request, monkeypatch):
    """Every file is also read as a long one is: in several blocks, and unseen below its top."""
    if request.param == "long":
        monkeypatch.setattr(bulk, "LONG_BYTES", 0)
        monkeypatch.setattr(bulk, "_BLOCK_BYTES", 64)
        monkeypatch.setattr(bulk, "_FIRST_ROWS", 1)
    return request.param


def scenario(content, name="t.csv", **options):
    if content is not None:
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    data = {
        "kind": "table",
        "path": name,
        "agent": "site",
        "features": ["air temp"],
        "response": "y",
    }
    return {"graph": "ring", "data": data | options, "protocol": "tree"}


def assert_reads_as_clean(given):
    results = simnet.run(given)
    assert results.agents.agent.tolist() == ["007", "NA", "Zürich"]
    expected = np.polyfit([1.5, 2, 1234.5, 3, 0.125, 5], [2, -3.25, 4, 1e-3, 7, 6], 1)[::-1]
    np.testing.assert_allclose(estimates_of(results), [expected] * 3)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        EUROPEAN,
        EUROPEAN.replace("1234,5", "1.234,5").encode("cp1252"),
        EUROPEAN.replace("1234,5", "1\u202f234,5").replace("-3", "−3"),
        "sep=;\n" + EUROPEAN,
        CLEAN.replace("1234.5", '"1,234.5"'),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("site,air temp,y", " SITE , Air_Temp ,Y"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",,\n,,,,\n\n"),
        "Readings, spring\n\n" + CLEAN,
        CLEAN.replace("\nNA,", '\n "NA",'),
        CLEAN.replace("ü", "u\u0308", 1),
        CLEAN.replace("NA", "NA\0", 1),
    ],
    ids=range(16),
)
def test_the_same_result_however_the_file_was_saved(content):
    assert_reads_as_clean(scenario(content))


def test_a_workbook():
    frame = pd.read_csv(scenario(CLEAN)["data"]["path"], dtype={"site": str}, keep_default_na=False)
    frame.to_excel("t.xlsx", index=False, startrow=2, startcol=1)
    assert_reads_as_clean(scenario(None, "t.xlsx"))
    with pd.ExcelWriter("t.xlsx") as book:
        frame[:2].to_excel(book, sheet_name="draft")
        frame.to_excel(book, sheet_name="final")
    assert "Name one with `sheet`" in refusal(scenario(None, "t.xlsx"))
    assert_reads_as_clean(scenario(None, "t.xlsx", sheet="final"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (
            CLEAN.replace("air temp", "temp"),
            "line 1: no column 'air temp'. Choose from: site, temp, y.",
        ),
        (CLEAN.replace("NA,2,", "NA,two,"), "line 3: column 'air temp' holds 'two'"),
        (CLEAN.replace("NA,2,", "NA,1_0,"), "line 3"),
        (CLEAN.replace("NA,2,", ",2,"), "line 3: column 'site' is empty"),
        (CLEAN.replace("NA,2,", "NA,2,5,"), "line 3: 4 cells where 3 were expected"),
        (CLEAN.replace("site,", "site,y,", 1), "2 columns are called 'y'"),
        (EUROPEAN.replace("NA;2;", "NA;2.5;"), "decimal mark"),
        ("site;air temp;y\na;1.234;1\nb;2;3\nc;4;4\n", 'Set decimal: ","'),
        ("site,air temp,y\na,1,1\nb,1,2\nc,1,3\n", "collinear (intercept, air temp)"),
        ("site,air temp,y\n", "no rows"),
        ('site,air temp,y,note\na,1,2,\nb,2,1,\na,3,5,"odd\nb,4,4,\n', "line 4: a quotation mark"),
        (CLEAN + "Total,1246.125,15.751\n", "is a 'Total', not a sample"),
        (b"\x89PNG\r\n\x1a\n\x00\x00\x81\x8d", "t.csv"),
        ("site;air temp;y\na;1;1\nb;2.125;3\nc;4;4\n", "line 3: '2.125' could hold"),
        ("site;air temp;y\na;1;1\nb;2,125;3\nc;4;4\n", "line 3: '2,125' could hold"),
        (CLEAN.replace("NA,2,", "NA,1e101,"), "line 3: column 'air temp' holds '1e101'"),
        ("site,air temp,y\na,1,2,\nb,2,1,7\n", "line 3: 4 cells where 3 were expected"),
        ('site,air temp,y,n\na,1,2,\nb,2,1,"x\na,3,5,"y\nb,4,4,\n', "line 3: a quotation mark"),
    ],
    ids=range(18),
)
def test_nothing_doubtful_becomes_a_number(content, cause):
    assert cause in refusal(scenario(content))


def test_a_quoted_note_may_have_several_lines():
    assert_reads_as_clean(
        scenario(CLEAN.replace("\n", ',"one, and\ntwo"\n').replace('y,"one, and\ntwo"', "y,note"))
    )


@pytest.mark.parametrize("note", ["a,1,2,\nb,3,4,", "long " * 40_000], ids=["rows", "long"])
def test_a_well_quoted_note_may_hold_anything(note):
    noted = CLEAN.replace("\n", ",\n").replace("y,", "y,note").replace("25,\n", f'25,"{note}"\n')
    assert_reads_as_clean(scenario(noted))


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "Title\r\n\r\n" + EUROPEAN.replace("\n", "\r\n") + ";;\r\n;;\r\n",
        CLEAN.replace("\n", ",\n").replace("y,", "y"),
        CLEAN.replace("\n", ',"a, ""b""\nc"\n').replace("NA", '"NA"').replace("1.5", '"1.5"'),
    ],
    ids=range(4),
)
def test_the_usual_long_files_are_not_read_cell_by_cell(content, length, monkeypatch):
    calls, by_cell = [], Body.sheet
    monkeypatch.setattr(Body, "sheet", lambda body: calls.append(1) or by_cell(body))
    assert_reads_as_clean(scenario(content))
    assert bool(calls) == (length == "short")


def test_numbers_are_read_to_the_last_bit():
    rng = np.random.default_rng(0)
    values = rng.normal(size=500) * 10.0 ** rng.integers(-300, 99, 500)
    scenario("x;y\n" + "".join(f"0,5;{value}\n".replace(".", ",") for value in values))
    read = read_frame(Path("t.csv"), Wanted(dict.fromkeys("xy", frozenset()), []))
    assert read.numbers["y"].tolist() == values.tolist()


def test_a_response_out_of_range_is_named_by_its_line():
    text = 'Title\nsite,air temp,y,note\na,1,0,"two\nlines"\n\nb,2,1,\na,3,2,\n'
    assert "line 7: y is 2, but logistic" in refusal(scenario(text, family="logistic"))


@pytest.mark.parametrize("text", ["Ã©", "site\nÅ\n", "a,b\n°,µ\n", "東京,1\n", "É,№,½"])
def test_valid_utf8_is_read_as_utf8(text):
    scenario(text)
    assert read_text(Path("t.csv")) == text


def test_a_damaged_workbook_gets_a_message():
    pd.DataFrame({"site": ["a", "b"], "air temp": [1, 2], "y": [1, 2]}).to_excel("whole.xlsx")
    with zipfile.ZipFile("whole.xlsx") as whole, zipfile.ZipFile("t.xlsx", "w") as cut:
        for name in whole.namelist():
            cut.writestr(name, whole.read(name)[: -60 if "sheet1" in name else None])
    assert "is damaged" in refusal(scenario(None, "t.xlsx"))


def test_reading_imports_only_what_pays(length):
    given = scenario(CLEAN + "\n" * (300_000 if length == "long" else 0))
    program = f"import simnet, sys; simnet.run({given}, jobs=1); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert {"pandas", "pyarrow"} & {*modules} == ({"pyarrow"} if length == "long" else set())


def test_a_workbooks_numbers_ignore_the_decimal_mark_of_its_text():
    pd.DataFrame({"site": ["a", "b"], "air temp": [1.125, 2.125], "y": [1, "2,5"]}).to_excel(
        "t.xlsx"
    )
    assert estimates_of(simnet.run(scenario(None, "t.xlsx")))[0, 1] == pytest.approx(1.5)


def test_the_decimal_key_settles_an_ambiguous_file():
    text = "site;air temp;y\na;1.000;1\nb;2.000;2\n"
    slopes = [estimates_of(simnet.run(scenario(text, decimal=mark)))[0, 1] for mark in ".,"]
    assert slopes == pytest.approx([1, 0.001])


def test_rows_are_dealt_in_turn_without_an_agent_column():
    given = scenario("air temp,y\n1,1\n1,10\n2,2\n2,20\n3,3\n", agent=None, intercept=False)
    results = simnet.run(given | {"graph": {"kind": "path", "agents": 2}}, set={"protocol.stop": 0})
    np.testing.assert_allclose(estimates_of(results), [[1], [10]])
    assert results.curves.step.max() == 3


def test_named_nodes_must_match_the_table():
    given = scenario(CLEAN) | {"graph": {"kind": "edges", "edges": [["NA", "007"], ["NA", "Bern"]]}}
    assert "Only in the table: Zürich. Only in the graph: Bern." in refusal(given)


@pytest.mark.parametrize("mark", ["", "NA", "N/A", "NaN", "null", "?", " NA ", "mq", "-200.0"])
def test_incomplete_rows_are_left_out_and_counted(mark):
    given = scenario(f"{CLEAN}NA,{mark},1\n007,{mark},{mark}\nNA,1\n", missing=["mq", -200])
    assert_reads_as_clean(given)
    counts = "By column: air temp 2, y 2. By agent: NA 2, 007 1."
    assert simnet.run(given).notes == [f"Left out 3 of 9 rows as incomplete. {counts}"]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN + "EOF\n",
        CLEAN + "EOF,,\n",
        CLEAN + "Source: the weather office\n\x1a",
        CLEAN.replace("y\n", "y\n,°C,m/s\n"),
        CLEAN.replace("y\n", "y\nname,K,\n,Avg,Smp\n"),
        "# " + CLEAN.replace("air temp", "air_temp").replace(",", " "),
        "#" + CLEAN,
    ],
    ids=range(7),
)
def test_lines_that_are_not_samples(content):
    assert_reads_as_clean(scenario(content))


def test_a_file_without_a_header():
    names, rows = ["site", "air temp", "y"], CLEAN.partition("\n")[2]
    assert "no header. Name its 3 columns with `names`" in refusal(scenario(rows))
    for content in (rows, CLEAN, EUROPEAN.partition("\n")[2], rows.replace(",", " ")):
        assert_reads_as_clean(scenario(content, names=names))
    assert "has 3 columns, and `names` has 4" in refusal(scenario(rows, names=[*names, "z"]))
    assert "header and `names` disagree" in refusal(
        scenario(CLEAN, names=["site", "y", "air temp"])
    )


def test_a_short_row_between_spaces_is_refused():
    text = "site air_temp y volts\na 1 2 3\nb 2 3\nc 4 1 3\n"
    assert "line 3: only 3 cells where 4 were expected" in refusal(scenario(text))


def test_each_file_of_a_pattern_is_an_agent():
    Path("in [2024]").mkdir()
    for number, text in [(10, "y,air temp\n4,1\n6,2\n"), (2, "air temp;y\n1,0;2\n2;3\n")]:
        Path(f"in [2024]/site{number}.csv.gz").write_bytes(gzip.compress(text.encode()))
    given = scenario(None, "*.gz", agent=None) | {"protocol": {"kind": "tree", "stop": 0}}
    Path("in [2024]/s.yaml").write_text(json.dumps(given))
    simnet.run("in [2024]/s.yaml", out="out", plots=False)
    results = simnet.run("out/scenario.yaml")
    assert results.agents.agent.tolist() == ["site2", "site10"]
    np.testing.assert_allclose(estimates_of(results), [[1, 1], [2, 2]])
    assert "no file matches" in refusal(given)
    assert "cannot read" in refusal(scenario(gzip.compress(CLEAN.encode())[:-9], "t.csv.gz"))


def with_ends(values):
    rows = (f"{'ab'[i % 2]},{value},{i * 7 % 5}\n" for i, value in enumerate(values))
    return "site,air temp,y\n" + "".join(rows)


@pytest.mark.parametrize(
    ("rest", "code"),
    [
        (range(5, 25), "99.00"),
        (range(650, 2000, 50), -200),
        (range(-9, 30), -9999),
        (range(9), 6553.5),
    ],
)
def test_a_value_that_looks_like_a_code_needs_a_decision(rest, code):
    text = with_ends([code, *rest, code])
    for unsettled in (None, ["mq"], {"y": []}):
        assert f"holds {float(code):g} in 2 rows" in refusal(scenario(text, missing=unsettled))
    for settled, left_out in [([], 0), ({"air temp": []}, 0), ([code], 1), ({"air temp": code}, 1)]:
        assert len(simnet.run(scenario(text, missing=settled)).notes) == left_out


@pytest.mark.parametrize(
    "values",
    [
        [0] * 30 + [1, 1, 2, 3, 4, 9, 9],
        [0] * 9 + [*range(1000, 1010)],
        [*range(60, 100), 99],
        [0, 50] * 5,
    ],
)
def test_ordinary_ends_of_a_range_are_no_codes(values):
    assert not simnet.run(scenario(with_ends(values))).notes


@pytest.mark.parametrize("other", ["ZÜRICH", "Ｚürich"])
def test_an_agent_is_never_split_by_its_spelling(other):
    assert "look like one agent" in refusal(scenario(f"{CLEAN}{other},1,1\n"))


def test_true_and_false_are_one_and_zero():
    text = "site,air temp,y\na,True,3\nb,FALSE,1\na,true,5\n"
    np.testing.assert_allclose(estimates_of(simnet.run(scenario(text)))[0], [1, 3])


def test_levels_are_the_same_however_each_site_writes_them():
    text = "site,air temp,y\na,1.0,no\nb,1,yes\na,2.0,yes\nb,?,no\nb,2,yes\n"
    given = scenario(text, categorical="air temp", positive="yes")
    table = simnet.run(given).coefficients
    assert table.feature.tolist() == ["intercept", "air temp[2]"]
    np.testing.assert_allclose(table.pooled, [0.5, 0.5])
    assert "never 'Yes'. Choose from: no, yes" in refusal(given, set={"data.positive": "Yes"})


def test_a_workbooks_typed_thousands():
    columns = {"site": [*"aab"], "air temp": ["1.200", 700, "2.500"], "y": [2.4, 1.4, 5]}
    pd.DataFrame(columns).to_excel("t.xlsx")
    assert "'1.200' could hold" in refusal(scenario(None, "t.xlsx"))
    slope = simnet.run(scenario(None, "t.xlsx", decimal=",")).coefficients.pooled[1]
    assert slope == pytest.approx(0.002)


def test_ditto_marks_that_swallow_rows_are_pointed_out():
    text = 'site,air temp,y,n\na,1,2,x\nb,2,1,"\na,3,5,x\nb,4,4,"\na,5,1,x\n'
    assert (
        "line 3: a quoted cell holds lines that look like rows"
        in simnet.run(scenario(text)).notes[0]
    )


@pytest.mark.parametrize("title", ["sep=,", "Spring readings,,", "```"])
def test_a_title_above_rows_without_a_header_is_no_agent(title):
    rows = CLEAN.partition("\n")[2]
    assert_reads_as_clean(scenario(f"{title}\n{rows}-----\n", names=["site", "air temp", "y"]))


def test_a_sample_may_equal_a_header_of_numbers():
    scenario("0,1\n0,1\n2,3\n")
    assert read_frame(Path("t.csv"), Wanted({"1": frozenset()}, [])).numbers["1"].tolist() == [1, 3]


def test_joined_files_repeat_their_header():
    assert_reads_as_clean(scenario(CLEAN.replace("\n007,3", "\nsite,air temp,y\n007,3")))
    scenario("g,y\na,no\ng,y\nb,yes\n")
    for names in (None, ["g", "y"]):
        assert read_frame(Path("t.csv"), Wanted({}, ["g"], names)).labels["g"].texts == ["a", "b"]


@pytest.mark.parametrize("row", ["NA;1;2", '"NA,1,2"', "NA 1 2"])
def test_a_row_in_one_cell_is_no_footer(row):
    assert "line 8: this row is all in one cell" in refusal(scenario(f"{CLEAN}{row}\n"))


def test_a_total_is_refused_in_a_column_that_is_not_used():
    Path("u.csv").write_text(CLEAN + "Total,1246.125,15.751\n,,\n")
    pd.read_csv("u.csv").to_excel("u.xlsx", index=False)
    for name in ("u.csv", "u.xlsx"):
        assert "line 8: this is a 'Total'" in refusal(scenario(None, [name], agent=None))


@pytest.mark.parametrize("delimiter", ";\t ")
def test_decimal_commas_without_a_header(delimiter):
    scenario("1;1,5;2,5\n2;2,5;3,25\n".replace(";", delimiter))
    read = read_frame(Path("t.csv"), Wanted({"y": frozenset()}, [], ["site", "x", "y"]))
    assert read.numbers["y"].tolist() == [2.5, 3.25]


@pytest.mark.parametrize(
    ("rest", "code"), [([0, 1], -9), ([0, 1], 999), ([1, 2, 3, 4], 99), ([*range(6), 98], 99)]
)
def test_codes_in_a_survey(rest, code):
    assert f"holds {code} in 2 rows" in refusal(scenario(with_ends([code, *rest, code])))


@pytest.mark.parametrize("code", [-999, 9999, 999.9, -200])
def test_a_code_that_occurs_once(code):
    assert f"holds {code} in 1 row," in refusal(scenario(with_ends([*range(0, 40, 3), code])))


@pytest.mark.parametrize("outlier", [5000, -9, -200.5, 99])
def test_one_outlier_is_real(outlier):
    assert not simnet.run(scenario(with_ends([*range(0, 40, 3), outlier]))).notes


@pytest.mark.parametrize("levels", [range(-10, 50, 10), [-80, 4, 25], [90, 95, 99], [-9, 0, 9]])
def test_the_settings_of_an_experiment_are_no_codes(levels):
    assert not simnet.run(scenario(with_ends([*levels] * 3))).notes


@pytest.mark.parametrize("categorical", [[], ["air temp"]])
@pytest.mark.parametrize("dtype", ["float32", "Float32", "float[pyarrow]", "Sparse[float32]"])
def test_a_code_in_single_precision(dtype, categorical):
    x = pd.Series([0, 1, -99.9, 0, 1], dtype="float32").astype(dtype)
    table = pd.DataFrame({"site": [*"aabbb"], "air temp": x, "y": [1, 3, 50, 2, 6]})
    given = scenario(None, table, missing=[-99.9], categorical=categorical)
    np.testing.assert_allclose(simnet.run(given).coefficients.pooled, [1.5, 3])


def test_a_dataframe_with_bins_and_sparse_columns_is_saved():
    bins, y = pd.cut([1, 3, 1, 3], [0, 2, 4]), pd.arrays.SparseArray([0, 3.0, 2, 5])
    table = pd.DataFrame({"site": [*"aabb"], "air temp": bins, "y": y, "blob": b"\xff"})
    simnet.run(scenario(None, table, categorical="air temp"), out="out", plots=False)
    np.testing.assert_allclose(simnet.run("out/scenario.yaml").coefficients.pooled, [1, 3])
