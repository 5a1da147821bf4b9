"""Parquet shards. A column is text, numbers, arrays of one shape, or a `Ragged` of arrays of differing lengths."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from forehand.errors import ForehandError
from forehand.geometry.arrays import Array

FORMAT_VERSION = b"1"


class Ragged(list[Array]):
    """Arrays (n, width) of one width."""


def shard_path(folder: Path, index: int) -> Path:
    return folder / f"shard-{index:05d}.parquet"


def shards_in(folder: Path) -> dict[int, int]:
    """The rows in each shard that is whole."""
    rows = {}
    for path in folder.glob("shard-[0-9][0-9][0-9][0-9][0-9]*.parquet"):
        try:
            rows[int(path.stem.removeprefix("shard-"))] = pq.read_metadata(path).num_rows
        except (OSError, ValueError):
            continue
    return rows


def _column(values: Any) -> Any:
    if isinstance(values, Ragged):
        rows = pa.FixedSizeListArray.from_arrays(np.concatenate(values).ravel(), values[0].shape[1])
        return pa.ListArray.from_arrays(np.cumsum([0, *map(len, values)], dtype=np.int32), rows)
    if isinstance(values[0], str):
        return pa.array(values).dictionary_encode()
    array = np.ascontiguousarray(values)
    return pa.array(array) if array.ndim == 1 else pa.FixedShapeTensorArray.from_numpy_ndarray(array)


def encode_shard(columns: Mapping[str, Any]) -> bytes:
    table = pa.table({name: _column(c) for name, c in columns.items()}, metadata={b"format_version": FORMAT_VERSION})
    buffer = pa.BufferOutputStream()
    pq.write_table(table, buffer, compression="zstd", write_statistics=False, write_page_checksum=True)
    return bytes(buffer.getvalue().to_pybytes())


def _values(column: Any) -> Any:
    if isinstance(column, pa.FixedShapeTensorArray):
        return column.to_numpy_ndarray()
    if isinstance(column, pa.ListArray):
        rows = column.values.flatten().to_numpy().reshape(len(column.values), -1)
        return Ragged(np.split(rows, column.offsets.to_numpy()[1:-1]))
    if isinstance(column, pa.DictionaryArray):
        texts = column.dictionary.to_pylist()
        return [texts[index] for index in column.indices.to_pylist()]
    return column.to_numpy(zero_copy_only=False)


def rows_of(shard: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    return (dict(zip(shard, values, strict=True)) for values in zip(*shard.values(), strict=True))


def read_shard(path: Path, columns: Sequence[str] | None = None) -> dict[str, Any]:
    try:
        file = pq.ParquetFile(path, page_checksum_verification=True)
        table = file.read(columns, use_threads=False)
    except (OSError, pa.ArrowException) as error:
        raise ForehandError(f"{path} is missing or damaged. Delete it and run its command again. {error}") from error
    if (file.schema_arrow.metadata or {}).get(b"format_version") != FORMAT_VERSION:
        raise ForehandError(f"{path} is in a format that this version cannot read. Upgrade Forehand.")
    return {name: _values(table[name].combine_chunks()) for name in table.column_names}
