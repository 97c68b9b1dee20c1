"""The model types of transformers: what their `config.json` means, and what their weights are called."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.transformer import names
from gpt2_play.engine.transformer.config import Activation, Config

Given = dict[str, Any]  # the content of config.json

ACTIVATIONS: dict[str, Activation] = {
    "gelu_new": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "gelu_python_tanh": "gelu_tanh",
    "gelu_accurate": "gelu_tanh",
    "gelu_fast": "gelu_tanh",
    "gelu": "gelu_erf",
    "gelu_python": "gelu_erf",
    "relu": "relu",
}


@dataclass(frozen=True)
class Family:
    config: Callable[[Given], Config]
    weights: names.Naming
    biased: Callable[[Given], tuple[str, ...]]  # the parts that have a bias, by our names
    is_tied: bool = False  # unless the config says otherwise
    is_transposed: bool = False  # the matrices of its layers are stored as [inputs, outputs]


def unsupported(given: Given, key: str, *supported: object) -> str | None:
    if given.get(key) in (None, *supported):
        return None
    return f"config.json sets {key} to {given[key]!r}, which is not supported"


def refuse_unless(given: Given, key: str, *supported: object) -> None:
    if problem := unsupported(given, key, *supported):
        raise PlayError(problem)


def _gpt2_config(given: Given) -> Config:
    refuse_unless(given, "activation_function", *ACTIVATIONS)
    refuse_unless(given, "add_cross_attention", False)
    refuse_unless(given, "pruned_heads", {})
    width = given.get("n_embd", 768)
    return Config.gpt2(
        given.get("vocab_size", 50257),
        given.get("n_positions", 1024),
        given.get("n_layer", 12),
        width,
        given.get("n_head", 12),
        hidden=given.get("n_inner") or 4 * width,
        activation=ACTIVATIONS[given.get("activation_function") or "gelu_new"],
        epsilon=float(given.get("layer_norm_epsilon", 1e-5)),
        scale_by_head_size=bool(given.get("scale_attn_weights", True)),
        scale_by_layer=bool(given.get("scale_attn_by_inverse_layer_idx")),
    )


def _llama_config(given: Given) -> Config:
    scaling = dict(given.get("rope_scaling") or {})
    if scaling.get("rope_type", scaling.get("type", "default")) != "default":
        refuse_unless(given, "rope_scaling")
    given = given | scaling | (given.get("rope_parameters") or {})  # where transformers 5 keeps RoPE's keys
    refuse_unless(given, "hidden_act", "silu", "swish")
    refuse_unless(given, "rope_type", "default")
    refuse_unless(given, "rope_interleaved", False)
    refuse_unless(given, "partial_rotary_factor", 1)
    refuse_unless(given, "use_sliding_window", False)
    return Config.llama(
        vocabulary=given["vocab_size"],
        context=given["max_position_embeddings"],
        layers=given["num_hidden_layers"],
        width=given["hidden_size"],
        hidden=given["intermediate_size"],
        heads=given["num_attention_heads"],
        kv_heads=given.get("num_key_value_heads") or given["num_attention_heads"],
        head_size=given.get("head_dim"),
        epsilon=float(given.get("rms_norm_eps", 1e-6)),
        rope_base=float(given.get("rope_theta", 10_000)),
    )


def _llama_biased(given: Given) -> tuple[str, ...]:
    attention = ("query", "key", "value", "attn_out") if given.get("attention_bias") else ()
    mlp = ("gate", "gated", "down") if given.get("mlp_bias") else ()
    return attention + mlp


FAMILIES: Mapping[str, Family] = {
    "gpt2": Family(_gpt2_config, names.GPT2, lambda given: names.GPT2_BIASED, is_tied=True, is_transposed=True),
    "llama": Family(_llama_config, names.LLAMA, _llama_biased),
    "qwen2": Family(_llama_config, names.LLAMA, lambda given: ("query", "key", "value")),
}


def _rope_flaw(given: Given, config: Config) -> str | None:
    """transformers lets the older key replace the newer one whole, and knows `rope_type` as `type` too."""
    if config.rope_base is None:
        return None
    rope = dict(given.get("rope_scaling") or given.get("rope_parameters") or {})
    if rope.get("rope_theta", given.get("rope_theta", 10_000)) != config.rope_base:
        return "config.json sets both rope_scaling and rope_parameters, and they disagree"
    if rope.get("rope_type", rope.get("type", "default")) != "default" or dict in map(type, rope.values()):
        return unsupported(given, "rope_parameters")
    return None


def _window_flaw(given: Given, config: Config) -> str | None:
    """transformers' cache forgets what lies before these windows, whatever the family. Qwen2 switches its own off."""
    keys = ["attention_chunk_size"] if given["model_type"] == "qwen2" else ["attention_chunk_size", "sliding_window"]
    short = (key for key in keys if isinstance(given.get(key), int) and given[key] < config.context)
    return next((unsupported(given, key) for key in short), None)


def _architecture_flaw(given: Given) -> str | None:
    for name in map(str, given.get("architectures") or ()):
        if "For" in name and not name.endswith("ForCausalLM"):
            return f"config.json lists {name} under architectures, which does not predict the next token"
    return None


def config_flaw(given: Given, config: Config) -> str | None:
    """The first of the keys that transformers heeds in every family, where it asks for another model than `config`."""
    flaws = (
        _architecture_flaw(given),
        unsupported(given, "is_causal", True),
        unsupported(given, "layer_types", ["full_attention"] * config.layers),
        unsupported(given, "per_layer_config", {}),
        unsupported(given, "transformers_weights", "model.safetensors", "model.safetensors.index.json"),
        # GPT-2 has its own keys for these, which they would override.
        unsupported(given, "hidden_size", config.width),
        unsupported(given, "num_attention_heads", config.heads),
        unsupported(given, "num_hidden_layers", config.layers),
        unsupported(given, "max_position_embeddings", config.context),
        _rope_flaw(given, config),
        _window_flaw(given, config),
    )
    return next(filter(None, flaws), None)
