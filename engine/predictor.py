"""Logits for any list of tokens, at the cost of only what is new."""

from collections import OrderedDict
from collections.abc import Iterator, Sequence

from .backends.base import MAX_TOKENS, Backend, Batch, Floats
from .kv_cache import Ids, KvCache

LOGITS_KEPT = 48  # positions; enough that sliders and a nearby cursor only rerun the sampler


class Predictor:
    """Its texts must fit the model's context."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.cache = KvCache(backend)
        self._recent: OrderedDict[Ids, Floats] = OrderedDict()

    def forget(self) -> None:
        self.cache.clear()
        self._recent.clear()

    def prefill(self, texts: Sequence[Ids]) -> Iterator[float]:
        """Compute all but the last chunk of long texts, yielding each one's share done, so that the caller can stop."""
        for ids in texts:
            while len(ids) > MAX_TOKENS and len(ids) - (held := self.cache.held(ids)) > MAX_TOKENS:
                self.cache.keep(texts)
                self._run([ids[: held + MAX_TOKENS]], MAX_TOKENS, wanted=0)
                yield (held + MAX_TOKENS) / len(ids)

    def logits(self, texts: Sequence[Ids]) -> list[Floats]:
        """The logits after each text. Those that lack only their last token are rows of one pass."""
        unknown = [ids for ids in dict.fromkeys(texts) if ids not in self._recent]
        list(self.prefill(unknown))
        self.cache.keep(unknown)
        stepping = []
        for ids in unknown:
            if (missing := len(ids) - self.cache.held(ids)) > 1:
                self._recent[ids] = self._run([ids], missing, wanted=1)[0]
            else:
                stepping.append(ids)
        if stepping:
            self._recent.update(zip(stepping, self._run(stepping, 1, wanted=1), strict=True))
        for ids in texts:
            self._recent.move_to_end(ids)
        results = [self._recent[ids] for ids in texts]
        while len(self._recent) > LOGITS_KEPT:
            self._recent.popitem(last=False)
        return results

    def along(self, ids: Ids, first: int) -> Iterator[Floats]:
        """The logits that predict `ids[first:]`, in chunks, some of which may be empty."""
        while first < len(ids):
            self.cache.keep([ids])
            start = min(self.cache.held(ids), first - 1)
            end = min(start + MAX_TOKENS, len(ids) - 1)
            wanted = max(end - (first - 1), 0)
            yield self._run([ids[:end]], end - start, wanted)
            first += wanted

    def _run(self, texts: list[Ids], new: int, wanted: int) -> Floats:
        """Compute the last `new` tokens of each text, whose other tokens the cache must hold."""
        try:
            pages = [self.cache.claim(ids) for ids in texts]
            batch = Batch([ids[-new:] for ids in texts], [len(ids) - new for ids in texts], pages, wanted)
            return self.backend.forward(batch)
        except BaseException:
            self.forget()  # pages were claimed and never filled
            raise
