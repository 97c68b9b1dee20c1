"""The one reader of files that are tensors back to back. A format is a table of them, in order."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.sources import changed
from gpt2_play.engine.transformer.checkpoint import Shape, Tensor
from gpt2_play.engine.transformer.config import Config


@dataclass(frozen=True)
class Entry:
    name: str | None  # None: skipped
    shape: Shape
    is_bfloat16: bool = False
    group: int = 0  # if not 0: int8 values, then a float32 scale for every `group` of them

    @property
    def size(self) -> int:
        count = math.prod(self.shape)
        return count + 4 * (count // self.group) if self.group else count * (2 if self.is_bfloat16 else 4)


def shapes(config: Config) -> dict[str, Shape]:
    """The shape of everything a table can name. A layer's tensors are named without their layer."""
    width, shared = config.width, config.kv_heads * config.head_size
    matrices = {name.removeprefix("0."): shape for name, shape in config.matrices().items()}
    matrices |= {"query": (width, width), "key": (shared, width), "value": (shared, width)}
    matrices |= {"gate": (config.hidden, width), "gated": (config.hidden, width)}
    weights: dict[str, Shape] = {**matrices, "attention_norm": (width,), "mlp_norm": (width,), "final_norm": (width,)}
    tables: dict[str, Shape] = {"embedding": (config.vocabulary, width), "positions": (config.context, width)}
    biases = {f"{name}.bias": shape[:1] for name, shape in weights.items()}
    return tables | biases | {f"{name}.weight": shape for name, shape in weights.items()}


def table(config: Config, order: str, **storage: Any) -> list[Entry]:
    """Entries from names parted by spaces. `*.NAME` stands for that tensor of every layer in turn."""
    known, entries = shapes(config), []
    for name in order.split():
        shape = known[name.lstrip("*0123456789.")]
        numbered = [name.replace("*", str(layer)) for layer in range(config.layers)] if "*" in name else [name]
        entries += [Entry(each, shape, **storage) for each in numbered]
    return entries


def size(entries: Iterable[Entry]) -> int:
    return sum(entry.size for entry in entries)


def read_bytes(path: Path, offset: int, size: int) -> NDArray[np.uint8]:
    """Weights are never mapped, because touching the mapping of a file that was overwritten ends the process."""
    content = np.fromfile(path, np.uint8, size, offset=offset)
    if len(content) < size:
        raise changed(path)
    return content


def from_bfloat16(content: NDArray[np.uint8]) -> NDArray[np.float32]:
    return np.left_shift(content.view(np.uint16), 16, dtype=np.uint32).view(np.float32)


def _read(path: Path, offset: int, entry: Entry) -> NDArray[Any]:
    content = read_bytes(path, offset, entry.size)
    if not entry.group:
        floats = from_bfloat16(content) if entry.is_bfloat16 else content.view(np.float32)
        return floats.reshape(entry.shape)
    count = math.prod(entry.shape)
    values, scales = content[:count].view(np.int8), content[count:].view(np.float32)
    scaled: NDArray[Any] = values.reshape(-1, entry.group) * scales[:, None]
    return scaled.reshape(entry.shape)


def tensors(path: Path, offset: int, entries: list[Entry]) -> dict[str, Tensor]:
    expected, actual = offset + size(entries), path.stat().st_size
    if actual != expected:
        cause = "cut off, or its header is damaged" if actual < expected else "too long, or its header is damaged"
        raise PlayError(f"it is {cause}: it has {actual:,} bytes, where the header calls for {expected:,}")
    found = {}
    for entry in entries:
        if entry.name:
            found[entry.name] = Tensor(entry.shape, partial(_read, path, offset, entry))
        offset += entry.size
    return found
