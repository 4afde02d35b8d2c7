"""How the clusters agree with known classes: the scores for the summary, and the cross-table for the page."""

from typing import Any

import numpy as np

from shoalwork.algorithms.metrics.agreement import Contingency
from shoalwork.errors import count_with_noun
from shoalwork.tables.context_columns import SHOWN_CHARACTERS
from shoalwork.tables.truth import ClassCounts

_MAX_SHOWN_CLUSTERS, _MAX_SHOWN_CLASSES = 30, 20


def truth_record(column: str, counts: ClassCounts) -> dict[str, Any]:
    """Return the summary's "truth". The noise counts as one cluster. With no row to compare, the scores are None."""
    record = {"column": column, "rows": counts.total(), "classes": 0, "ari": None, "nmi": None}
    if not counts:
        return record
    names = sorted({name for name, _ in counts})
    index_of = {name: index for index, name in enumerate(names)}
    cells = np.array([(cluster + 1, index_of[name], count) for (name, cluster), count in sorted(counts.items())])
    table = Contingency(cells[:, 0], cells[:, 1], cells[:, 2].astype(np.float64))
    return record | {
        "classes": len(names),
        "ari": table.adjusted_rand_index(is_counts=True),
        "nmi": table.normalized_mutual_information(),
        "cross_table": _cross_table(table, names, counts),
    }


def truth_text(record: dict[str, Any]) -> str:
    """Put the summary's "truth" in a sentence."""
    if not record["rows"]:
        return f"No row has both a cluster and a class in {record['column']!r}."
    return (
        f"Against the {count_with_noun(record['classes'], 'value')} of {record['column']!r}, the adjusted Rand index "
        f"is {record['ari']:.2f} and the normalized mutual information {record['nmi']:.2f}."
    )


def _cross_table(table: Contingency, names: list[str], counts: ClassCounts) -> dict[str, Any]:
    """The largest clusters against their main classes, in an order that puts the matches on the diagonal."""
    largest = np.sort(np.argsort(-table.left_mass[1:], kind="stable")[:_MAX_SHOWN_CLUSTERS]) + 1
    shown = np.array([cluster for cluster in (*largest, 0) if table.left_mass[cluster]])  # the noise goes last
    by_size = np.argsort(-table.right_mass, kind="stable")[:_MAX_SHOWN_CLASSES]
    classes = [names[index] for index in dict.fromkeys([*table.majorities()[shown], *by_size])][:_MAX_SHOWN_CLASSES]
    rows = [[counts[name, cluster] for name in classes] for cluster in (shown - 1).tolist()]
    return {
        "clusters": (shown - 1).tolist(),
        "classes": [name[:SHOWN_CHARACTERS] for name in classes],
        "counts": rows,
        "others": [int(total) - sum(row) for total, row in zip(table.left_mass[shown], rows, strict=True)],
    }
