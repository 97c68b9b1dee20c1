"""safetensors files: the length of a header in 8 bytes, the header in JSON, and the tensors back to back.

The format's own library maps every file that it opens, if only for the header. If the file is overwritten just then,
as a checkpoint is in training, that ends the process.
"""

import json
import math
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.transformer.checkpoint import Shape, Tensor

from . import flat

HEADER_LIMIT = 100_000_000  # the format's own
DTYPES = {
    "F64": "float64",
    "F32": "float32",
    "F16": "float16",
    "BF16": "bfloat16",
    "BOOL": "bool",
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}


def _read(path: Path, offset: int, size: int, dtype: str, shape: Shape) -> NDArray[Any]:
    if dtype not in DTYPES.values():
        raise PlayError(f"{path.name} has weights of the dtype {dtype}, which is not supported")
    content = flat.read_bytes(path, offset, size)
    values = flat.from_bfloat16(content) if dtype == "bfloat16" else content.view(dtype)
    return values.reshape(shape)


def _listed(path: Path) -> dict[str, Tensor]:
    with path.open("rb") as file:
        header_size = int.from_bytes(file.read(8), "little")
        if not 0 < header_size <= min(HEADER_LIMIT, path.stat().st_size):
            raise ValueError("it has no whole header")
        header = json.loads(file.read(header_size))
    header.pop("__metadata__", None)
    found, done = {}, 0
    for name, entry in sorted(header.items(), key=lambda item: item[1]["data_offsets"]):
        start, end = map(int, entry["data_offsets"])
        shape, dtype = tuple(map(int, entry["shape"])), DTYPES.get(entry["dtype"], str(entry["dtype"]))
        size = end - start
        if dtype in DTYPES.values():
            size = math.prod(shape) * np.dtype("uint16" if dtype == "bfloat16" else dtype).itemsize
        if (start, end) != (done, done + size):
            raise ValueError(f"{name} is out of place")
        found[name] = Tensor(shape, partial(_read, path, 8 + header_size + start, size, dtype, shape), dtype)
        done = end
    expected, actual = 8 + header_size + done, path.stat().st_size
    if actual != expected:
        raise ValueError(f"it has {actual:,} bytes, where the header calls for {expected:,}")
    return found


def tensors(path: Path) -> dict[str, Tensor]:
    try:
        return _listed(path)
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise PlayError(f"{path.name} is cut off or damaged ({error})") from error
