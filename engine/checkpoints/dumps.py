"""The two headerless float32 dumps of GPT-2 124M, known by their exact size."""

from pathlib import Path

from . import flat
from .llmc import KINDS
from .model import Checkpoint, Config

GPT2 = Config.gpt2(vocabulary=50257, context=1024, layers=12, width=768, heads=12)


def _layers(first: str, second: str) -> str:
    return " ".join(f"{layer}.{kind}.{first} {layer}.{kind}.{second}" for layer in range(GPT2.layers) for kind in KINDS)


ORDERS = {
    "a1gpt dump": f"embedding positions final_norm.bias final_norm.weight {_layers('bias', 'weight')}",
    "gpt2_plain_cpp dump": f"embedding positions {_layers('weight', 'bias')} final_norm.weight final_norm.bias head.weight",
}


def read(path: Path, header: bytes) -> Checkpoint | None:
    for name, order in ORDERS.items():
        entries = flat.table(GPT2, order)
        if flat.size(entries) == path.stat().st_size:
            return Checkpoint(name, (path,), GPT2, flat.tensors(path, 0, entries))
    return None
