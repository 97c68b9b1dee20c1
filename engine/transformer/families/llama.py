"""Llama, from the first to 3.3, and the many models of its shape, such as SmolLM2 and TinyLlama."""

from gpt2_play.engine.transformer.config import Config, Layer, even_head_size
from gpt2_play.engine.transformer.family import Family
from gpt2_play.engine.transformer.keys import Given, activation, refusal, refuse_unless
from gpt2_play.engine.transformer.names import Naming
from gpt2_play.engine.transformer.rope import Rope
from gpt2_play.engine.transformer.rope_keys import DISAGREEMENT, read_rope, rope_type, shared_keys

WEIGHTS = Naming(
    "layers",
    {
        "embed_tokens.weight": "embedding",
        "input_layernorm": "attention_norm",
        "self_attn.q_proj": "query",
        "self_attn.k_proj": "key",
        "self_attn.v_proj": "value",
        "self_attn.o_proj": "attn_out",
        "post_attention_layernorm": "mlp_norm",
        "mlp.gate_proj": "gate",
        "mlp.up_proj": "gated",
        "mlp.down_proj": "down",
        "norm": "final_norm",
        "lm_head": "head",
    },
)
USUAL_BASE = 10_000


def _flattened(given: Given) -> Given:
    return given | dict(given.get("rope_scaling") or {}) | dict(given.get("rope_parameters") or {})


def _rope_keys(given: Given) -> Given:
    return {"rope_theta": given.get("rope_theta", USUAL_BASE)} | shared_keys(given)


def rope_flaw(given: Given) -> str | None:
    """Spellings that transformers never writes. Archives may have been made with them, and with plain RoPE."""
    keys = _rope_keys(given)
    if keys["rope_theta"] != _flattened(given).get("rope_theta", USUAL_BASE):
        return DISAGREEMENT
    source = "rope_scaling" if given.get("rope_scaling") else "rope_parameters"
    has_old_spelling = source == "rope_parameters" and "rope_type" not in keys and rope_type(keys) != "default"
    return refusal(given, source) if has_old_spelling or dict in map(type, keys.values()) else None


def _rope(given: Given, head_size: int) -> Rope:
    flat = _flattened(given)
    refuse_unless(flat, "rope_interleaved", False)
    refuse_unless(flat, "partial_rotary_factor", 1)
    keys = {"rope_theta": flat.get("rope_theta", USUAL_BASE)} if rope_flaw(given) else _rope_keys(given)
    return read_rope(keys, head_size, given["max_position_embeddings"])


def read_config(given: Given) -> Config:
    """Also the start of the families that grew out of Llama."""
    width, heads = given["hidden_size"], given["num_attention_heads"]
    head_size = given.get("head_dim") or even_head_size(width, heads)
    return Config(
        vocabulary=given["vocab_size"],
        context=given["max_position_embeddings"],
        layers=given["num_hidden_layers"],
        width=width,
        hidden=given["intermediate_size"],
        heads=heads,
        kv_heads=given.get("num_key_value_heads") or heads,
        head_size=head_size,
        activation=activation(given, "hidden_act", "silu"),
        norm="rms",
        epsilon=float(given.get("rms_norm_eps", 1e-6)),
        pattern=(Layer(_rope(given, head_size), gated=True),),
    )


def attention_biased(given: Given) -> tuple[str, ...]:
    return ("query", "key", "value", "attn_out") if given.get("attention_bias") else ()


def _biased(given: Given) -> tuple[str, ...]:
    mlp = ("gate", "gated", "down") if given.get("mlp_bias") else ()
    return attention_biased(given) + mlp


def _config(given: Given) -> Config:
    refuse_unless(given, "use_sliding_window", False)
    return read_config(given)


FAMILY = Family(_config, WEIGHTS, _biased, own_flaw=rope_flaw)
