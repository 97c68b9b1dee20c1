"""A loaded model: its tokenizer and predictor, and the odds of what follows a text."""

import functools
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass

from gpt2_play.engine.arrays import Floats
from gpt2_play.engine.protocol.edits import Edits
from gpt2_play.engine.protocol.events import Progress
from gpt2_play.engine.protocol.models import ModelInfo
from gpt2_play.engine.protocol.prompts import Text
from gpt2_play.engine.protocol.settings import Settings
from gpt2_play.engine.protocol.tokens import Alternative, Token
from gpt2_play.engine.sampling.sampler import Distribution, Race, Shift, Softmax, best_ids
from gpt2_play.engine.tokenizing.base import Tokenizer
from gpt2_play.engine.transformer.taps import UNEDITED, Edit

from .drafters import Drafter
from .editing import EditMaker
from .guesses import Guesser
from .kv_cache import Ids
from .notes import NO_NOTE_IDS, NoteIds
from .predictor import Predictor
from .prompts import Encoded, encode_prompt, window
from .shifts import shifts


@functools.lru_cache(maxsize=8)
def _negative_ids(tokenizer: Tokenizer, negative: str, bos: bool) -> Ids:
    return encode_prompt(tokenizer, (Text(negative),), bos).ids


@dataclass
class LanguageModel:
    info: ModelInfo
    tokenizer: Tokenizer
    predictor: Predictor
    context: int
    drafter: Drafter | None = None

    def forget(self) -> None:
        self.predictor.forget()
        if self.drafter:
            self.drafter.forget()

    def negative_text(self, text: Encoded, settings: Settings) -> Ids | None:
        """CFG's second row: the negative prompt, then everything that followed the real one."""
        if settings.cfg == 1:
            return None
        return _negative_ids(self.tokenizer, settings.negative, settings.bos) + text.ids[text.continuation :]

    def window(self, ids: Ids, notes: NoteIds = NO_NOTE_IDS) -> Ids:
        return window(ids, self.context, self.tokenizer, notes)

    @functools.cached_property
    def _editor(self) -> EditMaker:
        return EditMaker(self.tokenizer, self.predictor)

    def edit(self, edits: Edits) -> Edit:
        return self._editor.make(edits) if edits else UNEDITED

    def predict(self, texts: Sequence[tuple[Encoded, Settings]]) -> Generator[list[Progress], None, list["Prediction"]]:
        """What follows each text. All of them, and their CFG twins, are rows of one pass. Long prefills yield."""
        windows, edits = self._rows(texts)
        for done in self.predictor.prefill(windows, edits):
            yield [Progress("Reading the prompt", done)]
        logits = iter(self.predictor.logits(windows, edits))
        return [
            self.prediction(text.ids, settings, next(logits), None if settings.cfg == 1 else next(logits))
            for text, settings in texts
        ]

    def prediction(self, ids: Ids, settings: Settings, logits: Floats, negative: Floats | None = None) -> "Prediction":
        named_shifts = shifts(self.tokenizer, ids, settings, self.context)
        return Prediction(self.tokenizer, ids, settings, logits, negative, named_shifts)

    def begin_next_pass(self, texts: Sequence[tuple[Encoded, Settings]], guesser: Guesser | None = None) -> None:
        """Say what `predict` will be asked next, so that the backend can begin."""
        self.predictor.begin_next_pass(*self._rows(texts), guesser)

    def _rows(self, texts: Sequence[tuple[Encoded, Settings]]) -> tuple[list[Ids], list[Edit]]:
        windows, edits = [], []
        for text, settings in texts:
            own = [self.window(text.ids, text.notes)]
            if negative := self.negative_text(text, settings):
                own.append(self.window(negative))  # without the notes, so guidance strengthens them
            windows += own
            edits += [self.edit(settings.edits)] * len(own)
        return windows, edits

    def scored(self, logits: Floats, token: int, previous: int | None) -> Token:
        """A token that was given, not drawn."""
        softmax, piece = Softmax(logits), self.tokenizer.piece(token, previous)
        is_special = token in self.tokenizer.special_ids
        return Token(
            token, piece, softmax.logprob(token), None, softmax.rank(token), softmax.entropy, special=is_special
        )

    def bare(self, ids: Sequence[int], previous: int | None) -> Iterator[Token]:
        for token, piece in zip(ids, self.tokenizer.spell(ids, previous), strict=True):
            yield Token(token, piece, special=token in self.tokenizer.special_ids)


class Prediction:
    """The model's odds and the sampled odds at one position."""

    def __init__(
        self,
        tokenizer: Tokenizer,
        ids: Ids,
        settings: Settings,
        logits: Floats,
        negative: Floats | None,
        shifts: Mapping[str, Shift] | None = None,
    ) -> None:
        self._tokenizer, self._previous, self._logits = tokenizer, ids[-1], logits
        self._seed, self._position = settings.seed, len(ids)
        self._shifts = shifts or {}
        self.distribution = Distribution(logits, negative, settings, ids, tokenizer.stops, self._shifts.values())
        self.has_sampled_odds = True  # not if bans may cut tokens whose fate is unknown

    def race(self) -> Race | None:
        """There is none if all tokens are banned, or if the seed is not decided."""
        if self._seed is None or self.distribution.is_empty:
            return None
        return self.distribution.race(self._seed, self._position)

    def draw(self) -> int | None:
        return race.winner if (race := self.race()) else None

    def _sampled(self, token: int) -> float | None:
        return self.distribution.prob(token) if self.has_sampled_odds else None

    @functools.cached_property
    def softmax(self) -> Softmax:
        """Lazy, because a draw does not need them."""
        return Softmax(self._logits)

    def alternatives(self, tokens: list[int]) -> tuple[Alternative, ...]:
        listed = []
        guided = None if self.distribution.guided is self.softmax.logits else Softmax(self.distribution.guided)
        for token in tokens:
            sampled, cut = self._sampled(token), self.distribution.cut(token)
            logprob, piece = self.softmax.logprob(token), self._tokenizer.piece(token, self._previous)
            guidance = guided.logprob(token) - logprob if guided else None
            shifted = tuple((name, amount) for name, shift in self._shifts.items() if (amount := shift.amount(token)))
            plain = Alternative(token, piece, logprob, token in self._tokenizer.special_ids, sampled, cut, guidance)
            listed.append(plain._replace(shifts=shifted, full_piece=self._tokenizer.pieces[token]))
        return tuple(listed)

    def token(self, chosen: int, alternatives: int) -> Token:
        ids = best_ids(self.softmax.logits, alternatives)
        listed = ids if chosen in ids else [*ids, chosen]
        piece, logprob, specials = self._tokenizer.piece, self.softmax.logprob, self._tokenizer.special_ids
        top = tuple(Alternative(each, piece(each, self._previous), logprob(each), each in specials) for each in listed)
        own, sampled = top[listed.index(chosen)], self._sampled(chosen)
        rank = ids.index(chosen) + 1 if chosen in ids else self.softmax.rank(chosen)
        return Token(
            chosen,
            own.piece,
            own.logprob,
            sampled,
            rank,
            self.softmax.entropy,
            top,
            own.special,
            ends=chosen in self._tokenizer.stops,
        )
