"""A model's weights as the named arrays that the kernels read. `layout.py` has the format.

A matrix NAME computes `(rows * NAME.balance - NAME.centre) @ NAME.weights + NAME.bias`. It is packed with 16 bits a
weight first, and made narrower from there.
"""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpt2_play.engine.arrays import Floats
from gpt2_play.engine.backends.machine import default_threads, require_memory
from gpt2_play.engine.errors import Report
from gpt2_play.engine.transformer.checkpoint import Checkpoint
from gpt2_play.engine.transformer.config import Config
from gpt2_play.engine.transformer.folding import column_sums, folded, folded_gains, folding_bytes, ordered_sum

from .layout import FULL_BLOCK, GROUP, PANEL, SHORT_MAX, SMALLEST_SCALE, aligned, whole_groups
from .rounding import STAGED, Panels, round_again, round_floats

Arrays = dict[str, NDArray[Any]]
Named = Iterator[tuple[str, NDArray[Any]]]

ROWS_AT_ONCE = 256  # keeps the temporaries in the processor's cache
DAMPING = 0.3  # an input that was quiet in the probe is taken to have this share of the mean variance besides


class Moments(NamedTuple):
    """Of each input of a 16-bit matrix, after its balance."""

    mean: Floats
    variance: Floats


def is_table(name: str) -> bool:
    """Whether a step reads only a few rows of this array."""
    return name.startswith("table.")


def bits_of(arrays: Arrays, name: str) -> int:
    return int(arrays[f"{name}.weights"].shape[2] // GROUP)


def wide_bytes(config: Config) -> int:
    """The memory that a model's matrices take at 16 bits."""
    blocks = (
        whole_groups(outputs) // PANEL * whole_groups(inputs) // GROUP for outputs, inputs in config.matrices().values()
    )
    return FULL_BLOCK * sum(blocks)


def _padded(values: Floats) -> Floats:
    return np.pad(values, (0, whole_groups(len(values)) - len(values)))


def _new_panels(outputs: int, inputs: int, bits: int) -> Panels:
    shape = whole_groups(outputs) // PANEL, whole_groups(inputs) // GROUP, PANEL + GROUP * bits
    return aligned(shape, np.uint16, np.empty)


def _share_panels(count: int, work: Callable[[slice, slice, Floats], None]) -> None:
    """Call `work(panels, their outputs, scratch)` for a part of the panels on each core."""
    threads = min(default_threads(), count)

    def work_on(part: tuple[int, int]) -> None:
        first, end = part
        work(slice(first, end), slice(first * PANEL, end * PANEL), aligned((3 * STAGED,), np.float32))

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(work_on, pairwise(count * part // threads for part in range(threads + 1))))


def full_row(panels: Panels, output: int) -> Floats:
    """One output's weights, read back from 16-bit panels."""
    blocks, column = panels[output // PANEL], output % PANEL
    scales = (blocks[:, column].astype(np.uint32) << 16).view(np.float32)
    integers = blocks[:, PANEL:].view(np.int16).reshape(len(blocks), GROUP // 2, PANEL, 2)[:, :, column]
    row: Floats = (integers * scales[:, None, None]).ravel()
    return row


def _table(name: str, table: Floats, factor: float = 1.0) -> Named:
    """For what is read a row at a time: int16 rows, and a scale for each."""
    peaks = np.maximum(table.max(1), -table.min(1))
    scales = np.maximum(peaks / np.float32(SHORT_MAX), np.float32(SMALLEST_SCALE))
    integers = np.zeros((len(table), whole_groups(table.shape[1])), np.int16)
    for at in range(0, len(table), ROWS_AT_ONCE):
        rows = slice(at, at + ROWS_AT_ONCE)
        integers[rows, : table.shape[1]] = np.rint(table[rows] / scales[rows, None])
    yield f"table.{name}", integers
    yield f"table.{name}.scales", scales * np.float32(factor)


def _matrix(checkpoint: Checkpoint, name: str, vocabulary: int, with_table: bool = False) -> Named:
    weight, bias = folded(checkpoint, name, vocabulary)
    if with_table:
        yield from _table(name, weight)
        yield f"table.{name}.bias", _padded(bias)
    # Columns and activations meet halfway, so that neither side's outliers set the other's scale.
    mean_squares = column_sums(weight, np.square) / np.float32(len(weight))
    balance = np.maximum(np.sqrt(np.sqrt(mean_squares)), np.float32(1e-6))
    target = _new_panels(len(bias), len(balance), 16)
    _share_panels(
        len(target), lambda panels, rows, scratch: round_floats(weight[rows], balance, target[panels], scratch)
    )
    yield f"{name}.weights", target
    yield f"{name}.bias", _padded(bias)
    yield f"{name}.balance", _padded(balance)
    yield f"{name}.centre", _padded(np.zeros_like(balance))


def pack_wide(checkpoint: Checkpoint, vocabulary: int, report: Report, with_head_table: bool = False) -> Named:
    """The arrays of a model with 16-bit weights. A head that is to be narrowed needs its table, for a second look."""
    config = checkpoint.config
    sizes = {name: math.prod(shape) for name, shape in config.matrices().items()}
    everything, done = sum(sizes.values()), sizes.pop("head")

    def pack(name: str) -> Arrays:
        return dict(_matrix(checkpoint, name, vocabulary))

    report("Packing weights", 0)
    require_memory(folding_bytes(config), "to be packed")
    yield from _matrix(checkpoint, "head", vocabulary, with_head_table)  # the largest, while little else is held
    yield from _table("embedding", checkpoint.read("embedding"), config.embedding_scale)
    threads = min(default_threads(), max(1, done // max(sizes.values())))  # which together take no more than the head
    with ThreadPoolExecutor(threads) as pool:
        names = list(sizes)
        for at in range(0, len(names), 4 * threads):
            report("Packing weights", done / everything)
            require_memory(folding_bytes(config), "to be packed")  # again, since the caller may keep the arrays
            for name, arrays in zip(names[at:], pool.map(pack, names[at : at + 4 * threads]), strict=False):
                yield from arrays.items()
                done += sizes[name]
    if "positions" in checkpoint.tensors:
        yield "table.positions", checkpoint.read("positions")
    for name in checkpoint.config.gains():
        yield f"{name}.gains", _padded(folded_gains(checkpoint, name))


def _factors(balance: Floats, variance: Floats) -> Floats:
    """What to multiply each column by: more for a large input, which multiplies its weights' rounding too.

    The error is as the sum of the columns' squares times that of the inputs'. It is least where each column is as
    large as its input, and a balanced column's root mean square is its balance.
    """
    damped = variance + np.float32(DAMPING / len(variance)) * ordered_sum(variance) + np.float32(SMALLEST_SCALE)
    typical = ordered_sum(balance) / np.float32(len(balance))
    factors: Floats = np.sqrt(np.sqrt(damped) / (balance + np.float32(0.01) * typical))
    return factors


def narrowed(arrays: Arrays, name: str, bits: int, moments: Moments | None = None) -> Arrays:
    """One matrix's arrays with fewer bits. Given `moments`, its inputs are centred and balanced anew to suit them."""
    source, balance, bias = arrays[f"{name}.weights"], arrays[f"{name}.balance"], arrays[f"{name}.bias"].copy()
    factors, centre = np.ones_like(balance), np.zeros_like(balance)
    if moments:
        factors = _factors(balance, moments.variance)
        centre = moments.mean / factors
    target = _new_panels(len(bias), len(balance), bits)

    def work(panels: slice, outputs: slice, scratch: Floats) -> None:
        round_again(source[panels], factors, centre, target[panels], bias[outputs], scratch)

    _share_panels(len(target), work)
    return {
        f"{name}.weights": target,
        f"{name}.bias": bias,
        f"{name}.balance": balance / factors,
        f"{name}.centre": arrays[f"{name}.centre"] + centre,
    }
