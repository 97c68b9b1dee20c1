"""Undoing what llama.cpp's converter does to each family, to get the config and weights that transformers has."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import NDArray

from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.transformer.checkpoint import Tensor

Given = dict[str, Any]
Tensors = dict[str, Tensor]

REMEDY = "serve it with llama-server and use --server"
ROPE_DIVISORS = "rope_freqs.weight"  # Llama 3's scaling
NAME = re.compile(r"(?:blk\.(\d+)\.)?(\w+)\.(weight|bias)", re.ASCII)
REQUIRED = object()
GEMMA_27B_LAYERS = 62  # by which llama.cpp knows the one Gemma 3 that scales its scores otherwise


class Keys:
    """The keys of a file's architecture. Any that is never asked for may change the result, and so is refused."""

    def __init__(self, metadata: Mapping[str, Any], architecture: str) -> None:
        self._prefix = f"{architecture}."
        self._values = {key: value for key, value in metadata.items() if key.startswith(self._prefix)}
        self._unasked = set(self._values)

    def get(self, key: str, usual: Any = REQUIRED) -> Any:
        self._unasked.discard(self._prefix + key)
        if (value := self._values.get(self._prefix + key, usual)) is REQUIRED:
            raise PlayError(f"it has no key {self._prefix}{key}")
        return value

    def count(self, key: str, usual: Any = REQUIRED) -> int:
        """A key that llama.cpp also takes as a list, with a value for each layer."""
        value = self.get(key, usual)
        values = set(value) if isinstance(value, list) else {value}
        if len(values) != 1 or type(only := values.pop()) is not int or only < 1:
            raise self._refusal(self._prefix + key)
        return only

    def require(self, key: str, *supported: object) -> None:
        if self.get(key, None) not in (None, *supported):
            raise self._refusal(self._prefix + key)

    def refuse_the_rest(self) -> None:
        for key in sorted(self._unasked):
            if self._values[key]:
                raise self._refusal(key)

    def _refusal(self, key: str) -> PlayError:
        return PlayError(f"it sets {key} to {str(self._values.get(key))[:60]}, which is not supported; {REMEDY}")


def _shape(keys: Keys) -> Given:
    width, heads = keys.count("embedding_length"), keys.count("attention.head_count")
    head_size = keys.count("attention.key_length", max(width // heads, 1))
    keys.require("attention.value_length", head_size)
    keys.require("attention.causal", True)
    keys.get("vocab_size", None)  # the embedding's shape tells it
    keys.get("attention.layer_norm_epsilon", None)  # a family needs one of these two, and a file may have both
    keys.get("attention.layer_norm_rms_epsilon", None)
    return {
        "hidden_size": width,
        "num_attention_heads": heads,
        "num_key_value_heads": keys.count("attention.head_count_kv", heads),
        "head_dim": head_size,
        "num_hidden_layers": keys.count("block_count"),
        "max_position_embeddings": keys.count("context_length"),
        "intermediate_size": keys.count("feed_forward_length"),
    }


def _scaling(keys: Keys, tensors: Tensors) -> Given | None:
    keys.require("rope.scaling.type", "none", "linear", "yarn")
    keys.require("rope.scaling.attn_factor", 1)
    keys.get("rope.scaling.finetuned", None)
    kind = keys.get("rope.scaling.type", "linear")
    factor = keys.get("rope.scaling.factor", keys.get("rope.scale_linear", 0))
    first_context = keys.get("rope.scaling.original_context_length", 0) or keys.count("context_length")
    yarn = {
        "original_max_position_embeddings": first_context,
        "beta_fast": keys.get("rope.scaling.yarn_beta_fast", None),
        "beta_slow": keys.get("rope.scaling.yarn_beta_slow", None),
    }
    is_scaled = kind != "none" and factor not in (0, 1)
    if divisors := tensors.get(ROPE_DIVISORS):
        if is_scaled or divisors.shape != (_shape(keys)["head_dim"] // 2,):
            raise PlayError(f"its {ROPE_DIVISORS} has the wrong shape, or comes with rope.scaling.factor; {REMEDY}")
        return {"rope_type": "divisors", "divisors": divisors.read().tolist()}
    if not is_scaled:
        return None
    return {"rope_type": kind, "factor": factor} | (yarn if kind == "yarn" else {})


def _rope(keys: Keys, tensors: Tensors) -> Given:
    return {"rope_theta": keys.get("rope.freq_base", 10_000.0), "rope_scaling": _scaling(keys, tensors)}


def _gpt2(keys: Keys, tensors: Tensors) -> Given:
    shape = _shape(keys)
    keys.require("attention.head_count_kv", shape["num_attention_heads"])
    return {
        "n_embd": shape["hidden_size"],
        "n_head": shape["num_attention_heads"],
        "n_layer": shape["num_hidden_layers"],
        "n_positions": shape["max_position_embeddings"],
        "n_inner": shape["intermediate_size"],
        "layer_norm_epsilon": keys.get("attention.layer_norm_epsilon"),
        "tie_word_embeddings": True,  # its files repeat the embedding as the head, which may or may not be the same
    }


def _neox(keys: Keys, tensors: Tensors) -> Given:
    shape = _shape(keys)
    keys.require("attention.head_count_kv", shape["num_attention_heads"])
    rope, rotated = _rope(keys, tensors), keys.count("rope.dimension_count", shape["head_dim"])
    return shape | {
        "layer_norm_eps": keys.get("attention.layer_norm_epsilon"),
        "use_parallel_residual": keys.get("use_parallel_residual"),
        "rotary_emb_base": rope["rope_theta"],
        "rotary_pct": (rotated + 0.5) / shape["head_dim"],  # as its product with that is rounded down
        "rope_scaling": rope["rope_scaling"],
    }


def _llama(keys: Keys, tensors: Tensors) -> Given:
    shape = _shape(keys)
    keys.require("rope.dimension_count", shape["head_dim"])
    biases = {"attention_bias": "blk.0.attn_output.bias" in tensors, "mlp_bias": "blk.0.ffn_up.bias" in tensors}
    return shape | _rope(keys, tensors) | biases | {"rms_norm_eps": keys.get("attention.layer_norm_rms_epsilon")}


def _gemma3(keys: Keys, tensors: Tensors) -> Given:
    given = _llama(keys, tensors)
    window, pattern = keys.get("attention.sliding_window", 0), keys.get("attention.sliding_window_pattern", 6)
    if window and isinstance(pattern, list):
        given["layer_types"] = ["sliding_attention" if slides else "full_attention" for slides in pattern]
    else:
        given["sliding_window_pattern"] = pattern if window else 1
    is_27b = given["num_hidden_layers"] == GEMMA_27B_LAYERS
    return given | {
        "sliding_window": window,
        "rope_local_base_freq": keys.get("rope.freq_base_swa", 10_000.0),
        "query_pre_attn_scalar": given["hidden_size"] // given["num_attention_heads"] if is_27b else given["head_dim"],
    }


def _changed(tensor: Tensor, change: Callable[[NDArray[Any]], NDArray[Any]]) -> Tensor:
    return replace(tensor, read=lambda: change(tensor.read()))


def _rows_swapped(tensor: Tensor, sizes: tuple[int, int, int, int]) -> Tensor:
    """Its rows are numbered as an array of these `sizes`, whose second and third axes change places."""
    if tensor.shape[0] != math.prod(sizes):
        return tensor  # and is refused for its shape
    return _changed(tensor, lambda values: values.reshape(*sizes, -1).swapaxes(1, 2).reshape(tensor.shape))


def _gpt2_weight(name: str, tensor: Tensor, given: Given) -> Tensor:
    """transformers stores the matrices of its layers as [inputs, outputs]."""
    return replace(tensor.transposed(), dtype=tensor.dtype) if name.startswith("blk.") else tensor


def _neox_weight(name: str, tensor: Tensor, given: Given) -> Tensor:
    """The file has all queries, keys and values in turn, and transformers has them by head."""
    if ".attn_qkv." not in name:
        return tensor
    return _rows_swapped(tensor, (1, 3, given["num_attention_heads"], given["head_dim"]))


def _llama_weight(name: str, tensor: Tensor, given: Given) -> Tensor:
    """llama.cpp's RoPE pairs neighbours for this family alone, and transformers' pairs a head's two halves."""
    if ".attn_q." not in name and ".attn_k." not in name:
        return tensor
    return _rows_swapped(tensor, (tensor.shape[0] // given["head_dim"], given["head_dim"] // 2, 2, 1))


def _gemma3_weight(name: str, tensor: Tensor, given: Given) -> Tensor:
    """The converter adds the one that transformers adds to each gain as it runs."""
    return _changed(tensor, lambda gains: gains - 1) if name.endswith("norm.weight") else tensor


@dataclass(frozen=True)
class Architecture:
    model_type: str
    config: Callable[[Keys, Tensors], Given]
    modules: Mapping[str, str]  # transformers' name for each of llama.cpp's
    restored: Callable[[str, Tensor, Given], Tensor] = lambda name, tensor, given: tensor

    def weights(self, tensors: Tensors, given: Given) -> Tensors:
        renamed = {}
        for name, tensor in tensors.items():
            if name == ROPE_DIVISORS and given.get("rope_scaling"):
                continue
            if not (parts := NAME.fullmatch(name)) or parts[2] not in self.modules:
                raise PlayError(f"it has the weight {name}, which is not supported; {REMEDY}")
            layer = f"layers.{parts[1]}." if parts[1] else ""
            renamed[f"{layer}{self.modules[parts[2]]}.{parts[3]}"] = self.restored(name, tensor, given)
        return renamed


GPT2_MODULES = {
    "token_embd": "wte",
    "position_embd": "wpe",
    "attn_norm": "ln_1",
    "attn_qkv": "attn.c_attn",
    "attn_output": "attn.c_proj",
    "ffn_norm": "ln_2",
    "ffn_up": "mlp.c_fc",
    "ffn_down": "mlp.c_proj",
    "output_norm": "ln_f",
    "output": "lm_head",
}
NEOX_MODULES = {
    "token_embd": "embed_in",
    "attn_norm": "input_layernorm",
    "attn_qkv": "attention.query_key_value",
    "attn_output": "attention.dense",
    "ffn_norm": "post_attention_layernorm",
    "ffn_up": "mlp.dense_h_to_4h",
    "ffn_down": "mlp.dense_4h_to_h",
    "output_norm": "final_layer_norm",
    "output": "embed_out",
}
LLAMA_MODULES = {
    "token_embd": "embed_tokens",
    "attn_norm": "input_layernorm",
    "attn_q": "self_attn.q_proj",
    "attn_k": "self_attn.k_proj",
    "attn_v": "self_attn.v_proj",
    "attn_output": "self_attn.o_proj",
    "ffn_norm": "post_attention_layernorm",
    "ffn_gate": "mlp.gate_proj",
    "ffn_up": "mlp.up_proj",
    "ffn_down": "mlp.down_proj",
    "output_norm": "norm",
    "output": "lm_head",
}
QWEN3_MODULES = LLAMA_MODULES | {"attn_q_norm": "self_attn.q_norm", "attn_k_norm": "self_attn.k_norm"}
GEMMA3_MODULES = QWEN3_MODULES | {
    "post_attention_norm": "post_attention_layernorm",
    "ffn_norm": "pre_feedforward_layernorm",
    "post_ffw_norm": "post_feedforward_layernorm",
}
ARCHITECTURES = {
    "gpt2": Architecture("gpt2", _gpt2, GPT2_MODULES, _gpt2_weight),
    "gptneox": Architecture("gpt_neox", _neox, NEOX_MODULES, _neox_weight),
    "llama": Architecture("llama", _llama, LLAMA_MODULES, _llama_weight),
    "qwen2": Architecture("qwen2", _llama, LLAMA_MODULES),
    "qwen3": Architecture("qwen3", _llama, QWEN3_MODULES),
    "gemma3": Architecture("gemma3_text", _gemma3, GEMMA3_MODULES, _gemma3_weight),
}


def architecture(name: object) -> Architecture:
    if str(name) not in ARCHITECTURES:
        raise PlayError(f"its architecture is {name}, and only {', '.join(ARCHITECTURES)} run here; {REMEDY}")
    return ARCHITECTURES[str(name)]
