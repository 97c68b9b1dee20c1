"""Rounding a model's weights to the integers that the kernels read. `layout.py` has the format."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpt2_play.engine.arrays import Floats
from gpt2_play.engine.backends.machine import require_memory
from gpt2_play.engine.errors import Report
from gpt2_play.engine.transformer.checkpoint import Checkpoint
from gpt2_play.engine.transformer.folding import column_sums, folded, folded_gains, folding_bytes, ordered_sum

from .layout import FORMATS, GROUP, LONGEST, LONGEST_NARROW, PANEL, SHORT_MAX, SMALLEST_SCALE, WordRun, whole_groups

ROWS_AT_ONCE = 256  # keeps the temporaries in the processor's cache


@dataclass(frozen=True)
class Packing:
    """Bits per weight for each kind of matrix."""

    qkv: int
    attn_out: int
    up: int
    down: int
    head: int
    # A narrow head is only a first look. Tokens with more than about this log-probability, some hundreds that hold
    # nearly all of the odds, are scored again with 16-bit weights.
    refined_above: float = -9.5

    def bits(self, matrix: str) -> int:
        return int(getattr(self, matrix.rpartition(".")[2]))


SAFE = Packing(16, 16, 16, 16, 16)
FAST = Packing(8, 8, 8, 8, 8)
GPT2 = {"faithful": Packing(12, 11, 11, 11, 8), "fast": Packing(8, 8, 8, 8, 4)}
SMOLLM2 = {"faithful": Packing(12, 12, 12, 12, 8, refined_above=-11.5)}
# The narrowest packings that keep well inside the fidelity gate, by the digest of the weights they were measured on.
MEASURED = {
    "248dfc3911869ec4": GPT2,
    "e1ff18884359fe8b": GPT2,  # distilgpt2
    "fc5a354a19255ad4": GPT2,  # gpt2-medium
    "80521b40281d6ce7": SMOLLM2,
    "5af571cbf074e6d2": SMOLLM2,  # smollm2-instruct
}


def choose_packing(precision: str, digest: str) -> Packing:
    return MEASURED.get(digest[:16], {}).get(precision, FAST if precision == "fast" else SAFE)


def _padded(values: Floats) -> Floats:
    return np.pad(values, [(0, whole_groups(size) - size) for size in values.shape])


def _nearest(wanted: Floats, ending: Any, low_bits: int) -> Any:
    """The integers nearest to `wanted` that have the same low bits as `ending`."""
    ending = ending & (2**low_bits - 1)
    high_bits = np.rint((wanted - ending.astype(np.float32)) / np.float32(2**low_bits)).astype(np.int32)
    return (high_bits << low_bits) + ending


def _words(run: WordRun, wanted: Floats) -> list[NDArray[np.int32]]:
    """The words of a run that come nearest to its vectors, `wanted` [words + hidden, lanes]."""
    shift = 16 - run.words * run.low_bits
    spelt = np.zeros(1, np.int32)
    for order in range(run.hidden, 0, -1):  # the last hidden vector is made of the lowest bits alone
        hidden = wanted[run.words + order - 1] / np.float32(2 ** (order * shift))
        spelt = _nearest(hidden, spelt, (run.hidden - order) * shift)
    words: list[NDArray[np.int32]] = []
    for visible in wanted[: run.words][::-1]:
        words.insert(0, _nearest(visible, spelt, run.low_bits))
        spelt = (spelt - words[0]) >> run.low_bits
    return words


def _panels(weight: Floats, bits: int) -> NDArray[np.uint16]:
    """[outputs, inputs] -> [panels, groups, words of a block]."""
    panels, groups = len(weight) // PANEL, weight.shape[1] // GROUP
    blocks = weight.reshape(panels, PANEL, groups, GROUP).transpose(3, 0, 2, 1).copy()  # [input, panel, group, output]
    error = 2 ** (16 - bits)  # no weight is moved further
    longest = LONGEST if bits == 16 else LONGEST_NARROW - 8 * error
    to_fit_words = np.abs(blocks).max(0) / np.float32(SHORT_MAX - error)
    to_fit_sums = np.sqrt(ordered_sum(blocks * blocks)) / np.float32(longest)
    scales = np.maximum(np.maximum(to_fit_words, np.float32(SMALLEST_SCALE)), to_fit_sums)
    top_halves = (scales.view(np.uint32) + np.uint32(0xFFFF)) >> 16  # rounded up, so the integers still fit
    blocks /= (top_halves << 16).view(np.float32)
    vectors = np.stack([blocks[0::2], blocks[1::2]], axis=-1)  # [32, panel, group, output, 2]
    words: list[NDArray[np.int32]] = []
    for run, repeats in FORMATS[bits].items():
        for _ in range(repeats):
            words += _words(run, vectors[: run.words + run.hidden])
            vectors = vectors[run.words + run.hidden :]
    by_block = np.stack(words, axis=2).reshape(panels, groups, -1)
    return np.concatenate([top_halves.astype(np.uint16), by_block.astype(np.uint16)], axis=-1)


def full_row(panels: NDArray[np.uint16], output: int) -> Floats:
    """One output's weights, read back from 16-bit panels."""
    blocks, column = panels[output // PANEL], output % PANEL
    scales = (blocks[:, column].astype(np.uint32) << 16).view(np.float32)
    integers = blocks[:, PANEL:].view(np.int16).reshape(len(blocks), GROUP // 2, PANEL, 2)[:, :, column]
    row: Floats = (integers * scales[:, None, None]).ravel()
    return row


def _rows(table: Floats) -> tuple[NDArray[np.int16], Floats]:
    """For tables that are read a row at a time: int16 rows, and a scale for each."""
    peaks = np.maximum(table.max(1), -table.min(1))
    scales = np.maximum(peaks / np.float32(SHORT_MAX), np.float32(SMALLEST_SCALE))
    integers = np.zeros((len(table), whole_groups(table.shape[1])), np.int16)
    for at in range(0, len(table), ROWS_AT_ONCE):
        rows = slice(at, at + ROWS_AT_ONCE)
        integers[rows, : table.shape[1]] = np.rint(table[rows] / scales[rows, None])
    return integers, scales


def packed_bytes(shape: tuple[int, int], bits: int) -> int:
    outputs, inputs = map(whole_groups, shape)
    scale_bits = 16 * outputs * inputs // GROUP
    return (bits * outputs * inputs + scale_bits) // 8 + 4 * (outputs + inputs)


def _matrix(checkpoint: Checkpoint, name: str, vocabulary: int, bits: int) -> Iterator[tuple[str, NDArray[Any]]]:
    weight, bias = folded(checkpoint, name, vocabulary)
    if name == "head" and bits < 16:
        yield from zip(("table.head", "table.head.scales"), _rows(weight), strict=True)
    # Columns and activations meet halfway, so that neither side's outliers set the other's scale.
    mean_squares = column_sums(weight, np.square) / np.float32(len(weight))
    balance = np.maximum(np.sqrt(np.sqrt(mean_squares)), np.float32(1e-6))
    weight /= balance
    starts = range(0, len(weight), ROWS_AT_ONCE)
    panels = [_panels(_padded(weight[at : at + ROWS_AT_ONCE]), bits) for at in starts]
    del weight  # before the panels are copied into one array
    yield f"{name}.weights", np.concatenate(panels)
    yield f"{name}.bias", _padded(bias)
    yield f"{name}.balance", _padded(balance)


def pack(
    checkpoint: Checkpoint, vocabulary: int, packing: Packing, report: Report
) -> Iterator[tuple[str, NDArray[Any]]]:
    """The named arrays of a packed model."""
    matrices = checkpoint.config.matrices()
    done, everything = 0, sum(outputs * inputs for outputs, inputs in matrices.values())
    for name, (outputs, inputs) in matrices.items():
        report("Packing weights", done / everything)
        # Asked each time, since a caller that has nowhere to write the arrays keeps them all.
        require_memory(folding_bytes(checkpoint.config), "to be packed")
        yield from _matrix(checkpoint, name, vocabulary, packing.bits(name))
        done += outputs * inputs
    integers, scales = _rows(checkpoint.read("embedding"))
    yield "table.embedding", integers
    yield "table.embedding.scales", scales * np.float32(checkpoint.config.embedding_scale)
    if "positions" in checkpoint.tensors:
        yield "table.positions", checkpoint.read("positions")
    for name in checkpoint.config.gains():
        yield f"{name}.gains", _padded(folded_gains(checkpoint, name))
