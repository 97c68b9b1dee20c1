"""Learning a file's own habits while coding it. Every number here is part of the archive format.

Two things are learnt from the tokens coded so far: a bias for each token, and which tokens have followed the last one,
two and three. Only IEEE operations in a fixed order are used, so coder and decoder agree on any machine.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from gpt2_play.engine.arrays import Floats
from gpt2_play.engine.generation.kv_cache import Ids
from gpt2_play.engine.sampling import kernels

from .kernels import learn_bias

ORDERS = (1, 2, 3)
FIRST_SQUARES = 0.4
MOST_CONTEXTS = 2**20  # after which the counts start afresh, so memory is bounded


def softmax(logits: Floats) -> Floats:
    probs = np.empty_like(logits)
    kernels.exponentiate(logits, 1.0, probs)
    probs *= np.float32(1 / kernels.mass_above(probs, 0.0))
    return probs


@dataclass
class _Trust:
    """How often counts of one kind, rather than the model, have explained the token."""

    explained: float = 0.3
    cases: float = 6.0


class Adapter:
    def __init__(self, size: int) -> None:
        self._bias, self._squares = np.zeros(size, np.float32), np.full(size, FIRST_SQUARES, np.float32)
        self._followers: defaultdict[Ids, dict[int, int]] = defaultdict(dict)
        self._trust: defaultdict[tuple[int, ...], _Trust] = defaultdict(_Trust)
        self._odds = self._bias
        self._contexts: list[Ids] = []
        self._mixed: list[tuple[_Trust, dict[int, int], int]] = []

    def predict(self, logits: Floats, text: Ids) -> Floats:
        """The odds of the token after `text`. `learn` must be told that token before the next call."""
        probs = self._odds = softmax(logits + self._bias)
        self._contexts, self._mixed = [text[-order:] for order in ORDERS if order <= len(text)], []
        mixed = probs.copy()
        for context in self._contexts:
            if followers := self._followers.get(context):
                tokens, counts = np.fromiter(followers, np.intp), np.fromiter(followers.values(), np.int64)
                total, expected = int(counts.sum()), float(probs[tokens].cumsum()[-1])  # cumsum adds in order
                trust = self._trust[
                    len(context), min(total.bit_length(), 5), min(len(tokens), 2), min(int(4 * expected), 3)
                ]
                share = trust.explained / trust.cases
                mixed *= np.float32(1 - share)
                mixed[tokens] += (counts * (share / total)).astype(np.float32)
                self._mixed.append((trust, followers, total))
        return mixed

    def learn(self, token: int) -> None:
        probs = self._odds.item(token)
        for trust, followers, total in self._mixed:
            share = trust.explained / trust.cases
            own = share * followers.get(token, 0) / total
            probs = (1 - share) * probs + own
            trust.explained += own / probs if own else 0
            trust.cases += 1
        if len(self._followers) > MOST_CONTEXTS:
            self._followers.clear()
        for context in self._contexts:
            self._followers[context][token] = self._followers[context].get(token, 0) + 1
        learn_bias(self._odds, token, self._bias, self._squares)
