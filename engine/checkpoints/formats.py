"""Opening a file or folder, whose format is known by its content."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from gpt2_play.engine.errors import PlayError, describe
from gpt2_play.engine.sources import Sources
from gpt2_play.engine.transformer.checkpoint import Checkpoint

from . import adapters, dumps, huggingface, llama2c, llmc, lora, nanogpt, runs
from .digest import Fingerprint

HEADER_BYTES = 1024
# Each returns None for a file that is not its own. Those with a magic number come first.
READERS = (llmc.read, llama2c.read, nanogpt.read, dumps.read, llama2c.read_legacy)


def _read_saved(folder: Path, sources: Sources, with_adapter: bool) -> Checkpoint:
    """What `save_pretrained` wrote."""
    if with_adapter and sources.has(folder / lora.CONFIG):
        checkpoint = adapters.read(folder, sources)
    else:
        checkpoint = huggingface.as_checkpoint(huggingface.stored_in(folder, sources))
    return replace(checkpoint, step=runs.step_of(folder))


def _read_folder(folder: Path, sources: Sources, with_adapter: bool) -> Checkpoint:
    read_saved = partial(_read_saved, with_adapter=with_adapter)
    if huggingface.holds_model(folder, sources) or adapters.holds_adapter(folder, sources):
        return read_saved(folder, sources)
    if latest := runs.read_latest(folder, sources, read_saved):
        return latest
    if sources.has(folder / "config.json") or sources.has(folder / lora.CONFIG):
        return read_saved(folder, sources)  # which names what is missing
    if sources.has(folder / "ckpt.pt"):
        return _read_file(folder / "ckpt.pt", sources)
    files = sorted(file.name for file in folder.iterdir() if file.suffix in (".bin", ".pt", ".gguf"))[:5]
    examples = f", such as {' or '.join(files)}" if files else ""
    raise PlayError(
        f"the folder has no config.json, {lora.CONFIG}, checkpoint-N or ckpt.pt; name the model's file{examples}"
    )


def _read(path: Path, sources: Sources, with_adapter: bool) -> Checkpoint:
    if path.is_dir():
        return _read_folder(path, sources, with_adapter)
    for config, weights in (("config.json", huggingface.WEIGHT_FILES), (lora.CONFIG, lora.WEIGHT_FILES)):
        if path.name in (config, *weights) and sources.has(path.with_name(config)):
            return _read_saved(path.parent, sources, with_adapter)
    return _read_file(path, sources)


def _read_file(path: Path, sources: Sources) -> Checkpoint:
    with sources.use(path).open("rb") as file:
        header = file.read(HEADER_BYTES).ljust(HEADER_BYTES, b"\0")
    if header.startswith(b"GGUF"):
        from .gguf import reader as gguf  # whose package takes a moment to import

        return gguf.read(path, sources)
    for reader in READERS:
        if checkpoint := reader(path, header):
            return checkpoint
    if path.name in lora.WEIGHT_FILES:
        raise PlayError(f"it is an adapter, and its {lora.CONFIG} is not beside it")
    if path.suffix == ".safetensors":
        raise PlayError("safetensors are read as model.safetensors with a config.json beside it")
    raise PlayError("it is not a model of Hugging Face, llama.cpp, llm.c, llama2.c or nanoGPT, or is cut off")


def _has_own_head(checkpoint: Checkpoint, sources: Sources) -> bool:
    """As in transformers, a stored head that differs from the embedding is used, even if it is said to be tied."""

    def compare() -> str:
        is_same = np.array_equal(checkpoint.read("head.weight"), checkpoint.read("embedding"))
        return "same" if is_same else "different"

    fingerprint = Fingerprint(checkpoint.files, checkpoint.derivation)
    sources.check_unchanged()
    return fingerprint.remembered("head and embedding", compare) == "different"


def open_checkpoint(path: Path, for_archives: bool = False, with_adapter: bool = True) -> Checkpoint:
    """An archive needs the odds that it was made with, right or not. For it, flaws pass, and tied is always tied."""
    sources = Sources()
    try:
        checkpoint = _read(path, sources, with_adapter)
        if checkpoint.flaw and not for_archives:
            raise PlayError(checkpoint.flaw)
        if checkpoint.flaw:
            passed_over = f"This model serves for archives, but for nothing else, as {checkpoint.flaw}"
            checkpoint = replace(checkpoint, notes=(*checkpoint.notes, passed_over))
        tensors = dict(checkpoint.tensors)
        if checkpoint.is_tied and "head.weight" in tensors and (for_archives or not _has_own_head(checkpoint, sources)):
            del tensors["head.weight"]
        tags = (checkpoint.variant, f"step {checkpoint.step}" if isinstance(checkpoint.step, int) else "")
        return replace(checkpoint, tensors=tensors, variant=", ".join(filter(None, tags)), sources=sources)
    except (PlayError, OSError) as error:
        sources.check_unchanged()
        raise PlayError(f"Cannot open {path}: {describe(error)}") from error
