"""Running a text again with one thing changed, from only the layer and the position where the change begins."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from typing import Never

import numpy as np

from gpt2_play.engine.arrays import Floats
from gpt2_play.engine.backends.base import MAX_TOKENS, PAGE, Batch
from gpt2_play.engine.generation.kv_cache import Ids, Reading
from gpt2_play.engine.generation.predictor import Predictor
from gpt2_play.engine.transformer.taps import Edit

SPARE_PAGES = 16  # for the variants of a short text, which share passes

Working = Generator[list[Never], None, Floats]  # it yields between passes, so that other jobs get their turn


def _pages_for(length: int) -> int:
    return -(-length // PAGE)


class Reruns:
    """Its pages are its own, so a sweep neither evicts a text nor is disturbed by one."""

    def __init__(self, predictor: Predictor, text: Reading, pages: list[int]) -> None:
        self._predictor = predictor
        self._text = text
        self._layers = predictor.backend.config.layers
        count = _pages_for(len(text.ids))
        self._own, self._spare = pages[:count], pages[count:]

    def read(self) -> Working:
        """The text's final residual [1, width]. Variants that start after position 0 need this to have run."""
        ids, edit = self._text
        rows = yield from self._run([ids], 0, [self._own], [edit], range(self._layers), None, wants_all=False)
        return rows[:, 0]

    def before(self, layer: int, previous: Floats | None) -> Working:
        """The text's residual [1, positions, width] before a block, from that before the previous one."""
        ids, edit = self._text
        return self._run([ids], 0, [self._own], [edit], range(max(layer - 1, 0), layer), previous, wants_all=True)

    def at_once(self, start: int, most_rows: int = MAX_TOKENS) -> int:
        """How many variants that start there can share a pass."""
        length = len(self._text.ids)
        by_pages = len(self._spare) // (_pages_for(length) - start // PAGE)
        return max(min(most_rows // (length - start), by_pages), 1)

    def variants(
        self, tails: Sequence[Ids], edits: Sequence[Edit], start: int, layer: int, residual: Floats | None
    ) -> Working:
        """The final residuals [variants, width] of texts that are the same as this one before `start` and `layer`."""
        shared = self._own[: start // PAGE]
        each = len(self._own) - len(shared)
        pages = [shared + self._spare[at * each : (at + 1) * each] for at in range(len(tails))]
        if start % PAGE:
            for own in pages:
                self._predictor.idle_backend().copy_page(self._own[len(shared)], own[len(shared)])
        rows = yield from self._run(tails, start, pages, edits, range(layer, self._layers), residual, wants_all=False)
        return rows[:, 0]

    def _run(
        self,
        tails: Sequence[Ids],
        start: int,
        pages: list[list[int]],
        edits: Sequence[Edit],
        layers: range,
        residual: Floats | None,
        wants_all: bool,
    ) -> Working:
        length, chunks = len(tails[0]), []
        for first in range(0, length, MAX_TOKENS):
            if first:
                yield []
            end = min(first + MAX_TOKENS, length)
            batch = Batch(
                tokens=[tail[first:end] for tail in tails],
                starts=[start + first] * len(tails),
                pages=[own[: _pages_for(start + end)] for own in pages],
                wanted=end - first if wants_all else 1,
                edits=edits,
            )
            backend = self._predictor.idle_backend()
            given = None if residual is None else residual[:, first:end]
            chunks.append(backend.run_blocks(batch, layers, given, batch.taps(backend.config)))
        return np.concatenate(chunks, axis=1) if wants_all else chunks[-1]


@contextmanager
def rerunning(predictor: Predictor, text: Reading, has_variants: bool = True) -> Iterator[Reruns]:
    count = _pages_for(len(text.ids))
    spare = max(count, SPARE_PAGES) if has_variants else 0
    with predictor.cache.lending(count + spare) as pages:
        yield Reruns(predictor, text, pages)
