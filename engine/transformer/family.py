"""What a file in `families/` says about its model type, and the keys that transformers heeds in all of them."""

from collections.abc import Callable
from dataclasses import dataclass

from .checkpoint import Tensor
from .config import Config
from .keys import FULL, SLIDING, Given, unsupported
from .names import Naming

Tensors = dict[str, Tensor]


@dataclass(frozen=True)
class Family:
    config: Callable[[Given], Config]
    weights: Naming
    biased: Callable[[Given], tuple[str, ...]]  # the parts that have a bias, by our names
    adapted: Callable[[Tensors, Config], Tensors] = lambda tensors, config: tensors  # from its layout to ours
    own_flaw: Callable[[Given], str | None] = lambda given: None
    is_tied: bool = False  # unless the config says otherwise
    reads_sliding_window: bool = False

    def flaw(self, given: Given, config: Config) -> str | None:
        """The first key that asks transformers for another model than `config`."""
        layer_types = [SLIDING if config.layer(index).window else FULL for index in range(config.layers)]
        flaws = (
            _architecture_flaw(given),
            unsupported(given, "is_causal", True),
            unsupported(given, "layer_types", layer_types),
            unsupported(given, "per_layer_config", {}),
            unsupported(given, "transformers_weights", "model.safetensors", "model.safetensors.index.json"),
            # GPT-2 and GPT-Neo have their own keys for these, which they would override.
            unsupported(given, "hidden_size", config.width),
            unsupported(given, "num_attention_heads", config.heads),
            unsupported(given, "num_hidden_layers", config.layers),
            unsupported(given, "max_position_embeddings", config.context),
            self.own_flaw(given),
            _window_flaw(given, "attention_chunk_size", config),
            None if self.reads_sliding_window else _window_flaw(given, "sliding_window", config),
        )
        return next(filter(None, flaws), None)


def _window_flaw(given: Given, key: str, config: Config) -> str | None:
    """transformers' cache forgets what lies before this window, even in a family whose attention has none."""
    is_short = isinstance(given.get(key), int) and given[key] < config.context
    return unsupported(given, key) if is_short else None


def _architecture_flaw(given: Given) -> str | None:
    for name in map(str, given.get("architectures") or ()):
        if "For" in name and not name.endswith("ForCausalLM"):
            return f"config.json lists {name} under architectures, which does not predict the next token"
    return None
