"""The kind of array that logits and weights are."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
