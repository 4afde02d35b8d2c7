"""One cell of the matrix: our time for some work, its peers' times, and whether that meets the target."""

from dataclasses import dataclass, field

SAME_QUALITY = 1.01
"""A peer counts as equally good if its error is at most this many times ours."""


@dataclass
class Cell:
    work: str
    table: str
    size: str
    seconds: dict
    errors: dict = field(default_factory=dict)
    """Each contestant's, by a measure that is computed here. Lower is better."""
    limit: float | None = None
    """The seconds that BLAS, memory or Parquet decoding alone would take."""
    remark: str = ""

    @property
    def ours(self):
        return self.seconds["shoalwork"]

    def error_of(self, peer):
        return (
            self.errors[peer] / self.errors["shoalwork"] if self.errors.get("shoalwork") and peer in self.errors else 1
        )

    @property
    def peer(self):
        """The fastest of equal quality or, if there is none, the best."""
        peers = [name for name in self.seconds if name != "shoalwork"]
        equals = [name for name in peers if self.error_of(name) <= SAME_QUALITY]
        return min(equals, key=self.seconds.get) if equals else min(peers, key=self.error_of, default=None)

    @property
    def ratio(self):
        return self.seconds[self.peer] / self.ours if self.peer else float("inf")

    @property
    def verdict(self):
        if not self.peer:
            return "alone"
        if self.size.startswith("small"):
            theirs = self.seconds.get("scikit-learn", self.seconds[self.peer])
            return "met" if self.ours <= max(theirs + 0.005, 1.2 * theirs) else "SHORT"
        if self.error_of(self.peer) < 1 / SAME_QUALITY:
            return "WORSE"
        return "met" if self.ratio >= 2 else "limit" if self.limit and self.ours <= 1.5 * self.limit else "SHORT"

    def __str__(self):
        peers = sorted(set(self.seconds) - {"shoalwork"}, key=lambda name: (name != self.peer, self.seconds[name]))
        notes = [
            f"{name} {self.seconds[name] / self.ours:.3g}x"
            + f" (error {self.error_of(name):.4f})" * (name in self.errors)
            for name in peers
        ]
        notes += [f"{self.ours / self.limit:.2g}x the limit"] if self.limit else []
        notes += [self.remark] if self.remark else []
        head = f"{self.ratio:7.2f}x {self.verdict:6}{self.work:40}{self.table:42}"
        return f"{head}{1000 * self.ours:9.1f} ms  {', '.join(notes)}"
