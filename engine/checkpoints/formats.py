"""Opening a file or folder, whose format is known by its content."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from gpt2_play.engine.errors import PlayError, describe
from gpt2_play.engine.sources import Sources
from gpt2_play.engine.transformer.checkpoint import Checkpoint

from . import dumps, huggingface, llama2c, llmc, nanogpt
from .digest import Fingerprint

HEADER_BYTES = 1024
# Each returns None for a file that is not its own. Those with a magic number come first.
READERS = (llmc.read, llama2c.read, nanogpt.read, dumps.read, llama2c.read_legacy)


def _read(path: Path, sources: Sources) -> Checkpoint:
    if path.is_dir():
        if sources.has(path / "config.json"):
            return huggingface.read(path, sources)
        if not sources.has(path / "ckpt.pt"):
            if huggingface.has_adapter(path, sources):
                raise PlayError(huggingface.ADAPTER)
            files = sorted(file.name for file in path.iterdir() if file.suffix in (".bin", ".pt"))[:5]
            examples = f", such as {' or '.join(files)}" if files else ""
            raise PlayError(f"the folder has neither config.json nor ckpt.pt; name the model's file{examples}")
        path = path / "ckpt.pt"
    if path.name in ("config.json", *huggingface.WEIGHT_FILES) and sources.has(path.with_name("config.json")):
        return huggingface.read(path.parent, sources)
    if path.name.startswith("adapter_") and huggingface.has_adapter(path.parent, sources):
        raise PlayError(huggingface.ADAPTER)
    with sources.use(path).open("rb") as file:
        header = file.read(HEADER_BYTES).ljust(HEADER_BYTES, b"\0")
    if header.startswith(b"GGUF"):
        raise PlayError("it is a GGUF file; serve it with llama-server and use --server")
    for reader in READERS:
        if checkpoint := reader(path, header):
            return checkpoint
    if path.suffix == ".safetensors":
        raise PlayError("safetensors are read as model.safetensors with a config.json beside it")
    raise PlayError("it is not a model of Hugging Face, llm.c, llama2.c or nanoGPT, or is cut off")


def _has_own_head(checkpoint: Checkpoint, sources: Sources) -> bool:
    """As in transformers, a stored head that differs from the embedding is used, even if it is said to be tied."""

    def compare() -> str:
        is_same = np.array_equal(checkpoint.read("head.weight"), checkpoint.read("embedding"))
        return "same" if is_same else "different"

    fingerprint = Fingerprint(checkpoint.files)
    sources.check_unchanged()
    return fingerprint.remembered("head and embedding", compare) == "different"


def open_checkpoint(path: Path, for_archives: bool = False) -> Checkpoint:
    """An archive needs the odds that it was made with, right or not. For it, flaws pass, and tied is always tied."""
    sources = Sources()
    try:
        checkpoint = _read(path, sources)
        if checkpoint.flaw and not for_archives:
            raise PlayError(checkpoint.flaw)
        if checkpoint.flaw:
            passed_over = f"This model serves for archives, but for nothing else, as {checkpoint.flaw}"
            checkpoint = replace(checkpoint, notes=(*checkpoint.notes, passed_over))
        tensors = dict(checkpoint.tensors)
        if checkpoint.is_tied and "head.weight" in tensors and (for_archives or not _has_own_head(checkpoint, sources)):
            del tensors["head.weight"]
        return replace(checkpoint, tensors=tensors, sources=sources)
    except (PlayError, OSError) as error:
        sources.check_unchanged()
        raise PlayError(f"Cannot open {path}: {describe(error)}") from error
