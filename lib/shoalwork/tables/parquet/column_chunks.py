"""What a Parquet file's column chunks will take once decoded, and so how many rows to decode at a time."""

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
_SHORT_READ_BYTES, _SHORT_READ_COLUMN_BYTES = 2**17, 2**14
_READER_BYTES, _BAND_BYTES = 2**22, 2**25
_FEWEST_ROWS = 16
_UNKNOWN_CELL_BYTES = 2**14


def chunks_of(metadata: Any, paths: Collection[str]) -> ColumnChunks:
    """Those that hold the columns at the dotted `paths`."""
    leaves: dict[str, dict[int, Any]] = {path: {} for path in paths}
    for index, leaf in enumerate(map(metadata.schema.column, range(metadata.num_columns))):
        for path in accumulate(leaf.path.split("."), "{}.{}".format):
            if path in leaves:
                leaves[path][index] = leaf
    return ColumnChunks(metadata, leaves)


class ColumnChunks:
    def __init__(self, metadata: Any, leaves: dict[str, dict[int, Any]]) -> None:
        """`leaves` are those of each dotted path, by their position in the file."""
        self._metadata, self._by_path, self.paths = metadata, leaves, list(leaves)
        self._leaves = {index: leaf for own in leaves.values() for index, leaf in own.items()}
        self._ragged = {
            index: leaf
            for index, leaf in self._leaves.items()
            if leaf.max_repetition_level or leaf.physical_type == "BYTE_ARRAY"
        }
        self._fixed_bytes = sum(_value_bytes(leaf) for at, leaf in self._leaves.items() if at not in self._ragged)
        self.most_bytes = batch_bytes(len(self._leaves))

    def __len__(self) -> int:
        return len(self._leaves)

    @property
    def fixed_rows(self) -> int | None:
        """How many rows make `most_bytes`, if all rows are of one size."""
        return None if self._ragged else max(1, self.most_bytes // max(1, self._fixed_bytes))

    def in_bands(self, group: int) -> list[ColumnChunks]:
        """A few columns at a time, because each one that is being read holds its dictionary and a page."""
        row_group, held = self._metadata.row_group(group), 0
        bands: list[dict[str, dict[int, Any]]] = [{}]
        columns: defaultdict[str, dict[str, dict[int, Any]]] = defaultdict(dict)
        for path, leaves in self._by_path.items():  # a struct's fields stay together
            columns[path.partition(".")[0]][path] = leaves
        for fields in columns.values():
            chunks = (row_group.column(index) for leaves in fields.values() for index in leaves)
            size = sum(min(3 * chunk.total_uncompressed_size, _READER_BYTES) for chunk in chunks)
            if held and held + size > _BAND_BYTES:
                bands, held = [*bands, {}], 0
            bands[-1] |= fields
            held += size
        return [ColumnChunks(self._metadata, band) for band in bands] if bands[1:] else [self]

    def compressed_bytes(self, groups: Collection[int]) -> int:
        row_groups = map(self._metadata.row_group, groups)
        return sum(group.column(index).total_compressed_size for group in row_groups for index in self._leaves)

    def least_bytes(self, group: int) -> int:
        """Of the decoded group, by the footer, which counts text that repeats only once."""
        row_group = self._metadata.row_group(group)
        size: int = self._fixed_bytes * row_group.num_rows
        for index, leaf in self._ragged.items():
            chunk = row_group.column(index)
            size += chunk.num_values * _value_bytes(leaf)
            size += chunk.total_uncompressed_size * (leaf.physical_type == "BYTE_ARRAY")
        return size

    def rows_to_read(self, source: Any, group: int, dictionaries: Collection[int]) -> int:
        """How many of the group's rows can be decoded at once, without knowing which of them are the long ones.

        Arrow decodes the leaves at the positions `dictionaries` to indices, and copies all the entries for each read.
        """
        row_group = self._metadata.row_group(group)
        chunks = {index: row_group.column(index) for index in self._ragged}
        copied = sum(chunks.pop(index).total_uncompressed_size for index in dictionaries if index in chunks)
        n_rows, least = max(1, row_group.num_rows), max(1, self.least_bytes(group) - copied)
        most_rows = sys.maxsize
        if least - self._fixed_bytes * n_rows > 2 * self.most_bytes:
            # The long cells may all lie together, so reads are as short as they can be without being slow.
            short = max(_SHORT_READ_BYTES, _SHORT_READ_COLUMN_BYTES * len(self), copied)
            most_rows = max(1, short * n_rows // least)
        if most_rows <= _FEWEST_ROWS:
            return most_rows
        hidden = sum(
            chunk.num_values * self._longest_repeat(source, group, chunk)
            for chunk in chunks.values()
            if chunk.physical_type == "BYTE_ARRAY"
        )
        return int(min(most_rows, max(_FEWEST_ROWS, max(self.most_bytes, copied) * n_rows // (least + hidden))))

    def _longest_repeat(self, source: Any, group: int, chunk: Any) -> int:
        """The longest value that the chunk can repeat without storing it again."""
        if chunk.num_values * chunk.total_uncompressed_size <= self.most_bytes // len(self):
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
        first = next(parquet.iter_batches(_FEWEST_ROWS, [group], paths, use_threads=False))
        found = (entries for column in first.columns for entries in dictionaries_in(column))
        lengths = [
            int(cell_bytes(entries).max()) + 1 for entries in found if len(entries) and has_offsets(entries.type)
        ]
        return max(lengths, default=_UNKNOWN_CELL_BYTES)


def _value_bytes(leaf: Any) -> int:
    return int(leaf.length if leaf.physical_type == "FIXED_LEN_BYTE_ARRAY" else _VALUE_BYTES.get(leaf.physical_type, 8))


def dictionary_leaves(schema: Any) -> list[int]:
    """The positions in the file of the leaves that Arrow reads as dictionaries, such as pandas' categoricals."""
    types = (leaf for type_ in schema.types for leaf in _leaf_types(type_))
    return [index for index, type_ in enumerate(types) if pa.types.is_dictionary(type_)]


def _leaf_types(type_: Any) -> list[Any]:
    type_ = storage_type(type_)
    return [leaf for at in range(type_.num_fields) for leaf in _leaf_types(type_.field(at).type)] or [type_]
