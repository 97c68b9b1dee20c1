"""A rough copy of a model, to guess its tokens with: 4-bit layers, and a head of only the tokens that are likely.

It is made from the packed arrays in the time of a few tokens, so it needs no file, and no place in a model's loading.
"""

from collections.abc import Iterable
from itertools import accumulate, cycle

import numpy as np

from gpt2_play.engine.backends.base import Batch, Pending

from .backend import CpuBackend
from .layout import FULL_BLOCK, GROUP, PANEL, aligned
from .packing import Arrays, bits_of, is_table, narrowed
from .rough_kernels import BITS, copy_output, round_roughly, spread

# A vocabulary begins with its most frequent tokens, and so does the head. Its last slots go to others, in turn.
HEAD_SLOTS, CHANGING_SLOTS = 10_240, 4096
BLOCK_WORDS = PANEL + GROUP * BITS


def _layer_shapes(full: CpuBackend) -> dict[str, tuple[int, int, int]]:
    shapes = {name: full._arrays[f"{name}.weights"].shape for name in full.config.matrices() if name != "head"}
    return {name: (panels, groups, BLOCK_WORDS) for name, (panels, groups, _) in shapes.items()}


def rough_bytes(full: CpuBackend) -> int:
    """The memory that a rough copy takes, all of which a step reads."""
    layers = sum(2 * panels * groups * words for panels, groups, words in _layer_shapes(full).values())
    return layers + full._arrays["head.weights"][: HEAD_SLOTS // PANEL].nbytes


def _layers(full: CpuBackend) -> Arrays:
    shapes, arrays = _layer_shapes(full), {}
    sizes = [panels * groups * words for panels, groups, words in shapes.values()]
    memory = aligned((sum(sizes),), np.uint16, np.empty)  # in one piece, which gets huge pages
    scratch = np.empty((1, 1, FULL_BLOCK // 2), np.uint16)
    for (name, shape), size, end in zip(shapes.items(), sizes, accumulate(sizes), strict=True):
        target = arrays[f"{name}.weights"] = memory[end - size : end].reshape(shape)
        if bits_of(full._arrays, name) < 16:
            round_roughly(full._arrays[f"{name}.weights"], target, scratch)
        else:  # whose integers are too small to be rounded as they are
            target[:] = narrowed(full._arrays, name, BITS)[f"{name}.weights"]
    return arrays


def load_kernels() -> None:
    """They take seconds to compile the first time, which must not come in the middle of a text."""
    block = np.zeros((1, 1, FULL_BLOCK // 2), np.uint16)
    round_roughly(block[:0], block, block)
    copy_output(block, 0, block, 0)
    spread(np.zeros((0, 1), np.float32), np.zeros(1, np.int32), 1)


class RoughBackend(CpuBackend):
    """It takes over the full model's pages."""

    def __init__(self, full: CpuBackend, outlives_full: bool) -> None:
        """A model's arrays are parts of one piece of memory, all of which any one of them would keep."""
        whole_head, self._whole_bias = full._arrays["head.weights"], full._arrays["head.bias"].copy()
        self._whole_head = whole_head.copy() if outlives_full else whole_head
        vocabulary = len(self._whole_bias)
        self._tokens = np.arange(min(HEAD_SLOTS, vocabulary), dtype=np.int32)  # by slot
        self._in_head = set(range(HEAD_SLOTS))
        self._changing_slots = cycle(range(HEAD_SLOTS)[: -CHANGING_SLOTS - 1 : -1])
        head = aligned(whole_head[: HEAD_SLOTS // PANEL].shape, np.uint16, np.empty)
        head[:] = whole_head[: len(head)]
        kept = {name: array for name, array in full._arrays.items() if not name.endswith(".weights")}
        arrays = {name: array if is_table(name) else array.copy() for name, array in kept.items()} | _layers(full)
        arrays |= {"head.weights": head, "head.bias": self._whole_bias[:HEAD_SLOTS].copy()}
        arrays["head.refined_above"] = np.array([np.inf])  # a first look is good enough for a guess
        super().__init__(full.config, arrays, full._team)
        self._pages, self._addresses = full._pages, full._addresses

    def admit(self, tokens: Iterable[int]) -> None:
        """Give the head those of these tokens that it lacks."""
        for token in tokens:
            if token not in self._in_head:
                self._admit(token)

    def _admit(self, token: int) -> None:
        slot = next(self._changing_slots)
        evicted = self._tokens.item(slot)
        self._in_head.discard(evicted)
        self._in_head.add(token)
        self._tokens[slot] = token
        self._arrays["head.bias"][slot] = self._whole_bias[token]
        copy_output(self._whole_head, token, self._arrays["head.weights"], slot)

    def begin(self, batch: Batch) -> Pending:
        pending = super().begin(batch)
        return lambda: spread(pending(), self._tokens, len(self._whole_bias))
