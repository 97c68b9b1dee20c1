"""A loaded model: its tokenizer and predictor, and the odds of what follows a text."""

import functools
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass

from .backends.base import Floats
from .kv_cache import Ids
from .predictor import Predictor
from .prompts import Encoded, encode_prompt, window
from .protocol import Alternative, Event, ModelInfo, Progress, Text, Token
from .sampling.sampler import Distribution, Odds, best_ids
from .settings import Settings
from .tokenizing.base import Tokenizer


@functools.lru_cache(maxsize=8)
def _negative_ids(tokenizer: Tokenizer, negative: str, bos: bool) -> Ids:
    return encode_prompt(tokenizer, (Text(negative),), bos).ids


@dataclass
class LanguageModel:
    info: ModelInfo
    tokenizer: Tokenizer
    predictor: Predictor
    context: int

    def negative_text(self, text: Encoded, settings: Settings) -> Ids | None:
        """CFG's second row: the negative prompt, then everything that followed the real one."""
        if settings.cfg == 1:
            return None
        return _negative_ids(self.tokenizer, settings.negative, settings.bos) + text.ids[text.continuation :]

    def window(self, ids: Ids) -> Ids:
        return window(ids, self.context, self.tokenizer)

    def predict(self, texts: Sequence[tuple[Encoded, Settings]]) -> Generator[list[Event], None, list["Prediction"]]:
        """What follows each text. All of them, and their CFG twins, are rows of one pass. Long prefills yield."""
        windows = self._windows(texts)
        for done in self.predictor.prefill(windows):
            yield [Progress("Reading the prompt", done)]
        logits = iter(self.predictor.logits(windows))
        return [
            Prediction(self.tokenizer, text.ids, settings, next(logits), None if settings.cfg == 1 else next(logits))
            for text, settings in texts
        ]

    def anticipate(self, texts: Sequence[tuple[Encoded, Settings]]) -> None:
        """Say what `predict` will be asked next, so that the backend can begin."""
        self.predictor.anticipate(self._windows(texts))

    def _windows(self, texts: Sequence[tuple[Encoded, Settings]]) -> list[Ids]:
        pairs = ((text.ids, self.negative_text(text, settings)) for text, settings in texts)
        return [self.window(ids) for pair in pairs for ids in pair if ids]

    def scored(self, logits: Floats, token: int, previous: int | None) -> Token:
        """A token that was given, not drawn."""
        odds, piece = Odds(logits), self.tokenizer.piece(token, previous)
        is_special = token in self.tokenizer.special_ids
        return Token(token, piece, odds.logprob(token), None, odds.rank(token), odds.entropy, special=is_special)

    def bare(self, ids: Sequence[int], previous: int | None) -> Iterator[Token]:
        for token, piece in zip(ids, self.tokenizer.spell(ids, previous), strict=True):
            yield Token(token, piece, special=token in self.tokenizer.special_ids)


class Prediction:
    """The model's odds and the sampled odds at one position."""

    def __init__(
        self, tokenizer: Tokenizer, ids: Ids, settings: Settings, logits: Floats, negative: Floats | None
    ) -> None:
        self._tokenizer, self._previous, self._logits = tokenizer, ids[-1], logits
        self.distribution = Distribution(logits, negative, settings, ids, tokenizer.stops)

    @functools.cached_property
    def odds(self) -> Odds:
        """Lazy, because a draw does not need them."""
        return Odds(self._logits)

    def alternatives(self, tokens: list[int]) -> tuple[Alternative, ...]:
        listed = []
        guided = None if self.distribution.guided is self.odds.logits else Odds(self.distribution.guided)
        for token in tokens:
            sampled, cut = self.distribution.odds(token), self.distribution.cut(token)
            logprob, piece = self.odds.logprob(token), self._tokenizer.piece(token, self._previous)
            guidance = guided.logprob(token) - logprob if guided else None
            listed.append(
                Alternative(token, piece, logprob, token in self._tokenizer.special_ids, sampled, cut, guidance)
            )
        return tuple(listed)

    def token(self, chosen: int, alternatives: int) -> Token:
        ids = best_ids(self.odds.logits, alternatives)
        listed = ids if chosen in ids else [*ids, chosen]
        piece, logprob, specials = self._tokenizer.piece, self.odds.logprob, self._tokenizer.special_ids
        top = tuple(Alternative(each, piece(each, self._previous), logprob(each), each in specials) for each in listed)
        own, sampled = top[listed.index(chosen)], self.distribution.odds(chosen)
        rank = ids.index(chosen) + 1 if chosen in ids else self.odds.rank(chosen)
        return Token(
            chosen,
            own.piece,
            own.logprob,
            sampled,
            rank,
            self.odds.entropy,
            top,
            own.special,
            ends=chosen in self._tokenizer.stops,
        )
