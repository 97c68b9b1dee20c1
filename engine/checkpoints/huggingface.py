"""Hugging Face folders: `config.json` beside safetensors or `pytorch_model.bin`, sharded or not."""

from pathlib import Path

from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.sources import Sources
from gpt2_play.engine.storage import read_json
from gpt2_play.engine.transformer.checkpoint import Checkpoint, Tensor
from gpt2_play.engine.transformer.keys import Given
from gpt2_play.engine.transformer.translation import config_and_flaw, translate

from . import pickles, safetensors

WEIGHT_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
ADAPTER = "it holds an adapter (adapter_config.json), which is not supported; merge it into its base model first"


def shards(listing: Path) -> list[str]:
    """The names of the files that one of `WEIGHT_FILES` stands for."""
    if listing.suffix != ".json":
        return [listing.name]
    weight_map = read_json(listing).get("weight_map")
    if not isinstance(weight_map, dict) or not weight_map:
        raise PlayError(f"{listing.name} lists no weights")
    return sorted({Path(str(shard)).name for shard in weight_map.values()})


def _pickled(path: Path) -> dict[str, Tensor]:
    file = pickles.TorchFile(path)
    return file.tensors(file.content)


def _weight_files(folder: Path, sources: Sources) -> tuple[Path, ...]:
    listing = next((folder / name for name in WEIGHT_FILES if sources.has(folder / name)), None)
    if listing is None:
        raise PlayError("it has neither model.safetensors nor pytorch_model.bin")
    files = tuple(folder / name for name in shards(sources.use(listing)))
    for path in files:
        if not sources.has(path):
            raise PlayError(f"its shard {path.name} is missing")
        sources.use(path)
    return files


def has_adapter(folder: Path, sources: Sources) -> bool:
    return sources.has(folder / "adapter_config.json")


def _notes(given: Given) -> tuple[str, ...]:
    if not given.get("auto_map"):
        return ()
    return (f"The code that config.json names (auto_map) is not run; this is the usual {given['model_type']}",)


def read(folder: Path, sources: Sources) -> Checkpoint:
    given = sources.json(folder / "config.json")
    config_and_flaw(given)  # so that another kind of model is refused for what it is, and not for its files
    files = _weight_files(folder, sources)
    stored: dict[str, Tensor] = {}
    for path in files:
        stored |= safetensors.tensors(path) if path.suffix == ".safetensors" else _pickled(path)
    model = translate(given, stored)
    storage = "safetensors" if files[0].suffix == ".safetensors" else "torch pickle"
    return Checkpoint(
        f"Hugging Face {given['model_type']}, {storage}",
        files,
        model.config,
        model.tensors,
        is_tied=model.is_tied,
        notes=_notes(given),
        flaw=ADAPTER if has_adapter(folder, sources) else model.flaw,
    )
