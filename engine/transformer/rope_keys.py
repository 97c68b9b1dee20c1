"""RoPE as a `config.json` describes it. Every kind of scaling comes down to a divisor for each frequency."""

import math
from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal

import numpy as np

from gpt2_play.engine.errors import PlayError

from .config import LIMITS, check_size
from .keys import Given, positive
from .rope import EXACT, Rope

DISAGREEMENT = "config.json sets both rope_scaling and rope_parameters, and they disagree"


def _log(value: float) -> float:
    return float(EXACT.ln(Decimal(value)))


def _linear(plain: Rope, keys: Given) -> Rope:
    return replace(plain, divisors=(positive(keys, "factor"),) * (plain.channels // 2))


def _listed(plain: Rope, keys: Given) -> Rope:
    """How a GGUF file holds Llama 3's scaling."""
    return replace(plain, divisors=tuple(map(float, keys["divisors"])))


def _blended(plain: Rope, factor: float, stretched: list[float]) -> Rope:
    """Each frequency lies between its own and that divided by `factor`, by its share in `stretched`."""
    shares = np.clip(stretched, 0, 1)
    return replace(plain, divisors=tuple((1 / (1 - shares + shares / factor)).tolist()))


def _llama3(plain: Rope, keys: Given) -> Rope:
    """Pairs that turned few times over the first context are stretched, and those that turned often are not."""
    few, often = positive(keys, "low_freq_factor"), positive(keys, "high_freq_factor")
    if often <= few:
        raise PlayError("config.json has a high_freq_factor that is not above its low_freq_factor")
    turns = positive(keys, "original_max_position_embeddings") * plain.frequencies() / math.tau
    return _blended(plain, positive(keys, "factor"), ((often - turns) / (often - few)).tolist())


def _yarn_magnitude(keys: Given, factor: float) -> float:
    def growth(rate: float) -> float:
        return 1 + 0.1 * rate * _log(max(factor, 1))

    if keys.get("attention_factor") is not None:
        return positive(keys, "attention_factor")
    if keys.get("mscale") and keys.get("mscale_all_dim"):
        return growth(positive(keys, "mscale")) / growth(positive(keys, "mscale_all_dim"))
    return growth(1)


def _yarn(plain: Rope, keys: Given) -> Rope:
    """As Llama 3's, but the blend is even over the pairs' numbers, and the scores grow with the factor."""
    first_context = positive(keys, "original_max_position_embeddings")
    factor = keys["max_position_embeddings"] / first_context if keys["factor"] is None else positive(keys, "factor")

    def pair_that_turns(key: str, usual: float) -> float:
        turns = positive(keys, key) if keys.get(key) else usual
        return plain.channels * _log(first_context / (turns * math.tau)) / (2 * _log(plain.base))

    first, last = pair_that_turns("beta_fast", 32), pair_that_turns("beta_slow", 1)
    if keys.get("truncate", True):
        first, last = math.floor(first), math.ceil(last)
    first, last = max(first, 0), min(last, plain.channels - 1)
    stretched = [(pair - first) / (last - first or 0.001) for pair in range(plain.channels // 2)]
    return replace(_blended(plain, factor, stretched), magnitude=_yarn_magnitude(keys, factor))


SCALINGS: dict[str, Callable[[Rope, Given], Rope]] = {
    "default": lambda plain, keys: plain,
    "linear": _linear,
    "llama3": _llama3,
    "yarn": _yarn,
    "divisors": _listed,
}


def rope_type(keys: Given) -> str:
    return str(keys.get("rope_type", keys.get("type", "default")))


def shared_keys(given: Given) -> Given:
    """RoPE's keys, where all layers have the same. As in transformers, the older key replaces the newer one whole."""
    keys = dict(given.get("rope_scaling") or given.get("rope_parameters") or {})
    if "original_max_position_embeddings" in given:
        keys["original_max_position_embeddings"] = given["original_max_position_embeddings"]
    return keys


def read_rope(keys: Given, channels: int, context: int) -> Rope:
    kind = rope_type(keys)
    if kind not in SCALINGS:
        raise PlayError(f"config.json asks for the rope_type {kind!r}; only linear, llama3 and yarn are supported")
    check_size("head_size", channels, LIMITS["head_size"])
    plain = Rope(positive(keys, "rope_theta"), channels)
    contexts = {"original_max_position_embeddings": context, "max_position_embeddings": context}
    try:
        return SCALINGS[kind](plain, contexts | keys)
    except KeyError as error:
        raise PlayError(
            f"config.json's rope_scaling or rope_parameters lack {error}, which the rope_type {kind} needs"
        ) from error
