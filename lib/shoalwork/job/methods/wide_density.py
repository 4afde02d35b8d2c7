"""Stopping a density method whose automatic settings found nothing of use in a wide table."""

from shoalwork.algorithms.stats.likeness import MANY_COLUMNS, SEVERAL_COLUMNS
from shoalwork.errors import InputError
from shoalwork.job.methods.interface import ClusterInput, ClusterResult

_GIANT_SHARE = 0.9
_MAX_NOISE, _MAX_NOISE_IN_MANY_COLUMNS = 0.8, 0.3


def require_useful(result: ClusterResult, inputs: ClusterInput, name: str, insisting: str) -> None:
    """Raise `InputError` if a wide table came out as one giant cluster, or with much noise.

    `insisting` has the options that give this result all the same.
    """
    n_columns, mass = inputs.features.encoding.n_columns, result.dispersion.mass
    noise = 1 - mass.sum() / inputs.features.stats.total_weight
    if n_columns < SEVERAL_COLUMNS:
        return
    if noise >= (_MAX_NOISE_IN_MANY_COLUMNS if n_columns >= MANY_COLUMNS else _MAX_NOISE):
        outcome = f"{noise:.0%} of the rows would be noise"
    elif mass.max() >= _GIANT_SHARE * mass.sum():
        outcome = f"one cluster would hold {mass.max() / mass.sum():.0%} of the clustered rows"
    else:
        return
    raise InputError(
        f"{name} cannot tell groups apart in these {n_columns:,} columns, where density varies too little: {outcome}. "
        f"Use --algorithm graph, which suits wide rows. To keep this result, give {insisting}."
    )
