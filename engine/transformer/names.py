"""Translating the weight names of other projects into ours."""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from gpt2_play.engine.errors import PlayError

from .checkpoint import Tensor, stacked
from .config import Config

WRAPPERS = re.compile(r"^(_orig_mod\.|module\.|transformer\.|model\.|gpt_neox\.)+")
LAYER = re.compile(r"(?:h|layers)\.(\d+)\.(.+)")
NOT_WEIGHTS = re.compile(r".*\.(attn|attention)\.(masked_)?bias|.*\.inv_freq")  # causal masks, and RoPE's constants
FLOATS = ("float64", "float32", "float16", "bfloat16")


class Naming(NamedTuple):
    layers: str  # what comes before a layer's number
    parts: Mapping[str, str]  # ours, by theirs


FUSED = {"qkv": ("query", "key", "value"), "up": ("gate", "gated")}


def renamed(tensors: Mapping[str, Tensor], naming: Naming) -> dict[str, Tensor]:
    ours, names = {}, naming.parts
    for theirs, tensor in tensors.items():
        name = WRAPPERS.sub("", theirs)
        if NOT_WEIGHTS.fullmatch(name):
            continue
        prefix = ""
        if in_layer := LAYER.fullmatch(name):
            prefix, name = f"{in_layer[1]}.", in_layer[2]
        module, _, kind = name.rpartition(".")
        if not tensor.shape or (name not in names and module not in names):
            raise PlayError(f"it has the weight {theirs}, which this architecture does not use")
        ours[prefix + (names.get(name) or f"{names[module]}.{kind}")] = tensor
    return ours


def dtype_flaw(stored: Mapping[str, Tensor]) -> str | None:
    """Integers and 8-bit floats stand for nothing without scales that we do not have."""
    for name, tensor in stored.items():
        if tensor.dtype not in FLOATS and not NOT_WEIGHTS.fullmatch(name):
            return f"its weight {name} has the dtype {tensor.dtype}; only {', '.join(FLOATS)} are supported"
    return None


def bias_flaw(renamed: Mapping[str, Tensor], config: Config, naming: Naming, biased: Collection[str]) -> str | None:
    """A bias that is missing or too many, by its name in the file."""
    for theirs, part in naming.parts.items():
        if part in ("final_norm", "head"):
            spellings = {f"{part}.bias": f"{theirs}.bias"}
        else:
            spellings = {f"{n}.{part}.bias": f"{naming.layers}.{n}.{theirs}.bias" for n in range(config.layers)}
        for ours, spelling in spellings.items():
            if part in biased and ours not in renamed:
                return f"it has no {spelling}"
            if part not in biased and ours in renamed:
                return f"it has the weight {spelling}, which its config does not call for"
    return None


def fused(tensors: Mapping[str, Tensor], config: Config) -> dict[str, Tensor]:
    """Join the matrices that share an input, so that each is one product."""
    joined = dict(tensors)
    for layer in range(config.layers):
        for whole, parts in FUSED.items():
            for kind in ("weight", "bias"):
                names = [f"{layer}.{part}.{kind}" for part in parts]
                if all(name in joined for name in names):
                    joined[f"{layer}.{whole}.{kind}"] = stacked(*(joined.pop(name) for name in names))
    return joined


def halves_paired(tensors: Mapping[str, Tensor], config: Config) -> dict[str, Tensor]:
    """Reorder queries and keys made for a RoPE that pairs neighbours, for ours, which pairs a head's two halves."""

    def reordered(tensor: Tensor) -> Tensor:
        by_pair = (-1, config.head_size // 2, 2, config.width)
        return Tensor(tensor.shape, lambda: tensor.read().reshape(by_pair).swapaxes(1, 2).reshape(tensor.shape))

    rotated = (".query.weight", ".key.weight")
    return {name: reordered(tensor) if name.endswith(rotated) else tensor for name, tensor in tensors.items()}
