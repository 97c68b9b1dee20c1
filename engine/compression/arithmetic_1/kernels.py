"""The loops over the whole vocabulary. Their arithmetic is part of the archive format."""

import numpy as np

from gpt2_play.engine.arrays import Floats
from gpt2_play.engine.kernels.jit import kernel

RATE = np.float32(0.3)


@kernel
def learn_bias(probs: Floats, token: int, bias: Floats, squares: Floats) -> None:
    """One AdaGrad step on the cost of `token`. Each element is computed alone, so vectorising changes no bit."""
    for other in range(len(probs)):
        gradient = probs[other] - np.float32(other == token)
        gradient = gradient if abs(gradient) > np.float32(1e-12) else np.float32(0)  # its square would be subnormal
        squares[other] += gradient * gradient
        bias[other] -= RATE * gradient / np.sqrt(squares[other])


@kernel
def sums_before(weights: Floats, sums: Floats) -> None:
    """Added in order, as `np.cumsum` does more slowly. `sums` has one more element, for the total."""
    total = sums[0] = np.float32(0)
    for place in range(len(weights)):
        total += weights[place]
        sums[place + 1] = total
