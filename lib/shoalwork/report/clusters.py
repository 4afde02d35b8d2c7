"""The clusters' records and overall scores for the summary, `clusters.csv`, and the warning about imbalance."""

import csv
from collections.abc import Container, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from shoalwork.algorithms.metrics.stability import Stability
from shoalwork.algorithms.sampling.stratified import MAX_SAMPLED_CLUSTERS
from shoalwork.kernels.arrays import Array
from shoalwork.report.advice import Advice
from shoalwork.report.csv_files import ENCODING, safe_cell
from shoalwork.report.data import ReportData

Record = dict[str, Any]

_MAX_TRAITS, _MAX_ALWAYS_SHOWN_COLUMNS = 5, 3
_MIN_DEVIATION = 0.25


def cluster_records(data: ReportData, stability: Stability | None, lists_stability: bool) -> list[Record]:
    """Return a record for each cluster that has rows, and then one for any noise. Undefined values are None."""
    stabilities = stability.by_cluster.tolist() if stability else []
    profiles, silhouettes, radii = data.profiles, data.silhouettes, data.radii
    scores = [] if silhouettes is None else silhouettes.by_cluster.tolist()
    shares, records = profiles.mass / (profiles.mass.sum() or 1.0), []
    for index in np.flatnonzero(profiles.n_rows).tolist():
        radius = float(radii[index]) if index < len(radii) else None
        records.append(
            {
                "cluster": int(data.numbers[index]),
                "name": data.names[index],
                "size": int(profiles.n_rows[index]),
                **({"weight": float(profiles.mass[index])} if data.encoding.weight else {}),
                "share": float(shares[index]),
                "radius": radius,
                "density": float(profiles.mass[index] / radius) if radius else None,
                "silhouette": _defined(scores, index),
                **({"stability": _defined(stabilities, index)} if lists_stability else {}),
                "imputed_share": float(profiles.n_imputed_rows[index] / profiles.n_rows[index]),
            }
        )
    return records


def _defined(values: list[float], index: int) -> float | None:
    return values[index] if index < len(values) and not np.isnan(values[index]) else None


def with_traits(records: list[Record], data: ReportData) -> list[Record]:
    """Return the records of the largest clusters and the noise, each with "traits" added.

    A cluster's traits are the columns in which its mean lies the most standard deviations from the table's.
    """
    means, names, described = data.means, data.encoding.column_names, []
    shows_every_column = len(names) <= _MAX_ALWAYS_SHOWN_COLUMNS  # a latitude says little without its longitude
    for record in records:
        if (cluster := data.indices[record["cluster"]]) < MAX_SAMPLED_CLUSTERS:
            deviations = data.deviations[cluster]
            traits = [
                {
                    "column": names[column],
                    "kind": str(data.kinds[column]),
                    "mean": float(means[cluster, column]),
                    "overall": float(data.overall_means[column]),
                    "deviation": float(deviations[column]),
                }
                for column in np.argsort(-np.abs(deviations), kind="stable")[:_MAX_TRAITS]
                if abs(deviations[column]) >= _MIN_DEVIATION
                or (shows_every_column and not np.isnan(means[cluster, column]))
            ]
            described.append(record | {"traits": traits})
    return described


def overall_scores(data: ReportData) -> tuple[dict[str, Any], list[str]]:
    """Return the summary's scores, and a sentence for each statistic that is estimated from a sample."""
    scores: dict[str, Any] = data.dispersion.scores(int(data.profiles.n_rows[:-1].sum()))
    if mass := data.dispersion.mass.sum():
        scores["radius"] = float(data.radii @ data.dispersion.mass / mass)
        scores["density"] = float(mass / scores["radius"]) if scores["radius"] else None
    notes, silhouettes = [], data.silhouettes
    scores["silhouette"] = silhouettes and silhouettes.mean
    if silhouettes and len(data.silhouette_indices) < data.profiles.n_rows[:-1].sum():
        scores["silhouette_interval"] = [silhouettes.mean - silhouettes.margin, silhouettes.mean + silhouettes.margin]
        among = f", in the {MAX_SAMPLED_CLUSTERS:,} largest clusters" * (
            len(data.dispersion.mass) > MAX_SAMPLED_CLUSTERS
        )
        notes.append(
            f"Silhouettes are estimated from a stratified sample of {len(data.silhouette_indices):,} rows{among}."
        )
    if not data.sample_is_complete:
        notes.append(
            f"Medians, and the report's rules, category mixes and typical rows, come from a stratified sample of "
            f"{len(data.sample.labels):,} rows."
        )
    return scores, notes


def write_clusters_csv(path: Path, records: list[Record], data: ReportData) -> None:
    """Write a row for each record, followed by that cluster's mean and median of every feature column."""
    means, names = data.means, data.encoding.column_names
    with path.open("w", newline="", encoding=ENCODING) as file:
        record_keys = records[0] if records else ["cluster", "name", "size"]
        # The prefix keeps any column's name from reading as a formula.
        statistics = (f"{statistic}_{name}" for statistic in ("mean", "median") for name in names)
        csv.writer(file).writerow([*record_keys, *statistics])
        record_writer = csv.writer(file, lineterminator="")
        for record in records:
            record_writer.writerow(map(safe_cell, record.values()))
            index = data.indices[record["cluster"]]
            # As JSON, floats are printed ten times as fast, and NaN is null.
            numbers = msgspec.json.encode(means[index].tolist() + data.medians(index).tolist())
            file.write(f",{numbers[1:-1].decode().replace('null', '')}\r\n")


def centre_columns(names: Sequence[str], compressed: Container[int]) -> list[str]:
    """Name the columns of `clusters.csv` that best stand for the centres.

    A `compressed` column takes its median, as its mean can lie far from most rows.
    """
    return [f"{'median' if index in compressed else 'mean'}_{name}" for index, name in enumerate(names)]


def imbalance_warning(advice: Advice, mass: Array) -> str | None:
    """Return a warning with its remedy if nearly all rows are noise or in one cluster, and otherwise None.

    `mass`, of shape `(n_clusters + 1,)`, has the weight of each cluster and then of the noise.
    """
    total, noise = mass.sum(), mass[-1]
    if advice.mostly_noise and noise >= 0.8 * total:
        return f"{noise / total:.0%} of the rows are noise. {advice.mostly_noise}"
    if advice.one_large_cluster and max(mass) >= 0.95 * total:
        return f"One cluster holds {max(mass) / total:.0%} of the rows. To split it, {advice.one_large_cluster}."
    return None
