"""The text that a probe is about, and how a residual is read as the odds of its target."""

from collections.abc import Generator
from dataclasses import dataclass

import numpy as np

from gpt2_play.engine.arrays import Floats
from gpt2_play.engine.backends.base import MAX_TOKENS, Backend
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.generation.kv_cache import Reading
from gpt2_play.engine.generation.language_model import LanguageModel
from gpt2_play.engine.generation.prompts import encode_prompt
from gpt2_play.engine.protocol.events import Progress
from gpt2_play.engine.protocol.insides import LENS_ALTERNATIVES, FirstTokenOf, LensRow, Probe
from gpt2_play.engine.protocol.tokens import Alternative
from gpt2_play.engine.sampling.sampler import Softmax, best_ids, check_finite
from gpt2_play.engine.tokenizing.base import Tokenizer
from gpt2_play.engine.transformer.config import Config
from gpt2_play.engine.transformer.forward import Before


def centred(config: Config, rows: Floats) -> Floats:
    return rows - rows.mean(-1, keepdims=True) if config.norm == "layer" else rows


def norm_scale(config: Config, rows: Floats) -> Floats:
    """What a norm divides centred rows by: [..., 1]."""
    scale: Floats = np.sqrt(np.square(rows).mean(-1, keepdims=True) + np.float32(config.epsilon))
    return scale


@dataclass(frozen=True)
class Subject:
    model: LanguageModel
    text: Reading  # the part in the model's window
    length: int  # of the whole text
    target: int
    against: int | None

    @property
    def backend(self) -> Backend:
        return self.model.predictor.idle_backend()

    @property
    def config(self) -> Config:
        return self.model.predictor.backend.config

    def alternative(self, token: int, softmax: Softmax) -> Alternative:
        tokenizer = self.model.tokenizer
        piece = tokenizer.piece(token, self.text.ids[-1])
        return Alternative(token, piece, softmax.logprob(token), token in tokenizer.special_ids)

    def _logits_of(self, token: int, residuals: Floats) -> Floats:
        """From the head's own row, as the CPU kernels score an unlikely token only roughly."""
        rows = centred(self.config, residuals)
        weights, bias = self.backend.head_row(token), self.backend.head_bias()[token]
        logits: Floats = (rows / norm_scale(self.config, rows) * weights).sum(-1) + bias
        return logits

    def product(self, name: str, rows: Floats, before: Before = None) -> list[Floats]:
        """`Backend.product`, for any number of rows."""
        chunks = (rows[at : at + MAX_TOKENS] for at in range(0, len(rows), MAX_TOKENS))
        return [row for chunk in chunks for row in self.backend.product(name, chunk, before)]

    def softmaxes(self, residuals: Floats, target: int) -> list[Softmax]:
        """Of residuals [rows, width] through the final norm and the head."""
        logits = self.product("head", residuals, "norm")
        for token in {target, target if self.against is None else self.against}:
            for row, exact in zip(logits, self._logits_of(token, residuals), strict=True):
                row[token] = exact
        return [Softmax(row) for row in logits]

    def measures(self, residuals: Floats) -> list[float]:
        check_finite(residuals)
        if self.against is None:
            return [softmax.logprob(self.target) for softmax in self.softmaxes(residuals, self.target)]
        differences = self._logits_of(self.target, residuals) - self._logits_of(self.against, residuals)
        return list(map(float, differences))

    def lens_row(self, softmax: Softmax, target: int) -> LensRow:
        best = best_ids(softmax.logits, min(LENS_ALTERNATIVES, len(self.model.tokenizer.pieces)))
        top = tuple(self.alternative(token, softmax) for token in best)
        against = None if self.against is None else softmax.logprob(self.against)
        return LensRow(softmax.logprob(target), softmax.rank(target), top, against)


def _one_token(tokenizer: Tokenizer, given: int | str | FirstTokenOf, role: str) -> int:
    if isinstance(given, int):
        tokenizer.check([given])
        return given
    if isinstance(given, FirstTokenOf):
        first = tokenizer.encode(given.text, specials=True, opening=False)[:1]
        return _one_token(tokenizer, first[0] if first else given.text, role)
    ids = tokenizer.encode(given, specials=True, opening=False)
    if len(ids) != 1:
        pieces = ", ".join(repr(tokenizer.pieces[token].decode(errors="replace")) for token in ids[:8])
        found = f"is {len(ids):,}: {pieces}" if ids else "has none"
        raise PlayError(f"The {role} must be one token, and {given[:40]!r} {found}")
    return ids[0]


def subject_of(model: LanguageModel, probe: Probe[object]) -> Generator[list[Progress], None, Subject]:
    """It leaves the text in the KV cache."""
    tokenizer = model.tokenizer
    target = None if probe.target is None else _one_token(tokenizer, probe.target, "target")
    against = None if probe.against is None else _one_token(tokenizer, probe.against, "token to set it against")
    encoded = encode_prompt(tokenizer, probe.prompt, probe.bos)
    text = Reading(model.window(encoded.ids, encoded.notes), model.edit(probe.edits))
    for done in model.predictor.prefill([text.ids], [text.edit]):
        yield [Progress("Reading the text", done)]
    if target is None:
        (logits,) = model.predictor.logits([text.ids], [text.edit])
        (target,) = best_ids(logits, 1)
    return Subject(model, text, len(encoded.ids) + encoded.notes.cost, target, against)
