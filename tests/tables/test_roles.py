"""Only measurements are features."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import shoalwork as sw
from shoalwork.cli.main import main
from shoalwork.tables.roles.request import ColumnRequest
from shoalwork.tables.roles.selection import select_columns
from shoalwork.tables.sources.inputs import Inputs
from support import labels, public_data, read, run, write

pytestmark = pytest.mark.usefixtures("client")

ROWS = 600
_RNG = np.random.default_rng(0)
VALUES = {
    "keys": _RNG.choice(np.arange(10_000, 99_999), ROWS, replace=False),
    "repeated keys": _RNG.integers(1, 300, ROWS),
    "long keys": _RNG.choice(_RNG.integers(10**8, 10**9, 90), ROWS),
    "float keys": np.where(np.arange(ROWS) % 9, _RNG.integers(12_000, 18_000, ROWS), np.nan),
    "text": [f"K{row}" for row in range(ROWS)],
    "counter": np.arange(ROWS) + 5001.0,
    "shuffled counter": _RNG.permutation(ROWS) + 1,
    "fractions": _RNG.gamma(2, 3, ROWS),
    "counts": _RNG.poisson(4, ROWS),
    "skewed": _RNG.lognormal(11, 1, ROWS).astype(int),
    "two": _RNG.integers(1, 3, ROWS),
    "five": _RNG.integers(1, 6, ROWS),
    "flags": _RNG.random(ROWS) < 0.5,
    "bands": pd.Categorical(_RNG.integers(1, 6, ROWS)),
    "days": _RNG.integers(45_000, 45_400, ROWS),
    "yyyymmdd": 20240100 + _RNG.integers(1, 29, ROWS),
    "epoch": _RNG.integers(1.6e12, 1.7e12, ROWS),
}
KEYS = "Customer Key,customer_key,Account Number,CustomerNo,custno,uid,GEOID,pid,loyalty_number,order_ref,account"
CASES = [
    *((name, "keys", "kept") for name in KEYS.split(",")),
    *((name, "repeated keys", "kept") for name in ("userid", "invoice_no", "flight", "zip", "product_code")),
    *((name, "five", "kept") for name in ("label", "Class", "target", "cluster", "labels0", "true_label", "store_id")),
    *((name, "fractions", "number") for name in ("plasmid", "carotid", "geoid", "NO", "ID", "key", "blood_type")),
    *(
        (name, "counts", "number")
        for name in ("number_of_rooms", "num_orders", "order_num", "plasmid", "lines_of_code")
    ),
    *((name, "skewed", "number") for name in ("amount_paid", "reynolds_number", "invoice", "population", "run_time")),
    *((name, "five", "category") for name in ("payment_type", "RegionCode", "status", "passenger_class")),
    *((name, "five", "number") for name in ("rating", "passenger_count", "sales_target", "grid")),
    *((name, "keys", "number") for name in ("income_household", "home_loan", "claim", "population_state", "snelheid")),
    *((name, "repeated keys", "number") for name in ("red_channel", "ID_mm", "user_id_count")),
    ("customer_id_x", "repeated keys", "kept"),
    ("response_time_ns", "epoch", "number"),
    ("member_ref", "text", "kept"),
    ("label", "text", "kept"),
    ("target", "fractions", "kept"),
    ("CustomerID", "float keys", "kept"),
    ("card", "long keys", "kept"),
    ("n", "counter", "kept"),
    ("n", "shuffled counter", "kept"),
    ("rank", "shuffled counter", "number"),
    ("has_id", "flags", "number"),
    ("band", "bands", "category"),
    ("VendorID", "two", "kept category"),
    ("order_date", "days", "left out"),
    ("spend_to_date", "days", "number"),
    ("date", "yyyymmdd", "left out"),
    ("created_at", "epoch", "left out"),
]


@pytest.mark.parametrize(("name", "values", "expected"), CASES)
def test_a_column_is_judged_by_its_name_and_its_values(tmp_path, name, values, expected):
    selection = select_columns(
        Inputs([pd.DataFrame({name: VALUES[values], "x": VALUES["fractions"]})]).open(tmp_path), ColumnRequest()
    )
    found = ["kept"] * (name in selection.kept) + [
        feature.kind for feature in selection.features if feature.name == name
    ]
    assert (" ".join(found) or "left out") == expected


def test_what_is_detected_is_printed_and_can_be_overridden(tmp_path, capsys):
    columns = {"label": VALUES["five"], "order_ref": VALUES["keys"], "trip_type": VALUES["five"], "x": VALUES["counts"]}
    path = write(tmp_path / "a.parquet", columns)
    assert main(["run", str(path), "--out", str(tmp_path / "out"), "-k", "2", "--no-report"]) == 0
    told = capsys.readouterr().err
    assert "by its name: label" in told and "identifier: order_ref" in told and "says otherwise): trip_type" in told
    for options in ({"numeric": "label,order_ref,trip_type"}, {"columns": list(columns)}):
        assert_array_equal(read(path, **options), pd.DataFrame(columns))


def test_the_first_rows_do_not_make_a_key_a_category():
    frame = pd.DataFrame({"user_id": np.arange(30_000) // 3000, "x": np.arange(30_000) % 7})
    assert run(frame, clusters=2).summary["features"] == ["x"]


def test_evaluate_does_not_learn_from_the_answer():
    frame = pd.DataFrame({"x": VALUES["fractions"], "label": VALUES["five"], "grade": VALUES["five"]})
    assert sw.evaluate(frame, target="grade", model="tree", scale="none", quiet=True).table.test[0] < 0.4


def test_a_key_does_not_change_the_clusters():
    frame = pd.DataFrame({"limit": 4000 * VALUES["two"] + 60 * VALUES["fractions"]})
    assert_array_equal(labels(run(frame.assign(CustomerNo=VALUES["keys"]))), labels(run(frame)))


# Every other column of numbers in these tables is a measurement, or constant, or empty.
NOT_MEASURED = {
    "geonames": {"geonameid"},
    "nyc_taxi_green": {"VendorID", "RatecodeID", "PULocationID", "DOLocationID", "payment_type", "trip_type"},
    "nycflights13": {"flight"},
    "online_retail": {"CustomerID"},
    "fashion_mnist": {"id", "label"},
    "orl_faces": {"id", "label"},
    "penguins/*": {"Sample Number"},
    "labelled/*.parquet": set(),
    "clustering_benchmarks/*/*.parquet": {f"labels{at}" for at in range(9)},
}


@pytest.mark.parametrize("pattern", NOT_MEASURED)
def test_measurements_in_public_data_are_left_alone(tmp_path, pattern):
    for path in public_data(".").glob(pattern):
        table = Inputs([str(path)]).open(tmp_path)
        selection = select_columns(table, ColumnRequest())
        numbers = {name for name, column in table.columns.items() if column.format.type == "number"}
        numbers -= {name for name, reason in selection.left_out.items() if reason in ("constant", "empty")}
        assert {feature.name for feature in selection.features if feature.kind == "number"} == numbers - NOT_MEASURED[
            pattern
        ], path
        assert not any(feature.format.missing for feature in selection.features), path
