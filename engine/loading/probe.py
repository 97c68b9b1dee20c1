"""A short run through all that generation and scoring use, measured against float32 on the CPU."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpt2_play.engine.arrays import Floats
from gpt2_play.engine.backends.base import PAGE, Backend, Batch
from gpt2_play.engine.backends.fidelity import MOST_ERROR, MOST_KL
from gpt2_play.engine.backends.torch_backend import TorchBackend
from gpt2_play.engine.backends.torch_weights import stream_weights
from gpt2_play.engine.errors import Report
from gpt2_play.engine.generation.kv_cache import Ids
from gpt2_play.engine.generation.predictor import Predictor
from gpt2_play.engine.transformer.checkpoint import Checkpoint

LENGTH = PAGE + 8
FORK = 16  # the two texts share this many tokens, so that a page is copied, and steps have one row and then two


class Distance(NamedTuple):
    kl: float  # the mean over positions
    error: float  # the largest of any probability

    @property
    def passes(self) -> bool:
        return self.kl <= MOST_KL and self.error <= MOST_ERROR


def _logprobs(logits: Floats) -> NDArray[np.float64]:
    shifted = logits.astype(np.float64) - logits.max()
    return np.asarray(shifted - np.log(np.exp(shifted).sum()))


def _distance(reference: Floats, logits: Floats) -> Distance:
    """Both are [positions, vocabulary]."""
    kls, errors = [], []
    for expected, found in zip(map(_logprobs, reference), map(_logprobs, logits), strict=True):
        probs = np.exp(expected)
        kls.append((probs * (expected - found)).sum())
        errors.append(np.abs(probs - np.exp(found)).max())
    return Distance(float(np.mean(kls)), float(np.max(errors)))


def _write(predictor: Predictor, vocabulary: int, length: int, report: Report) -> tuple[list[Ids], Floats]:
    """Two texts that the model samples itself, so that they suit any model, and the logits after each token."""
    chance = np.random.default_rng(0)
    texts: list[Ids] = [(int(chance.integers(vocabulary)),)] * 2
    steps = [predictor.logits(texts)]
    for position in range(1, length):
        report("Comparing with float32", position / length)
        drawn = [int(np.argmax(logits[:vocabulary] + chance.gumbel(size=vocabulary))) for logits in steps[-1]]
        if position < FORK:
            drawn[1] = drawn[0]
        elif position == FORK and drawn[1] == drawn[0]:
            drawn[1] = (drawn[0] + 1) % vocabulary
        texts = [(*ids, token) for ids, token in zip(texts, drawn, strict=True)]
        steps.append(predictor.logits(texts))
    return texts, np.concatenate([np.stack(rows) for rows in zip(*steps, strict=True)])


def _reread(predictor: Predictor, texts: list[Ids]) -> Floats:
    """The same logits by prefill, into used pages, and in two chunks as for a long prompt."""
    predictor.forget()
    chunks: list[Floats] = []
    for ids in texts:
        middle = len(ids) // 2 + 1
        chunks += predictor.logits_over(ids[:middle], 1)
        chunks += predictor.logits_over((*ids, 0), middle)
    return np.concatenate(chunks)


def _reference(checkpoint: Checkpoint, vocabulary: int, texts: list[Ids], report: Report) -> Floats:
    backend = TorchBackend(stream_weights(checkpoint, vocabulary, report))
    return backend.begin(Batch(texts, starts=[0, 0], pages=[[0, 1], [2, 3]], wanted=len(texts[0])))()


def probe(backend: Backend, checkpoint: Checkpoint, vocabulary: int, report: Report) -> Distance:
    """The distance of the steps or of the prefill, whichever is worse."""
    predictor = Predictor(backend)
    texts, stepped = _write(predictor, vocabulary, min(LENGTH, checkpoint.config.context), report)
    prefilled = _reread(predictor, texts)
    reference = _reference(checkpoint, vocabulary, texts, report)
    kl, error = np.max([_distance(reference, stepped), _distance(reference, prefilled)], axis=0)
    return Distance(float(kl), float(error))
