"""llm.c's model files: 256 int32 of header, then GPT-2's tensors grouped by kind."""

import struct
from dataclasses import replace
from pathlib import Path

from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.transformer.checkpoint import Checkpoint
from gpt2_play.engine.transformer.config import Config

from . import flat

MAGIC, DEBUG_STATE, HEADER = 20240326, 20240327, 1024
KINDS = ("attention_norm", "qkv", "attn_out", "mlp_norm", "up", "down")
LAYERS = " ".join(f"*.{kind}.weight *.{kind}.bias" for kind in KINDS)
ORDER = f"embedding positions {LAYERS} final_norm.weight final_norm.bias"


def read(path: Path, header: bytes) -> Checkpoint | None:
    magic, version, context, vocabulary, layers, heads, width, padded = struct.unpack_from("<8i", header)
    if magic == DEBUG_STATE:
        raise PlayError("it is llm.c's debug state, not a model")
    if magic != MAGIC:
        return None
    if version not in (3, 5):
        raise PlayError(f"it is version {version} of llm.c's format, and only 3 and 5 are supported; export it again")
    config = Config.gpt2(vocabulary, context, layers, width, heads)
    stored = replace(config, vocabulary=padded)
    halves = flat.table(stored, ORDER, is_bfloat16=True)
    is_halved = version == 5 or HEADER + flat.size(halves) == path.stat().st_size  # for a while, 3 meant bfloat16
    tensors = flat.tensors(path, HEADER, halves if is_halved else flat.table(stored, ORDER))
    tensors["embedding"] = tensors["embedding"].first_rows(vocabulary)
    return Checkpoint(f"llm.c {'bfloat16' if is_halved else 'float32'}", (path,), config, tensors)
