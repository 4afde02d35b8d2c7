import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import shoalwork as sw
from support import blobs, labels, predict, run


@pytest.fixture
def model(client):
    return run(blobs(50)[0], clusters=2).path / "model"


def rewrite(model, change):
    description = json.loads((model / "model.json").read_text())
    change(description)
    (model / "model.json").write_text(json.dumps(description))


def test_a_newer_format_asks_for_an_upgrade(model):
    rewrite(model, lambda description: description.update(format=99))
    with pytest.raises(sw.InputError, match=r"format 99.*Upgrade"):
        sw.load(model)


@pytest.mark.parametrize(
    "damage",
    [
        lambda model: (model / "arrays.npz").write_bytes((model / "arrays.npz").read_bytes()[:200]),
        lambda model: (model / "arrays.npz").unlink(),
        lambda model: np.savez(model / "arrays.npz", **{"0.origin": np.array([print], object)}),
        lambda model: (model / "model.json").write_text("{"),
        lambda model: rewrite(model, lambda description: description["steps"][0].update(step="os.system")),
        lambda model: rewrite(model, lambda description: description["features"].pop()),
    ],
    ids=["truncated", "missing", "pickled", "not JSON", "foreign class", "wrong width"],
)
def test_damage_gives_a_clear_message(model, damage):
    damage(model)
    with pytest.raises(sw.InputError, match="is damaged"):
        sw.load(model)


FORMAT_1 = Path(__file__).parent / "format_1"


@pytest.mark.parametrize("name", ["kmeans", "cosine", "lle", "dbscan", "agglomerative"])
def test_models_of_format_1_still_give_their_labels(name):
    """These files stand for users' saved models: never write them again."""
    rows = pd.read_csv(FORMAT_1 / "rows.csv", dtype={name: "Int32"})
    pd.testing.assert_series_equal(sw.load(FORMAT_1 / name).predict(rows), rows[name], check_names=False)


def test_a_result_of_format_1_still_opens_whole():
    result = sw.load(FORMAT_1 / "kmeans")
    assert "120 rows in 3 clusters" in repr(result) and result.clusters["size"].sum() == len(result.labels) == 120
    assert "principal axis" in result.plot_map()._repr_svg_()


def test_a_model_of_format_2_still_reads_its_rows_and_gives_their_labels(client, tmp_path):
    """As for format 1, never write these files again. The few rows leave their codes, marks and dates in doubt."""
    folder = FORMAT_1.with_name("format_2")
    rows = pd.read_csv(folder / "rows.tsv", sep="\t", dtype=str)
    for some in (rows, rows[(rows.plan != "X3") & (rows.when < "13")][:9]):
        some.to_csv(tmp_path / "rows.tsv", sep="\t", index=False)
        found = labels(predict(folder / "kmeans", tmp_path / "rows.tsv", param={"least": 0}))
        assert found.tolist() == some.kmeans.astype(int).tolist()


@pytest.mark.parametrize("name", ["kmeans", "dbscan"])
def test_models_of_format_1_give_their_labels_from_a_file_too(client, name):
    expected = pd.read_csv(FORMAT_1 / "rows.csv")[name].fillna(-9)
    assert labels(predict(FORMAT_1 / name, FORMAT_1 / "rows.csv")).tolist() == expected.tolist()
