"""Banned phrases and biased tokens, as a person writes them."""

import math
import re
from collections.abc import Iterable
from typing import NamedTuple

from gpt2_play.engine.errors import PlayError

MOST_ENTRIES = 2000  # of bans, and as many biases
LONGEST_PHRASE = 200  # characters
MOST_BREAKERS, LONGEST_BREAKER = 32, 40  # llama.cpp drops the bytes of a breaker after as many
STRONGEST_BIAS = 100.0
BAN = "ban"
BANNED = -math.inf
BYTE_ESCAPE = re.compile(rb"\\x([0-9a-fA-F]{2})")


def _at_most(count: int, name: str, entries: Iterable[str]) -> tuple[str, ...]:
    distinct = tuple(dict.fromkeys(entries))
    if len(distinct) > count:
        raise PlayError(f"{name} takes at most {count:,} entries, not {len(distinct):,}")
    return distinct


def ban_phrases(typed: Iterable[str]) -> tuple[str, ...]:
    phrases = _at_most(MOST_ENTRIES, "ban", typed)
    for phrase in phrases:
        if not phrase.strip(" "):
            raise PlayError("ban must be more than spaces")
        if len(phrase) > LONGEST_PHRASE:
            raise PlayError(f"ban must be at most {LONGEST_PHRASE} characters long, not {len(phrase):,}")
    return phrases


def dry_breakers(typed: Iterable[str]) -> tuple[str, ...]:
    breakers = _at_most(MOST_BREAKERS, "dry_breaker", typed)
    if any(len(breaker.encode()) > LONGEST_BREAKER for breaker in breakers):
        raise PlayError(f"dry_breaker must be at most {LONGEST_BREAKER} bytes long")
    return breakers


class Bias(NamedTuple):
    """A token is named by its bytes and never by its id, which would be another token in another model."""

    piece: bytes
    amount: float  # added to its logit

    @classmethod
    def parse(cls, entry: str) -> "Bias":
        token, _, word = entry.rpartition("=")
        try:
            amount = BANNED if word.strip().lower() == BAN else float(word)
        except ValueError:
            amount = math.nan
        if not token or not (abs(amount) <= STRONGEST_BIAS or amount == BANNED):
            amounts = f"a number from {-STRONGEST_BIAS:g} to {STRONGEST_BIAS:g} or {BAN}"
            raise PlayError(f"bias must be a token, = and {amounts}, as in ' the=-2', not {entry!r}")
        return cls(BYTE_ESCAPE.sub(lambda found: bytes([int(found[1], 16)]), token.encode()), amount)

    @property
    def token(self) -> str:
        """With \\xNN for each byte that is no character, or that a command line could not hold."""
        unmistakable = BYTE_ESCAPE.sub(rb"\\x5cx\1", self.piece)
        controls = re.compile(rb"[\x00-\x08\x0b-\x1f\x7f]")
        printable = controls.sub(lambda found: b"\\x%02x" % found[0][0], unmistakable)
        return printable.decode(errors="backslashreplace")

    @property
    def entry(self) -> str:
        return f"{self.token}={BAN if self.amount == BANNED else repr(self.amount).removesuffix('.0')}"


def biases(entries: Iterable[str]) -> dict[bytes, float]:
    """By piece. The last entry for a token counts, and 0 takes its bias away."""
    amounts = dict(map(Bias.parse, entries))
    return {piece: amount for piece, amount in amounts.items() if amount}


def bias_entries(typed: Iterable[str]) -> tuple[str, ...]:
    return _at_most(MOST_ENTRIES, "bias", (Bias(*each).entry for each in biases(typed).items()))
