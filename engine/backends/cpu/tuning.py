"""How the products suit the processor. None of it changes a bit of any result."""

from gpt2_play.engine.kernels.jit import has_feature

TALLEST = 4  # rows of a tile; with more, AVX2 has too few registers for the sums and the unpacking

# STREAMS   panels that a thread reads at once, because a core draws several streams from memory faster than one
# ABREAST   how many of those share a loop; the others take turns
# AHEAD     bytes of each stream that are asked for early, by the tile's rows
if has_feature("avx512bw"):  # measured on Zen 5, whose multipliers need eight sums to keep them busy
    STREAMS, ABREAST, AHEAD = 2, 2, (4096,) * TALLEST
else:  # measured on Zen 3
    STREAMS, ABREAST, AHEAD = 4, 1, (384, 768, 1152, 1536)
