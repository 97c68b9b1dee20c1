"""Scoring many short texts, each by itself. Those that fit a page of the KV cache share passes."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from gpt2_play.engine.arrays import Floats
from gpt2_play.engine.backends.base import MAX_TOKENS, PAGE
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.generation.kv_cache import Ids
from gpt2_play.engine.generation.language_model import LanguageModel
from gpt2_play.engine.protocol.events import ItemScored
from gpt2_play.engine.protocol.requests import Item, ScoreItems
from gpt2_play.engine.protocol.steps import Steps
from gpt2_play.engine.sampling.sampler import Softmax
from gpt2_play.engine.tokenizing.base import Tokenizer
from gpt2_play.engine.transformer.folding import IMPOSSIBLE

from .scoring import LONGEST_DEFAULT_WINDOW

MOST_IN_A_PASS = 32  # texts, as each takes a whole page


@dataclass
class _Text:
    place: int  # among the query's items
    ids: Ids
    own: int  # where the item's own tokens begin
    end: int  # one past the last position to predict, which is `len(ids)` itself if word ends are asked for

    @property
    def first(self) -> int:
        """The first position to predict."""
        return max(self.own, 1)

    @property
    def read(self) -> Ids:
        return self.ids[: self.end - 1]


def _passes(texts: list[_Text]) -> Iterator[list[_Text]]:
    """In order of length, so that little is padding."""
    together: list[_Text] = []
    for text in sorted(texts, key=lambda text: text.end):
        if len(together) == MOST_IN_A_PASS or (len(together) + 1) * len(text.read) > MAX_TOKENS:
            yield together
            together = []
        together.append(text)
    if together:
        yield together


@functools.lru_cache(maxsize=1)
def _word_starts(tokenizer: Tokenizer, width: int) -> Floats:
    """Added to logits, it leaves the tokens that begin with white space or end the text. [width]"""
    mask = np.full(width, IMPOSSIBLE, np.float32)
    for token, piece in enumerate(tokenizer.pieces[:width]):
        if piece[:1].isspace() or token in tokenizer.stops:
            mask[token] = 0
    return mask


class _Tally:
    """The scores of one item, as the logits for its positions come in."""

    def __init__(self, model: LanguageModel, text: _Text, word_ends: bool) -> None:
        self._model, self._text, self._word_ends = model, text, word_ends
        self._position = text.first
        self._tokens = list(model.bare(text.ids[text.own : text.first], None))  # a first token has no odds
        self._boundaries: list[float | None] = [None] * len(self._tokens)

    def add(self, chunk: Iterable[Floats]) -> None:
        ids = self._text.ids
        for logits in chunk:
            is_boundary = self._position == len(ids)
            if not is_boundary:
                token = self._model.scored(logits, ids[self._position], ids[self._position - 1])
                self._tokens.append(token)
                is_boundary = token.piece[:1].isspace()
            self._boundaries.append(self._boundary(logits) if is_boundary else None)
            self._position += 1

    def _boundary(self, logits: Floats) -> float | None:
        if not self._word_ends:
            return None
        among_word_starts = Softmax(logits + _word_starts(self._model.tokenizer, len(logits)))
        return min(among_word_starts.normaliser - Softmax(logits).normaliser, 0.0)

    def event(self) -> ItemScored:
        boundaries = tuple(self._boundaries) if self._word_ends else ()
        return ItemScored(self._text.place, tuple(self._tokens), boundaries)


def _encode(tokenizer: Tokenizer, place: int, item: Item, query: ScoreItems) -> _Text:
    before = [tokenizer.start] if query.bos else []
    before += tokenizer.encode(item.context)
    ids = (*before, *tokenizer.encode(item.text, opening=not item.context))
    if len(ids) <= max(len(before), 1):
        raise PlayError("it has no token with another before it")
    return _Text(place, ids, len(before), len(ids) + 1 if query.word_ends else len(ids))


def _through_windows(model: LanguageModel, text: _Text, query: ScoreItems) -> Iterator[Floats]:
    """Past the context, as for a file: windows begin half a window apart, and each keeps the start token."""
    start = text.ids[:1] if query.bos else ()
    window = model.context + 1 if len(text.ids) <= model.context else min(model.context, LONGEST_DEFAULT_WINDOW)
    stride = max(window // 2, 1)
    cut, position = 0, text.first
    while position < text.end:
        end = min(cut + window, text.end)
        if position < end:
            seen = (*start, *text.ids[cut + len(start) : end - 1], 0)  # the last id is not read
            yield from model.predictor.logits_over(seen, position - cut, model.edit(query.edits))
            position = end
        cut += stride


def score_items(model: LanguageModel, query: ScoreItems) -> Steps[ItemScored]:
    texts = []
    for place, item in enumerate(query.items):
        try:
            texts.append(_encode(model.tokenizer, place, item, query))
        except PlayError as error:
            yield [ItemScored(place, problem=str(error))]

    def is_short(text: _Text) -> bool:
        return len(text.read) <= PAGE and len(text.ids) <= model.context

    for together in _passes(list(filter(is_short, texts))):
        events = []
        logits_of_each = model.predictor.logits_of_short([text.read for text in together], model.edit(query.edits))
        for text, logits in zip(together, logits_of_each, strict=True):
            tally = _Tally(model, text, query.word_ends)
            tally.add(logits[text.first - 1 :])
            events.append(tally.event())
        yield events
    for text in texts:
        if not is_short(text):
            tally = _Tally(model, text, query.word_ends)
            for chunk in _through_windows(model, text, query):
                tally.add(chunk)
                yield []
            yield [tally.event()]
