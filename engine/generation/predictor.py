"""Logits for any list of tokens, at the cost of only what is new."""

import contextlib
import time
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import repeat
from typing import TypeVar

from gpt2_play.engine.arrays import Floats
from gpt2_play.engine.backends.base import MAX_TOKENS, PAGE, Backend, Batch, Pending
from gpt2_play.engine.sampling.sampler import NotFinite, check_finite
from gpt2_play.engine.transformer.taps import UNEDITED, Edit, Site

from .guesses import Guesser, Opening
from .kv_cache import Ids, KvCache, Reading

Result = TypeVar("Result")

LOGITS_KEPT = 48  # positions; enough that sliders and a nearby cursor only rerun the sampler
GUESSED_KEPT = 48  # rows; those of a few jobs that take turns


def _readings(texts: Sequence[Ids], edits: Sequence[Edit]) -> list[Reading]:
    return list(map(Reading, texts, edits or repeat(UNEDITED)))


class Predictor:
    """Its texts must fit the model's context. The logits that it gives are finite.

    Where it takes `edits`, there is one for each text, or none at all.
    """

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.cache = KvCache(backend)
        self._recent: OrderedDict[Reading, Floats] = OrderedDict()
        self._guessed: OrderedDict[Reading, Floats] = OrderedDict()  # apart, so that a wrong guess leaves no trace
        self._next_pass: tuple[list[Reading], Callable[[], Iterable[Floats]]] | None = None

    def forget(self) -> None:
        self._collect()
        self.cache.clear()
        self._recent.clear()
        self._guessed.clear()

    def idle_backend(self) -> Backend:
        """The backend, with no pass under way, for work that needs no cached text."""
        self._collect()
        return self.backend

    def begin_next_pass(self, texts: Sequence[Ids], edits: Sequence[Edit] = (), guesser: Guesser | None = None) -> None:
        """Begin the pass for texts that lack only their last token, and do not wait for it.

        With a guesser, the same token must be about to follow all of the texts.
        """
        self._collect()
        readings = _readings(texts, edits)
        if unknown := self._unknown(readings):
            pairs = zip(unknown, self.cache.keep(unknown), strict=True)
            if all(held >= len(text.ids) - 1 for text, held in pairs):
                self._next_pass = unknown, self._begin_step(unknown, guesser if unknown == readings else None)
        self.cache.expect(readings)

    def prefill(self, texts: Sequence[Ids], edits: Sequence[Edit] = ()) -> Iterator[float]:
        """Compute all but the last chunk of long texts, yielding each one's share done, so that the caller can stop."""
        return self._prefill(_readings(texts, edits))

    def logits(self, texts: Sequence[Ids], edits: Sequence[Edit] = ()) -> list[Floats]:
        """The logits after each text. Those that lack only their last token are rows of one pass."""
        self._collect()
        readings = _readings(texts, edits)
        self.cache.arrived(readings)
        if unknown := self._unknown(readings):
            self._compute(unknown)
        for text in readings:
            self._recent.move_to_end(text)
        results = [self._recent[text] for text in readings]
        while len(self._recent) > LOGITS_KEPT:
            self._recent.popitem(last=False)
        return results

    def logits_over(self, ids: Ids, first: int, edit: Edit = UNEDITED) -> Iterator[Floats]:
        """The logits that predict `ids[first:]`, in chunks, some of which may be empty."""
        text = Reading(ids, edit)
        while first < len(ids):
            self._collect()
            start = min(*self.cache.keep([text]), first - 1)
            end = min(start + MAX_TOKENS, len(ids) - 1)
            wanted = max(end - (first - 1), 0)
            chunk = self._run([Reading(ids[:end], edit)], end - start, wanted)
            with self.cache.pausing([text]):
                yield chunk
            first += wanted

    def logits_of_short(self, texts: Sequence[Ids], edit: Edit = UNEDITED) -> list[Floats]:
        """The logits after every token of texts that each fit a page, and together fit one pass."""
        self._collect()
        count, length = len(texts), max(map(len, texts))
        padded = [ids + (0,) * (length - len(ids)) for ids in texts]  # no token attends to those after it
        with self.cache.lending(count) as pages:
            batch = Batch(padded, [0] * count, [[page] for page in pages], length, [edit] * count)
            logits = self._guarded(lambda: self.backend.begin(batch)())
        check_finite(logits)
        return [logits[row * length :][: len(ids)] for row, ids in enumerate(texts)]

    def capture(self, text: Reading, count: int, sites: Collection[Site]) -> dict[Site, Floats]:
        """What is at these sites for a text's last tokens: [count, ...]. Call `prefill` first, if it may be long."""
        self._collect()
        list(self._prefill([text]))
        (held,) = self.cache.keep([text])
        before = Reading(text.ids[:-count], text.edit)
        if held < len(before.ids):
            self._run([before], len(before.ids) - held, wanted=0)

        def run() -> dict[Site, Floats]:
            batch = self.cache.batch([text], count, wanted=count)
            taps = batch.taps(self.backend.config, sites)
            check_finite(self.backend.run_blocks(batch, range(self.backend.config.layers), None, taps))
            return {site: rows[0] for site, rows in taps.captured.items()}

        return self._guarded(run)

    def _unknown(self, texts: Sequence[Reading]) -> list[Reading]:
        return [text for text in dict.fromkeys(texts) if text not in self._recent]

    def _prefill(self, texts: Sequence[Reading]) -> Iterator[float]:
        for text in texts:
            length = len(text.ids)
            while length > MAX_TOKENS and length - (held := self.cache.held(text)) > MAX_TOKENS:
                self._collect()
                self.cache.keep(texts)
                self._run([Reading(text.ids[: held + MAX_TOKENS], text.edit)], MAX_TOKENS, wanted=0)
                with self.cache.pausing(texts):
                    yield (held + MAX_TOKENS) / length

    def _compute(self, texts: list[Reading]) -> None:
        list(self._prefill(texts))
        self.cache.keep(texts)
        stepping = []
        for text in texts:
            if (missing := len(text.ids) - self.cache.held(text)) > 1:
                self._recent[text] = self._run([text], missing, wanted=1)[0]
            else:
                stepping.append(text)
        if stepping:
            self._recent.update(zip(stepping, self._run(stepping, 1, wanted=1), strict=True))

    def _collect(self) -> None:
        """Wait for the pass that was begun early, if any. Only then may the cache change."""
        if self._next_pass:
            (texts, pending), self._next_pass = self._next_pass, None
            with contextlib.suppress(NotFinite):  # it may be another job's, which will meet it when it asks
                self._recent.update(zip(texts, self._guarded(pending), strict=True))

    def _run(self, texts: list[Reading], new: int, wanted: int) -> Floats:
        return self._guarded(self._begin(texts, new, wanted))

    def _begin(self, texts: list[Reading], new: int, wanted: int) -> Pending:
        pending = self._guarded(lambda: self.backend.begin(self.cache.batch(texts, new, wanted)))

        def wait() -> Floats:
            logits = pending()
            check_finite(logits)
            return logits

        return wait

    def _begin_step(self, texts: list[Reading], guesser: Guesser | None) -> Callable[[], Iterable[Floats]]:
        logits = [self._guessed.pop(text) for text in texts if text in self._guessed]
        is_known = len(logits) == len(texts)
        if is_known and all(self.cache.written(text) == len(text.ids) for text in texts):
            self.cache.batch(texts, 1, wanted=1)
            if guesser:
                guesser.taken()
            return lambda: logits
        if guesser:
            return self._guarded(lambda: self._begin_guessing(texts, guesser, logits if is_known else None))
        return self._begin(texts, 1, wanted=1)

    def _begin_guessing(
        self, texts: list[Reading], guesser: Guesser, known: list[Floats] | None
    ) -> Callable[[], Iterable[Floats]]:
        step, context = self.cache.batch(texts, 1, wanted=1), self.backend.config.context
        room = min(min(-len(text.ids) % PAGE, context - len(text.ids)) for text in texts)
        guesses = guesser.guess(Opening(texts, step, room, [self.cache.beyond(text) for text in texts], known))
        for text in texts:
            self.cache.note_guesses(text, guesses.tokens)
        began = time.perf_counter()
        pending = self.backend.begin(guesses.added_to(step))
        to_begin = time.perf_counter() - began

        def wait() -> list[Floats]:
            began = time.perf_counter()
            logits = pending()
            check_finite(logits)
            guesser.checked(to_begin + time.perf_counter() - began)
            self._guessed.update(zip(guesses.outcomes(texts), logits, strict=True))
            own = [self._guessed.pop(text) for text in texts]
            while len(self._guessed) > GUESSED_KEPT:
                self._guessed.popitem(last=False)
            return own

        return wait

    def _guarded(self, work: Callable[[], Result]) -> Result:
        try:
            return work()
        except BaseException:
            self.forget()  # pages were claimed and never filled, or hold what is not a number
            raise
