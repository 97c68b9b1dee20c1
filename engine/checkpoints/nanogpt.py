"""nanoGPT's `ckpt.pt`."""

from pathlib import Path

from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.transformer import names
from gpt2_play.engine.transformer.checkpoint import Checkpoint
from gpt2_play.engine.transformer.config import Config
from gpt2_play.engine.transformer.families import gpt2

from . import pickles

GUESSED_GELU = "A nanoGPT file does not name its GELU; the exact one is assumed, as in nanoGPT since May 2023"


def read(path: Path, header: bytes) -> Checkpoint | None:
    if not header.startswith(pickles.SIGNATURES):
        return None
    file = pickles.TorchFile(path)
    saved = file.content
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
    config = Config.gpt2(*(arguments[key] for key in keys), activation="gelu_erf")
    stored = file.tensors(saved["model"])
    tensors = names.renamed(stored, gpt2.WEIGHTS)
    biased = gpt2.BIASED if arguments.get("bias", "final_norm.bias" in tensors) else ()
    dataset = training.get("dataset") if isinstance(training, dict) else None
    return Checkpoint(
        "nanoGPT",
        (path,),
        config,
        tensors,
        step=saved.get("iter_num"),
        dataset=dataset and str(dataset),
        is_tied=True,
        notes=(GUESSED_GELU,),
        flaw=names.dtype_flaw(stored) or names.bias_flaw(tensors, config, gpt2.WEIGHTS, biased),
    )
