"""Qwen2 and Qwen2.5: Llama with biases on its queries, keys and values, and perhaps a window in its later layers."""

from dataclasses import replace

from gpt2_play.engine.transformer.config import Config
from gpt2_play.engine.transformer.family import Family
from gpt2_play.engine.transformer.keys import FULL, SLIDING, Given, kinds_of_layer

from . import llama


def read_config(given: Given) -> Config:
    config = llama.read_config(given)
    if not given.get("use_sliding_window"):
        return config
    if given.get("layer_types") is None:
        first_sliding = given.get("max_window_layers", 28)
        kinds = [SLIDING if index >= first_sliding else FULL for index in range(config.layers)]
    else:
        kinds = kinds_of_layer(given, "layer_types", config.layers, FULL, SLIDING)
    full = config.layer(0)
    sliding = replace(full, window=given.get("sliding_window", 4096))
    return replace(config, pattern=tuple(sliding if kind == SLIDING else full for kind in kinds))


FAMILY = Family(
    read_config,
    llama.WEIGHTS,
    lambda given: ("query", "key", "value"),
    own_flaw=llama.rope_flaw,
    reads_sliding_window=True,
)
