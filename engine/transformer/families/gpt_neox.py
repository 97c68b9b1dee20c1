"""GPT-NeoX, which the Pythia models are: RoPE on a part of each head, and the MLP beside attention."""

from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.transformer.checkpoint import Tensor
from gpt2_play.engine.transformer.config import Config, Layer, even_head_size
from gpt2_play.engine.transformer.family import Family, Tensors
from gpt2_play.engine.transformer.keys import Given, activation, positive, refuse_unless
from gpt2_play.engine.transformer.names import Naming
from gpt2_play.engine.transformer.rope import Rope
from gpt2_play.engine.transformer.rope_keys import DISAGREEMENT, read_rope, shared_keys

DEFAULTS = {
    "vocab_size": 50432,
    "max_position_embeddings": 2048,
    "hidden_size": 6144,
    "intermediate_size": 24576,
    "num_hidden_layers": 44,
    "num_attention_heads": 64,
    "layer_norm_eps": 1e-5,
    "rotary_emb_base": 10_000,
    "rotary_pct": 0.25,
    "use_parallel_residual": True,
}
WEIGHTS = Naming(
    "layers",
    {
        "embed_in.weight": "embedding",
        "input_layernorm": "attention_norm",
        "attention.query_key_value": "qkv",
        "attention.dense": "attn_out",
        "post_attention_layernorm": "mlp_norm",
        "mlp.dense_h_to_4h": "up",
        "mlp.dense_4h_to_h": "down",
        "final_layer_norm": "final_norm",
        "embed_out": "head",
        "lm_head": "head",
    },
)


def _rope(given: Given) -> Rope:
    head_size = even_head_size(given["hidden_size"], given["num_attention_heads"])
    refuse_unless(given, "head_dim", head_size)
    keys = {"rope_theta": given["rotary_emb_base"], "partial_rotary_factor": given["rotary_pct"]} | shared_keys(given)
    newer = dict(given.get("rope_parameters") or {})
    for key in ("rope_theta", "partial_rotary_factor"):
        refuse_unless(given, key, keys[key])  # other families' names for these must not say otherwise
        if newer.get(key, keys[key]) != keys[key]:
            raise PlayError(DISAGREEMENT)
    channels = int(head_size * positive(keys, "partial_rotary_factor"))
    if channels % 2 or not channels:
        raise PlayError(f"config.json's rotary_pct (or partial_rotary_factor) leaves RoPE {channels} channels to pair")
    return read_rope(keys, channels, given["max_position_embeddings"])


def _config(given: Given) -> Config:
    given = DEFAULTS | given
    return Config.gpt2(
        given["vocab_size"],
        given["max_position_embeddings"],
        given["num_hidden_layers"],
        given["hidden_size"],
        given["num_attention_heads"],
        hidden=given["intermediate_size"],
        activation=activation(given, "hidden_act", "gelu_erf"),
        epsilon=float(given["layer_norm_eps"]),
        pattern=(Layer(_rope(given), parallel=bool(given["use_parallel_residual"])),),
        has_large_scores=True,
    )


def _biased(given: Given) -> tuple[str, ...]:
    attention = ("qkv", "attn_out") if given.get("attention_bias", True) else ()
    return ("attention_norm", "mlp_norm", "up", "down", "final_norm", *attention)


def _by_kind(tensors: Tensors, config: Config) -> Tensors:
    """Its rows are each head's query, key and value in turn. Ours are all queries, all keys, and then all values."""

    def regrouped(tensor: Tensor) -> Tensor:
        by_head = (config.heads, 3, -1)
        return Tensor(tensor.shape, lambda: tensor.read().reshape(by_head).swapaxes(0, 1).reshape(tensor.shape))

    return {name: regrouped(tensor) if ".qkv." in name else tensor for name, tensor in tensors.items()}


FAMILY = Family(_config, WEIGHTS, _biased, _by_kind)
