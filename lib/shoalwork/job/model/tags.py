"""The names in a saved model. They are the file format, so they stay as they are when the code's own names change.

Each mapping below leads from a key in the file to an attribute in the code.
"""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Tag:
    """How one kind of step or labeller is saved."""

    name: str
    """What `model.json` calls it."""
    target: str
    """Its class, as "module:Class" under `shoalwork.algorithms`. The module is imported only if a model needs it."""
    fields: Mapping[str, str]
    factory: str | None = None
    """A class method that chooses among the subclasses, which then share this tag."""
    unsaved: tuple[str, ...] = ()
    """Attributes that are constant, or are saved in files of their own."""


def unchanged(*keys: str) -> dict[str, str]:
    """Fields whose attribute has the same name as their key."""
    return {key: key for key in keys}


LABEL_INDEX = Tag(
    "Anchors",
    "neighbors.label_index:NearestLabelIndex",
    unchanged("boxes", "counts", "p")
    | {"length": "max_distance", "limits": "label_radii", "by_direction": "zero_is_noise"},
    unsaved=("shards",),
)

SHARED_TAGS = (
    Tag("Compressing", "preprocessing.asinh:AsinhTransform", unchanged("columns", "centre", "spread")),
    Tag("Circling", "preprocessing.cyclic:CyclicEncoding", unchanged("columns", "periods")),
    Tag("Scaling", "preprocessing.scaling:Scaling", unchanged("origin", "factor", "fill")),
    Tag("Normalizing", "preprocessing.normalization:Normalization", unchanged("norm")),
    Tag("Binarizing", "preprocessing.normalization:Binarization", unchanged("threshold")),
    Tag("Projection", "decomposition.projection:Projection", unchanged("mean", "matrix")),
    Tag("Unmixing", "decomposition.nmf:NmfTransform", {"parts": "components"} | unchanged("l1", "l2")),
    Tag(
        "Embedding",
        "decomposition.lle:LleTransform",
        unchanged("points", "coordinates", "reg") | {"neighbours": "n_neighbors"},
    ),
    Tag("Space", "metrics.distance:Metric", {"metric": "name"} | unchanged("p", "degrees"), factory="named"),
    Tag("OnSphere", "metrics.distance:NativePrecisionCosine", {}, unsaved=("name", "p", "degrees")),
    Tag("Centres", "cluster.kmeans.centres:NearestCentre", {"points": "centres", "numbers": "cluster_ids"}),
    LABEL_INDEX,
    Tag(  # in checkpoints only
        "ColumnStats",
        "stats.column_stats:ColumnStats",
        {"rows": "n_rows", "weight": "total_weight", "gaps": "n_missing", "squares": "sum_squares"}
        | unchanged("mass", "mean", "fourths_bound"),
    ),
)
"""A class that only one method saves has its tag in that method's record."""

BASELINE_TAGS = (
    Tag(
        "Outliers",
        "scores.outlier_model:OutlierModel",
        unchanged(
            "landmarks",
            "penalties",
            "groups",
            "clusters",
            "cluster_landmarks",
            "spreads",
            "means",
            "whitening",
            "knots",
            "shares_below",
        ),
    ),
    Tag(
        "Distributions", "stats.distributions:ColumnDistributions", unchanged("quantiles", "shares", "means", "counts")
    ),
    Tag(
        "Outlines",
        "cluster.matching:ClusterOutlines",
        unchanged("centres", "radii", "pieces", "piece_clusters", "piece_mass"),
    ),
)
"""The parts of `baseline.npz`, in order."""

IDENTITY_FIELDS = unchanged("numbers", "next_number", "names", "numbering", "origins")
FEATURE_FIELDS = (
    unchanged("name", "kind", "format")
    | {"width": "n_columns"}
    | unchanged("categories", "cycle", "label", "angle", "missing_share")
)
CYCLE_FIELDS = unchanged("period", "unit", "timezone")
COLUMN_FORMAT_FIELDS = unchanged("type", "notation", "missing")
TABLE_FORMAT_FIELDS = unchanged(
    "columns",
    "delimiter",
    "quote",
    "encoding",
    "sheet",
    "has_header",
    "skip_rows",
    "skipped_numbers",
    "detects_missing_codes",
)
