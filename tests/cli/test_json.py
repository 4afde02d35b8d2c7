"""`--json` prints one document on standard output, whatever happens."""

import json

import pytest

from shoalwork.cli.main import main
from support import SECRET, blobs, write


@pytest.fixture
def document(client, capsys):
    def of(*words, status=0):
        assert main([*map(str, words), "--json"]) == status
        return json.loads(capsys.readouterr().out)

    return of


def test_a_run_its_status_and_a_prediction_give_their_summaries(document, tmp_path):
    table, out = write(tmp_path / "a.parquet", blobs(300)[0]), tmp_path / "out"
    printed = document("run", table, "--out", out, "-k", 4, "--no-report")
    assert printed == {"state": "finished", "path": str(out)} | json.loads((out / "summary.json").read_text())
    assert document("status", out) == printed
    predicted = document("predict", out, table, "--out", tmp_path / "new")
    assert [cluster["size"] for cluster in predicted["clusters"]] == [
        cluster["size"] for cluster in printed["clusters"]
    ]


def test_inspect_lists_the_columns(document, tmp_path):
    table = write(tmp_path / "a.parquet", {"größe": [1.5, None, 2.5], "note": ["a", "b", "c"]})
    columns = document("inspect", table)["columns"]
    assert [(column["name"], column["missing"], column["is_feature"]) for column in columns] == [
        ("größe", 1, True),
        ("note", 0, False),
    ]


def test_a_failure_shows_no_credentials(document):
    assert SECRET not in document("status", "out", f"memory://me:{SECRET}@bucket/a?sig={SECRET}", status=2)["error"]


@pytest.mark.parametrize("words", [["run", "absent.parquet", "--out", "out"], ["run", "--bad"], ["status", "absent"]])
def test_a_failure_is_a_document_too(document, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed = document(*words, status=2)
    assert printed.keys() == {"state", "error"} and printed["state"] == "failed"
