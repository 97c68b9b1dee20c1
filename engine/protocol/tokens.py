"""A token in a text, and the others that could have stood in its place."""

from typing import NamedTuple

RECORDED_ALTERNATIVES = 10
INSPECTED_ALTERNATIVES = 40
MOST_ALTERNATIVES = 1000


class Alternative(NamedTuple):
    """A token that could stand at some position. Log-probabilities are the model's own, in nats."""

    id: int | None  # a server may not tell
    piece: bytes
    logprob: float
    special: bool = False
    sampled: float | None = None  # its odds after guidance, penalties, temperature and filters
    cut: str | None = None  # what removed it
    guidance: float | None = None  # how far CFG moved its log-probability
    edited: float | None = None  # how far the edits moved it; `logprob` is the edited model's
    shifts: tuple[tuple[str, float], ...] = ()  # what a bias or DRY added to its logit, by name
    full_piece: bytes | None = None  # with the space that SentencePiece drops at the start of a text


class Token(NamedTuple):
    """A token in a text. A number is None where it is not known: nothing came before it, or a server does not say."""

    id: int | None
    piece: bytes
    logprob: float | None = None
    sampled: float | None = None
    rank: int | None = None
    entropy: float | None = None  # of the model's odds at this position, in nats
    top: tuple[Alternative, ...] = ()
    special: bool = False
    clipped: bool = False  # a stop string began inside it, and `piece` is what came before
    ends: bool = False  # it ended the text, and is no part of it
