"""`predict` says what has shifted, and is silent about a fresh sample."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp

from support import predict, run

pytestmark = pytest.mark.usefixtures("client")


def customers(n_rows, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "spend": rng.lognormal(6, 1.3, n_rows),
            "orders": rng.geometric(0.3, n_rows),
            "discount": rng.choice([0, 0.1, 0.3], n_rows),
            "age": np.where(rng.random(n_rows) < 0.05, np.nan, rng.normal(45, 12, n_rows)),
            "plan": rng.choice(["basic", "plus", "gold"], n_rows, p=[0.6, 0.3, 0.1]),
            "size": rng.lognormal(0, 1, n_rows),
        }
    )


OLD = customers(5000, 0)
OPTIONS = {"columns": ["spend", "orders", "discount", "age", "plan"], "numeric": "discount", "clusters": 5}


@pytest.fixture
def result():
    return run(OLD, **OPTIONS)


def shifted(result, frame):
    drift = predict(result, frame).summary["drift"]
    return {record["feature"]: record for record in drift["features"] if record["shifted"]}


@pytest.mark.parametrize("weight", [None, "size"])
def test_a_fresh_sample_is_not_flagged(weight):
    result = run(OLD, weight=weight, **OPTIONS)
    for seed, n_rows in enumerate([1, 5, 40, 300, 300, 3000, 80_000], 1):
        summary = predict(result, customers(n_rows, seed).astype({"discount": "float32"})).summary
        assert not summary["drift"]["shifted"] and not summary["warnings"]


def test_doubled_spend_is_told_with_its_size(result):
    new = customers(4000, 1).eval("spend = 2 * spend")
    (record,) = shifted(result, new).values()
    assert record["shift"] == pytest.approx(ks_2samp(OLD.spend, new.spend).statistic, abs=0.02)
    assert float(record["change"].partition("(")[2].split()[0]) == pytest.approx(2, abs=0.2)
    assert predict(result, new).summary["warnings"][0].startswith("Drift in 'spend': its median is ")


@pytest.mark.parametrize(
    ("column", "change", "words"),
    [
        ("plan", lambda plan: plan.replace("plus", "gold"), "of the rows, against"),
        ("age", lambda age: age.where(age.index % 2 == 0), "missing in 5"),
        ("age", lambda age: 45 + 3 * (age - 45), "percentile"),
        ("discount", lambda discount: discount.replace(0, -0.1), "10th percentile is -0.1"),
    ],
)
def test_other_kinds_of_shift(result, column, change, words):
    new = customers(3000, 1)
    found = shifted(result, new.assign(**{column: change(new[column])}))
    assert list(found) == [column] and words in found[column]["change"]


def test_an_embedding_is_one_feature():
    vectors = np.random.default_rng(0).normal(size=(4000, 60))
    result = run(pd.DataFrame({"vector": list(vectors[:2000])}), clusters=3)
    assert not shifted(result, pd.DataFrame({"vector": list(vectors[2000:])}))
    moved = pd.DataFrame({"vector": list(vectors[2000:] + (np.arange(60) < 7))})
    assert shifted(result, moved)["vector"]["change"].startswith("7 of its 60 numbers")


def test_rows_without_weight_are_no_drift():
    result = run(OLD.assign(size=1.0 * (OLD.spend < 600)), weight="size", **OPTIONS)
    assert not predict(result, OLD).summary["drift"]["shifted"]
