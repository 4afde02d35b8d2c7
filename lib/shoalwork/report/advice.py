"""What a report should say about one clustering method."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Advice:
    """Remedies for a poor result, in terms of the method's own options."""

    tiny_clusters: str = "Lower -k, or filter such rows out with --sql."
    mostly_noise: str | None = None
    one_large_cluster: str | None = None
    """This completes the sentence "To split it, ..."."""
    finds_any_shape: bool = False
    """Whether its clusters may be long or curved, so that a low silhouette says nothing against them."""
