"""The label files: each block's labels beside its rows' origins and kept columns."""

import base64
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from shoalwork.engine.progress import current_progress
from shoalwork.kernels.arrays import Array
from shoalwork.tables.arrow.batch_bytes import batch_bytes, group_batches
from shoalwork.tables.arrow.numbers import arrow_array
from shoalwork.tables.arrow.types import Kind, kind_of, storage_type
from shoalwork.tables.features.blocks import block_batches
from shoalwork.tables.sources.staging import atomic_write, sink
from shoalwork.tables.table import BlockSpec, Table

ORIGIN_COLUMNS = ("source_file", "source_row")
CLUSTER_NAME = "cluster_name"
_GROUP_ROWS = 2**20


@dataclass(frozen=True)
class LabelWriter:
    """Writes one Parquet file for each block: the rows' origins, the kept columns, and then the label columns."""

    folder: Path
    drafts: Path
    """Where a file is written before it is moved, whole, into `folder`."""
    kept: tuple[str, ...]
    """The input columns that are copied."""
    periods: tuple[str, ...]
    """Kept columns of pandas periods, which are copied as they are stored."""
    schema: Any
    digits: int
    """The number of digits to which the row number in a file's name is padded, so that the names sort in order."""
    names: Sequence[str] = ()
    """If there is a column `cluster_name`, the texts into which it holds indices."""

    @classmethod
    def create(
        cls,
        folder: Path,
        drafts: Path,
        table: Table,
        kept: Sequence[str],
        extras: Mapping[str, Any],
        names: Sequence[str] = (),
    ) -> LabelWriter:
        """A writer for rows of `table`. `extras` has the dtype of each label column that follows `cluster`."""
        periods = {name: field for name in kept if (field := table.columns[name].period_field)}
        reserved = (*ORIGIN_COLUMNS, "cluster", *extras)
        kept_fields = [
            periods.get(name, pa.field("", table.columns[name].type)).with_name(output_name(name, kept, reserved))
            for name in kept
        ]
        origin_fields = zip(ORIGIN_COLUMNS, (pa.string(), pa.int64()), strict=True)
        label_fields = [
            ("cluster", pa.int32()),
            *((name, pa.from_numpy_dtype(dtype)) for name, dtype in extras.items()),
        ]
        schema = pa.schema([*origin_fields, *kept_fields, *label_fields])
        return cls(folder, drafts, tuple(kept), tuple(periods), schema, len(str(table.n_rows)), names)

    def write(self, spec: BlockSpec, columns: Mapping[str, Array], valid: Array | None) -> None:
        """Write a block's label `columns`, with nulls for NaN and in the rows that are not `valid`.

        The file is named after the block's first row, so a retried task replaces it.
        """
        source_rows = [np.arange(part.first_row, part.first_row + part.n_rows) for part in spec.slices]
        label_names = self.schema.names[self._kept_positions.stop :]
        labels = [self._label_array(name, columns[name], valid) for name in label_names]
        generated = pa.record_batch(
            [_source_files(spec), arrow_array(np.concatenate(source_rows)), *labels], [*ORIGIN_COLUMNS, *label_names]
        )
        kept = (pa.field(field.name, storage_type(field.type)) for field in list(self.schema)[self._kept_positions])
        schema = pa.schema([*list(generated.schema)[:2], *kept, *list(generated.schema)[2:]])
        # fastparquet cannot read deltas that have nulls among them.
        as_deltas = ["source_row", "cluster"] if valid is None else ["source_row"]
        with (
            atomic_write(self.folder / f"part-{spec.start:0{self.digits}}.parquet", self.drafts) as file,
            pq.ParquetWriter(
                file,
                schema,
                use_dictionary=[name for name in ("source_file", "cluster", CLUSTER_NAME) if name not in as_deltas],
                column_encoding=dict.fromkeys(as_deltas, "DELTA_BINARY_PACKED"),
                write_statistics=["cluster"],
                write_page_checksum=True,
                write_batch_size=2**14,
                store_schema=False,
            ) as writer,
        ):
            batches = self._with_kept(spec, generated, schema) if self.kept else [generated]
            for run in group_batches(batches, _GROUP_ROWS, 2 * batch_bytes(len(schema))):
                writer.write_table(pa.Table.from_batches(run))
                run.clear()
            # File names are written as a dictionary, which is quick, but should be read as plain text.
            writer.add_key_value_metadata({"ARROW:schema": base64.b64encode(self.schema.serialize())})

    def _label_array(self, name: str, values: Array, valid: Array | None) -> Any:
        if name == CLUSTER_NAME:
            return _dictionary_array(values % len(self.names), valid, self.names)
        if values.dtype.kind == "f" and (is_nan := np.isnan(values)).any():
            valid = ~is_nan if valid is None else valid & ~is_nan
        return arrow_array(values, valid)

    @property
    def _kept_positions(self) -> slice:
        return slice(len(ORIGIN_COLUMNS), len(ORIGIN_COLUMNS) + len(self.kept))

    def _with_kept(self, spec: BlockSpec, generated: Any, schema: Any) -> Iterator[Any]:
        """Read the kept columns batch by batch, and set them between the origins and the labels."""
        done = 0
        for batch in block_batches(spec, self.kept, 16 * len(self.kept), self.periods):
            source_file, source_row, *labels = generated.slice(done, batch.n_rows).columns
            kept = map(batch.array_as, self.kept, schema.types[self._kept_positions], strict=True)
            yield pa.record_batch([source_file, source_row, *kept, *labels], schema=schema)
            done += batch.n_rows


def write_index(path: Path, index: Any) -> None:
    """Save a pandas index, unless it just counts the rows."""
    import pandas as pd

    if index.equals(pd.RangeIndex(len(index))) and index.name is None:
        return
    try:
        table = pa.Table.from_pandas(pd.DataFrame(index=index), preserve_index=True)
    except pa.ArrowException, TypeError, ValueError:
        current_progress().warn("The frame's index mixes types, so a result that is loaded later has it as text.")
        table = pa.Table.from_pandas(pd.DataFrame(index=index.map(str)), preserve_index=True)
    with sink(path) as file:
        pq.write_table(table, file)


def read_index(path: Path) -> Any:
    """The pandas index that `write_index` saved, or None."""
    import pandas as pd

    return pd.read_parquet(pa.BufferReader(path.read_bytes())).index if path.exists() else None


def label_files(folder: Path) -> list[Path]:
    """The parts, in the order of their rows."""
    return sorted((path for path in folder.iterdir() if path.name.endswith(".parquet")), key=lambda path: path.name)


def label_schema(folder: Path) -> Any:
    """The Arrow schema that all the parts have."""
    with label_files(folder)[0].open("rb") as file:
        return pq.read_schema(file)


def kept_kinds(folder: Path) -> tuple[list[str], dict[str, str]]:
    """The kept columns that hold text, and the nullable pandas type of each that holds whole numbers."""
    schema = label_schema(folder)
    kept = list(schema)[len(ORIGIN_COLUMNS) : schema.names.index("cluster")]
    integers = {
        field.name: "UInt64" if field.type == pa.uint64() else "Int64"
        for field in kept
        if pa.types.is_integer(field.type)
    }
    return [field.name for field in kept if kind_of(field.type) is Kind.TEXT], integers


def read_labels(folder: Path, n_rows: int, index: Any) -> Any:
    """The parts as a Dask frame, with a pandas `index` or else with the rows' positions."""
    import dask.dataframe as dd
    import pandas as pd

    paths = label_files(folder)
    starts = [int(path.name.removeprefix("part-").removesuffix(".parquet")) for path in paths]
    divisions, index = ((*starts, n_rows - 1), pd.RangeIndex(n_rows)) if index is None else (None, index)
    parts = [
        _Part(path, index[start:stop]) for path, start, stop in zip(paths, starts, [*starts[1:], n_rows], strict=True)
    ]
    return dd.from_map(_read_part, parts, meta=_read_part(parts[0])[:0], divisions=divisions)


class _Part:
    def __init__(self, path: Path, index: Any) -> None:
        self.path, self.index = path, index
        self.token = uuid.uuid4().hex  # a later job may overwrite the file, and Dask must not reuse this one's rows

    def __dask_tokenize__(self) -> str:
        return self.token


def _read_part(part: _Part, columns: Sequence[str] | None = None) -> Any:
    import pandas as pd

    # Nullable types keep large identifiers exact beside a null.
    with part.path.open("rb") as file:
        return pd.read_parquet(file, columns=columns, dtype_backend="numpy_nullable").set_axis(part.index)


def output_name(name: str, kept: Sequence[str], reserved: Sequence[str]) -> str:
    """A kept column gets a prefix if its name is that of a column which Shoalwork writes."""
    if name not in reserved:
        return name
    while name in kept:
        name = f"input_{name}"
    return name


def _source_files(spec: BlockSpec) -> Any:
    """Each row's source file, as a dictionary array."""
    names = list(dict.fromkeys(part.file.source for part in spec.slices))
    sizes = [part.n_rows for part in spec.slices]
    codes = np.repeat(np.array([names.index(part.file.source) for part in spec.slices], np.int32), sizes)
    return _dictionary_array(
        codes, codes != names.index(None) if None in names else None, [name or "" for name in names]
    )


def _dictionary_array(codes: Array, valid: Array | None, names: Sequence[str]) -> Any:
    texts = [name.encode(errors="replace") for name in names]
    ends = np.cumsum([0, *map(len, texts)], dtype=np.int32)
    dictionary = pa.StringArray.from_buffers(len(texts), pa.py_buffer(ends), pa.py_buffer(b"".join(texts)))
    return pa.DictionaryArray.from_arrays(arrow_array(codes, valid), dictionary, safe=False)
