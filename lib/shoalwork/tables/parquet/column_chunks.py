"""Estimating the decoded size of a Parquet file's columns, and from that how many rows to decode at a time.

In Parquet's terms, a leaf is a column of primitive values, and a column chunk is one leaf in one row group.
"""

import sys
from collections import defaultdict
from collections.abc import Collection
from itertools import accumulate
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from shoalwork.tables.arrow.batch_bytes import batch_bytes, cell_bytes, dictionaries_in, has_offsets
from shoalwork.tables.arrow.types import storage_type

STREAM_BUFFER_BYTES = 2**16
_VALUE_BYTES = {"BOOLEAN": 1, "INT32": 4, "FLOAT": 4}
_SHORT_READ_BYTES, _SHORT_READ_COLUMN_BYTES, _EVEN_READ_BYTES = 2**17, 2**14, 2**20
_READER_BYTES, _BAND_BYTES = 2**22, 2**25
_MIN_READ_ROWS = 16
_UNKNOWN_CELL_BYTES = 2**14


def chunks_of(metadata: Any, paths: Collection[str]) -> ColumnChunks:
    """Select the column chunks that hold the columns at the dotted `paths`, given a file's Parquet metadata."""
    leaves: dict[str, dict[int, Any]] = {path: {} for path in paths}
    for index, leaf in enumerate(map(metadata.schema.column, range(metadata.num_columns))):
        for path in accumulate(leaf.path.split("."), "{}.{}".format):
            if path in leaves:
                leaves[path][index] = leaf
    return ColumnChunks(metadata, leaves)


class ColumnChunks:
    """Some columns of one Parquet file, with estimates of the memory that reading them takes.

    Parameters
    ----------
    leaves
        For each column's dotted path, the schemas of its leaves by their position in the file.

    Attributes
    ----------
    max_bytes
        The most that a decoded batch of these columns should take.
    """

    def __init__(self, metadata: Any, leaves: dict[str, dict[int, Any]]) -> None:
        self._metadata, self._by_path, self.paths = metadata, leaves, list(leaves)
        self._leaves = {index: leaf for path_leaves in leaves.values() for index, leaf in path_leaves.items()}
        self._variable_leaves = {
            index: leaf
            for index, leaf in self._leaves.items()
            if leaf.max_repetition_level or leaf.physical_type == "BYTE_ARRAY"
        }
        self._fixed_bytes = sum(
            _value_bytes(leaf) for index, leaf in self._leaves.items() if index not in self._variable_leaves
        )
        self.max_bytes = batch_bytes(len(self._leaves))

    def __len__(self) -> int:
        return len(self._leaves)

    @property
    def fixed_rows(self) -> int | None:
        """The number of rows that fit in `max_bytes`, or None if rows vary in size."""
        return None if self._variable_leaves else max(1, self.max_bytes // max(1, self._fixed_bytes))

    def in_bands(self, group: int) -> list[ColumnChunks]:
        """Split the columns into bands, to be read one after another, going by their sizes in row group `group`.

        Each column that is being read holds its dictionary and a page, so reading all of a wide table's takes too much.
        """
        row_group, band_bytes = self._metadata.row_group(group), 0
        bands: list[dict[str, dict[int, Any]]] = [{}]
        columns: defaultdict[str, dict[str, dict[int, Any]]] = defaultdict(dict)
        for path, leaves in self._by_path.items():  # a struct's fields stay together
            columns[path.partition(".")[0]][path] = leaves
        for fields in columns.values():
            chunks = (row_group.column(index) for leaves in fields.values() for index in leaves)
            size = sum(min(3 * chunk.total_uncompressed_size, _READER_BYTES) for chunk in chunks)
            if band_bytes and band_bytes + size > _BAND_BYTES:
                bands, band_bytes = [*bands, {}], 0
            bands[-1] |= fields
            band_bytes += size
        return [ColumnChunks(self._metadata, band) for band in bands] if bands[1:] else [self]

    def compressed_bytes(self, groups: Collection[int]) -> int:
        """Return the columns' size on disk in these row groups."""
        row_groups = map(self._metadata.row_group, groups)
        return sum(group.column(index).total_compressed_size for group in row_groups for index in self._leaves)

    def min_decoded_bytes(self, group: int) -> int:
        """Estimate the columns' decoded size in a row group. It may be low: the footer counts repeated text once."""
        row_group = self._metadata.row_group(group)
        size: int = self._fixed_bytes * row_group.num_rows
        for index, leaf in self._variable_leaves.items():
            chunk = row_group.column(index)
            size += chunk.num_values * _value_bytes(leaf)
            size += chunk.total_uncompressed_size * (leaf.physical_type == "BYTE_ARRAY")
        return size

    def rows_to_read(self, source: Any, group: int, dictionaries: Collection[int]) -> int:
        """Return how many of the group's rows can be decoded at once, without knowing which are the long ones.

        `source` is the open file. `dictionaries` are the positions of the leaves that Arrow decodes to indices; it
        copies all their entries for each read.
        """
        row_group = self._metadata.row_group(group)
        chunks = {index: row_group.column(index) for index in self._variable_leaves}
        copied_bytes = sum(chunks.pop(index).total_uncompressed_size for index in dictionaries if index in chunks)
        n_rows, min_bytes = max(1, row_group.num_rows), max(1, self.min_decoded_bytes(group) - copied_bytes)
        max_rows = sys.maxsize
        if min_bytes - self._fixed_bytes * n_rows > 2 * self.max_bytes:
            # The long cells may all lie together, so reads are as short as they can be without being slow.
            short_read_bytes = max(_SHORT_READ_BYTES, _SHORT_READ_COLUMN_BYTES * len(self), copied_bytes)
            if all(chunk.physical_type != "BYTE_ARRAY" and not chunk.num_values % n_rows for chunk in chunks.values()):
                short_read_bytes = max(short_read_bytes, _EVEN_READ_BYTES)  # as with embeddings, of one length
            max_rows = max(1, short_read_bytes * n_rows // min_bytes)
        if max_rows <= _MIN_READ_ROWS:
            return max_rows
        repeated_bytes = sum(
            chunk.num_values * self._longest_repeat(source, group, chunk)
            for chunk in chunks.values()
            if chunk.physical_type == "BYTE_ARRAY"
        )
        return int(
            min(
                max_rows,
                max(_MIN_READ_ROWS, max(self.max_bytes, copied_bytes) * n_rows // (min_bytes + repeated_bytes)),
            )
        )

    def _longest_repeat(self, source: Any, group: int, chunk: Any) -> int:
        """Estimate the size in bytes of the longest value that the chunk can repeat without storing it again."""
        if chunk.num_values * chunk.total_uncompressed_size <= self.max_bytes // len(self):
            return int(chunk.total_uncompressed_size)
        if "DELTA_BYTE_ARRAY" in chunk.encodings or "DELTA_LENGTH_BYTE_ARRAY" in chunk.encodings:
            return _UNKNOWN_CELL_BYTES * ("DELTA_BYTE_ARRAY" in chunk.encodings)
        if not any("DICTIONARY" in encoding for encoding in chunk.encodings):
            return 0
        paths = [chunk.path_in_schema]
        parquet = pq.ParquetFile(
            source, metadata=self._metadata, read_dictionary=paths, buffer_size=STREAM_BUFFER_BYTES, pre_buffer=False
        )
        # The first values come with the whole dictionary.
        first = next(parquet.iter_batches(_MIN_READ_ROWS, [group], paths, use_threads=False))
        dictionaries = (entries for column in first.columns for entries in dictionaries_in(column))
        lengths = [
            int(cell_bytes(entries).max()) + 1 for entries in dictionaries if len(entries) and has_offsets(entries.type)
        ]
        return max(lengths, default=_UNKNOWN_CELL_BYTES)


def _value_bytes(leaf: Any) -> int:
    return int(leaf.length if leaf.physical_type == "FIXED_LEN_BYTE_ARRAY" else _VALUE_BYTES.get(leaf.physical_type, 8))


def dictionary_leaves(schema: Any) -> list[int]:
    """Return the positions of the leaves that Arrow reads as dictionaries, such as pandas' categoricals."""
    types = (leaf for type_ in schema.types for leaf in _leaf_types(type_))
    return [index for index, type_ in enumerate(types) if pa.types.is_dictionary(type_)]


def _leaf_types(type_: Any) -> list[Any]:
    type_ = storage_type(type_)
    return [leaf for index in range(type_.num_fields) for leaf in _leaf_types(type_.field(index).type)] or [type_]
