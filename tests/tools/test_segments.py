"""Segments that last: `run --from`, `name` and `diff`."""

import json
import shutil

import duckdb
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import shoalwork as sw
from shoalwork.cli.main import main
from shoalwork.job.runtime import folder
from support import ROOT, contents, labels, predict, public_data, run

pytestmark = pytest.mark.usefixtures("client")
PLACES = {"a": (0, 0), "b": (20, 0), "c": (0, 20), "d": (40, 40), "e": (-25, -25), "c2": (3, 20), "a2": (0, 3.6)}


def groups(seed=0, **sizes):
    rng, names = np.random.default_rng(seed), np.repeat(list(sizes), list(sizes.values()))
    rows = np.array([PLACES[name] for name in names]) + rng.normal(size=(len(names), 2))
    keys = [f"{name[0]}{index}" for name, size in sizes.items() for index in range(size)]
    return pd.DataFrame({"customer_id": keys, "group": names, "x": rows[:, 0], "y": rows[:, 1]})


def numbers(result, frame):
    found = pd.Series(labels(result)).groupby(frame.group).agg(lambda values: values.mode()[0])
    return found.to_dict()


@pytest.mark.parametrize(
    "options",
    [
        {"clusters": 3},
        {"algorithm": "gmm", "clusters": 3},
        {"algorithm": "graph", "clusters": 3},
        {"algorithm": "dbscan", "eps": 0.15, "min_samples": 8},
        {"algorithm": "hdbscan", "min_cluster_size": 100},
        {"algorithm": "agglomerative", "clusters": 3},
    ],
    ids=str,
)
def test_numbers_and_names_last_and_are_never_reused(options):
    first = sw.name(run(groups(a=900, b=600, c=300), **options), {0: "Ants", 2: "Cats"})
    second = run(frame := groups(1, a=300, b=600, d=900), from_=first, truth="group", no_report=False)
    assert numbers(second, frame) == {"a": 0, "b": 1, "d": 3}
    assert second.clusters.name.drop(-1, errors="ignore").to_dict() == {3: "cluster 3", 1: "cluster 1", 0: "Ants"}
    assert (second.summary["refit"]["new"], second.summary["refit"]["vanished"]) == ([3], [2])
    assert second.summary["truth"]["cross_table"]["clusters"][:3] == [0, 1, 3]
    assert second.clusters.loc[3, "mean_x"] == pytest.approx(40, abs=0.2)
    assert 'id="cluster-3"' in (second.path / "report.html").read_text()
    assert_array_equal(second.predict(frame), labels(second))
    assert_array_equal(labels(predict(second, frame)), labels(second))
    assert sw.diff(first, second).clusters.set_index("old_cluster").change[2] == "vanished"
    third = run(frame := groups(2, a=500, b=400, e=300), from_=second.path)
    assert numbers(third, frame) == {"a": 0, "b": 1, "e": 4}


def test_a_refit_takes_the_settings_that_are_not_given(tmp_path):
    frame = groups(a=300, b=200, c=100)
    first = run(frame, clusters=3, scale="minmax", keep="group", outliers=4)
    wider = frame.assign(z=np.random.default_rng(0).random(600))
    settings = run(wider, from_=first, clusters=4).summary["settings"]
    assert [settings[key] for key in ("scale", "keep", "outliers", "clusters", "columns")] == [
        "minmax",
        ["group"],
        4,
        4,
        ["x", "y"],
    ]
    for options in (
        {"algorithm": "dbscan"},
        {"algorithm": "gmm"},
        {"columns": "x,y,z", "components": 3, "scale": "none"},
    ):
        assert numbers(run(wider, from_=first, **options), frame) == {"a": 0, "b": 1, "c": 2}
    frame.to_parquet(tmp_path / "in.parquet")
    shutil.copytree(first.path, tmp_path / "first")
    (tmp_path / "job.toml").write_text('input = "in.parquet"\nfrom = "first"\nout = "second"')
    assert (
        main(["run", str(tmp_path / "job.toml")]) == 0
        and sw.load(tmp_path / "second").summary["refit"]["agreement"] == 1
    )
    for options, words in [
        ({"from_": first.path / "model"}, "folder of a run"),
        ({"from_": first, "out": first.path, "overwrite": True}, "overlaps"),
        ({"from_": first, "columns": "z"}, "cannot be matched"),
    ]:
        with pytest.raises(sw.InputError, match=words):
            run(wider, **options)


def test_customers_keep_their_numbers_month_by_month(tmp_path):
    days = [str(day.date()) for day in pd.date_range("2011-01-31", "2011-11-30", freq="ME")]
    invoices = public_data("online_retail")
    old = run(ROOT / "jobs/customers.toml", invoices, out=tmp_path / "first", param={"as_of": days[0]})
    for day in days[1:]:
        new = run(invoices, from_=old, param={"as_of": day})
        kept = (labels(new) == labels(predict(old, invoices, param={"as_of": day}))).mean()
        assert kept >= 0.9 and new.summary["refit"]["agreement"] == pytest.approx(kept)
        old = new
    with pytest.raises(sw.InputError, match="--param as_of"):
        run(invoices, from_=old)


AWKWARD = '=1+1 <b>"it\'s", NA'


def test_names_reach_every_output():
    result = run(frame := groups(a=300, b=200, c=100), clusters=3, no_report=False)
    before = contents(result.path)
    assert "cluster_name" not in predict(result, frame).labels
    assert main(["name", str(result.path), f"0={AWKWARD}", "1=007"]) == 0
    named, expected = sw.load(result.path), [AWKWARD, "007", "cluster 2"]
    assert named.clusters.name.tolist() == expected and AWKWARD in repr(named)
    pd.testing.assert_frame_equal(named.clusters.drop(columns="name"), result.clusters.drop(columns="name"))
    after = contents(result.path)
    changed = {"clusters.csv", "summary.json", "report.html", "model/model.json"}
    assert after.keys() == before.keys() and {name for name in after if after[name] != before[name]} == changed
    assert b"\"'=1+1" in after["clusters.csv"] and b"=1+1 &lt;b&gt;" in after["report.html"]
    assert predict(named, frame).labels.cluster_name.compute().tolist() == np.repeat(expected, [300, 200, 100]).tolist()
    with duckdb.connect() as connection:
        connection.register("input", frame)
        assert connection.sql(sw.export(named)).df().cluster_name.unique().tolist() == expected
    assert sw.name(named, {0: None}).clusters.name.tolist() == ["cluster 0", "007", "cluster 2"]


def test_a_refused_or_interrupted_naming_loses_nothing(monkeypatch):
    result = run(frame := groups(a=300, b=200), clusters=2)
    before = contents(result.path)
    for names, words in [
        ({2: "A"}, "no cluster 2"),
        ({0: "A", 1: "A"}, "Two clusters"),
        ({0: "A\nB"}, "one line"),
        ({0: 7}, "one line"),
    ]:
        with pytest.raises(sw.InputError, match=words):
            sw.name(result, names)
        assert contents(result.path) == before
    with pytest.raises(sw.InputError, match="folder of a run"):
        sw.name(predict(result, frame), {0: "A"})
    with monkeypatch.context() as patch:
        patch.setattr(folder, "finish_publishing", lambda lease: None)
        sw.name(result.path, {0: "A"})
    assert contents(result.path)["clusters.csv"] == before["clusters.csv"]
    recovered = sw.load(result.path)
    assert recovered.clusters.name[0] == recovered.model.identities.names[0] == "A" and len(recovered.labels) == 500


def test_a_result_of_format_1_can_be_named_and_refitted(tmp_path):
    old = shutil.copytree(ROOT / "tests/job/format_1/kmeans", tmp_path / "old")
    (old / ".shoalwork-manifest.json").write_text(json.dumps({"files": list(contents(old))}))
    rows = pd.read_csv(ROOT / "tests/job/format_1/rows.csv")
    assert sw.name(old, {1: "One"}).clusters.name.tolist() == ["cluster 0", "One", "cluster 2"]
    refit = run(rows, from_=old)
    assert (labels(refit) == rows.kmeans).mean() > 0.95 and refit.clusters.name[1] == "One"


@pytest.mark.parametrize("on", [None, "customer_id"])
def test_diff_matches_runs_that_number_their_clusters_apart(on):
    old, new = run(groups(a=900, b=600, c=300), clusters=3), run(groups(1, a=300, b=600, c2=900), clusters=3)
    changes = sw.diff(old, new, on=on).clusters.set_index("old_cluster")
    assert changes.new_cluster.to_dict() == {0: 2, 1: 1, 2: 0}
    assert (changes.change[0], changes.change[1]) == ("shrank by 67%", "steady")
    assert changes.change[2].startswith("grew by 200%; moved: x ")


@pytest.mark.parametrize("on", [None, "customer_id"])
def test_diff_tells_splits_and_mergers(on):
    frame = groups(a=900, a2=700, b=600).assign(customer_id=lambda frame: [f"c{row}" for row in frame.index])
    whole, parted = (run(frame, clusters=count, scale="none") for count in (2, 3))
    assert sw.diff(whole, parted, on=on).clusters.change.str.extract("(split \\w+ \\d)")[0].tolist()[:2] == [
        "split off 1",
        "split from 0",
    ]
    assert sw.diff(parted, whole, on=on).clusters.set_index("old_cluster").change[1] == "merged into 0"


def test_diff_lists_who_changed(tmp_path, capsys):
    before, after = groups(a=900, b=600, c=300), groups(1, a=850, b=600, c=1000)
    after.loc[:39, "x"] += 20
    old, new = run(before, clusters=3), run(after, clusters=3)
    assert (
        main(["diff", str(old.path), str(new.path), "--on", "customer_id", "--out", str(tmp_path / "d"), "--json"]) == 0
    )
    assert json.loads(capsys.readouterr().out)["keys"] == {"in_both": 1750, "changed": 40, "arrived": 700, "left": 50}
    movers = pd.read_parquet(tmp_path / "d/movers.parquet")
    assert set(movers.customer_id) == set(after.customer_id[:40]) and set(movers.old_cluster) == {0}
    joined = old.labels.compute().merge(new.labels.compute(), "outer", on="customer_id")
    expected = joined.groupby(["cluster_x", "cluster_y"], dropna=False).size()
    assert pd.read_csv(tmp_path / "d/migration.csv").rows.tolist() == expected.tolist()
    assert "40 (2.3%) changed cluster" in str(sw.diff(old, predict(old, after), on="customer_id"))


def test_diff_refuses_a_bad_key():
    frame = groups(a=90, b=60)
    result, others = (
        run(frame, clusters=2, keep="all"),
        run(frame.assign(customer_id=frame.customer_id + "x"), clusters=3),
    )
    for other, on, words in [
        (result, "customer", "Did you mean 'customer_id'"),
        (result, "group", "not a key: 90 rows"),
        (others, "customer_id", "no value of customer_id in common"),
        (predict(others, frame), None, "Add --on KEY"),
    ]:
        with pytest.raises(sw.InputError, match=words):
            sw.diff(result, other, on=on)


def test_a_refit_keeps_the_features_that_an_option_does_not_name():
    rng = np.random.default_rng(0)
    frame = groups(a=300, b=200).assign(z=rng.random(500), salary=rng.random(500), hour=rng.integers(24, size=500))
    first = run(frame, clusters=2, exclude="salary", categorical="group", cyclic="hour:24", importance={"z": 2})
    wider = frame.assign(extra=rng.random(500), kind="k")
    for options, features in [
        ({"exclude": "z"}, {"x", "y", "group", "hour"}),
        ({"truth": "kind"}, {"x", "y", "z", "group", "hour"}),
        ({"columns": "x,y"}, {"x", "y"}),
        ({"numeric": "extra,hour", "weight": "z"}, {"x", "y", "group", "hour", "extra"}),
    ]:
        refit = run(wider, from_=first, **options)
        assert set(refit.summary["features"]) == features
    assert run(wider, from_=refit, weight="none").summary["settings"]["weight"] is None


@pytest.mark.parametrize("algorithm", ["dbscan", "hdbscan"])
def test_a_refit_on_fewer_rows_chooses_its_density_anew(algorithm):
    first = run(groups(a=9000, b=8000, c=7000), algorithm=algorithm)
    refit = run(frame := groups(1, a=100, b=200, c=300), from_=first)
    assert numbers(refit, frame) == {"a": 0, "b": 1, "c": 2} and refit.summary["noise_rows"] < 30


def test_a_refit_reads_files_as_the_run_did_whatever_their_format(tmp_path):
    (frame := groups(a=300, b=200)).to_csv(tmp_path / "a.csv", sep="|", decimal=",", index=False)
    result = run(tmp_path / "a.csv", clusters=2, delimiter="|", decimal="comma")
    for table in (tmp_path / "a.csv", frame):
        result = run(table, from_=result)
        assert result.summary["refit"]["agreement"] == 1


def test_diff_tells_apart_the_new_clusters_of_two_refits():
    first = run(groups(a=500, b=400), clusters=2)
    left, right = (run(groups(1, a=500, b=400, **{name: 300}), from_=first, clusters=3) for name in "de")
    later = groups(2, a=500, b=400, e=300)
    for other in (right, predict(right, later), run(later, from_=right)):
        assert sw.diff(left, other).clusters.change.tolist() == ["steady", "steady", "new", "vanished"]


def test_diff_claims_no_more_than_it_can_measure(tmp_path):
    frames = [
        groups(seed, a=5000, b=4000).assign(hour=np.random.default_rng(seed).random(9000) * 24) for seed in (0, 1)
    ]
    result = run(frames[0], clusters=2, cyclic="hour:24", importance={"hour": 0.1}, out=tmp_path / "run")
    old, new = (predict(result, frame) for frame in frames)
    assert set(sw.diff(old, new, out=tmp_path / "diff").clusters.change) == {"steady"}
    assert main(["status", str(tmp_path / "diff")]) == 0
    run(frames[0], clusters=3, out=tmp_path / "run", overwrite=True)
    assert set(sw.diff(old, new).clusters.change) == {"about the same size"}
