"""What a report should say about one clustering method."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Advice:
    """Remedies for a poor result, in terms of the method's own options."""

    tiny_clusters: str = "Ask for fewer clusters, or filter such rows out with --sql."
    """The remedy for clusters so small that they may be only outliers."""
    mostly_noise: str | None = None
    """The remedy when nearly all rows are noise, or None to give no warning."""
    one_large_cluster: str | None = None
    """The remedy when one cluster has nearly all rows, or None. It completes the sentence "To split it, ..."."""
    finds_any_shape: bool = False
    """Whether its clusters may be long or curved, so that a low silhouette says nothing against them."""
