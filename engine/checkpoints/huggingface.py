"""Hugging Face folders: `config.json` beside safetensors or `pytorch_model.bin`, sharded or not."""

from pathlib import Path
from typing import NamedTuple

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


def shards(listing: Path) -> list[str]:
    """The names of the files that one of `WEIGHT_FILES` stands for."""
    if listing.suffix != ".json":
        return [listing.name]
    weight_map = read_json(listing).get("weight_map")
    if not isinstance(weight_map, dict) or not weight_map:
        raise PlayError(f"{listing.name} lists no weights")
    return sorted({Path(str(shard)).name for shard in weight_map.values()})


def tensors(path: Path) -> dict[str, Tensor]:
    if path.suffix == ".safetensors":
        return safetensors.tensors(path)
    file = pickles.TorchFile(path)
    return file.tensors(file.content)


def holds_model(folder: Path, sources: Sources) -> bool:
    return sources.has(folder / "config.json") and any(sources.has(folder / name) for name in WEIGHT_FILES)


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


def _notes(given: Given) -> tuple[str, ...]:
    if not given.get("auto_map"):
        return ()
    return (f"The code that config.json names (auto_map) is not run; this is the usual {given['model_type']}",)


class Stored(NamedTuple):
    """A model in transformers' own terms."""

    given: Given
    files: tuple[Path, ...]
    tensors: dict[str, Tensor]


def stored_in(folder: Path, sources: Sources) -> Stored:
    given = sources.json(folder / "config.json")
    config_and_flaw(given)  # so that another kind of model is refused for what it is, and not for its files
    files = _weight_files(folder, sources)
    return Stored(given, files, {name: tensor for path in files for name, tensor in tensors(path).items()})


def as_checkpoint(stored: Stored) -> Checkpoint:
    model = translate(stored.given, stored.tensors)
    storage = "safetensors" if stored.files[0].suffix == ".safetensors" else "torch pickle"
    return Checkpoint(
        f"Hugging Face {stored.given['model_type']}, {storage}",
        stored.files,
        model.config,
        model.tensors,
        is_tied=model.is_tied,
        notes=_notes(stored.given),
        flaw=model.flaw,
    )
