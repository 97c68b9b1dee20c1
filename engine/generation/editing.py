"""From edits as a person names them to what is done in the forward pass."""

import functools
from collections.abc import Sequence

import numpy as np

from gpt2_play.engine.arrays import Floats
from gpt2_play.engine.backends.base import MAX_TOKENS
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.edits import MLP, MOST_EXAMPLES, Edits, Part
from gpt2_play.engine.tokenizing.base import Tokenizer
from gpt2_play.engine.transformer.config import Config
from gpt2_play.engine.transformer.folding import ordered_sum
from gpt2_play.engine.transformer.taps import UNEDITED, Edit, Site, Steering

from .kv_cache import Reading
from .predictor import Predictor

EDITS_KEPT = 128  # more than the rows of a batch


def with_off(edit: Edit, part: Part, config: Config) -> Edit:
    heads = {(part.layer, head) for head in range(config.heads) if part.unit in (None, head)}
    mlps = {part.layer} if part.unit in (None, MLP) else set()
    return edit._replace(heads_off=edit.heads_off | heads, mlps_off=edit.mlps_off | mlps)


def _mean(rows: Floats) -> Floats:
    """With the same bits on every machine."""
    mean: Floats = ordered_sum(rows) / np.float32(len(rows))
    return mean


class EditMaker:
    def __init__(self, tokenizer: Tokenizer, predictor: Predictor) -> None:
        self._tokenizer = tokenizer
        self._predictor = predictor
        self._config = predictor.backend.config
        self.make = functools.lru_cache(EDITS_KEPT)(self._make)
        self._mean_output = functools.lru_cache(4 * MOST_EXAMPLES)(self._read_example)  # so a slider reads none again

    def _make(self, edits: Edits) -> Edit:
        edits.check(self._config.layers, self._config.heads)
        edit = UNEDITED
        for name in edits.off:
            edit = with_off(edit, Part.named(name), self._config)
        return edit._replace(steering=self._steering(edits)) if edits.steers else edit

    def _steering(self, edits: Edits) -> Steering:
        layer = self._config.layers // 2 if edits.steer_layer is None else edits.steer_layer
        direction = self._centre(edits.toward, layer) - self._centre(edits.away, layer)
        return Steering(layer, (np.float32(edits.strength) * direction).tobytes())

    def _centre(self, examples: Sequence[str], layer: int) -> Floats:
        return _mean(np.stack([self._mean_output(example, layer) for example in examples]))

    def _read_example(self, example: str, layer: int) -> Floats:
        """A block's output, averaged over the example's own tokens. No edit is in force."""
        own = self._tokenizer.encode(example)
        most = self._config.context - 1
        if not 1 <= len(own) <= most:
            raise PlayError(f"A steering example must have 1 to {most:,} tokens, and {example[:30]!r} has {len(own):,}")
        site, chunks = Site(layer, "resid_post"), []
        for start in range(0, len(own), MAX_TOKENS):
            end = min(start + MAX_TOKENS, len(own))
            text = Reading((self._tokenizer.start, *own[:end]))
            chunks.append(self._predictor.capture(text, end - start, [site])[site])
        return _mean(np.concatenate(chunks))
