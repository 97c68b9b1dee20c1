"""Packed weights on disk: made once, keyed by content and format, and kept within a size limit.

A file is its arrays, each aligned to 64 bytes, then a JSON index of them, then the index's length in 8 bytes.
"""

import contextlib
import hashlib
import json
import mmap
import os
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from gpt2_play.engine import checkpoints, transformer
from gpt2_play.engine.backends.machine import require_memory
from gpt2_play.engine.checkpoints.digest import Fingerprint
from gpt2_play.engine.errors import PlayError, Report
from gpt2_play.engine.storage import cache_folder, replacing
from gpt2_play.engine.transformer.checkpoint import Checkpoint

from .backend import bytes_to_work
from .layout import aligned
from .packing import Arrays, is_table

Pack = Callable[[], Iterable[tuple[str, NDArray[Any]]]]

PACKERS = ("layout", "rounding", "packing", "probing", "calibration", "weight_cache")

SIZE_LIMIT = 8 * 2**30
ABANDONED_AFTER = 3600  # seconds without a write to a partial file
ALIGNMENT = 64
UNREADABLE = (OSError, AttributeError, TypeError, ValueError)  # what a file raises that is absent or damaged


def _cache_path(checkpoint: Checkpoint, fingerprint: Fingerprint, form: object) -> Path:
    """Named after all that the content depends on: the files, how they were read, and the code on the way."""
    folders = (Path(str(package.__file__)).parent for package in (checkpoints, transformer))
    readers = sorted(path for folder in folders for path in folder.rglob("*.py"))
    packers = [Path(__file__).with_stem(name) for name in PACKERS]
    code = [path.read_bytes() for path in (*readers, *packers)]
    inputs = repr((fingerprint.digest, checkpoint.config, sorted(checkpoint.tensors), form))
    key = hashlib.sha256(b"\0".join([inputs.encode(), *code]))
    return cache_folder() / "weights" / f"{key.hexdigest()[:24]}.packed"


def stored_weights(checkpoint: Checkpoint, fingerprint: Fingerprint, form: object) -> Arrays | None:
    """`form` stands for all that tells one way to pack this checkpoint from another."""
    path = _cache_path(checkpoint, fingerprint, form)
    try:
        return _read(path, bytes_to_work(checkpoint.config))
    except UNREADABLE:
        return None


def store_weights(checkpoint: Checkpoint, fingerprint: Fingerprint, form: object, make: Pack, report: Report) -> Arrays:
    def pack() -> Iterator[tuple[str, NDArray[Any]]]:
        yield from make()
        fingerprint.check_unchanged()

    path = _cache_path(checkpoint, fingerprint, form)
    try:
        with replacing(path) as file:
            _write(file, pack())
            report("Saving packed weights", None)
            with contextlib.suppress(OSError):  # another process may be doing the same
                _make_room(path.parent, file.tell())
    except PlayError as error:
        if not isinstance(error.__cause__, OSError):
            raise
    # Without room or leave to write, the model still runs.
    return stored_weights(checkpoint, fingerprint, form) or dict(pack())


def _write(file: BinaryIO, arrays: Iterable[tuple[str, NDArray[Any]]]) -> None:
    index = {}
    for name, array in arrays:
        content = np.ascontiguousarray(array).data
        index[name] = (file.tell(), array.dtype.str, array.shape, zlib.crc32(content))
        file.write(content)
        file.write(bytes(-file.tell() % ALIGNMENT))
    file.write(listing := json.dumps(index).encode())
    file.write(len(listing).to_bytes(8, "little"))


def _read(path: Path, spare_bytes: int) -> Arrays:
    """What every step reads is copied to NumPy's memory, whose huge pages are faster. Tables stay mapped.

    That is safe here, as these files are only ever replaced or removed whole, and a mapping outlives both.
    """
    with path.open("rb") as file:
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    index_size = int.from_bytes(mapped[-8:], "little")
    index = json.loads(mapped[-8 - index_size : -8])
    arrays: Arrays = {name: np.ndarray(shape, kind, mapped, offset) for name, (offset, kind, shape, _) in index.items()}
    sizes = {name: array.nbytes + -array.nbytes % ALIGNMENT for name, array in arrays.items() if not is_table(name)}
    require_memory(sum(sizes.values()) + spare_bytes)
    memory = aligned((sum(sizes.values()),), np.uint8)
    starts = dict(zip(sizes, accumulate(sizes.values(), initial=0), strict=False))

    def fetch(name: str) -> None:
        offset, kind, shape, checksum = index[name]
        if name in starts:
            arrays[name] = np.ndarray(shape, kind, memory, starts[name])
            with path.open("rb") as file:
                file.seek(offset)
                file.readinto(arrays[name].data.cast("B"))
        if zlib.crc32(arrays[name].data) != checksum:
            raise ValueError(f"{name} is damaged")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(fetch, reversed(index)))
    with contextlib.suppress(OSError):
        os.utime(path)  # the least recently used go first
    return arrays


def _make_room(folder: Path, needed: int) -> None:
    for partial in folder.glob(".*.part"):
        if partial.stat().st_mtime < time.time() - ABANDONED_AFTER:
            partial.unlink()
    for path in sorted(folder.glob("*.packed"), key=lambda path: path.stat().st_mtime, reverse=True):
        needed += path.stat().st_size
        if needed > SIZE_LIMIT:
            with contextlib.suppress(PermissionError):  # Windows keeps a file that is mapped
                path.unlink()
