"""nanoGPT's `ckpt.pt`."""

from pathlib import Path

from ..errors import PlayError
from . import names, pickles
from .model import Checkpoint, Config


def read(path: Path, header: bytes) -> Checkpoint | None:
    if not header.startswith(pickles.SIGNATURES):
        return None
    saved = pickles.load(path)
    arguments, training = saved.get("model_args"), saved.get("config")
    if not isinstance(arguments, dict) or not isinstance(saved.get("model"), dict):
        raise PlayError(
            "it is a torch file without nanoGPT's `model` and `model_args`, and no config.json is beside it"
        )
    if "dim" in arguments:
        raise PlayError("it is a training checkpoint of llama2.c; open the model.bin that is written beside it")
    keys = ("vocab_size", "block_size", "n_layer", "n_embd", "n_head")
    if missing := [key for key in keys if not isinstance(arguments.get(key), int)]:
        raise PlayError(f"its model_args have no {missing[0]}")
    # The file does not say which GELU it was trained with. nanoGPT has used the exact one since May 2023.
    config = Config.gpt2(*(arguments[key] for key in keys), activation="gelu_erf")
    tensors = names.renamed(pickles.tensors(saved["model"]), names.GPT2)
    tensors.pop("head.weight", None)  # tied to the embedding
    dataset = training.get("dataset") if isinstance(training, dict) else None
    return Checkpoint("nanoGPT", (path,), config, tensors, saved.get("iter_num"), dataset and str(dataset))
