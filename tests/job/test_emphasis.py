"""Saying what matters: `--importance`, `--cyclic`, and one scale for an embedding."""

import tomllib

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from scipy.stats import circmean

import shoalwork as sw
from shoalwork.cli.main import main
from shoalwork.report.page import job_file
from support import agreement, blobs, labels, predict, prepared, public_data, run

pytestmark = pytest.mark.usefixtures("client")


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    hours = (np.arange(300) % 2 * 12 + rng.normal(0, 1.5, 300)) % 24
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(366, size=300), "D")
    when = days + pd.to_timedelta(hours, "h").round("s")
    return pd.DataFrame(blobs(300, 2)[0], columns=["a", "b"]).assign(
        town=rng.choice(list("xyz"), 300), hour=hours, when=when
    )


@pytest.mark.parametrize("scale", ["auto", "minmax", "robust", "l2", "none"])
def test_importance_multiplies_a_columns_squared_distance(frame, scale):
    options = {"columns": "a,b,town", "cyclic": "hour:24", "scale": scale, "reduce": "none", "clusters": 2}
    plain, weighted = (
        prepared(run(frame, importance=given, **options), frame) for given in (None, "a=4,town=0.5,h*=9")
    )
    assert_allclose(pdist(weighted, "sqeuclidean"), pdist(plain, "sqeuclidean", w=[4, 1, 0.5, 0.5, 0.5, 9, 9]))


def test_importance_decides_which_groups_are_found():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(2, size=(400, 12)) * 9 + rng.normal(size=(400, 12))).add_prefix("x")
    for name in ("x3", "x7"):
        assert agreement(frame[name] > 4.5, run(frame, importance={name: 5}, clusters=2)) == 1


@pytest.mark.parametrize(
    ("cycle", "position", "period"),
    [
        ("when:hour", lambda df: df.hour, 24),
        ("hour:hour", lambda df: df.hour, 24),
        ("when:weekday", lambda df: df.when.dt.day_of_week, 7),
        ("when:month", lambda df: df.when.dt.month, 12),
        ("a:7.5", lambda df: df.a, 7.5),
    ],
)
def test_a_cycle_is_a_circle_that_counts_as_one_column(frame, cycle, position, period):
    result = run(frame, columns="b", cyclic=cycle, clusters=2)
    angles = 2 * np.pi * position(frame) / period
    circle = np.column_stack((np.cos(angles), np.sin(angles)))
    expected = np.column_stack((frame.b / frame.b.std(ddof=0), circle / np.sqrt(circle.var(axis=0).sum())))
    assert_allclose(pdist(prepared(result, frame)), pdist(expected), atol=1e-3)
    assert_array_equal(result.predict(frame), labels(result))


@pytest.mark.parametrize("algorithm", ["kmeans", "dbscan", "agglomerative"])
def test_midnight_is_one_cluster_and_is_described_by_the_clock(frame, algorithm):
    options = {"eps": 0.3, "min_samples": 5} if algorithm == "dbscan" else {"clusters": 2}
    result = run(frame[["when"]], cyclic="when:hour", algorithm=algorithm, no_report=False, **options)
    assert agreement(np.arange(300) % 2, result) > 0.98
    for cluster in (0, 1):
        mean, record = circmean(frame.hour[labels(result) == cluster], 24), result.clusters.loc[cluster]
        assert record.mean_when == pytest.approx(mean, abs=1e-3)
        assert abs((record.median_when - mean + 12) % 24 - 12) < 0.5
    assert any(f"when {hour}:" in repr(result) for hour in ("23", "00"))


def test_a_zoned_time_counts_by_its_own_clock(tmp_path, frame):
    zoned = frame.assign(when=frame.when.dt.tz_localize("Asia/Tokyo"))[["when"]]
    zoned.to_csv(tmp_path / "a.csv", index=False)
    zoned.when.dt.time.to_csv(tmp_path / "clock.csv", index=False)
    expected = run(frame[["when"]], cyclic="when:hour", clusters=5)
    for source in (zoned, tmp_path / "a.csv", tmp_path / "clock.csv"):
        result = run(source, cyclic="when:hour", clusters=5)
        assert_allclose(result.clusters.mean_when, expected.clusters.mean_when)
        assert_array_equal(labels(predict(result, tmp_path / "a.csv")), labels(expected))
    in_utc = zoned.assign(when=zoned.when.dt.tz_convert("UTC"))
    assert_array_equal(run(zoned, cyclic="when:hour", clusters=5).predict(in_utc), labels(expected))


def test_two_cycles_of_one_column_from_the_command_and_again_from_the_report(tmp_path, frame):
    frame.assign(when=frame.when.mask(frame.index == 5)).to_parquet(path := tmp_path / "a.parquet")
    words = "--cyclic when:hour --cyclic when:weekday --importance when:hour=3 --importance a=2 --components 3 -k 4"
    assert main(["run", str(path), "--out", str(tmp_path / "out"), *words.split()]) == 0
    result = sw.load(tmp_path / "out")
    assert {"mean_when:hour", "median_when:weekday"} <= set(result.clusters) and result.summary["missing"] == {
        "when": 1
    }
    options = tomllib.loads(job_file(result.summary["settings"]))
    assert options["importance"] == {"when:hour": 3, "a": 2}
    assert_array_equal(labels(run(options.pop("input"), **options)), labels(result))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"importance": "town=2"}, "no feature matches 'town'"),
        ({"importance": "a=0"}, "--importance cannot be"),
        ({"importance": "a"}, "NAME=VALUE"),
        ({"importance": "a=2", "whiten": True}, "would do nothing"),
        ({"cyclic": "when"}, "COLUMN:hour"),
        ({"cyclic": "when:-3"}, "not a cycle"),
        ({"cyclic": "town:hour"}, "neither numbers nor times"),
        ({"cyclic": "a:month"}, "from 0 to 12"),
    ],
)
def test_a_bad_request_gets_a_message(frame, options, message):
    with pytest.raises(sw.InputError, match=message):
        run(frame, clusters=2, **options)


def test_an_embedding_keeps_its_shape():
    vectors = np.random.default_rng(0).normal(size=(200, 6)) * [9, 3, 1, 1, 0.1, 1e-6]
    frame = pd.DataFrame({"v": list(vectors)})
    assert_allclose(
        pdist(prepared(run(frame, clusters=2), frame)), pdist(vectors) / np.sqrt(vectors.var(axis=0).mean())
    )
    assert_allclose(prepared(run(frame, clusters=2, scale="standard"), frame).std(axis=0), 1)


def test_longitudes_average_across_the_date_line():
    towns = pd.read_parquet(public_data("geonames")).query("countrycode == 'FJ'")
    result = run(towns, algorithm="dbscan", metric="haversine", eps="500km", min_samples=3)
    expected = circmean(towns.longitude[labels(result) == 0], 180, -180)
    assert result.clusters.mean_longitude[0] == pytest.approx(expected) and 177 < expected < 180
    assert 177 < result.clusters.median_longitude[0] < 180
