"""Gaussian mixtures against scikit-learn's: the time to fit and label, and the mean log-likelihood of all rows."""

import argparse
import re
import warnings

import numpy as np
from harness import DATA, print_machine, time_calls
from sklearn import mixture
from sklearn.datasets import make_blobs

import shoalwork as sw
from tables import generated, public


def round_blobs(rows, columns, groups):
    """Groups that lie well apart, on which scikit-learn needs only two iterations."""
    return lambda seed: make_blobs(rows, columns, centers=groups, random_state=seed)[0]


def unlike_shapes(rows, columns, groups, separation):
    """Each group has a covariance of its own."""

    def make(seed):
        rng = np.random.default_rng(seed)
        members, table = rng.choice(groups, rows, p=rng.dirichlet([3] * groups)), rng.normal(size=(rows, columns))
        for group in range(groups):
            shape, centre = rng.normal(size=(columns, columns)) / columns**0.5, rng.normal(0, separation, columns)
            table[members == group] = table[members == group] @ shape + centre
        return table

    return make


CASES = {
    "1M x 16, overlapping": (generated(1_000_000, 16, 20), 20, "full"),
    "1M x 16, well apart": (round_blobs(1_000_000, 16, 20), 20, "full"),
    "3M x 3": (generated(3_000_000, 3, 6, 3.0), 6, "full"),
    "400,000 x 10, unlike shapes": (unlike_shapes(400_000, 10, 12, 1.0), 12, "full"),
    "200,000 x 2, unlike shapes": (unlike_shapes(200_000, 2, 60, 8.0), 60, "full"),
    "100,000 x 80": (generated(100_000, 80, 8, 0.4), 8, "full"),
    "20,000 x 6": (generated(20_000, 6, 5, 1.5), 5, "full"),
    "1,000 x 4": (generated(1000, 4, 3, 2.0), 3, "full"),
    "500,000 x 20, tied": (generated(500_000, 20, 15), 15, "tied"),
    "500,000 x 40, diag": (generated(500_000, 40, 25), 25, "diag"),
    "1M x 8, spherical": (generated(1_000_000, 8, 12, 2.0), 12, "spherical"),
    "flights": (public("nycflights13", "_time|delay|distance"), 8, "full"),
    "GeoNames": (public("geonames", "^l.*itude$", standardize=False), 40, "full"),
}


def compare(rows, n_components, covariance_type, seed):
    makers = {"shoalwork": sw.GaussianMixture, "scikit-learn": mixture.GaussianMixture}
    models = {
        who: make(n_components, covariance_type=covariance_type, random_state=seed) for who, make in makers.items()
    }
    calls = {who: lambda model=model: model.fit_predict(rows) for who, model in models.items()}
    seconds = time_calls(calls, repeats=3, patience=4)[0]
    judge, scores = mixture.GaussianMixture(n_components, covariance_type=covariance_type), []
    for model in models.values():  # scikit-learn scores both
        for name in ("weights_", "means_", "precisions_cholesky_"):
            setattr(judge, name, getattr(model, name))
        scores.append(judge.score(rows))
    ours, theirs = seconds["shoalwork"], seconds["scikit-learn"]
    return f"{ours:7.3f} s {theirs:7.2f} s {theirs / ours:6.1f}x {scores[0] - scores[1]:+9.5f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print_machine()
    for name, (make, n_components, covariance_type) in CASES.items():
        if re.search(arguments.only, name) and (name[0].isdigit() or DATA.exists()):
            line = compare(make(arguments.seed), n_components, covariance_type, arguments.seed)
            print(f"{name:30}k = {n_components:<3}{line}", flush=True)
