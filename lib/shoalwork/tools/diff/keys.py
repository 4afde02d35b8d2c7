"""Joining two results' labels on a key, in DuckDB, which spills to disk what does not fit in memory."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from shoalwork.algorithms.cluster.labels import CLUSTER
from shoalwork.errors import InputError, join_names, suggestion
from shoalwork.job.result import Result
from shoalwork.tables.arrow.types import kind_of
from shoalwork.tables.labels import label_files, label_schema
from shoalwork.tables.sources.staging import sink
from shoalwork.tables.sql.connection import arrow_batches, connect, duckdb_message

type Flow = tuple[int | None, int | None, int]
"""An old cluster, a new one, and the number of keys that are in both. None stands for having no label."""


class JoinedLabels:
    """The cluster that each key has in an old and in a new result. Rows without a key or a label are left out."""

    def __init__(self, connection: Any, old: Result, new: Result, keys: Sequence[str]) -> None:
        self._connection, self._keys = connection, list(keys)
        self._columns = ", ".join(f"k{index}" for index in range(len(keys)))
        old_types, new_types = self._load("before", old), self._load("after", new)
        for key, old_type, new_type in zip(keys, old_types, new_types, strict=True):
            if kind_of(old_type) is not kind_of(new_type):
                raise InputError(
                    f"--on {key} is {old_type} in {old.path}, but {new_type} in {new.path}. Cast it in --sql."
                )

    def flows(self) -> list[Flow]:
        """Count the keys by their two clusters."""
        joined = f"before FULL JOIN after USING ({self._columns})"
        query = f"SELECT before.c, after.c, count(*) FROM {joined} GROUP BY ALL ORDER BY ALL"
        return list(self._connection.execute(query).fetchall())

    def write_movers(self, path: Path, matches: Mapping[int, int]) -> None:
        """Write the keys that changed cluster. `matches` leads from new clusters to the old ones that they continue."""
        pairs = {"new_c": pa.array([*matches, -1], pa.int32()), "old_c": pa.array([*matches.values(), -1], pa.int32())}
        self._connection.register("matches", pa.table(pairs))
        movers = self._connection.sql(
            f"SELECT {self._columns}, before.c, after.c FROM before JOIN after USING ({self._columns}) "
            f"ANTI JOIN matches ON before.c = old_c AND after.c = new_c ORDER BY {self._columns}"
        )
        batches = arrow_batches(movers)
        names = [*self._keys, "old_cluster", "new_cluster"]
        with (
            sink(path) as file,
            pq.ParquetWriter(file, pa.schema(zip(names, batches.schema.types, strict=True))) as writer,
        ):
            for batch in batches:
                writer.write_batch(batch.rename_columns(names))

    def _load(self, table: str, result: Result) -> list[Any]:
        """Copy a result's keys and clusters into `table`, and return the keys' Arrow types."""
        schema = label_schema(folder := result.path / "labels")
        kept = schema.names[: schema.names.index(CLUSTER)]
        for key in (key for key in self._keys if key not in kept):
            hint = suggestion(key, kept) or f" They have {join_names(kept)}. Add it to that job's --keep."
            raise InputError(f"--on: the labels of {result.path} have no column {key!r}.{hint}")
        types, names = [schema.field(key).type for key in self._keys], [*self._columns.split(", "), "c"]

        def batches() -> Iterator[Any]:
            for path in label_files(folder):
                with path.open("rb") as file:
                    for batch in pq.ParquetFile(file).iter_batches(columns=[*self._keys, CLUSTER]):
                        yield batch.rename_columns(names)

        reader = pa.RecordBatchReader.from_batches(pa.schema(zip(names, [*types, pa.int32()], strict=True)), batches())
        self._connection.register("labels", reader)
        has_values = " AND ".join(
            f"{name} IS NOT NULL AND {name}::VARCHAR <> 'nan'" if pa.types.is_floating(type_) else f"{name} IS NOT NULL"
            for name, type_ in zip(names, reader.schema.types, strict=True)
        )
        self._connection.execute(f"CREATE TABLE {table} AS FROM labels WHERE {has_values}")
        repeated = (
            f"SELECT {self._columns}, count(*) FROM {table} GROUP BY ALL HAVING count(*) > 1 ORDER BY ALL LIMIT 1"
        )
        for *values, count in self._connection.execute(repeated).fetchall():
            raise InputError(
                f"--on {','.join(self._keys)} is not a key: {count:,} rows of {result.path} have "
                f"{join_names(map(str, values))}. Name the columns that tell its rows apart."
            )
        return types


@contextmanager
def joined_labels(old: Result, new: Result, keys: Sequence[str], scratch: Path) -> Iterator[JoinedLabels]:
    """Join the results' labels for the length of the body."""
    try:
        with closing(connect(scratch, reads_files=True)) as connection:
            yield JoinedLabels(connection, old, new, keys)
    except duckdb.Error as error:
        raise InputError(f"Cannot join the labels on {join_names(keys)}: {duckdb_message(error)}.") from None
