"""Gemma 3 for text alone (270M and 1B): six norms a layer, and mostly sliding layers, with a RoPE of their own."""

import math

import numpy as np

from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.transformer.checkpoint import Tensor
from gpt2_play.engine.transformer.config import LIMITS, Config, Layer, check_size
from gpt2_play.engine.transformer.family import Family, Tensors
from gpt2_play.engine.transformer.keys import (
    FULL,
    SLIDING,
    Given,
    activation,
    kinds_of_layer,
    layer_numbers,
    positive,
    refusal,
    refuse_unless,
)
from gpt2_play.engine.transformer.names import Naming
from gpt2_play.engine.transformer.rope import Rope
from gpt2_play.engine.transformer.rope_keys import read_rope

from . import llama

DEFAULTS = {
    "vocab_size": 262_208,
    "max_position_embeddings": 131_072,
    "hidden_size": 2304,
    "intermediate_size": 9216,
    "num_hidden_layers": 26,
    "num_attention_heads": 8,
    "num_key_value_heads": 4,
    "head_dim": 256,
    "rms_norm_eps": 1e-6,
    "query_pre_attn_scalar": 256,
    "sliding_window": 4096,
    "sliding_window_pattern": 6,
    "rope_theta": 1_000_000,
    "rope_local_base_freq": 10_000,
}
BASE_KEYS = {FULL: "rope_theta", SLIDING: "rope_local_base_freq"}
WEIGHTS = Naming(
    "layers",
    {
        **llama.WEIGHTS.parts,
        "self_attn.q_norm": "query_norm",
        "self_attn.k_norm": "key_norm",
        "post_attention_layernorm": "attn_out_norm",
        "pre_feedforward_layernorm": "mlp_norm",
        "post_feedforward_layernorm": "down_norm",
    },
)


def _rope(given: Given, kind: str) -> Rope:
    by_kind = dict(given.get("rope_parameters") or {kind: {"rope_type": "default"}})
    if not by_kind.keys() <= BASE_KEYS.keys():
        raise PlayError(refusal(given, "rope_parameters"))
    keys = {"rope_theta": given[BASE_KEYS[kind]]} | dict(by_kind.get(kind) or {})
    if kind == FULL:
        keys |= given.get("rope_scaling") or {}
    refuse_unless(given | keys, "partial_rotary_factor", 1)
    refuse_unless(keys, "truncate", True)  # transformers overlooks it here
    return read_rope(keys, given["head_dim"], given["max_position_embeddings"])


def _pattern(given: Given) -> tuple[Layer, ...]:
    numbers = layer_numbers(given)
    if given.get("layer_types") is None:
        period = positive(given, "sliding_window_pattern")
        kinds = [SLIDING if (index + 1) % period else FULL for index in numbers]
    else:
        kinds = kinds_of_layer(given, "layer_types", len(numbers), FULL, SLIDING)
    if SLIDING in kinds:
        check_size("sliding_window", given["sliding_window"], LIMITS["context"])
    windows = {FULL: None, SLIDING: given["sliding_window"]}
    layers = {
        kind: Layer(_rope(given, kind), windows[kind], qk_norm=True, post_norm=True, gated=True)
        for kind in dict.fromkeys(kinds)
    }
    return tuple(layers[kind] for kind in kinds)


def _config(given: Given) -> Config:
    given = DEFAULTS | given
    refuse_unless(given, "use_bidirectional_attention", False)
    refuse_unless(given, "attn_logit_softcapping")
    refuse_unless(given, "final_logit_softcapping")
    return Config(
        vocabulary=given["vocab_size"],
        context=given["max_position_embeddings"],
        layers=given["num_hidden_layers"],
        width=given["hidden_size"],
        hidden=given["intermediate_size"],
        heads=given["num_attention_heads"],
        kv_heads=given["num_key_value_heads"],
        head_size=given["head_dim"],
        activation=activation(given, "hidden_activation", "gelu_tanh"),
        norm="rms",
        epsilon=float(given["rms_norm_eps"]),
        pattern=_pattern(given),
        attention_scalar=positive(given, "query_pre_attn_scalar"),
        embedding_scale=math.sqrt(positive(given, "hidden_size")),
    )


def _with_whole_gains(tensors: Tensors, config: Config) -> Tensors:
    """Its norms store each gain less one."""

    def plus_one(tensor: Tensor) -> Tensor:
        return Tensor(tensor.shape, lambda: np.asarray(tensor.read(), np.float32) + 1)

    return {name: plus_one(tensor) if name.endswith("_norm.weight") else tensor for name, tensor in tensors.items()}


FAMILY = Family(_config, WEIGHTS, llama.attention_biased, _with_whole_gains, is_tied=True, reads_sliding_window=True)
