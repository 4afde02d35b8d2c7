import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn import preprocessing
from sklearn.pipeline import make_pipeline

import shoalwork as sw
from support import same_grouping


def frame(seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "text": rng.choice(["b", "a", "rare", None], 300, p=[0.5, 0.4, 0.02, 0.08]),
            "code": rng.geometric(0.4, 300),
            "flag": rng.random(300) < 0.5,
            "with_nan": rng.choice([0.5, 2, np.nan], 300),
        }
    )


@pytest.mark.filterwarnings("ignore:Found unknown")
@pytest.mark.parametrize(
    "parameters",
    [
        {"handle_unknown": "ignore"},
        {"handle_unknown": "ignore", "drop": "first", "sparse_output": False},
        {"handle_unknown": "ignore", "drop": ["b", 2, True, 2.0]},
        {"handle_unknown": "infrequent_if_exist", "min_frequency": 10, "drop": "if_binary"},
        {"handle_unknown": "warn", "min_frequency": 0.05, "max_categories": 3, "dtype": np.int8},
        {"handle_unknown": "ignore", "max_categories": 1},
        {"handle_unknown": "ignore", "categories": [["b", "z"], [1, 2], [False, True], [0.5, np.nan]]},
    ],
)
def test_equals_scikit_learn(parameters):
    # "warn" is documented to encode as "infrequent_if_exist" does, which scikit-learn 1.7 fails to do.
    reference = parameters | {"handle_unknown": parameters["handle_unknown"].replace("warn", "infrequent_if_exist")}
    ours, theirs = sw.OneHotEncoder(**parameters).fit(frame(0)), preprocessing.OneHotEncoder(**reference).fit(frame(0))
    new = frame(1).replace({"rare": "unseen"})
    found, expected = ours.transform(new), theirs.transform(new)
    assert type(found) is type(expected) and found.dtype == expected.dtype
    assert not (found != expected).sum()
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())
    assert_array_equal(ours.drop_idx_, theirs.drop_idx_)
    pd.testing.assert_frame_equal(*(pd.DataFrame(one.inverse_transform(expected)) for one in (ours, theirs)))


def test_every_kind_of_input(as_input):
    rows = np.random.default_rng(0).integers(4, size=(50, 3))
    encoder = sw.OneHotEncoder(sparse_output=False)
    dummies = encoder.fit_transform(as_input(rows))
    assert_array_equal(dummies, preprocessing.OneHotEncoder(sparse_output=False).fit_transform(rows))
    assert_array_equal(encoder.inverse_transform(dummies), rows)


def test_a_dask_frame_of_text(client):
    found = sw.OneHotEncoder().fit_transform(dd.from_pandas(frame(0), npartitions=4))
    assert not (found.compute() != preprocessing.OneHotEncoder().fit_transform(frame(0))).sum()


def test_its_sparse_result_can_be_clustered(as_input):
    rows = np.repeat(np.arange(60)[:, None] % 3, 2, axis=1)
    assert same_grouping(
        make_pipeline(sw.OneHotEncoder(), sw.PCA(2), sw.KMeans(3)).fit_predict(as_input(rows)), rows[:, 0]
    )


def test_an_unknown_value_is_named():
    with pytest.raises(ValueError, match=r"unknown categories \['c'\] in column 0"):
        sw.OneHotEncoder().fit([["a"], ["b"]]).transform([["c"]])
