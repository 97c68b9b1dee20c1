"""Qwen3: Qwen2 with a norm on each head's query and key, in place of the biases."""

from dataclasses import replace

from gpt2_play.engine.transformer.config import Config
from gpt2_play.engine.transformer.family import Family
from gpt2_play.engine.transformer.keys import Given
from gpt2_play.engine.transformer.names import Naming

from . import llama, qwen2

DEFAULTS = {"head_dim": 128}
WEIGHTS = Naming("layers", {**llama.WEIGHTS.parts, "self_attn.q_norm": "query_norm", "self_attn.k_norm": "key_norm"})


def _config(given: Given) -> Config:
    config = qwen2.read_config(DEFAULTS | given)
    return replace(config, pattern=tuple(replace(layer, qk_norm=True) for layer in config.pattern))


FAMILY = Family(_config, WEIGHTS, llama.attention_biased, own_flaw=llama.rope_flaw, reads_sliding_window=True)
