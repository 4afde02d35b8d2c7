"""Delta Lake tables, at their current version."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import deltalake
import pyarrow as pa
from deltalake.exceptions import DeltaError

from shoalwork.engine.progress import current_progress
from shoalwork.tables.formats.base import BaseReader
from shoalwork.tables.options import ReadOptions
from shoalwork.tables.sources.files import InputFile, listed_files

# With any other feature the files alone may not show the table, so the library reads it or refuses.
_FEATURES_READ_IN_PLACE = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "v2Checkpoint",
    "vacuumProtocolCheck",
}
_NEWEST_READER_VERSION = 3


class Reader(BaseReader):
    """Reads a table's live Parquet files in place, or scans it with `deltalake` if they alone do not give its rows."""

    errors = (DeltaError,)

    def expand(self, file: InputFile, options: ReadOptions) -> list[InputFile]:
        table = _open_table(file)
        current_progress().note(f"{file.name} is a Delta Lake table, read at version {table.version()}.")
        protocol, actions = table.protocol(), pa.table(table.get_add_actions())
        if (
            protocol.min_reader_version > _NEWEST_READER_VERSION
            or not _FEATURES_READ_IN_PLACE.issuperset(protocol.reader_features or ())
            or ("deletion_vector" in actions.column_names and actions["deletion_vector"].null_count < len(actions))
        ):
            keys = dict.fromkeys(table.metadata().partition_columns)
            return [replace(file, stamp=str(table.version()), partition=keys)]
        paths = (unquote(path) for path in actions["path"].to_pylist())
        paths = (file.filesystem._strip_protocol(path) if ":/" in path else f"{file.path}/{path}" for path in paths)
        partitions = actions["partition"].to_pylist() if "partition" in actions.column_names else [{}] * len(actions)
        by_id = table.metadata().configuration.get("delta.columnMapping.mode") == "id"
        names = dict(_logical_names(pa.schema(table.schema().to_arrow()), by_id))
        return listed_files(file.filesystem, dict(zip(paths, partitions, strict=True)), names)

    def batches(self, file: InputFile, local: Path, options: ReadOptions) -> Any:
        # One partition, so that the rows come in the same order every time.
        rows = _open_table(file, int(str(file.stamp))).scan(
            session_config={"datafusion.execution.target_partitions": 1}
        )
        return pa.RecordBatchReader.from_stream(rows)


def _open_table(file: InputFile, version: int | None = None) -> Any:
    location = file.path if file.is_local else file.filesystem.unstrip_protocol(file.path)
    options = _s3_options(file.filesystem) if "s3" in file.filesystem.protocol else None
    return deltalake.DeltaTable(location, version, options)


def _s3_options(filesystem: Any) -> dict[str, str]:
    """Return storage options that make `deltalake`'s own client reach the same server as s3fs, as the same user."""
    from fsspec.asyn import sync

    client = filesystem.connect()
    options = {"region": client.meta.region_name, "allow_http": "true"}
    if not client.meta.endpoint_url.endswith(".amazonaws.com"):
        options["endpoint"] = client.meta.endpoint_url
    if filesystem.key:
        keys = filesystem.key, filesystem.secret, filesystem.token
    elif not filesystem.anon and (credentials := sync(filesystem.loop, filesystem.session.get_credentials)):
        keys = sync(filesystem.loop, credentials.get_frozen_credentials)[:3]
    else:
        return options | {"skip_signature": "true"}
    names = "access_key_id", "secret_access_key", "session_token"
    return options | {name: value for name, value in zip(names, keys, strict=True) if value}


def _logical_names(
    fields: Any, by_id: bool, physical_prefix: str = "", logical_prefix: str = ""
) -> Iterator[tuple[str, str]]:
    """Yield `(key, dotted name)` for each field, nested ones included.

    The key is how the files identify the field: its id, as in "#7", if `by_id`, and otherwise its physical name.
    """
    for field in fields:
        metadata = field.metadata or {}
        physical = physical_prefix + metadata.get(b"delta.columnMapping.physicalName", field.name.encode()).decode()
        yield f"#{int(metadata[b'delta.columnMapping.id'])}" if by_id else physical, logical_prefix + field.name
        if pa.types.is_struct(field.type):
            yield from _logical_names(field.type, by_id, f"{physical}.", f"{logical_prefix}{field.name}.")
