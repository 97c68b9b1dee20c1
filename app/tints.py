"""How strongly a token is tinted. The terminal and the exported page share the scales."""

from bisect import bisect_right
from collections.abc import Callable
from typing import NamedTuple

from gpt2_play.engine.protocol.tokens import Token

from .display import bits

LEVELS = 7


class Scale(NamedTuple):
    name: str
    measure: Callable[[Token], float | None]
    steps: tuple[float, ...]  # between the levels
    ends: tuple[str, str]  # for the legend

    def level(self, token: Token) -> int | None:
        value = self.measure(token)
        return None if value is None else bisect_right(self.steps, value)


def _in_bits(nats: float | None) -> float | None:
    return None if nats is None else bits(nats)


PROBABILITY = Scale(
    "probability", lambda token: _in_bits(token.logprob), (1, 2.32, 3.64, 5.06, 6.64, 9.97), (">50%", "<0.1%")
)
RANK = Scale("rank", lambda token: token.rank, (2, 3, 6, 11, 31, 101), ("1st", ">100th"))
ENTROPY = Scale("entropy", lambda token: _in_bits(token.entropy), (1, 2.5, 4, 5.5, 7, 9), ("<1", ">9 bits"))
SCALES = (PROBABILITY, RANK, ENTROPY)
TOKENS = Scale("tokens", lambda token: None, (), ("", ""))  # no tint: each stands apart, above its id
# For tokens whose log-probability is one model's less another's.
WORSE = Scale(
    "worse by", lambda token: token.logprob and _in_bits(min(token.logprob, 0)), (0.5, 1, 2, 3, 4, 6), ("0", ">6 bits")
)
