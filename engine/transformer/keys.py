"""Reading the keys of a `config.json` that several families share, and refusing those that we cannot honour."""

import math
from typing import Any

from gpt2_play.engine.errors import PlayError

from .config import LIMITS, Activation, check_size

Given = dict[str, Any]  # the content of config.json

FULL, SLIDING = "full_attention", "sliding_attention"  # in `layer_types`
ACTIVATIONS: dict[str, Activation] = {
    "gelu_new": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "gelu_python_tanh": "gelu_tanh",
    "gelu_accurate": "gelu_tanh",
    "gelu_fast": "gelu_tanh",
    "gelu": "gelu_erf",
    "gelu_python": "gelu_erf",
    "relu": "relu",
    "silu": "silu",
    "swish": "silu",
}


def refusal(given: Given, key: str) -> str:
    return f"config.json sets {key} to {given[key]!r}, which is not supported"


def unsupported(given: Given, key: str, *supported: object) -> str | None:
    return None if given.get(key) in (None, *supported) else refusal(given, key)


def refuse_unless(given: Given, key: str, *supported: object) -> None:
    if problem := unsupported(given, key, *supported):
        raise PlayError(problem)


def positive(given: Given, key: str) -> float:
    if type(given[key]) not in (int, float) or not 0 < given[key] < math.inf:
        raise PlayError(f"config.json sets {key} to {given[key]!r}, which is not a positive number")
    return float(given[key])


def activation(given: Given, key: str, usual: Activation) -> Activation:
    refuse_unless(given, key, *ACTIVATIONS)
    return ACTIVATIONS.get(given.get(key, ""), usual)


def layer_numbers(given: Given) -> range:
    check_size("num_hidden_layers", given["num_hidden_layers"], LIMITS["layers"])
    return range(given["num_hidden_layers"])


def kinds_of_layer(given: Given, key: str, layers: int, *known: str) -> list[str]:
    """A key that lists a kind for every layer."""
    kinds = list(given[key])
    if len(kinds) != layers:
        raise PlayError(f"config.json has {len(kinds)} entries in {key}, for {layers} layers")
    for kind in kinds:
        if kind not in known:
            raise PlayError(f"config.json lists {kind!r} in {key}, which is not supported")
    return kinds
