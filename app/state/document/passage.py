"""A list of tokens with a cursor: what a text view shows."""

import heapq
from collections.abc import Iterator
from operator import attrgetter

from gpt2_play.engine.protocol.models import ModelRef
from gpt2_play.engine.protocol.prompts import Role
from gpt2_play.engine.protocol.tokens import Token

SURPRISES = 50  # that are visited in turn


def continues_character(piece: bytes) -> bool:
    return b"\x80" <= piece[:1] < b"\xc0"


class Passage:
    def __init__(self) -> None:
        self.tokens: list[Token] = []
        self.cursor: int | None = None  # None: after the last token, following it as it grows
        self.first_shown = 0
        self.marked: int | None = None
        self.changed_from = 0  # the first token that the view has not laid out as it is now
        self.rescorings = 0  # how often tokens got new odds and stayed where they were

    def is_typed(self, index: int) -> bool:
        return False

    def is_edited(self, index: int) -> bool:
        """Whether an edited model wrote it."""
        return False

    def heading(self, index: int) -> Role | None:
        return None

    def speaker(self, index: int) -> ModelRef | None:
        """The model that began the turn with this heading."""
        return None

    def is_inside_character(self, index: int) -> bool:
        """Whether a token goes on with a character that an earlier one began."""
        return index < len(self.tokens) and continues_character(self.tokens[index].piece)

    def sizes(self, start: int = 0, stop: int | None = None) -> Iterator[int]:
        """Of tokens, in bytes."""
        return map(len, map(attrgetter("piece"), self.tokens[start:stop]))

    def is_fork(self, index: int) -> bool:
        return False

    @property
    def unseen(self) -> int:
        """How many of the first tokens have left the model's window."""
        return 0

    def move_cursor(self, index: int | None) -> None:
        index = len(self.tokens) if index is None else max(index, self.first_shown)
        self.cursor = index if index < len(self.tokens) else None

    @property
    def position(self) -> int:
        return len(self.tokens) if self.cursor is None else self.cursor

    def to_next_surprise(self) -> bool:
        """Move to the most surprising token or, from one of the most surprising, to the next."""
        shown = enumerate(self.tokens[self.first_shown :], self.first_shown)
        scored = ((token.logprob, index) for index, token in shown if token.logprob is not None)
        order = [index for _, index in heapq.nsmallest(SURPRISES, scored)]
        if not order:
            return False
        place = order.index(self.cursor) + 1 if self.cursor in order else 0
        self.cursor = order[place % len(order)]
        return True

    def mean_surprisal(self) -> float | None:
        """In nats, over the tokens shown."""
        known = [token.logprob for token in self.tokens[self.first_shown :] if token.logprob is not None]
        return -sum(known) / len(known) if known else None

    def cost(self) -> float:
        """The nats that the scored tokens would take to encode."""
        return -sum([token.logprob or 0 for token in self.tokens])
