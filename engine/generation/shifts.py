"""What biases and DRY add to the logits of single tokens. Both name tokens by text, so both need the tokenizer."""

import contextlib
import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.kernels.simd import NEVER
from gpt2_play.engine.protocol.settings import Settings
from gpt2_play.engine.protocol.words import Bias, biases
from gpt2_play.engine.sampling import kernels
from gpt2_play.engine.sampling.sampler import Shift
from gpt2_play.engine.tokenizing.base import Tokenizer

from .kv_cache import Ids

LONGEST_TAIL = 20  # tokens of a breaker after its first, as in llama.cpp


def _not_a_token(tokenizer: Tokenizer, bias: Bias) -> PlayError:
    pieces = []
    with contextlib.suppress(PlayError, UnicodeDecodeError):
        pieces = [tokenizer.pieces[token] for token in tokenizer.encode(bias.piece.decode(), opening=False)]
    split = ", ".join(repr(Bias(piece, 0).token) for piece in pieces[:8])
    reading = f", which reads it as {split}" if 1 < len(pieces) <= 8 else ""
    return PlayError(f"The bias on {bias.token!r} names no token of this model{reading}; change it, or use a ban")


@functools.lru_cache(maxsize=8)
def _bias_shift(tokenizer: Tokenizer, entries: tuple[str, ...]) -> Shift:
    """A vocabulary can spell two tokens alike, as SentencePiece does a letter and its byte. Both get the bias."""
    amounts = biases(entries)
    ids = [token for token, piece in enumerate(tokenizer.pieces) if piece in amounts]
    found = [tokenizer.pieces[token] for token in ids]
    if missing := amounts.keys() - found:
        raise _not_a_token(tokenizer, Bias(min(missing), 0))
    return Shift(np.array(ids, np.int32), np.array([max(amounts[piece], NEVER) for piece in found], np.float32))


class Breakers(NamedTuple):
    """Where DRY's matches end. A breaker can lie inside one token, or begin in one and go on in a tail of others."""

    is_whole: NDArray[np.bool_]  # by id
    is_head: NDArray[np.bool_]  # by id; a whole one has the empty tail
    tails: dict[int, set[Ids]]

    @classmethod
    def of(cls, tails: dict[int, set[Ids]], vocabulary: int) -> "Breakers":
        is_whole, is_head = np.zeros((2, vocabulary), np.bool_)
        is_head[list(tails)] = True
        is_whole[[head for head, its_tails in tails.items() if () in its_tails]] = True
        return cls(is_whole, is_head, tails)

    def tokens_since(self, text: Ids, ids: kernels.IdArray) -> int:
        """How many tokens follow the last breaker. `ids` is `text` as an array."""
        for place in np.flatnonzero(self.is_head[ids])[::-1]:
            after = int(place) + 1
            lengths = [len(tail) for tail in self.tails[text[place]] if text[after : after + len(tail)] == tail]
            if lengths:
                return len(text) - after - max(lengths)
        return len(text)


@functools.lru_cache(maxsize=8)
def _breakers(tokenizer: Tokenizer, spellings: tuple[str, ...]) -> Breakers:
    tails: dict[int, set[Ids]] = {}
    for spelling in spellings:
        whole = spelling.encode()
        splits = {}  # by the start of the breaker, the tokens of its rest
        for length in range(1, len(spelling)):
            with contextlib.suppress(PlayError):  # a rest that cannot be spelt cannot come
                rest = tokenizer.encode(spelling[length:], opening=False)
                splits[spelling[:length].encode()] = tuple(rest[:LONGEST_TAIL])
        starts = tuple(splits)
        for token, piece in enumerate(tokenizer.pieces):
            if whole in piece:
                tails.setdefault(token, set()).add(())
            elif piece.endswith(starts):
                tails.setdefault(token, set()).update(splits[start] for start in starts if piece.endswith(start))
    return Breakers.of(tails, len(tokenizer.pieces))


def dry_shift(text: Ids, settings: Settings, breakers: Breakers) -> Shift:
    """The penalty on each token that would make the end of `text` a longer copy of something earlier in it."""
    ids = np.array(text, np.int32)
    unbroken = breakers.tokens_since(text, ids)
    lengths = kernels.repeat_lengths(ids, unbroken, len(breakers.is_whole))
    repeating = np.flatnonzero(lengths >= settings.dry_allowed_length).astype(np.int32)
    repeating = repeating[~breakers.is_whole[repeating]]
    excess = lengths[repeating] - np.int32(settings.dry_allowed_length)
    return Shift(repeating, -kernels.scaled_powers(float(settings.dry), float(settings.dry_base), excess))


def shifts(tokenizer: Tokenizer, text: Ids, settings: Settings, context: int) -> dict[str, Shift]:
    """By the name that the probability view gives for each."""
    named = {}
    if settings.bias:
        named["bias"] = _bias_shift(tokenizer, settings.bias)
    if settings.dry:
        window = min(settings.dry_window or context, context)
        named["DRY"] = dry_shift(text[-window:], settings, _breakers(tokenizer, settings.dry_breaker))
    return named
