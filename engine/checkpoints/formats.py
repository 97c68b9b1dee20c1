"""Opening a file or folder, whose format is known by its content."""

from pathlib import Path

from ..errors import PlayError, describe
from . import dumps, huggingface, llama2c, llmc, nanogpt
from .model import Checkpoint

HEADER_BYTES = 1024
# Each returns None for a file that is not its own. Those with a magic number come first.
READERS = (llmc.read, llama2c.read, nanogpt.read, dumps.read, llama2c.read_legacy)
FOREIGN = {
    b"GGUF": "it is a GGUF file; serve it with llama-server and use --server",
    b"version https://git-lfs": "it is a Git LFS pointer, not the weights; run `git lfs pull`",
}


def _read(path: Path) -> Checkpoint:
    if path.is_dir():
        if (path / "config.json").exists():
            return huggingface.read(path)
        if not (path / "ckpt.pt").exists():
            files = sorted(file.name for file in path.iterdir() if file.suffix in (".bin", ".pt"))[:5]
            examples = f", such as {' or '.join(files)}" if files else ""
            raise PlayError(f"the folder has neither config.json nor ckpt.pt; name the model's file{examples}")
        path = path / "ckpt.pt"
    if path.name in ("config.json", *huggingface.WEIGHT_FILES) and path.with_name("config.json").exists():
        return huggingface.read(path.parent)
    with path.open("rb") as file:
        header = file.read(HEADER_BYTES).ljust(HEADER_BYTES, b"\0")
    for start, explanation in FOREIGN.items():
        if header.startswith(start):
            raise PlayError(explanation)
    for reader in READERS:
        if checkpoint := reader(path, header):
            return checkpoint
    if path.suffix == ".safetensors":
        raise PlayError("safetensors are read as model.safetensors with a config.json beside it")
    raise PlayError("it is not a model of Hugging Face, llm.c, llama2.c or nanoGPT, or is cut off")


def open_checkpoint(path: Path) -> Checkpoint:
    try:
        return _read(path)
    except (PlayError, OSError) as error:
        raise PlayError(f"Cannot open {path}: {describe(error)}") from error
