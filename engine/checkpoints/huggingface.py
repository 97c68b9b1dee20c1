"""Hugging Face folders: `config.json` beside safetensors or `pytorch_model.bin`, sharded or not."""

from pathlib import Path

from ..errors import PlayError
from ..storage import read_json
from . import names, pickles, safetensors
from .families import FAMILIES, Given, config_flaw, refuse_unless
from .model import Checkpoint, Config, Tensor
from .sources import Sources

WEIGHT_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
ADAPTER = "it holds an adapter (adapter_config.json), which is not supported; merge it into its base model first"


def _config_and_flaw(given: Given) -> tuple[Config, str | None]:
    refuse_unless(given, "quantization_config")
    if (kind := str(given.get("model_type"))) not in FAMILIES:
        raise PlayError(f"its model_type is {kind}; only {', '.join(FAMILIES)} are supported")
    try:
        config = FAMILIES[kind].config(given)
        return config, config_flaw(given, config)
    except KeyError as error:
        raise PlayError(f"config.json has no {error.args[0]}") from error
    except (TypeError, ValueError) as error:
        raise PlayError(f"config.json has a value of the wrong kind: {error}") from error


def parse_config(given: Given) -> Config:
    config, flaw = _config_and_flaw(given)
    if flaw:
        raise PlayError(flaw)
    return config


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
    config, flaw = _config_and_flaw(given)
    family = FAMILIES[given["model_type"]]
    files = _weight_files(folder, sources)
    stored: dict[str, Tensor] = {}
    for path in files:
        stored |= safetensors.tensors(path) if path.suffix == ".safetensors" else _pickled(path)
    tensors = names.renamed(stored, family.weights)
    flaw = flaw or names.dtype_flaw(stored) or names.bias_flaw(tensors, config, family.weights, family.biased(given))
    if has_adapter(folder, sources):
        flaw = ADAPTER
    if family.is_transposed:
        tensors = {name: tensor.transposed() if name[0].isdigit() else tensor for name, tensor in tensors.items()}
    tensors = names.fused(tensors, config)
    is_tied = bool(given.get("tie_word_embeddings", family.is_tied))
    if is_tied and "embedding" not in tensors and "head.weight" in tensors:
        tensors["embedding"] = tensors.pop("head.weight")
    if not is_tied and "head.weight" not in tensors:
        raise PlayError(flaw or "it has no lm_head.weight, and config.json does not tie that to the embedding")
    storage = "safetensors" if files[0].suffix == ".safetensors" else "torch pickle"
    return Checkpoint(
        f"Hugging Face {given['model_type']}, {storage}",
        files,
        config,
        tensors,
        is_tied=is_tied,
        notes=_notes(given),
        flaw=flaw,
    )
