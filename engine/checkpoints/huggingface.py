"""Hugging Face folders: `config.json` beside safetensors or `pytorch_model.bin`, sharded or not."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import safetensors

from ..errors import PlayError
from ..storage import read_json
from . import names, pickles
from .model import Activation, Checkpoint, Config, Tensor

WEIGHT_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
ACTIVATIONS: dict[str, Activation] = {
    "gelu_new": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "gelu_fast": "gelu_tanh",
    "gelu": "gelu_erf",
    "relu": "relu",
}


def _refuse_unless(given: dict[str, Any], key: str, *supported: object) -> None:
    if given.get(key) not in (None, *supported):
        raise PlayError(f"config.json sets {key} to {given[key]!r}, which is not supported")


def _gpt2_config(given: dict[str, Any]) -> Config:
    _refuse_unless(given, "activation_function", *ACTIVATIONS)
    _refuse_unless(given, "add_cross_attention", False)
    _refuse_unless(given, "pruned_heads", {})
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


def _llama_config(given: dict[str, Any]) -> Config:
    given = given | (given.get("rope_parameters") or {})  # where transformers 5 keeps RoPE's keys
    _refuse_unless(given, "hidden_act", "silu", "swish")
    _refuse_unless(given, "rope_scaling", {"rope_type": "default"})
    _refuse_unless(given, "rope_type", "default")
    _refuse_unless(given, "rope_interleaved", False)
    _refuse_unless(given, "partial_rotary_factor", 1)
    _refuse_unless(given, "use_sliding_window", False)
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


ARCHITECTURES: dict[str, Callable[[dict[str, Any]], Config]] = {
    "gpt2": _gpt2_config,
    "llama": _llama_config,
    "qwen2": _llama_config,
}


def parse_config(given: dict[str, Any]) -> Config:
    _refuse_unless(given, "quantization_config")
    if (kind := str(given.get("model_type"))) not in ARCHITECTURES:
        raise PlayError(f"its model_type is {kind}; only {', '.join(ARCHITECTURES)} are supported")
    try:
        return ARCHITECTURES[kind](given)
    except KeyError as error:
        raise PlayError(f"config.json has no {error.args[0]}") from error
    except (TypeError, ValueError) as error:
        raise PlayError(f"config.json has a value of the wrong kind: {error}") from error


def shards(listing: Path) -> list[str]:
    """The names of the files that one of `WEIGHT_FILES` stands for."""
    if listing.suffix != ".json":
        return [listing.name]
    weight_map = read_json(listing).get("weight_map")
    if not isinstance(weight_map, dict) or not weight_map:
        raise PlayError(f"{listing.name} lists no weights")
    return sorted({Path(str(shard)).name for shard in weight_map.values()})


def _safetensors(path: Path) -> dict[str, Tensor]:
    def read(name: str) -> Any:
        import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16; it is slow to import, and packed weights need none)

        with safetensors.safe_open(path, "numpy") as file:
            return file.get_tensor(name)

    try:
        with safetensors.safe_open(path, "numpy") as file:
            slices = {name: file.get_slice(name) for name in file.keys()}  # noqa: SIM118  (it is no dict)
            return {name: Tensor(tuple(part.get_shape()), partial(read, name)) for name, part in slices.items()}
    except safetensors.SafetensorError as error:
        raise PlayError(f"{path.name} is cut off or damaged ({error})") from error


def read(folder: Path) -> Checkpoint:
    given = read_json(folder / "config.json")
    config = parse_config(given)
    listing = next((folder / name for name in WEIGHT_FILES if (folder / name).exists()), None)
    if listing is None:
        raise PlayError("it has neither model.safetensors nor pytorch_model.bin")
    files = tuple(folder / name for name in shards(listing))
    found: dict[str, Tensor] = {}
    for path in files:
        if not path.exists():
            raise PlayError(f"its shard {path.name} is missing")
        found |= _safetensors(path) if path.suffix == ".safetensors" else pickles.tensors(pickles.load(path))
    if given["model_type"] == "gpt2":  # it keeps the matrices of its layers as [inputs, outputs]
        ours = names.renamed(found, names.GPT2)
        tensors = {name: tensor.transposed() if name[0].isdigit() else tensor for name, tensor in ours.items()}
    else:
        tensors = names.fused(names.renamed(found, names.LLAMA), config)
    if given.get("tie_word_embeddings", given["model_type"] == "gpt2"):
        if head := tensors.pop("head.weight", None):
            tensors.setdefault("embedding", head)
    elif "head.weight" not in tensors:
        raise PlayError("it has no lm_head.weight, and config.json does not tie that to the embedding")
    kind = "safetensors" if files[0].suffix == ".safetensors" else "torch pickle"
    return Checkpoint(f"Hugging Face {given['model_type']}, {kind}", files, config, tensors)
