"""A GGUF file: keys with their values, a list of tensors, and then the tensors.

The `gguf` package knows the kinds of value and every quantisation. Its reader is not used: it maps the file, which ends
the process if that is overwritten, and it makes several arrays for each token, which takes many seconds.
"""

import math
import os
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from gguf.constants import GGML_QUANT_SIZES, GGUF_DEFAULT_ALIGNMENT, GGMLQuantizationType, GGUFValueType
from gguf.gguf_reader import GGUFReader
from gguf.quants import dequantize
from numpy.typing import NDArray

from gpt2_play.engine.checkpoints import flat
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.storage import MEBIBYTE
from gpt2_play.engine.transformer.checkpoint import Shape, Tensor
from gpt2_play.engine.transformer.config import LIMITS

VERSIONS = (2, 3)
HEADER_LIMIT = 64 * MEBIBYTE
MOST_ENTRIES = 2**16  # keys, or tensors
MOST_DIMENSIONS = 4
VALUES_AT_ONCE = 2**20  # so that dequantising needs little memory beside its result

Metadata = dict[str, Any]


class Header(NamedTuple):
    metadata: Metadata
    tensors: dict[str, Tensor]  # shapes are NumPy's, so a matrix is [outputs, inputs]
    weights_by_type: Counter[str]


class _Entry(NamedTuple):
    name: str
    shape: Shape
    kind: GGMLQuantizationType
    offset: int  # from the start of the tensors

    @property
    def row_bytes(self) -> int:
        block, block_bytes = GGML_QUANT_SIZES[self.kind]
        if self.shape[-1] % block:
            raise ValueError(f"the rows of {self.name} are not whole blocks of {self.kind.name}")
        return self.shape[-1] // block * block_bytes

    @property
    def rows(self) -> int:
        return math.prod(self.shape[:-1])


class _Cursor:
    """Believes no length before it has checked that against what is left."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        self._read, self._left = file.read, min(size, HEADER_LIMIT)

    def take(self, count: int) -> bytes:
        self._left -= count
        if self._left < 0 or len(content := self._read(count)) < count:
            raise ValueError(f"its header is longer than the file, or than {HEADER_LIMIT // MEBIBYTE} MiB")
        return content

    def number(self, size: int, most: float = math.inf) -> int:
        if (number := int.from_bytes(self.take(size), "little")) > most:
            raise ValueError(f"its header has a count of {number:,}, where the limit is {most:,}")
        return number

    def text(self) -> str:
        return self.take(int.from_bytes(self.take(8), "little")).decode()

    def value(self) -> Any:
        kind = GGUFValueType(self.number(4))
        if kind == GGUFValueType.FLOAT32:  # as it was written before it was narrowed, so 1e-5 and not 9.99999974e-6
            return float(str(np.float32(self._values(kind, 1)[0])))
        if kind != GGUFValueType.ARRAY:
            return self._values(kind, 1)[0]
        return self._values(GGUFValueType(self.number(4)), self.number(8, LIMITS["vocabulary"]))

    def _values(self, kind: GGUFValueType, count: int) -> list[Any]:
        if kind == GGUFValueType.STRING:
            return [self.text() for _ in range(count)]
        if kind == GGUFValueType.ARRAY:
            raise ValueError("it has a list of lists")
        dtype = np.dtype(GGUFReader.gguf_scalar_to_np[kind])
        return list(np.frombuffer(self.take(count * dtype.itemsize), dtype).tolist())

    def entry(self) -> _Entry:
        name = self.text()
        shape = [self.number(8) for _ in range(self.number(4, MOST_DIMENSIONS))][::-1]
        if not shape or 0 in shape:
            raise ValueError(f"{name} is empty")
        number = self.number(4)
        if number not in GGML_QUANT_SIZES:
            raise PlayError(f"its {name} has the quantisation {number}, which the gguf package does not know")
        return _Entry(name, tuple(shape), GGMLQuantizationType(number), self.number(8))


def _read(path: Path, start: int, entry: _Entry) -> NDArray[np.float32]:
    values = np.empty((entry.rows, entry.shape[-1]), np.float32)
    at_once = max(VALUES_AT_ONCE // entry.shape[-1], 1)
    for first in range(0, entry.rows, at_once):
        rows = values[first : first + at_once]
        content = flat.read_bytes(path, start + entry.offset + first * entry.row_bytes, len(rows) * entry.row_bytes)
        try:
            with np.errstate(all="ignore"):  # what is not finite is named by `Checkpoint.read`
                rows[:] = dequantize(content.reshape(len(rows), -1), entry.kind)
        except NotImplementedError as error:
            raise PlayError(
                f"{path.name} has {entry.name} as {entry.kind.name}, which is not supported; Q8_0 and Q4_K_M are"
            ) from error
    return values.reshape(entry.shape)


def _check_version(version: int) -> None:
    if int.from_bytes(version.to_bytes(4, "little"), "big") in VERSIONS:
        raise PlayError("it is a GGUF file for big-endian machines; convert it with gguf-convert-endian")
    if version not in VERSIONS:
        raise PlayError(f"it has version {version} of GGUF, and only 2 and 3 are read")


def _parsed(path: Path, file: BinaryIO) -> Header:
    size = os.fstat(file.fileno()).st_size
    cursor = _Cursor(file, size)
    if cursor.take(4) != b"GGUF":
        raise ValueError("it does not begin as GGUF does")
    _check_version(cursor.number(4))
    tensor_count, key_count = cursor.number(8, MOST_ENTRIES), cursor.number(8, MOST_ENTRIES)
    metadata = {cursor.text(): cursor.value() for _ in range(key_count)}
    entries = [cursor.entry() for _ in range(tensor_count)]
    if len(metadata) < key_count or len({entry.name for entry in entries}) < tensor_count:
        raise ValueError("it has a key or a tensor twice")
    alignment = metadata.get("general.alignment", GGUF_DEFAULT_ALIGNMENT)
    if type(alignment) is not int or alignment < 1:
        raise ValueError(f"its alignment is {alignment!r}")

    start, done = file.tell() + -file.tell() % alignment, 0
    header = Header(metadata, {}, Counter())
    for entry in sorted(entries, key=lambda entry: entry.offset):
        if entry.offset != done + -done % alignment:
            raise ValueError(f"{entry.name} is out of place")
        done = entry.offset + entry.rows * entry.row_bytes
        header.tensors[entry.name] = Tensor(entry.shape, partial(_read, path, start, entry), "float32")
        header.weights_by_type[entry.kind.name] += math.prod(entry.shape)
    if entries and size < start + done:
        raise ValueError(f"it has {size:,} bytes, where the header calls for {start + done:,}")
    return header


def read_header(path: Path) -> Header:
    try:
        with path.open("rb") as file:
            return _parsed(path, file)
    except ValueError as error:
        raise PlayError(f"{path.name} is cut off or damaged ({error})") from error
