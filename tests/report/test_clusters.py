import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn import metrics

import shoalwork as sw
from support import FLIGHTS, blobs, labels, public_data, run

pytestmark = pytest.mark.usefixtures("client")


@pytest.mark.parametrize(
    "options", [{"clusters": 4, "tol": 0}, {"algorithm": "dbscan", "eps": 0.4}, {"algorithm": "agglomerative"}], ids=str
)
def test_every_figure_equals_its_reference(options):
    rows = blobs(3000, spread=4)[0]
    fitted = run(rows, scale="none", **options)
    for result in (fitted, sw.predict(fitted, rows, quiet=True)):
        inside = labels(result) >= 0
        points, found, table = rows[inside], labels(result)[inside], result.clusters.drop(-1, errors="ignore")
        for name in ("silhouette", "davies_bouldin", "calinski_harabasz"):
            assert_allclose(result.summary[name], getattr(metrics, f"{name}_score")(points, found), rtol=1e-6)
        by_cluster = pd.DataFrame(points).groupby(found)
        distances = cdist(points, by_cluster.mean())
        to_centre = distances[np.arange(len(found)), found]
        other = np.where(np.arange(len(table)) == found[:, None], np.inf, distances).min(axis=1)
        assert_allclose(
            result.summary["centroid_silhouette"],
            np.mean((other - to_centre) / np.maximum(to_centre, other)),
            atol=1e-5,
        )
        assert_allclose(table.radius, pd.Series(to_centre).groupby(found).mean())
        assert_allclose(table.density, table["size"] / table.radius)
        assert_allclose(table.silhouette, pd.Series(metrics.silhouette_samples(points, found)).groupby(found).mean())
        assert_allclose(table.filter(like="median_"), by_cluster.median())


def test_weighted_medians_equal_repeated_rows():
    frame = pd.DataFrame(
        {"x": [1, 2, 3, 10, np.nan], "y": [5, 4, 3, 2, 1.0], "z": [1, 2, 3, 4, 6], "w": [3, 1, 1, 1, 2]}
    )
    expected = frame.loc[frame.index.repeat(frame.w), ["x", "y"]].median()
    assert_allclose(run(frame, weight="w", clusters=1).clusters[["median_x", "median_y"]].iloc[0], expected)


def test_the_confidence_interval_covers_the_exact_silhouette():
    rows = blobs(30_000, groups=5, spread=2)[0]
    results = [run(rows, init=rows[:5], scale="none", seed=seed) for seed in range(12)]
    exact = sw.silhouette_score(rows, labels(results[0]))
    intervals = [result.summary["silhouette_interval"] for result in results]
    assert sum(low <= exact <= high < low + 0.03 for low, high in intervals) >= 11


def test_a_tiny_cluster_has_a_silhouette_too():
    rows = np.random.default_rng(0).normal(size=(200_010, 2))
    rows[:10] += 1000
    table = run(rows, clusters=2, scale="none").clusters
    assert table["size"].tolist() == [200_000, 10] and table.silhouette.min() > 0.99
    assert_allclose(table.filter(like="median_").loc[1], np.median(rows[:10], axis=0))


def test_all_noise_has_no_silhouette_and_still_gets_a_report():
    result = run(blobs(300)[0], algorithm="dbscan", eps=1e-9, no_report=False)
    assert result.summary["silhouette"] is None and "300 are noise" in (result.path / "report.html").read_text()


def test_no_cell_of_the_spreadsheet_is_a_formula():
    text = (run(pd.DataFrame({"=1+1": [1.0, 2, 9], "@x": [1, 5, 2]}), clusters=2).path / "clusters.csv").read_text(
        "utf-8-sig"
    )
    assert "mean_=1+1" in text and not any(cell.startswith(("=", "@")) for cell in text.replace("\n", ",").split(","))


@pytest.mark.parametrize("name", ["online_retail", "nyc_taxi_green", "flights"])
def test_no_options_give_steady_and_balanced_clusters(name):
    summaries = [run(FLIGHTS if name == "flights" else public_data(name), seed=seed).summary for seed in range(5)]
    assert np.ptp([summary["n_clusters"] for summary in summaries]) <= 2
    assert max(summary["clusters"][0]["share"] for summary in summaries) < 0.9
