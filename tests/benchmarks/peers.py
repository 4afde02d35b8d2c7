"""Peers that have no scikit-learn face, given one. Each imports its library only when it is used."""

import numpy as np


class Faiss:
    """`fit` labels the rows too, as every other contestant's does."""

    def __init__(self, method, n_clusters, random_state=0):
        self.method, self.k = method, n_clusters

    def fit(self, rows):
        import faiss

        rows = np.ascontiguousarray(rows, np.float32)
        if self.method.startswith("e-means"):
            from faiss.contrib.e_means import NumpyEmeans

            model = NumpyEmeans(rows.shape[1], self.k, max_points_per_centroid=int(self.method.split("-")[-1]))
            self.cluster_centers_ = model.train(rows)[0]
        else:
            kind = faiss.SuperKmeans if self.method == "SuperKmeans" else faiss.Kmeans
            model = kind(rows.shape[1], self.k, min_points_per_centroid=1)  # which only silences a warning
            model.train(rows)
            self.cluster_centers_ = model.centroids
        self.labels_ = self.predict(rows)
        return self

    def predict(self, rows):
        import faiss

        return faiss.knn(np.ascontiguousarray(rows, np.float32), self.cluster_centers_, 1)[1].ravel()


class DbscanPackage:
    def __init__(self, eps, min_samples):
        self.settings = eps, min_samples

    def fit(self, rows):
        import dbscan

        self.labels_ = dbscan.DBSCAN(np.ascontiguousarray(rows, np.float64), *self.settings)[0]
        return self


class Fastcluster:
    def __init__(self, n_clusters, linkage="ward"):
        self.k, self.linkage = n_clusters, linkage

    def fit(self, rows):
        import fastcluster
        from scipy.cluster.hierarchy import fcluster

        link = fastcluster.linkage_vector if self.linkage in ("ward", "single") else fastcluster.linkage
        self.labels_ = fcluster(link(np.ascontiguousarray(rows, np.float64), self.linkage), self.k, "maxclust")
        return self
