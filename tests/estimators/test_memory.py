"""What estimators hold: of sparse input while they fit, and of Dask input once they are saved."""

import copy
import io
import pickle
import tracemalloc

import dask.array as da
import joblib
import numpy as np
import pytest
from dask.base import tokenize
from distributed import Client
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone

import shoalwork as sw
from shoalwork.algorithms.neighbors import label_index
from shoalwork.engine import blocks, memory_backend
from shoalwork.estimators import centres, inputs, pickling
from support import blobs

ROWS = blobs(2000, 20)[0]
BY_CENTRES = [sw.KMeans(4, random_state=0), sw.MiniBatchKMeans(4, random_state=0, metric="cosine")]
BY_NEIGHBOURS = [sw.DBSCAN(6), sw.HDBSCAN(30, sample=300), sw.AgglomerativeClustering(4, sample=300)]
ON_SPARSE_ROWS = [
    sw.KMeans(3, metric="cosine", random_state=0),
    sw.KMeans(3, init="k-means++", max_iter=2, random_state=0),
    sw.MiniBatchKMeans(3, metric="cosine", max_iter=1, batch_size=256, random_state=0),
    sw.DBSCAN(0.3, metric="cosine", sample=20),
    sw.PCA(2),
]


def sparse_rows(count, width):
    rng = np.random.default_rng(0)
    places = np.repeat(np.arange(count), 2), rng.integers(width, size=2 * count)
    return sparse.csr_matrix((rng.random(2 * count) + 0.1, places), (count, width))


@pytest.mark.parametrize("model", ON_SPARSE_ROWS, ids=repr)
def test_sparse_rows_are_dense_a_block_at_a_time(model, monkeypatch):
    monkeypatch.setattr(blocks, "_MAX_DENSE_BYTES", 2**22)
    monkeypatch.setattr(memory_backend, "_MAX_BLOCK_BYTES", 2**20)
    monkeypatch.setattr(memory_backend, "core_count", lambda: 1)
    rows = sparse_rows(30_000, 250)
    clone(model).fit(rows[:2000])  # so that compiling does not count
    tracemalloc.start()
    try:
        clone(model).fit(rows)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * np.prod(rows.shape) * 0.7


@pytest.mark.parametrize("model", ON_SPARSE_ROWS[:3], ids=repr)
def test_a_sparse_sample_gives_the_centres_of_a_dense_one(model, monkeypatch):
    rows = sparse_rows(3000, 100)
    expected = clone(model).fit(rows.toarray()).cluster_centers_
    monkeypatch.setattr(blocks, "_MAX_DENSE_BYTES", 0)
    assert_array_equal(clone(model).fit(rows).cluster_centers_, expected)


def test_sparse_chunks_are_cut_before_they_are_made_dense(client, monkeypatch):
    monkeypatch.setattr(blocks, "_MAX_DENSE_BYTES", 0)
    monkeypatch.setattr(inputs, "_MAX_DENSE_CHUNK_BYTES", 100 * ROWS[0].nbytes)
    rows = da.from_array(sparse.csr_matrix(ROWS), (1000, -1), asarray=False)
    assert max(inputs.blocks_of(rows).sizes) == 100
    model = clone(BY_CENTRES[0]).set_params(metric="cosine").fit(rows)
    assert model.labels_.chunks == rows.chunks[:1]
    assert_array_equal(model.labels_, model.predict(ROWS))
    assert_array_equal(model.predict(rows), model.predict(ROWS))
    assert_array_equal(model.transform(rows), model.transform(ROWS))


def _through_joblib(model):
    joblib.dump(model, file := io.BytesIO())
    return joblib.load(io.BytesIO(file.getvalue()))


def test_copies_outlive_the_cluster():
    with Client(processes=False, n_workers=1, host="127.0.0.1", protocol="tcp", dashboard_address=None) as tcp_client:
        rows = da.from_array(ROWS, (500, -1)).persist()
        models = [clone(model).fit(rows) for model in (*BY_CENTRES, *BY_NEIGHBOURS)]
        expected = [model.labels_.compute() for model in models]
        copies = [(pickle.loads(pickle.dumps(model)), copy.deepcopy(model), _through_joblib(model)) for model in models]
        # Dask pickles under a lock here, and inside its event loop there.
        for model, labels in zip(models, expected, strict=True):
            for predict in (model.predict, lambda part, model=model: model.predict(part)):
                assert_array_equal(rows.map_blocks(predict, drop_axis=1, dtype=np.int32), labels)
            assert_array_equal(tcp_client.scatter(model).result().predict(ROWS), labels)
        assert_array_equal(tcp_client.scatter(models[0]).result().labels_, expected[0])
    for labels, restored in zip(expected, copies, strict=True):
        for model in restored:
            assert not any(map(inputs.is_dask, vars(model).values()))
            assert_array_equal(model.labels_, labels, strict=True)
            assert_array_equal(model.predict(ROWS), labels)
    assert_array_equal(models[0].labels_, expected[0])
    with pytest.raises(sw.ClusterError, match="save it while its cluster"):
        pickle.dumps(models[2])


def test_what_cannot_travel_with_a_task_says_so(client, monkeypatch):
    rows = da.from_array(ROWS, (500, -1))
    with pytest.raises(AttributeError, match="without labels_, which is lazy"):
        client.submit(getattr, sw.DBSCAN(6).fit(rows), "labels_").result()
    monkeypatch.setattr(label_index, "_MAX_GATHERED_VALUES", 0)
    with pytest.raises(Exception, match="serialize") as refusal:
        client.submit(sw.DBSCAN(6).fit(rows).predict, ROWS)
    assert "Give the whole Dask array" in str(refusal.getrepr())


def test_a_pickle_holds_each_lazy_attributes_own_values():
    rows = da.from_array(ROWS, (500, -1))
    model = sw.KMeans(3, init=rows[:3]).fit(rows)
    model.labels_ += 10
    restored = pickle.loads(pickle.dumps(model))
    assert_array_equal(restored.init, ROWS[:3], strict=True)
    assert_array_equal(restored.labels_, model.predict(ROWS) + 10)


@pytest.mark.parametrize("model", [BY_CENTRES[0], BY_NEIGHBOURS[0]], ids=repr)
def test_fits_on_other_rows_have_other_tokens(model):
    import dask_ml.model_selection  # noqa: F401 (it changes how Dask tokenizes scikit-learn's estimators)

    fits = [clone(model).fit(da.from_array(rows, (500, -1))) for rows in (ROWS, ROWS[::-1])]
    assert tokenize(fits[0]) == tokenize(fits[0]) != tokenize(fits[1])


@pytest.mark.parametrize("model", [*BY_CENTRES, sw.PCA(2), sw.NMF(2, tol=0, max_iter=2), sw.RobustScaler()], ids=repr)
def test_a_pickle_holds_no_training_rows(model):
    assert len(pickle.dumps(clone(model).fit(da.from_array(np.abs(ROWS), (500, -1))))) < ROWS.nbytes / 20


@pytest.mark.parametrize("model", [BY_CENTRES[0], BY_NEIGHBOURS[0]], ids=repr)
def test_labels_that_are_too_many_to_save_say_so(model, monkeypatch):
    monkeypatch.setattr(centres, "_MAX_SAVED_LABELS", 10)
    monkeypatch.setattr(pickling, "_MAX_SAVED_MEMORY_FRACTION", 0)
    model = clone(model).fit(da.from_array(ROWS, (500, -1)))
    restored = pickle.loads(pickle.dumps(model))
    with pytest.raises(AttributeError, match=r"saved without labels_.*predict"):
        _ = restored.labels_
    assert_array_equal(restored.predict(ROWS), model.labels_)
