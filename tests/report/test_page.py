import html
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import shoalwork as sw
from support import FLIGHTS, blobs, labels, run

pytestmark = pytest.mark.usefixtures("client")

HOSTILE = '</pre></svg><img src=x onerror="document.title=1">$a$'


def text_of(result):
    return (result.path / "report.html").read_text("utf-8")


def test_the_flights_report_explains_and_its_job_file_repeats_the_run(tmp_path):
    result = run(FLIGHTS, out=tmp_path / "out", no_report=False)
    page = html.unescape(text_of(result))
    assert "dep_time, sched_dep_time, arr_time, sched_arr_time, hour move together" in page
    assert "--exclude sched_dep_time," in page and "--missing skip" in page
    frame = pd.concat(map(pd.read_parquet, sorted(FLIGHTS.glob("*.parquet"))))
    for record in result.summary["clusters"]:
        inside, (mix, *_) = labels(result) == record["cluster"], record["mix"]["origin"]
        meets = frame.eval(" and ".join(record["rule"]["conditions"]).replace("≤", "<=").replace(",", "")).to_numpy()
        assert abs(record["rule"]["accuracy"] - np.mean(meets == inside)) < 0.02 and record["rule"]["recall"] > 0.6
        assert abs(mix["share"] - np.mean(frame.origin[inside] == mix["value"])) < 0.04
    assert "tailnum" not in record["mix"] and "carrier" not in record["typical"]["columns"]
    (tmp_path / "job.toml").write_text(re.search(r'<pre id="job">(.*?)</pre>', page, re.DOTALL)[1])
    assert_array_equal(labels(run(tmp_path / "job.toml")), labels(result))


@pytest.mark.parametrize(
    ("width", "options", "figures"),
    [
        (1, {"clusters": 1}, "map heat_map"),
        (2, {}, "map heat_map silhouettes elbow"),
        (4, {"algorithm": "dbscan", "components": 1}, "map heat_map silhouettes variance loadings k_distances"),
        (3, {"algorithm": "hdbscan", "reduce": "ica", "components": 2}, "map heat_map silhouettes loadings"),
        (3, {"algorithm": "agglomerative"}, "map heat_map silhouettes elbow dendrogram"),
    ],
)
def test_each_method_has_its_figures_in_the_page_and_on_the_result(width, options, figures):
    result = run(blobs(600, width, spread=30)[0], no_report=False, **options)
    assert text_of(result).count("<svg") == len(figures.split())
    for name in figures.split():
        assert getattr(sw.load(result.path), f"plot_{name}")()._repr_svg_() in text_of(result)


@pytest.mark.parametrize("rows", [[[1.0], [1.0]], [[1.0, 2], [1, 3]], [[1.0, 2, 3]] * 2 + [[4, 5, np.nan]]])
@pytest.mark.parametrize("algorithm", ["kmeans", "agglomerative", "dbscan"])
def test_the_smallest_tables_get_a_report(rows, algorithm):
    assert "</html>" in text_of(run(np.array(rows), columns="*", algorithm=algorithm, no_report=False))


def test_many_clusters_and_columns_stay_small():
    rows = blobs(8000, 800, groups=2000)[0].astype(np.float32)
    result = run(rows, init=rows[:2000], max_iter=1, components=20, no_report=False)
    assert result.summary["n_clusters"] > 1900 and len(text_of(result).encode()) < 3e6


def test_in_a_browser_it_needs_no_network_and_users_text_stays_text(browser):
    rows, truth = blobs(600, spread=30)
    frame = pd.DataFrame(rows, columns=[HOSTILE, "喙的长度", "масса тела"])
    frame = frame.assign(kind=np.where(truth, HOSTILE, "普通"), secret=truth.astype(str) + "-hidden", order_id=HOSTILE)
    result = run(frame, exclude="secret", no_report=False)
    page, requests = browser.new_page(viewport={"width": 800, "height": 600}), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((result.path / "report.html").as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    assert page.title().startswith("600 rows") and not page.locator("img, script").count()
    assert HOSTILE in page.inner_text("#cluster-0") and "-hidden" not in page.inner_text("body")
    assert page.locator("h2").all_inner_texts() == ["What was found", "The clusters", "More pictures", "Settings"]
    assert page.evaluate("document.documentElement.scrollWidth") <= 800
    for name in ("喙的长度", "масса тела"):
        label = page.locator("svg text", has_text=name).first
        assert label.bounding_box()["x"] >= label.locator("xpath=ancestor::*[name()='svg']").bounding_box()["x"]
