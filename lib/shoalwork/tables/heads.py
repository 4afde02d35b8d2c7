"""The first values of columns, by which they are judged."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from shoalwork.tables.arrow.batch import Batch
from shoalwork.tables.arrow.numbers import list_lengths
from shoalwork.tables.arrow.types import Kind, kind_of
from shoalwork.tables.parquet.reader import FileSlice, read_batches

_WINDOW_ROWS, _ENOUGH_VALUES, _MOST_WINDOWS = 2048, 1024, 64
_MOST_COLUMN_BYTES, _LEAST_COLUMN_BYTES, _TOTAL_BYTES = 2**23, 2**18, 2**27


def first_values(pieces: Iterable[FileSlice], names: Sequence[str]) -> dict[str, list[Batch]]:
    """A column of long cells gives fewer."""
    found: dict[str, list[Batch]] = {name: [] for name in names}
    lacking = dict.fromkeys(names, _ENOUGH_VALUES)
    room = Counter(dict.fromkeys(names, max(_LEAST_COLUMN_BYTES, min(_MOST_COLUMN_BYTES, _TOTAL_BYTES // len(names)))))
    for piece in pieces:
        wanted = [name for name in lacking if name in piece.paths]
        for first_row, window in _windows(piece, wanted, room) if wanted else ():
            for name in lacking.keys() & window.keys():
                if count := _count_values(array := window[name]):
                    found[name].append(Batch(len(array), {name: array}, piece.file.name, first_row))
                    lacking[name] -= count
                    room[name] -= array.nbytes
                if min(lacking[name], room[name]) <= 0 or len(found[name]) == _MOST_WINDOWS:
                    del lacking[name], room[name]
            if lacking.keys().isdisjoint(wanted):
                break
        if not lacking:
            break
    return found


def _windows(piece: FileSlice, names: Sequence[str], room: Counter[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each column's next rows, as far as it has `room` for their bytes. Long cells in one leave the others whole."""
    held: defaultdict[str, list[Any]] = defaultdict(list)
    taken, first, done = Counter[str](), 0, 0
    for batch in read_batches(piece, names, _WINDOW_ROWS, prefetch=False):
        for name, array in batch.arrays.items():
            if taken[name] < room[name]:
                held[name].append(array)
                taken[name] += array.nbytes
        done += batch.n_rows
        if done - first >= _WINDOW_ROWS or done == piece.n_rows:
            yield piece.first_row + first, {name: _joined(parts) for name, parts in held.items()}
            held, taken, first = defaultdict(list), Counter(), done


def _joined(arrays: list[Any]) -> Any:
    return pa.concat_arrays(arrays) if arrays[1:] else arrays[0]


def _count_values(array: Any) -> int:
    is_list = kind_of(array.type) is Kind.VECTOR
    return int((list_lengths(array) > 0).sum() if is_list else len(array) - array.null_count)
