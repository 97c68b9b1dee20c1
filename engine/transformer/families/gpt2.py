"""GPT-2."""

from gpt2_play.engine.transformer.config import Config
from gpt2_play.engine.transformer.family import Family, Tensors
from gpt2_play.engine.transformer.keys import Given, activation, refuse_unless
from gpt2_play.engine.transformer.names import Naming

WEIGHTS = Naming(
    "h",
    {
        "wte.weight": "embedding",
        "wpe.weight": "positions",
        "ln_1": "attention_norm",
        "attn.c_attn": "qkv",
        "attn.c_proj": "attn_out",
        "ln_2": "mlp_norm",
        "mlp.c_fc": "up",
        "mlp.c_proj": "down",
        "ln_f": "final_norm",
        "lm_head": "head",
    },
)
BIASED = ("attention_norm", "qkv", "attn_out", "mlp_norm", "up", "down", "final_norm")


def _config(given: Given) -> Config:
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
        activation=activation(given, "activation_function", "gelu_tanh"),
        epsilon=float(given.get("layer_norm_epsilon", 1e-5)),
        attention_scalar=None if given.get("scale_attn_weights", True) else 1.0,
        scale_by_layer=bool(given.get("scale_attn_by_inverse_layer_idx")),
    )


def _transposed(tensors: Tensors, config: Config) -> Tensors:
    """The matrices of its layers are stored as [inputs, outputs]."""
    return {name: tensor.transposed() if name[0].isdigit() else tensor for name, tensor in tensors.items()}


FAMILY = Family(_config, WEIGHTS, lambda given: BIASED, _transposed, is_tied=True)
