"""What one pass shows: the logit lens, where heads look, and the residuals themselves."""

from collections.abc import Mapping
from dataclasses import replace
from typing import get_args

import numpy as np

from gpt2_play.engine.arrays import Floats
from gpt2_play.engine.backends.base import MAX_TOKENS
from gpt2_play.engine.generation.kv_cache import Reading
from gpt2_play.engine.generation.language_model import LanguageModel
from gpt2_play.engine.protocol.events import Progress
from gpt2_play.engine.protocol.insides import (
    LISTED_ODDS,
    CaptureResiduals,
    GridColumn,
    Insides,
    LensGrid,
    LookInside,
    Residuals,
)
from gpt2_play.engine.protocol.steps import Steps
from gpt2_play.engine.protocol.tokens import Alternative
from gpt2_play.engine.sampling.sampler import Softmax, best_ids
from gpt2_play.engine.transformer.config import Config
from gpt2_play.engine.transformer.taps import Site, SiteName

from . import parts
from .readout import subject_of


def at_every_layer(config: Config, *names: SiteName) -> list[Site]:
    return [Site(layer, name) for name in names for layer in range(config.layers)]


def patterns(config: Config, captured: Mapping[Site, Floats], positions: int) -> Floats:
    """[layers, heads, positions], with zeros for what lies before a layer's window."""
    weights = np.zeros((config.layers, config.heads, positions), np.float32)
    for layer in range(config.layers):
        scores = captured[Site(layer, "attn_scores")]
        numerators = np.exp(scores - scores.max(-1, keepdims=True))
        weights[layer, :, positions - scores.shape[1] :] = numerators / numerators.sum(-1, keepdims=True)
    return weights


def look_inside(model: LanguageModel, probe: LookInside) -> Steps[Insides]:
    subject = yield from subject_of(model, probe)
    config, ids = subject.config, subject.text.ids
    captured = model.predictor.capture(subject.text, 1, frozenset(at_every_layer(config, *get_args(SiteName))))
    last = {site: rows[0] for site, rows in captured.items() if site.name != "attn_scores"}
    outputs = np.stack([last[site] for site in at_every_layer(config, "resid_post")])
    softmaxes = subject.softmaxes(outputs, subject.target)
    target = subject.alternative(subject.target, softmaxes[-1])
    against = None if subject.against is None else subject.alternative(subject.against, softmaxes[-1])
    best = best_ids(softmaxes[-1].logits, min(LISTED_ODDS, len(model.tokenizer.pieces)))
    insides = Insides(
        ids=ids,
        pieces=tuple(model.tokenizer.spell(ids)),
        length=subject.length,
        target=target,
        against=against,
        measure=target.logprob - against.logprob if against else target.logprob,
        lens=tuple(subject.lens_row(softmax, subject.target) for softmax in softmaxes),
        attention=patterns(config, captured, len(ids)),
        parts=parts.shares(subject, last),
        odds=tuple(subject.alternative(token, softmaxes[-1]) for token in best),
        is_like_llama=config.norm != "layer",
    )
    if probe.edits:
        for done in model.predictor.prefill([ids]):
            yield [Progress("Reading the text", done)]
        unedited = Softmax(model.predictor.logits([ids])[0])
        insides = replace(insides, odds=tuple(_moved_from(unedited, token) for token in insides.odds))
    yield [insides]


def _moved_from(unedited: Softmax, token: Alternative) -> Alternative:
    assert token.id is not None
    return token._replace(edited=token.logprob - unedited.logprob(token.id))


def lens_grid(model: LanguageModel, probe: LensGrid) -> Steps[GridColumn]:
    subject = yield from subject_of(model, probe)
    ids, sites = subject.text.ids, at_every_layer(subject.config, "resid_post")
    count = max(min(probe.positions, len(ids), MAX_TOKENS), 1)
    captured = model.predictor.capture(subject.text, count, sites)
    outputs = np.stack([captured[site] for site in sites], axis=1)  # [positions, layers, width]
    for back in range(1, count + 1):
        position = len(ids) - back
        following = subject.target if back == 1 else ids[position + 1]
        rows = tuple(subject.lens_row(each, following) for each in subject.softmaxes(outputs[-back], following))
        yield [GridColumn(position, following, rows)]


def residuals(model: LanguageModel, probe: CaptureResiduals) -> Steps[Residuals]:
    subject = yield from subject_of(model, probe)
    (ids, edit), config = subject.text, subject.config
    sites = [Site(0, "resid_pre"), *at_every_layer(config, "resid_post")]
    rows = np.empty((len(sites), len(ids), config.width), np.float32)
    for start in range(0, len(ids), MAX_TOKENS):
        end = min(start + MAX_TOKENS, len(ids))
        captured = model.predictor.capture(Reading(ids[:end], edit), end - start, sites)
        rows[:, start:end] = [captured[site] for site in sites]
        yield [Progress("Reading the residuals", end / len(ids))]
    yield [Residuals(rows)]
