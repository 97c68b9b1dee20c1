"""What kind each head is, measured by where it looks in random tokens that come twice over."""

import random

import numpy as np

from gpt2_play.engine.generation.kv_cache import Reading
from gpt2_play.engine.generation.language_model import LanguageModel
from gpt2_play.engine.protocol.edits import Part
from gpt2_play.engine.protocol.insides import HeadKind, HeadsLabelled
from gpt2_play.engine.protocol.steps import Steps

from .looking import at_every_layer, patterns

TEXTS = 2
PERIOD = 32  # tokens, before they come again
LOOKS = 12  # at the last positions of each text
LEAST_SCORE = 0.5


def label_heads(model: LanguageModel) -> Steps[HeadsLabelled]:
    config, tokenizer = model.predictor.backend.config, model.tokenizer
    plain = [token for token in range(len(tokenizer.pieces)) if token not in tokenizer.special_ids]
    period = min(PERIOD, (config.context - 1) // 2, len(plain))
    # How far back each kind looks: to the token before, to this token's first use, or to the one that followed it.
    distances = {"previous token": 1, "duplicate": period, "induction": period - 1}
    sites, chance = frozenset(at_every_layer(config, "attn_scores")), random.Random(0)
    looks = []  # of [layers, heads, kinds]
    for _ in range(TEXTS):
        ids = (tokenizer.start, *chance.sample(plain, period) * 2)
        for length in range(len(ids) - min(LOOKS, period - 2) + 1, len(ids) + 1):
            weights = patterns(config, model.predictor.capture(Reading(ids[:length]), 1, sites), length)
            looks.append(weights[..., [length - 1 - distance for distance in distances.values()]])
            yield []
    kinds = {}
    if looks:
        scores = np.mean(looks, axis=0)
        for layer, head, kind in np.argwhere(scores > LEAST_SCORE).tolist():
            kinds[Part(layer, head).name] = HeadKind(list(distances)[kind], float(scores[layer, head, kind]))
    yield [HeadsLabelled(kinds)]
