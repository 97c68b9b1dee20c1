"""The two headerless float32 dumps of GPT-2 124M, known by their exact size."""

from pathlib import Path

from gpt2_play.engine.transformer.checkpoint import Checkpoint
from gpt2_play.engine.transformer.config import Config

from . import flat
from .llmc import KINDS

GPT2 = Config.gpt2(vocabulary=50257, context=1024, layers=12, width=768, heads=12)


def _order(*kinds: str) -> tuple[str, str]:
    """The layers and the final norm, with the weight and bias of each part in this order."""
    layers = (f"{layer}.{part}.{kind}" for layer in range(GPT2.layers) for part in KINDS for kind in kinds)
    return " ".join(layers), " ".join(f"final_norm.{kind}" for kind in kinds)


ORDERS = {
    "a1gpt dump": "embedding positions {1} {0}".format(*_order("bias", "weight")),
    "gpt2_plain_cpp dump": "embedding positions {} {} head.weight".format(*_order("weight", "bias")),
}


def read(path: Path, header: bytes) -> Checkpoint | None:
    for name, order in ORDERS.items():
        entries = flat.table(GPT2, order)
        if flat.size(entries) == path.stat().st_size:
            return Checkpoint(name, (path,), GPT2, flat.tensors(path, 0, entries))
    return None
