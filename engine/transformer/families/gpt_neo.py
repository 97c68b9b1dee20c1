"""GPT-Neo, which the TinyStories models are too: GPT-2 with unscaled scores, and a window in its local layers."""

from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.transformer.config import LIMITS, Config, Layer, check_size
from gpt2_play.engine.transformer.family import Family
from gpt2_play.engine.transformer.keys import Given, activation, kinds_of_layer
from gpt2_play.engine.transformer.names import Naming

DEFAULTS = {
    "vocab_size": 50257,
    "max_position_embeddings": 2048,
    "hidden_size": 2048,
    "num_layers": 24,
    "num_heads": 16,
    "window_size": 256,
    "layer_norm_epsilon": 1e-5,
}
WEIGHTS = Naming(
    "h",
    {
        "wte.weight": "embedding",
        "wpe.weight": "positions",
        "ln_1": "attention_norm",
        "attn.attention.q_proj": "query",
        "attn.attention.k_proj": "key",
        "attn.attention.v_proj": "value",
        "attn.attention.out_proj": "attn_out",
        "ln_2": "mlp_norm",
        "mlp.c_fc": "up",
        "mlp.c_proj": "down",
        "ln_f": "final_norm",
        "lm_head": "head",
    },
)
BIASED = ("attention_norm", "attn_out", "mlp_norm", "up", "down", "final_norm")


def _kinds(given: Given) -> list[str]:
    """`attention_types` gives runs of kinds and their repeats. `attention_layers` spells that out, and wins."""
    key = "attention_layers"
    if key not in given:
        key, kinds = "attention_types", []
        for run, repeats in given.get(key) or [[["global", "local"], 12]]:
            if repeats > LIMITS["layers"]:
                raise PlayError(f"config.json has more layers in {key} than the {LIMITS['layers']} that are supported")
            kinds += run * repeats
        given = given | {key: kinds}
    return kinds_of_layer(given, key, given["num_layers"], "global", "local")


def _config(given: Given) -> Config:
    given = DEFAULTS | given
    check_size("window_size", given["window_size"], LIMITS["context"])
    layers = {"global": Layer(), "local": Layer(window=given["window_size"])}
    return Config.gpt2(
        given["vocab_size"],
        given["max_position_embeddings"],
        given["num_layers"],
        given["hidden_size"],
        given["num_heads"],
        hidden=given.get("intermediate_size") or 4 * given["hidden_size"],
        activation=activation(given, "activation_function", "gelu_tanh"),
        epsilon=float(given["layer_norm_epsilon"]),
        pattern=tuple(layers[kind] for kind in _kinds(given)),
        attention_scalar=1.0,
        has_large_scores=True,
    )


FAMILY = Family(_config, WEIGHTS, lambda given: BIASED, is_tied=True)
