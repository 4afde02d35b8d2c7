"""Large text files and row-wise queries are converted on the workers, with the result of doing it in one go."""

import duckdb
import numpy as np
import pandas as pd
import pytest

import shoalwork as sw
from shoalwork.job.stages import scale
from shoalwork.tables import table
from shoalwork.tables.csv import pieces
from shoalwork.tables.sources.inputs import Inputs
from shoalwork.tables.sql.query import run_query
from shoalwork.tables.sql.query_text import QueryText
from support import label_table, run, saved, write

pytestmark = pytest.mark.usefixtures("client")
N_ROWS = 4000
RNG = np.random.default_rng(0)
AMOUNTS, COUNTS = RNG.normal(500, 90, N_ROWS).round(4), RNG.integers(99, size=N_ROWS)
LINES = [
    f'{amount},{count},"Köln, {"ABC"[count % 3]}",2024-01-{count % 28 + 1:02}'
    for amount, count in zip(AMOUNTS, COUNTS, strict=True)
]
HEADER = "amount,qty,city,day"


def text_with(middle=(), end=(), start=()):
    return "\n".join([*start, HEADER, *LINES[:3000], *middle, *LINES[3000:], *end]) + "\n"


def cut_small(patch):
    for name, value in {"_MIN_FILE_BYTES": 0, "_HEAD_BYTES": 60_000, "_TAIL_BYTES": 2000}.items():
        patch.setattr(pieces, name, value)
    patch.setattr(pieces, "_PIECE_BYTES_RANGE", (20_000, 20_000))


def outcome(path):
    try:
        result = run(path, clusters=1, keep="all")
    except sw.InputError as error:
        return str(error)
    return label_table(result).to_pylist(), result.summary["warnings"], result.summary["left_out"]


@pytest.mark.parametrize(
    ("content", "is_cut"),
    [
        (text_with(), True),
        (text_with().replace("\n", "\r\n"), True),
        (text_with().encode("utf-8-sig"), True),
        (text_with().replace(",", ";").replace(".", ","), True),
        (text_with().replace("\n", ",\n"), True),
        (text_with(start=["Sales", ""], end=[f"Total,{COUNTS.sum()},,", "* a note"]), True),
        (text_with(end=[f"{AMOUNTS.sum():.2f},{COUNTS.sum()},x,2024-01-01"]), True),
        (text_with(["NA, 7 ,  Oslo ,", "-inf,,NA,?"]), True),
        (text_with(["1,2.5,a,2024-01-01"]), True),
        (text_with(['"1,234.5",2,a,2024-01-01']), True),
        (text_with(["1,0x1F,a,2024-01-01"]), False),
        (text_with(["oops,2,a,2024-01-01"]), False),
        (text_with([""]), False),
        (text_with(['1,2,"a ""b""",2024-01-01']), True),
        (text_with(['1,2,"a" "b",2024-01-01']), False),
        (text_with(['1,2,"a\rb",2024-01-01']), False),
        (text_with([f"{LINES[0]}\r{LINES[1]}", ",,,"]), False),
        (text_with(['1,2,"a"b,2024-01-01']), None),
        (text_with([",,,"]), False),
        (text_with([HEADER]), False),
        (text_with(["1,2"]), False),
        (text_with(['1,2,"two\nlines",2024-01-01']), False),
        (text_with(['1,2, "a",2024-01-01']), False),
        (text_with().encode("cp1252"), False),
        (text_with(["1,2,a,2024-01-01,more"]), None),
        (text_with(end=["1,2,a,2024-01-01,more"]), None),
        (text_with(['1,2,"open,2024-01-01']), None),
    ],
    ids=lambda value: "text" if isinstance(value, str | bytes) else value,
)
def test_a_file_in_pieces_reads_as_it_does_whole(tmp_path, monkeypatch, content, is_cut):
    path = saved(tmp_path, content)
    expected = outcome(path)
    cut_small(monkeypatch)
    assert outcome(path) == expected
    if is_cut is not None:
        assert (len(Inputs([str(path)]).open(tmp_path).footers) > 3) == is_cut


def test_a_resumed_job_knows_each_pieces_rows(tmp_path, monkeypatch):
    path, options = saved(tmp_path, text_with()), {"clusters": 2, "out": tmp_path / "out"}
    cut_small(monkeypatch)
    with monkeypatch.context() as patch, pytest.raises(sw.ClusterError):
        patch.setattr(scale, "_fit", lambda *_: (_ for _ in ()).throw(sw.ClusterError("gone")))
        run(path, **options)
    result = run(path, **options)
    assert result.summary["resumed_after"] == "read"
    assert label_table(result)["source_row"].to_pylist() == list(range(N_ROWS))


@pytest.mark.parametrize(
    ("sql", "is_by_row"),
    [
        ("FROM input WHERE qty > 50", True),
        ("FROM input WHERE position >= 3000", True),
        ("SELECT abs(amount) + 1 AS a, qty FROM (FROM input) WHERE qty IN (1, 2, 3, 4, 5, 6, 7)", True),
        ("SELECT qty, unnest([1, 2]) AS copy FROM input", True),
        ("FROM input LIMIT 2500", False),
        ("FROM input WHERE amount > (SELECT avg(amount) FROM input)", False),
        ("SELECT qty, row_number() OVER () AS n FROM input", False),
        ("SELECT qty, count(*) AS n FROM input GROUP BY qty ORDER BY qty", False),
        ("SELECT qty FROM input WHERE random() < 2", False),
        ("SELECT qty FROM input UNION ALL SELECT qty FROM input", False),
        ("SELECT 1 AS one", False),
        ("SELECT qty FROM input WHERE current_timestamp IS NOT NULL", False),
        ("SELECT qty FROM input WHERE ago(INTERVAL 1 DAY) IS NOT NULL", False),
        ("SELECT nullif(amount, 0) AS a FROM input", True),
    ],
)
def test_only_a_row_wise_query_runs_block_by_block(tmp_path, monkeypatch, sql, is_by_row):
    frame = pd.DataFrame({"position": np.arange(N_ROWS), "amount": AMOUNTS, "qty": COUNTS})
    path = write(tmp_path / "a.parquet", dict(frame), row_group_size=500)
    monkeypatch.setattr(table, "_MIN_BLOCK_BYTES", 1)
    result = run_query(Inputs([str(path)]).open(tmp_path), QueryText(sql), {}, tmp_path)
    found = pd.concat([pd.read_parquet(footer.file.path) for footer in result.footers], ignore_index=True)
    with duckdb.connect(config={"threads": 1}) as connection:
        pd.testing.assert_frame_equal(found, connection.register("input", frame).sql(sql).df())
    assert (len(result.footers) > 1) == is_by_row
    assert label_table(run(path, sql=sql, clusters=1, columns="*"))["source_row"].to_pylist() == list(range(len(found)))
