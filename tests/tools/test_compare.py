import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.preprocessing import StandardScaler

import shoalwork as sw
from shoalwork.cli.main import main
from shoalwork.job.stages import read
from support import blobs, contents, labels, public_data, run, write

pytestmark = pytest.mark.usefixtures("client")


def test_the_best_job_file_repeats_the_best_fit_and_the_table_is_read_once(tmp_path, monkeypatch, capsys):
    rows, truth = blobs(2000, 12, groups=5, spread=3)
    table, reads, original = write(tmp_path / "in.parquet", rows), [], read.read_features
    monkeypatch.setattr(read, "read_features", lambda *arguments: reads.append(1) or original(*arguments))
    words = ["--algorithm", "kmeans,gmm", "-k", "2..6,9", "--covariance-type", "diag", "--out", str(tmp_path / "out")]
    assert main(["compare", str(table), *words]) == 0 and len(reads) == 1
    assert "best.toml" in capsys.readouterr().out
    ranking = pd.read_csv(tmp_path / "out/comparison.csv")
    assert len(ranking) == 12 and ranking.clusters[0] == 5 and ranking.score.is_monotonic_decreasing
    best = run(tmp_path / "out/best.toml")
    assert best.path == tmp_path / "out-best" and adjusted_rand_score(truth, labels(best)) > 0.99
    # In the scaled columns, and not in the components that the run itself clustered.
    assert ranking.silhouette[0] == pytest.approx(
        silhouette_score(StandardScaler().fit_transform(rows), labels(best)), abs=1e-4
    )
    assert ranking.stability[0] == pytest.approx(best.summary["stability"])


def test_known_classes_decide_if_there_are_any():
    rows, truth = make_moons(3000, noise=0.05, random_state=0)
    frame = pd.DataFrame(rows, columns=["x", "y"]).assign(kind=truth)
    table = sw.compare(frame, algorithm="kmeans,hdbscan", clusters=range(2, 4), truth="kind", quiet=True).table
    assert table.algorithm.tolist() == ["hdbscan", "kmeans", "kmeans"]
    assert table.ari[1] == pytest.approx(adjusted_rand_score(truth, labels(run(rows, clusters=table.clusters[1]))))


def test_the_ranking_of_pendigits_follows_the_classes():
    path = public_data("labelled/pendigits.parquet")
    table = sw.compare(path, algorithm="kmeans,graph", clusters=[4, 10, 14], truth="label", quiet=True).table
    assert table.ari[table.score.idxmax()] > 0.7


def test_bad_requests():
    rows = np.random.default_rng(0).random((20, 2))
    for options, words in [
        ({"algorithm": "kmean"}, "--algorithm cannot be"),
        ({"algorithm": "kmeans", "eps": 1}, "--eps applies to none"),
        ({"clusters": "2..999"}, "up to 200 fits"),
        ({"algorithm": "kmeans", "clusters": 50}, "kmeans -k 50 cannot be fitted"),
    ]:
        with pytest.raises(sw.InputError, match=words):
            sw.compare(rows, quiet=True, **options)
    assert len(sw.compare(rows, algorithm="kmeans", clusters=[2, 50], quiet=True).table) == 1


def test_the_run_of_a_job_file_is_left_alone(tmp_path):
    write(tmp_path / "in.parquet", blobs(300)[0])
    (tmp_path / "job.toml").write_text('input = "in.parquet"\nout = "run"\noverwrite = true\nclusters = 4')
    before = contents(run(tmp_path / "job.toml").path)
    assert len(sw.compare(tmp_path / "job.toml", quiet=True).table) == 3 and contents(tmp_path / "run") == before
    assert main(["compare", str(tmp_path / "job.toml")]) == 2


def test_the_best_job_runs_on_a_frame_and_from_a_url():
    comparison = sw.compare(
        rows := blobs(300)[0], algorithm="kmeans", clusters=4, out="memory://compared/a", quiet=True
    )
    assert run(comparison.job_file, rows).summary["n_clusters"] == 4
