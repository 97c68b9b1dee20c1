"""llama2.c's model files, versions 0, 1 and 2."""

import math
import struct
from pathlib import Path

from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.transformer import names
from gpt2_play.engine.transformer.checkpoint import Checkpoint
from gpt2_play.engine.transformer.config import Config

from . import flat

MAGIC, HEADER, LEGACY_HEADER = b"24ka", 256, 28
ATTENTION = "*.query.weight *.key.weight *.value.weight *.attn_out.weight"
MLP = "*.gate.weight *.down.weight *.gated.weight"
NORMS = "*.attention_norm.weight *.mlp_norm.weight final_norm.weight"
LEGACY = f"embedding *.attention_norm.weight {ATTENTION} *.mlp_norm.weight {MLP} final_norm.weight"


def _config(header: bytes, at: int) -> tuple[Config, bool]:
    """The config, and whether the vocabulary's size was positive."""
    width, hidden, layers, heads, kv_heads, vocabulary, context = struct.unpack_from("<7i", header, at)
    sizes = {"hidden": hidden, "layers": layers, "kv_heads": kv_heads, "context": context}
    return Config.llama(width, heads, vocabulary=abs(vocabulary), **sizes), vocabulary > 0


def _checkpoint(path: Path, version: int, config: Config, entries: list[flat.Entry]) -> Checkpoint:
    tensors = flat.tensors(path, HEADER if version else LEGACY_HEADER, entries)
    return Checkpoint(
        f"llama2.c v{version}", (path,), config, names.fused(names.halves_paired(tensors, config), config)
    )


def read(path: Path, header: bytes) -> Checkpoint | None:
    if not header.startswith(MAGIC):
        return None
    (version,), (is_tied, group) = struct.unpack_from("<i", header, 4), struct.unpack_from("<?i", header, 36)
    if version not in (1, 2):
        raise PlayError(f"it is version {version} of llama2.c's format, and only 0, 1 and 2 are supported")
    config, _ = _config(header, 8)
    order = f"embedding {ATTENTION} {MLP} {'' if is_tied else 'head.weight'}"
    matrices = flat.table(config, order, group=group if version == 2 else 0)
    if version == 2 and (group < 1 or any(math.prod(entry.shape) % group for entry in matrices)):
        raise PlayError(f"its group size of {group} does not divide its matrices")
    return _checkpoint(path, version, config, flat.table(config, NORMS) + matrices)


def read_legacy(path: Path, header: bytes) -> Checkpoint | None:
    """Version 0 has no magic number, and is known by a header that makes sense."""
    try:
        config, is_tied = _config(header, 0)
    except PlayError:
        return None
    rope_tables = flat.Entry(None, (config.context, config.head_size))
    head = flat.table(config, "" if is_tied else "head.weight")
    return _checkpoint(path, 0, config, [*flat.table(config, LEGACY), rope_tables, *head])
