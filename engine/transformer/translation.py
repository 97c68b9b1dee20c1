"""From a model as transformers describes it, a `config.json` and named weights, to ours."""

from collections.abc import Mapping
from typing import NamedTuple

from gpt2_play.engine.errors import PlayError

from . import names
from .checkpoint import Tensor
from .config import Config
from .families import FAMILIES
from .keys import Given, refuse_unless


class Translated(NamedTuple):
    config: Config
    tensors: dict[str, Tensor]
    is_tied: bool
    flaw: str | None  # as in `Checkpoint`


def config_and_flaw(given: Given) -> tuple[Config, str | None]:
    refuse_unless(given, "quantization_config")
    if (kind := str(given.get("model_type"))) not in FAMILIES:
        raise PlayError(f"its model_type is {kind}; only {', '.join(FAMILIES)} are supported")
    try:
        config = FAMILIES[kind].config(given)
        return config, FAMILIES[kind].flaw(given, config)
    except KeyError as error:
        raise PlayError(f"config.json has no {error.args[0]}") from error
    except (ArithmeticError, TypeError, ValueError) as error:
        raise PlayError(f"config.json has a value of the wrong kind: {error}") from error


def parse_config(given: Given) -> Config:
    config, flaw = config_and_flaw(given)
    if flaw:
        raise PlayError(flaw)
    return config


def ties_head(given: Given) -> bool:
    return bool(given.get("tie_word_embeddings", FAMILIES[given["model_type"]].is_tied))


def translate(given: Given, stored: Mapping[str, Tensor]) -> Translated:
    config, flaw = config_and_flaw(given)
    family = FAMILIES[given["model_type"]]
    tensors = names.renamed(stored, family.weights)
    flaw = flaw or names.dtype_flaw(stored) or names.bias_flaw(tensors, config, family.weights, family.biased(given))
    tensors = names.fused(family.adapted(tensors, config), config)
    is_tied = ties_head(given)
    if is_tied and "embedding" not in tensors and "head.weight" in tensors:
        tensors["embedding"] = tensors.pop("head.weight")
    if not is_tied and "head.weight" not in tensors:
        raise PlayError(flaw or "it has no lm_head.weight, and config.json does not tie that to the embedding")
    return Translated(config, tensors, is_tied, flaw)
