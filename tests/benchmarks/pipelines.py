"""Each peer's whole pipeline, from Parquet to labels, on all cores. Each imports only what it needs."""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from peers import DbscanPackage, Faiss, Fastcluster


def read(files, columns):
    table = pq.read_table(files, columns=columns)
    if pa.types.is_fixed_size_list(table.schema[0].type):
        return np.concatenate([chunk.flatten().to_numpy() for chunk in table[0].chunks]).reshape(len(table), -1)
    kinds = (
        np.float32 if field.type.bit_width < 32 or field.type == pa.float32() else np.float64 for field in table.schema
    )
    rows = np.empty((len(table), len(columns)), np.result_type(*set(kinds)), "F")
    for index, column in enumerate(table.columns):
        rows[:, index] = column.to_numpy()
    return rows


def _clusterer(peer, method):
    if peer == "dbscan":
        return DbscanPackage(method["eps"], method["min_samples"])
    if peer == "fastcluster":
        return Fastcluster(method["clusters"])
    if peer == "scikit-learn":
        from sklearn.cluster import KMeans
    elif peer == "intelex":
        from sklearnex.cluster import KMeans
    else:
        return Faiss(peer, method["clusters"])
    return KMeans(method["clusters"], random_state=0, copy_x=False)


def in_memory(peer, files, columns, standardize, components, method, out):
    rows, steps = read(files, columns), []
    if standardize:
        from sklearn.preprocessing import StandardScaler

        steps.append(StandardScaler(copy=False))
    if components:
        if peer == "intelex":
            from sklearnex.decomposition import PCA
        else:
            from sklearn.decomposition import PCA

        steps.append(PCA(components, copy=False))
    for step in steps:
        rows = step.fit_transform(rows)
    model = _clusterer(peer, method).fit(rows)
    _write_labels(vars(model).pop("labels_"), out)
    (out / "model.pickle").write_bytes(pickle.dumps((steps, model)))
    centres = getattr(model, "cluster_centers_", np.empty(0))
    return centres @ steps[-1].components_ + steps[-1].mean_ if components else centres


def predict(files, columns, out, **_rest):
    rows, (steps, model) = read(files, columns), pickle.loads((out / "model.pickle").read_bytes())
    for step in steps:
        rows = step.transform(rows)
    _write_labels(model.predict(rows), out)


def _write_labels(labels, out):
    pq.write_table(pa.table({"cluster": labels.astype(np.int32)}), out / "labels.parquet")


def on_dask_ml(_peer, files, columns, standardize, components, method, out):
    import dask.dataframe as dd
    from dask_ml.cluster import KMeans
    from dask_ml.decomposition import PCA
    from dask_ml.preprocessing import StandardScaler
    from distributed import Client

    with Client(host="127.0.0.1", dashboard_address="127.0.0.1:0"):
        rows, pca = dd.read_parquet(files, columns=columns).to_dask_array(lengths=True).persist(), None
        if standardize:
            rows = StandardScaler().fit_transform(rows)
        if components:
            pca = PCA(components, random_state=0)
            rows = pca.fit_transform(rows)
        model = KMeans(method["clusters"], random_state=0).fit(rows.persist())
        _write_labels(model.labels_.compute(), out)
        return np.asarray(model.cluster_centers_ @ pca.components_ + pca.mean_ if pca else model.cluster_centers_)


def on_spark(_peer, files, columns, standardize, components, method, out):
    from pyspark.ml import clustering, feature
    from pyspark.sql import SparkSession

    settings = {"spark.driver.memory": "16g", "spark.ui.enabled": "false", "spark.local.dir": str(out)}
    settings |= {"spark.driver.bindAddress": "127.0.0.1", "spark.driver.host": "127.0.0.1"}
    with SparkSession.builder.master("local[*]").config(map=settings).getOrCreate() as spark:
        rows = feature.VectorAssembler(inputCols=columns, outputCol="x").transform(spark.read.parquet(*files))
        rows = rows.select("x").cache()
        steps = [feature.StandardScaler(withMean=True)] * standardize + [feature.PCA(k=components or 1)] * bool(
            components
        )
        for step in steps:
            fitted = step.setInputCol("x").setOutputCol("y").fit(rows)
            rows = fitted.transform(rows).selectExpr("y AS x")
        model = clustering.KMeans(featuresCol="x", k=method["clusters"], seed=0).fit(rows := rows.cache())
        model.transform(rows).select("prediction").write.parquet(str(out / "labels"), mode="overwrite")
        centres = np.array(model.clusterCenters())
        return centres @ fitted.pc.toArray().T if components else centres


def on_bare_dask(_peer, files, columns, **_rest):
    """No peer but the floor of any job: start Dask, and decode the files."""
    from distributed import Client

    with Client(
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    ) as client:
        client.gather(client.map(lambda file: len(pq.ParquetFile(file).read(columns, use_threads=False)), files))
    return np.empty(0)


def run_pipeline(peer, work, out):
    pipeline = {"dask-ml": on_dask_ml, "Spark": on_spark, "floor": on_bare_dask}.get(peer, in_memory)
    np.save(out / "centres.npy", pipeline(peer, **work, out=out))


if __name__ == "__main__":
    peer, work, out = sys.argv[1], json.loads(sys.argv[2]), Path(sys.argv[3])
    predict(**work, out=out) if peer == "predict" else run_pipeline(peer, work, out)
