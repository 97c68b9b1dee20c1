"""The shapes in memory that the packer, the kernels and the KV cache agree on.

A matrix [outputs, inputs] is cut into *panels* of 16 outputs, and a panel into *blocks* of 64 inputs. A block is 16-bit
words: 16 scales (the top half of a float32, one for each output), then its integers. Those lie as vectors of 32 lanes,
[output, 2 neighbouring inputs], which is what a processor's multiply-and-add-pairs instruction takes.

A block of B bits a weight stores 2B of its 32 vectors as words, and hides the others in the words' low 16 - B bits.
Those, laid end to end, are cut into pieces of B bits, and shifts and additions bring each piece to the top of a word.
Words are used as they are, low bits and all: the packer picks, of the words that spell the hidden vectors, the ones
nearest to the true weights. So unpacking costs little more than one instruction a vector, and needs no masks.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

PANEL = 16
GROUP = 64  # the inputs that share a scale, in weights and activations alike
WIDTHS = (4, 6, 8, 9, 10, 11, 12, 13, 16)  # bits a weight; past 13, the rounding of activations is the larger error

# How long a group of integers may be, as a vector. By Cauchy-Schwarz no int32 sum can then overflow: with the 4 that
# rounding can add, each pair of limits multiplies to less than 2**31.
LONGEST = 46_300  # 16-bit weights, and their activations
LONGEST_NARROW, LONGEST_BESIDE_NARROW = 131_072, 16_370  # narrow weights need all of a word's range
SHORT_MAX = 32_767
SMALLEST_SCALE = 2.0**-40  # the product of two scales stays clear of subnormal numbers

FULL_BLOCK = 2 * (PANEL + GROUP * 16)  # bytes of a block of 16-bit integers

MOST_TASKS = 60  # of a step, as each is a bit of one word
NORMALISE, QUANTISE, ACTIVATE, GATE, MULTIPLY, ADD_NORMALISED, WRITE_KV, ATTEND, FIND_THRESHOLD, REFINE = range(10)
GELU_TANH, GELU_ERF, RELU, SILU = range(4)

STEP = np.dtype(
    [
        ("operation", "i8"),
        ("tasks", "i8"),  # independent pieces, which threads claim one by one
        ("rows", "i8"),
        ("inputs", "i8"),
        ("outputs", "i8"),
        # Addresses. Rows of floats are padded to whole groups.
        ("source", "i8"),
        ("target", "i8"),
        ("integers", "i8"),  # int16 [rows, inputs]
        ("scales", "i8"),  # float32 [rows, inputs / GROUP]
        ("scratch", "i8"),
        ("scratch_bytes", "i8"),  # for each thread
        # Products.
        ("tile", "i8"),  # the address of its code
        ("weights", "i8"),
        ("bits", "i8"),
        ("bias", "i8"),
        ("accumulates", "i8"),  # whether the product is added to its target
        ("balance", "i8"),  # float32 [inputs] that activations are multiplied by
        ("centre", "i8"),  # float32 [inputs] that is then taken off them
        ("activation", "i8"),
        # Norms.
        ("centres", "i8"),  # whether the mean is taken off first
        ("epsilon", "f8"),
        ("gains", "i8"),  # float32 [inputs]
        # The second look at the head.
        ("threshold", "f8"),  # the log-probability above which a token is scored again
        ("weight_scales", "i8"),  # float32 [outputs]
        # Attention.
        ("layer", "i8"),
        ("length", "i8"),  # tokens of each sequence in this pass
        ("attending", "i8"),  # how many of them, the last ones, attend
        ("window", "i8"),  # the positions that a token sees, its own among them
        ("heads", "i8"),
        ("kv_heads", "i8"),
        ("head_size", "i8"),
        ("query_gains", "i8"),  # float32 [head_size], or 0 without a q/k norm
        ("key_gains", "i8"),
        ("turned", "i8"),  # the channels of a head that RoPE turns
        ("rotations", "i8"),  # float32 [positions, 2, turned / 2]
        ("positions", "i8"),  # int64 [rows]
        ("pages", "i8"),  # addresses [sequences, page_columns]
        ("page_columns", "i8"),
        ("scores", "i8"),  # 0, or where a single token's scores go: float32 [heads, page_columns * PAGE]
    ]
)


def aligned(shape: tuple[int, ...], kind: type, allocate: Callable[..., NDArray[Any]] = np.zeros) -> NDArray[Any]:
    """An array that starts on a cache line, with slack behind it for loads of whole vectors."""
    size = math.prod(shape) * np.dtype(kind).itemsize
    memory = allocate(size + 512, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(kind).reshape(shape)


def whole_groups(size: int) -> int:
    return -(-size // GROUP) * GROUP
