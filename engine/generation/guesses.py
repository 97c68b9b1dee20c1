"""What a predictor and whoever guesses for it say to each other."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

from gpt2_play.engine.arrays import Floats
from gpt2_play.engine.backends.base import Batch, RunnerUp

from .kv_cache import Ids, Reading


class Guesses(NamedTuple):
    """The tokens that are thought to come next, and second choices for some of them."""

    tokens: Ids = ()
    runners_up: tuple[RunnerUp, ...] = ()  # whose offsets count from the token before the guesses

    def added_to(self, step: Batch) -> Batch:
        tokens = [(*own, *self.tokens) for own in step.tokens]
        return replace(step, tokens=tokens, wanted=len(tokens[0]), runners_up=self.runners_up)

    def outcomes(self, texts: Sequence[Reading]) -> list[Reading]:
        """The text that each row of that batch gives the logits after."""
        in_line = [self.tokens[:count] for count in range(len(self.tokens) + 1)]
        aside = [(*self.tokens[: offset - 1], token) for offset, token in self.runners_up]
        pairs = [(text, more) for text in texts for more in in_line]
        pairs += [(text, more) for more in aside for text in texts]
        return [Reading(text.ids + more, text.edit) for text, more in pairs]


class Opening(NamedTuple):
    """A step that is about to be taken, and has rows to spare."""

    texts: Sequence[Reading]  # a text, and its CFG twin if it has one
    step: Batch  # their last tokens, whose pages are claimed
    room: int  # the slots after them in those pages
    cached: Sequence[Ids]  # for each text, what an earlier run left in those slots, and must stay there
    logits: Sequence[Floats] | None  # after the texts, where they were a runner-up's


class Guesser(Protocol):
    def guess(self, opening: Opening) -> Guesses: ...

    def checked(self, seconds: float) -> None:
        """Learn how long the pass with the last guesses held up its caller."""

    def taken(self) -> None:
        """Learn that the next of them was right, and has spared a pass."""
