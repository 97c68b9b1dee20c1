"""How the products suit the processor. None of it changes a bit of any result."""

from gpt2_play.engine.kernels.jit import has_feature, is_arm

# x86 multiplies and adds neighbours in one instruction. NEON multiplies and accumulates in one, so there the sums of
# the even and the odd inputs stay apart until a block ends, in twice the registers.
ADDS_PAIRS = not is_arm()
TALLEST = 4 if ADDS_PAIRS else 2  # rows of a tile; with more, there are too few registers for the sums and unpacking

# STREAMS   panels that a thread reads at once, because a core draws several streams from memory faster than one
# ABREAST   how many of those share a loop; the others take turns
# AHEAD     bytes of each stream that are asked for early, by the tile's rows
if has_feature("avx512bw"):  # measured on Zen 5, whose multipliers need eight sums to keep them busy
    STREAMS, ABREAST, AHEAD = 2, 2, (4096,) * TALLEST
else:  # measured on Zen 3
    STREAMS, ABREAST, AHEAD = 4, 1, (384, 768, 1152, 1536)
