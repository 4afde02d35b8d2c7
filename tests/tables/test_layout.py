"""Text files: where the table starts and ends, and that no row is lost or added."""

import csv

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import shoalwork as sw
from shoalwork.cli.main import main
from support import labels, predict, read, rows_read, run, saved

pytestmark = pytest.mark.usefixtures("client")

ROWS = np.random.default_rng(0).normal(20, 5, (60, 3)).round(2)


def lines(delimiter=",", rows=ROWS):
    return "".join(delimiter.join(f"{value:.2f}" for value in row) + "\n" for row in rows)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.data", lines()),
        ("a.txt", lines(" ")),
        ("a.txt", "a b c\n" + lines(" ").replace(".", ",")),
        ("a.txt", "Run of 3 May\n\n   a    b\tc\n" + "".join(f"{a:9}{b:9}\t{c}  \n" for a, b, c in ROWS)),
        ("a.txt", lines("\t", ROWS[:7]) + lines("\t\t", ROWS[7:8]) + lines("\t", ROWS[8:])),
        ("a.csv", lines(";").replace(".", ",")),
        ("a.csv", "a,b,c\nmm,g,(s)\n" + lines()),
        ("a.csv", "a,b,c\n-,,-\n" + lines()),
        ("a.txt", "# a b c\n" + "".join(" ".join(f"{value:.18e}" for value in row) + "\n" for row in ROWS)),
        ("a.csv", "Report,,2024\na,b,c\n" + lines()),
        (
            "a.csv",
            "n,a,b,c\nx,"
            + lines().replace("\n", "\nx,")[:-2]
            + "Total,"
            + lines(rows=[ROWS.sum(axis=0)])
            + "Average,"
            + lines(rows=[ROWS.mean(axis=0)]),
        ),
        ("a.csv", "size,,mass\nlong,wide,dry\n" + lines()),
        ("a.csv", "left,,right\nx,y,x\n" + lines()),
        ("a.csv", "Station,Oslo,Norway\n\na,b,c\n" + lines()),
        ("a.csv", "a,b,c\n" + lines(rows=ROWS[:30]) + "a,b,c\n" + lines(rows=ROWS[30:])),
        ("a.csv", "a,b,c\n" + lines() + lines(rows=[ROWS.sum(axis=0)])),
        ("a.csv", "0,1,2\n" + lines()),
        ("a.csv", "2021,2022,2023\n" + lines()),
        ("a.tsv", "a\tb\tc\n" + "".join(f"p{at}\t{line}\n" for at, line in enumerate(lines("\t").splitlines()))),
        ("a.csv", "a,b,c,note\n" + lines().replace("\n", ',"say \\"hi\\", then go"\n')),
        ("a.csv", "a,b,c,code\n" + lines().replace("\n", ',"int a;\nint b;\nreturn a;\n"\n')),
        ("a.csv", "a,b,c,note,note\n" + lines().replace("\n", ",x,y\n")),
    ],
)
def test_layouts_that_are_clear(tmp_path, name, content):
    result = run(path := saved(tmp_path, content, name), clusters=3)
    assert_array_equal(read(path), ROWS)
    assert_array_equal(labels(predict(result, path)), labels(result))


@pytest.mark.parametrize("names", [range(3600, 3520, -2), range(1, 8), [400.5, 402.1, 404.9, 410.2], range(6)])
@pytest.mark.parametrize("whole", [False, True])
def test_numbers_as_names(tmp_path, names, whole):
    values = np.random.default_rng(0).random((90, len(names))) * 9
    frame = pd.DataFrame(values.astype(int) if whole else values, pd.Index(map("jar {}".format, range(90))), names)
    frame.rename_axis("jar").to_csv(tmp_path / "a.csv")
    assert_allclose(read(tmp_path / "a.csv"), frame)


@given(st.integers(0, 2**32), st.integers(2, 12), st.sampled_from([0, 2]))
def test_a_first_row_of_data_is_never_taken_for_names(tmp_path_factory, seed, width, digits):
    rng = np.random.default_rng(seed)
    rows = rng.normal(1990, 9, (30, width)).round(digits)
    np.savetxt(path := tmp_path_factory.mktemp("rows") / "a.csv", np.sort(rows) if seed % 2 else rows, "%.10g", ",")
    assert len(read(path)) == 30


@pytest.mark.parametrize("tickers", [["A"], ["A", "B"]])
def test_two_levels_of_columns(tmp_path, tickers):
    columns = pd.MultiIndex.from_product([["Close", "Volume"], tickers], names=["Price", "Ticker"])
    values = np.random.default_rng(0).normal(50, 5, (20, len(columns)))
    pd.DataFrame(values, pd.date_range("2024", periods=20, name="Date"), columns).to_csv(tmp_path / "a.csv")
    found = rows_read(tmp_path / "a.csv")
    assert list(found) == (
        ["Date", "Close A", "Close B", "Volume A", "Volume B"] if tickers[1:] else ["Date", "Close", "Volume"]
    )
    assert_allclose(found.iloc[:, 1:], values)


@pytest.mark.parametrize(
    ("content", "message", "options", "expected"),
    [
        (
            "1,2,3\n2,1,5\n4,3,3\n0,7,1\n",
            "--header 1 or --header none",
            {"header": 1},
            [[2, 1, 5], [4, 3, 3], [0, 7, 1]],
        ),
        ("0,1\n2,1\n0,3\n", "--header 1 or", {"header": "none"}, [[0, 1], [2, 1], [0, 3]]),
        ("n,a,b\nx,low,low\n" + "y,1,2\nz,5,3\n" * 3, "--skip-rows", {"skip_rows": 1}, [[1, 2], [5, 3]] * 3),
        (
            "a,b\n<0.1,<0.1\n" + "1,2\n5,3\n" * 3,
            "'<0.1' in row 0",
            {"missing_values": "<0.1", "skip_rows": 1},
            [[1, 2], [5, 3]] * 3,
        ),
        ("a,b\nerror,error\n" + "1,2\n5,3\n" * 3, "'error' in row 0", None, None),
        ("100,500\n" + "1,2\n5,3\n" * 3, "--header 1 or", {"header": 1}, [[1, 2], [5, 3]] * 3),
        ("a:b\n1:2\n5:3\n", "--delimiter", {"delimiter": ":"}, [[1, 2], [5, 3]]),
        ("a b\n1 2\n5\n7 1\n", "Line 3 .* 1 cells, not 2", None, None),
        ('a,b,t\n1,2,"x\n5,3,y\n7,1,2"\n', "line 2 .*--quote none", {"quote": "none"}, [[1, 2], [5, 3], [7, 1]]),
    ],
)
def test_layouts_that_an_option_settles(tmp_path, content, message, options, expected):
    with pytest.raises(sw.InputError, match=message):
        read(path := saved(tmp_path, content))
    if options:
        assert read(path, **options).tolist() == expected
        assert_array_equal(labels(predict(result := run(path, clusters=2, **options), path)), labels(result))


def test_rows_count_as_an_editor_shows_them(tmp_path):
    path = saved(tmp_path, "1,1\n\na,b\n0,0\n\n1,2\n5,3\n")
    assert (
        read(path, header=3, skip_rows=2).tolist()
        == read(path, header="none", skip_rows=5).tolist()
        == [[1, 2], [5, 3]]
    )
    assert main(["inspect", str(path), "--header", "3", "--skip-rows", "1", "--delimiter", "comma"]) == 0
    result = run(path, header=3, skip_rows=1, clusters=2)
    assert_array_equal(labels(predict(result, path)), labels(result))


def test_a_row_of_units_is_not_missed_in_new_rows(tmp_path):
    result = run(saved(tmp_path, "a,b,c\nmm,g,s\n" + lines()), skip_rows=1, clusters=3)
    assert_array_equal(labels(predict(result, saved(tmp_path, "a,b,c\n" + lines(), "b.csv"))), labels(result))


@pytest.mark.parametrize(
    "titles", [{300: '"Weird Al', 700: 'disc 12"'}, {3: '"Weird Al" Y'}, {5: '"a', 6: 'b"'}, {999: '"a'}]
)
def test_lone_quotes_in_a_tsv(tmp_path, titles):
    expected = [titles.get(row, "plain") for row in range(1000)]
    content = "x\ty\ttitle\n" + "".join(f"{row % 7}.5\t{row % 3}\t{title}\n" for row, title in enumerate(expected))
    assert rows_read(saved(tmp_path, content, "a.tsv")).title.tolist() == expected


@given(
    st.lists(st.text('ab1 ,;|\t"\n', min_size=1).map("x{}x".format), min_size=3, max_size=12), st.sampled_from(",;\t|")
)
def test_any_text_that_is_properly_quoted(tmp_path_factory, texts, delimiter):
    with (path := tmp_path_factory.mktemp("text") / "a.csv").open("w", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(
            [("x", "t", "y"), *((at / 4, t, 7) for at, t in enumerate(texts))]
        )
    assert rows_read(path).t.tolist() == texts


@pytest.mark.parametrize("first", ["19,21,23", "22,18,17"])
def test_a_first_row_that_happens_to_be_whole_is_data(tmp_path, first):
    assert len(read(saved(tmp_path, f"{first}\n{lines()}"))) == 61


def test_years_above_numbers_of_their_size(tmp_path):
    values = np.random.default_rng(0).integers(9000, size=(50, 4))
    pd.DataFrame(values, columns=range(2019, 2023)).to_csv(tmp_path / "a.csv", index=False)
    assert_array_equal(read(tmp_path / "a.csv"), values)


def test_a_row_with_no_value_is_not_skipped_in_silence(tmp_path):
    assert "no value at all" in run(saved(tmp_path, "x,y\n1,2\n,\n3,5\n"), clusters=1).summary["warnings"][0]
    assert run(saved(tmp_path, "x,y\n1,2\n3,5\n,\n"), clusters=1).summary["warnings"] == []


def test_a_long_line_near_the_top(tmp_path):
    rows = np.random.default_rng(0).normal(size=(4, 7000))
    pd.DataFrame(rows).add_prefix("c").to_csv(tmp_path / "a.csv", index=False)
    assert_array_equal(read(tmp_path / "a.csv"), rows)


def test_a_firm_called_total_and_a_part_without_a_header(tmp_path):
    saved(tmp_path, "firm,staff\nEni,32\nBP,67\n", "1.csv")
    saved(tmp_path, "Shell,93\nRepsol,25\nOMV,21\nTotal,30\n", "2.csv")
    assert read(tmp_path).ravel().tolist() == [32, 67, 93, 25, 21, 30]
