"""Logits for any list of tokens, at the cost of only what is new."""

import contextlib
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from gpt2_play.engine.arrays import Floats
from gpt2_play.engine.backends.base import MAX_TOKENS, Backend, Batch, Pending
from gpt2_play.engine.sampling.sampler import NotFinite, check_finite

from .kv_cache import Ids, KvCache

Result = TypeVar("Result")

LOGITS_KEPT = 48  # positions; enough that sliders and a nearby cursor only rerun the sampler


class Predictor:
    """Its texts must fit the model's context. The logits that it gives are finite."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.cache = KvCache(backend)
        self._recent: OrderedDict[Ids, Floats] = OrderedDict()
        self._next_pass: tuple[list[Ids], Pending] | None = None

    def forget(self) -> None:
        self._collect()
        self.cache.clear()
        self._recent.clear()

    def begin_next_pass(self, texts: Sequence[Ids]) -> None:
        """Begin the pass for texts that lack only their last token, and do not wait for it."""
        self._collect()
        unknown = self._unknown(texts)
        if unknown and all(held >= len(ids) - 1 for ids, held in zip(unknown, self.cache.keep(unknown), strict=True)):
            self._next_pass = unknown, self._begin(unknown, 1, wanted=1)
        self.cache.expect(texts)

    def prefill(self, texts: Sequence[Ids]) -> Iterator[float]:
        """Compute all but the last chunk of long texts, yielding each one's share done, so that the caller can stop."""
        for ids in texts:
            while len(ids) > MAX_TOKENS and len(ids) - (held := self.cache.held(ids)) > MAX_TOKENS:
                self._collect()
                self.cache.keep(texts)
                self._run([ids[: held + MAX_TOKENS]], MAX_TOKENS, wanted=0)
                with self.cache.pausing(texts):
                    yield (held + MAX_TOKENS) / len(ids)

    def logits(self, texts: Sequence[Ids]) -> list[Floats]:
        """The logits after each text. Those that lack only their last token are rows of one pass."""
        self._collect()
        self.cache.arrived(texts)
        if unknown := self._unknown(texts):
            self._compute(unknown)
        for ids in texts:
            self._recent.move_to_end(ids)
        results = [self._recent[ids] for ids in texts]
        while len(self._recent) > LOGITS_KEPT:
            self._recent.popitem(last=False)
        return results

    def logits_over(self, ids: Ids, first: int) -> Iterator[Floats]:
        """The logits that predict `ids[first:]`, in chunks, some of which may be empty."""
        while first < len(ids):
            self._collect()
            start = min(*self.cache.keep([ids]), first - 1)
            end = min(start + MAX_TOKENS, len(ids) - 1)
            wanted = max(end - (first - 1), 0)
            chunk = self._run([ids[:end]], end - start, wanted)
            with self.cache.pausing([ids]):
                yield chunk
            first += wanted

    def logits_of_short(self, texts: Sequence[Ids]) -> list[Floats]:
        """The logits after every token of texts that each fit a page, and together fit one pass."""
        self._collect()
        length = max(map(len, texts))
        padded = [ids + (0,) * (length - len(ids)) for ids in texts]  # no token attends to those after it
        pages = [[page] for page in self.cache.scratch(len(texts))]
        batch = Batch(padded, [0] * len(texts), pages, wanted=length)
        logits = self._guarded(lambda: self.backend.begin(batch)())
        check_finite(logits)
        return [logits[row * length :][: len(ids)] for row, ids in enumerate(texts)]

    def _unknown(self, texts: Sequence[Ids]) -> list[Ids]:
        return [ids for ids in dict.fromkeys(texts) if ids not in self._recent]

    def _compute(self, texts: list[Ids]) -> None:
        list(self.prefill(texts))
        self.cache.keep(texts)
        stepping = []
        for ids in texts:
            if (missing := len(ids) - self.cache.held(ids)) > 1:
                self._recent[ids] = self._run([ids], missing, wanted=1)[0]
            else:
                stepping.append(ids)
        if stepping:
            self._recent.update(zip(stepping, self._run(stepping, 1, wanted=1), strict=True))

    def _collect(self) -> None:
        """Wait for the pass that was begun early, if any. Only then may the cache change."""
        if self._next_pass:
            (texts, pending), self._next_pass = self._next_pass, None
            with contextlib.suppress(NotFinite):  # it may be another job's, which will meet it when it asks
                self._recent.update(zip(texts, self._guarded(pending), strict=True))

    def _run(self, texts: list[Ids], new: int, wanted: int) -> Floats:
        return self._guarded(self._begin(texts, new, wanted))

    def _begin(self, texts: list[Ids], new: int, wanted: int) -> Pending:
        """Start on the last `new` tokens of each text, whose other tokens the cache must hold."""

        def begin() -> Pending:
            pages, starts = [self.cache.claim(ids) for ids in texts], [len(ids) - new for ids in texts]
            return self.backend.begin(Batch([ids[-new:] for ids in texts], starts, pages, wanted))

        pending = self._guarded(begin)

        def wait() -> Floats:
            logits = pending()
            check_finite(logits)
            return logits

        return wait

    def _guarded(self, work: Callable[[], Result]) -> Result:
        try:
            return work()
        except BaseException:
            self.forget()  # pages were claimed and never filled, or hold what is not a number
            raise
