"""The numbers and names by which users know a model's clusters. Inside a job, the largest is always at index 0."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from shoalwork.kernels.arrays import Array
from shoalwork.report.text import default_name


@dataclass(frozen=True)
class ClusterIdentities:
    """What lasts of the clusters from a run to its refits."""

    numbers: tuple[int, ...] | None = None
    """The number of the cluster at each index. None means that the numbers are the indices."""
    next_number: int = 0
    """No cluster of an earlier run had this number or a higher one."""
    names: dict[int, str] = field(default_factory=dict)
    """The names that the user gave, by number."""
    numbering: str | None = None
    """A token that is equal in runs whose numbers mean the same."""
    origins: dict[int, str] = field(default_factory=dict)
    """A token for the refit that first gave each number. Two refits of one run may give it to different clusters."""

    def number_table(self, n_clusters: int) -> Array:
        """Return `(n_clusters + 1,)` int32: each cluster's number and then -1, so that `relabel` keeps noise."""
        if self.numbers is not None and not len(self.numbers) == len(set(self.numbers)) == n_clusters:
            raise ValueError("The cluster numbers do not match the model's clusters.")
        return np.append(np.arange(n_clusters) if self.numbers is None else self.numbers, -1).astype(np.int32)

    def name_of(self, number: int) -> str:
        """Return the name that the user gave to a cluster, or else its default one."""
        return self.names.get(number) or default_name(number)

    def continued(self, n_old: int, n_new: int, matches: Mapping[int, int], token: str) -> ClusterIdentities:
        """Return the identities of a refit's clusters. `matches` leads from their indices to the old clusters'.

        `token` stands for the refit.
        """
        old, first_fresh = self.number_table(n_old).tolist(), max(self.next_number, n_old)
        fresh = iter(range(first_fresh, first_fresh + n_new))
        numbers = tuple(old[matches[index]] if index in matches else next(fresh) for index in range(n_new))
        names = {number: self.names[number] for number in numbers if number in self.names}
        origins = {
            number: self.origins.get(number, token)
            for number in numbers
            if number in self.origins or number >= first_fresh
        }
        return ClusterIdentities(numbers, first_fresh + n_new - len(matches), names, self.numbering, origins)
