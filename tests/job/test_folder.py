import json

import numpy as np
import pytest

import shoalwork as sw
from shoalwork.engine import retrying
from shoalwork.engine.progress import Progress
from shoalwork.job.runtime import folder
from support import blobs, contents, labels, run, saved, write, write_parts

pytestmark = pytest.mark.usefixtures("client")


@pytest.fixture
def table(tmp_path):
    return write(tmp_path / "data" / "in" / "a.parquet", blobs(50)[0]).parent


@pytest.fixture
def out(tmp_path, table):
    return run(table, clusters=2, out=tmp_path / "out").path


def test_a_result_is_replaced_only_on_request(table, out):
    before = contents(out)
    with pytest.raises(sw.InputError, match="--overwrite"):
        run(table, clusters=3, out=out)
    assert contents(out) == before


def test_a_failed_rerun_leaves_the_earlier_result(table, out):
    before = contents(out)
    with pytest.raises(sw.InputError, match="usable rows"):
        run(table, clusters=500, out=out, overwrite=True)
    assert contents(out) == before


def test_a_rerun_leaves_no_stale_part_and_spares_other_files(tmp_path, table):
    large = write_parts(tmp_path / "large", np.random.default_rng(0).normal(size=(600_000, 4)), 4)
    out = run(large, clusters=2, out=tmp_path / "out").path
    assert len(list((out / "labels").iterdir())) > 1
    (out / "model" / "notes.txt").write_text("mine")
    assert len(labels(run(table, clusters=2, out=out, overwrite=True))) == 50
    assert (out / "model" / "notes.txt").read_text() == "mine"


def test_another_folder_is_never_emptied(tmp_path, table):
    write(tmp_path / "mine" / "labels" / "part-00.parquet", {"x": [1]})
    before = contents(tmp_path / "mine")
    with pytest.raises(sw.InputError, match="not a Shoalwork result"):
        run(table, clusters=2, out=tmp_path / "mine", overwrite=True)
    assert contents(tmp_path / "mine") == before


@pytest.mark.parametrize("where", ["data/in", "data/in/result", "data", "link"])
def test_out_may_not_overlap_an_input(tmp_path, table, where):
    (tmp_path / "link").symlink_to(table)
    before = contents(tmp_path)
    with pytest.raises(sw.InputError, match="overlaps"):
        run(table, clusters=2, out=tmp_path / where, overwrite=True)
    assert contents(tmp_path) == before


def test_predict_spares_the_model_that_it_reads(table, out):
    with pytest.raises(sw.InputError, match="overlaps"):
        sw.predict(out, table, out=out, overwrite=True)


def test_overwrite_follows_no_link(tmp_path, table, out):
    (out / "labels").rename(tmp_path / "elsewhere")
    (out / "labels").symlink_to(tmp_path / "elsewhere")
    before = contents(tmp_path / "elsewhere")
    with pytest.raises(sw.InputError, match="link"):
        run(table, clusters=3, out=out, overwrite=True)
    assert contents(tmp_path / "elsewhere") == before


def test_a_manifest_cannot_name_files_outside(tmp_path, table, out):
    (tmp_path / "precious").write_text("mine")
    (out / ".shoalwork-manifest.json").write_text(json.dumps({"files": ["../precious"]}))
    with pytest.raises(sw.InputError, match="damaged"):
        run(table, clusters=3, out=out, overwrite=True)
    assert (tmp_path / "precious").exists()


def test_a_second_writer_is_refused(tmp_path, table):
    with pytest.raises(sw.InputError, match="Another job"), folder.staged(tmp_path / "out", False, Progress()):
        run(table, clusters=2, out=tmp_path / "out")


def test_what_a_file_manager_leaves_does_not_make_a_folder_someone_elses(tmp_path, table):
    mark = saved(tmp_path / "out", "view options", ".DS_Store")
    assert len(labels(run(table, clusters=2, out=mark.parent.as_uri()))) == 50 and mark.exists()


def test_a_file_that_is_open_on_windows_is_named_before_any_work(table, out, monkeypatch):
    def in_use(path, _target):
        error = PermissionError(13, "The file is being used by another process", path.name)
        error.winerror = 32
        raise error

    before = contents(out)
    monkeypatch.setattr(retrying, "_BRIEF_SECONDS", 0.1)
    monkeypatch.setattr(folder.Path, "rename", in_use)
    with pytest.raises(sw.InputError, match=r"used by another process: 'clusters\.csv'"):
        run(table, clusters=3, out=out, overwrite=True)
    assert contents(out) == before
