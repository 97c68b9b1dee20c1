"""The rough models that guess: the model itself with fewer bits, or a smaller one with the same tokens."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace

from gpt2_play.engine.arrays import Floats
from gpt2_play.engine.backends.base import MAX_TOKENS, Batch
from gpt2_play.engine.backends.cpu.rough import RoughBackend

from .draft_ledger import Ledger
from .guesses import Opening
from .kv_cache import Ids, KvCache, Reading

WORTH_BUILDING = 24  # tokens, made or still wanted; building takes as long as some five, and saves a quarter of each
FEW_TOKENS = 16  # that a sibling reads as a part of its first step
READ_PER_TOKEN = 16  # the most that it pays a sibling to read, for each token that is still wanted


@dataclass
class Sketch:
    """A drafter's steps through one round."""

    backend: RoughBackend
    ends: Batch  # the last tokens of the texts, which it has yet to read
    room: int  # for guesses after them
    read: Ids | None = None  # the guesses that it has read after them

    def logits_after(self, guesses: Ids) -> list[Floats]:
        done = 0 if self.read is None else self.ends.length + len(self.read)
        tokens = [(*end, *guesses)[done:] for end in self.ends.tokens]
        starts = [start + done for start in self.ends.starts]
        self.read = guesses
        return list(self.backend.begin(replace(self.ends, tokens=tokens, starts=starts))())


class Drafter(ABC):
    def __init__(self) -> None:
        self.ledger = Ledger()

    @abstractmethod
    def sketch(self, opening: Opening, wanted: int) -> Sketch | None:
        """There is none while it is not ready, or would not repay its preparation in `wanted` more tokens."""

    @abstractmethod
    def forget(self) -> None:
        """Drop all that is cached of any text."""


class SelfDrafter(Drafter):
    """It reads the model's own keys and values, so it needs no prefill, and errs only in the last few tokens.

    Those that it writes, the model's pass then overwrites.
    """

    def __init__(self, build: Callable[[], RoughBackend | None]) -> None:
        super().__init__()
        self._build: Callable[[], RoughBackend | None] | None = build
        self._backend: RoughBackend | None = None
        self._asked = 0

    def sketch(self, opening: Opening, wanted: int) -> Sketch | None:
        self._asked += 1
        if self._build and self._asked + wanted >= WORTH_BUILDING:
            self._backend, self._build = self._build(), None
        return Sketch(self._backend, opening.step, opening.room) if self._backend else None

    def forget(self) -> None:
        """It has no cache of its own."""


class SiblingDrafter(Drafter):
    """It has a cache of its own, and knows nothing of edits."""

    def __init__(self, backend: RoughBackend) -> None:
        super().__init__()
        self._backend = backend
        self._cache = KvCache(backend)
        self._last: tuple[list[Reading], Sketch] | None = None

    def sketch(self, opening: Opening, wanted: int) -> Sketch | None:
        self._note_last_guesses()
        texts = [Reading(text.ids) for text in opening.texts]
        lengths = [len(text.ids) for text in texts]
        room = min(opening.room, self._backend.config.context - max(lengths))
        if room <= 1:
            return None
        self._cache.keep(texts)
        missing = [len(text.ids) - self._cache.written(text) for text in texts]
        new = max(*missing, 1)
        if new > min(FEW_TOKENS, *lengths):
            if new <= READ_PER_TOKEN * wanted:
                self._read_on(texts[missing.index(new)], new)
            return None
        if any(map(self._cache.beyond, texts)):
            return None
        self._last = texts, Sketch(self._backend, self._cache.batch(texts, new, wanted=1), room)
        return self._last[1]

    def _note_last_guesses(self) -> None:
        """So that those that were right are not read again."""
        if self._last:
            (texts, sketch), self._last = self._last, None
            for text in texts:
                self._cache.note_guesses(text, sketch.read or ())

    def _read_on(self, text: Reading, missing: int) -> None:
        """A chunk for each token of the model's, so that the stream goes on, and can be stopped."""
        new = min(missing, MAX_TOKENS)
        self._backend.begin(self._cache.batch([Reading(text.ids[: len(text.ids) - missing + new])], new, wanted=0))()

    def forget(self) -> None:
        self._cache.clear()
        self._last = None
