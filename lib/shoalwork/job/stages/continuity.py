"""Giving a refit's clusters the numbers and names of the earlier run's."""

from operator import itemgetter

from shoalwork.algorithms.cluster.labels import CLUSTER
from shoalwork.algorithms.cluster.matching import match_clusters, shared_mass
from shoalwork.engine.progress import Progress
from shoalwork.errors import join_names
from shoalwork.job.methods.interface import ClusterResult
from shoalwork.job.model.earlier import EarlierLabels
from shoalwork.job.model.identities import ClusterIdentities
from shoalwork.report.text import cluster_title

_MAX_LISTED = 2048


def continued_identities(
    earlier: EarlierLabels, clusters: ClusterResult, token: str, progress: Progress
) -> ClusterIdentities:
    """Match `clusters` with the earlier ones, tell the user how that went, and add "refit" to the summary."""
    old, n_clusters, labels = earlier.model, len(clusters.dispersion.mass), clusters.columns.map(itemgetter(CLUSTER))
    shared = shared_mass(earlier.points, earlier.labels, labels)
    matches = match_clusters(earlier.without_far(shared, labels, n_clusters))
    identities = old.identities.continued(old.n_clusters, n_clusters, matches, token)
    before, after = old.numbers, identities.number_table(n_clusters)
    agreement = float(shared.mass @ (before[shared.left - 1] == after[shared.right - 1]) / shared.mass.sum())
    new, gone = sorted({*after.tolist()} - {*before.tolist()}), sorted({*before.tolist()} - {*after.tolist()})
    progress.facts["refit"] = {"agreement": agreement, "new": new[:_MAX_LISTED], "vanished": gone[:_MAX_LISTED]}
    changes = (
        f" {word}: {join_names(cluster_title(number, old.identities.names.get(number)) for number in numbers)}."
        for word, numbers in (("New", new), ("Vanished", gone))
        if numbers
    )
    progress.note(f"{agreement:.1%} of the rows keep the number that the earlier model gives them.{''.join(changes)}")
    return identities
