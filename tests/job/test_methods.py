"""The records of the methods, and the tags under which models are saved."""

import dataclasses
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import shoalwork as sw
from shoalwork.algorithms.cluster.kmeans.centres import NearestCentre
from shoalwork.algorithms.stats.magnitudes import ToFloat64
from shoalwork.engine.memory_backend import from_numpy
from shoalwork.job.config import settings
from shoalwork.job.config.parsing import parse_options
from shoalwork.job.config.settings import Settings
from shoalwork.job.methods import METHODS
from shoalwork.job.methods.record import Method, Option
from shoalwork.job.model import records, tags
from shoalwork.tables.features.cycles import Cycle
from shoalwork.tables.features.feature import Feature
from shoalwork.tables.options import ColumnFormat, TableFormat
from shoalwork.tools.settings import EvaluateSettings
from support import blobs, labels, run, same_grouping


def field_names(class_):
    return {field.name for field in dataclasses.fields(class_)}


@pytest.mark.parametrize("name", records.TAGS)
def test_a_tag_saves_every_field_of_its_class(name):
    """If this fails after a rename, change the attribute in the tag and leave its key, which is the file format."""
    tag = records.TAGS[name]
    assert {*tag.fields.values(), *tag.unsaved} == field_names(records.class_of(tag))


def test_every_field_of_the_input_format_is_saved():
    assert set(tags.FEATURE_FIELDS.values()) == field_names(Feature)
    assert set(tags.CYCLE_FIELDS.values()) == field_names(Cycle)
    assert set(tags.COLUMN_FORMAT_FIELDS.values()) == field_names(ColumnFormat)
    assert set(tags.TABLE_FORMAT_FIELDS.values()) == field_names(TableFormat)


def test_a_step_without_a_tag_is_not_saved_as_something_else():
    with pytest.raises(TypeError, match="ToFloat64 has no tag"):
        records.step_record(ToFloat64(), 0, {})


def test_a_new_record_cannot_take_a_name_that_is_in_use(monkeypatch):
    clashing = Method(name="new", defaults={Option("seed", int, ""): 1}, tags=(tags.Tag("Centres", "", {}),))
    monkeypatch.setitem(METHODS, "new", {"new": clashing})
    with pytest.raises(TypeError, match="Two options are named 'seed'"):
        settings._method_fields()
    with pytest.raises(TypeError, match="Two tags are named 'Centres'"):
        records._tags_by_name()


def test_a_tag_that_would_lose_a_field_is_refused(monkeypatch):
    monkeypatch.setitem(records.TAGS, "Centres", dataclasses.replace(records.TAGS["Centres"], fields={}))
    with pytest.raises(TypeError, match="no key for the field 'centres'"):
        records.step_record(NearestCentre(np.zeros((1, 1)), np.zeros(1)), 0, {})


def test_the_help_of_run_names_every_method():
    assert [name for methods in METHODS.values() for name in methods if f'"{name}"' not in sw.run.__doc__] == []


def test_the_records_load_no_heavy_library():
    code = "import sys, shoalwork.cli.arguments; print(*{'numpy', 'numba', 'dask', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_a_labeller_gives_the_columns_that_are_asked_for():
    rows, centres, ids = blobs(500)[0], blobs(4, seed=1)[0], np.array([2, 0, 3, 1], np.int32)
    labeller, distances = NearestCentre(centres, ids), cdist(rows, centres)
    (plain,) = labeller.label_blocks(from_numpy(rows)).collect()
    (full,) = labeller.label_blocks(from_numpy(rows), ["cluster_distance"]).collect()
    assert list(plain) == ["cluster"] and list(full) == ["cluster", "cluster_distance"]
    assert_array_equal(full["cluster"], ids[distances.argmin(axis=1)])
    assert_allclose(full["cluster_distance"], distances.min(axis=1))


def test_the_step_of_a_range_is_not_dropped():
    assert parse_options(EvaluateSettings, {"components": range(2, 9, 3)}).components == [2, 5, 8]
    with pytest.raises(sw.InputError, match="--clusters cannot be"):
        parse_options(Settings, {"clusters": range(2, 9, 3)})


@pytest.mark.parametrize("earlier", [{"k": 4}, {"algorithm": "dbscan", "eps": 0.2}])
def test_init_takes_a_runs_table_of_clusters(client, earlier):
    rows, truth = blobs(2000, spread=30)
    frame = pd.DataFrame(rows).add_prefix("x").assign(kind=np.array(list("aabb"))[truth])
    frame.loc[0, ["x0", "x1"]] = 100.0, -100.0  # noise, for DBSCAN
    options = {"columns": ["x*", "kind"], "categorical": ["kind"]}
    first = run(frame, **options | earlier)
    second = run(frame, **options, init=first.path / "clusters.csv")
    assert same_grouping(labels(second)[1:], truth[1:])
    with pytest.raises(sw.InputError, match="no centres for other"):
        run(frame.assign(other=rows[::-1, 0]), init=first.path / "clusters.csv")
