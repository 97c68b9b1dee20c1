"""`gpt2-play info` and `presets`."""

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING

from gpt2_play.app import display
from gpt2_play.app.progress import ProgressLine, note, tell_notes
from gpt2_play.app.state.files.presets import Presets
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.models import ModelRef, Options
from gpt2_play.engine.protocol.settings import flag
from gpt2_play.engine.worker.pool import load

from . import terminal
from .options import RUNNING_FLAGS, AsJson, ModelArgument, ModelFlags, PresetsFile, with_model_flags

if TYPE_CHECKING:
    from gpt2_play.engine.tokenizing.base import Tokenizer
    from gpt2_play.engine.transformer.checkpoint import Checkpoint


def open_files(model: ModelRef) -> tuple["Checkpoint", "Tokenizer"]:
    from gpt2_play.engine.loading.opening import open_model

    with ProgressLine() as report:
        checkpoint, tokenizer = open_model(model, report)
    tell_notes((*checkpoint.notes, *tokenizer.notes))
    return checkpoint, tokenizer


def _served_facts(model: ModelRef, model_flags: ModelFlags) -> dict[str, object]:
    with ProgressLine() as report:
        served = load(model, model_flags.options, report).info
    tell_notes(served.notes)
    return {
        "model": served.model.name,
        "server": served.runs_on,
        "context": served.context,
        "parameters": served.parameters,
    }


def _file_facts(model: ModelRef, checkpoint: "Checkpoint", tokenizer: "Tokenizer") -> dict[str, object]:
    return {
        "model": model.name,
        "format": checkpoint.format,
        "variant": checkpoint.variant or None,
        "path": str(checkpoint.files[0]),
        "parameters": checkpoint.parameters,
        **checkpoint.config.summary(),
        "training_step": checkpoint.step,
        "tokenizer": tokenizer.name,
        "tokens": len(tokenizer.pieces),
        "chat_template": bool(tokenizer.chat_template),
    }


def _packing_facts(checkpoint: "Checkpoint", tokenizer: "Tokenizer", options: Options) -> dict[str, object]:
    """How the CPU kernels hold the model, which is found out now if it has never been loaded."""
    from gpt2_play.engine.checkpoints.digest import Fingerprint
    from gpt2_play.engine.loading.choice import cpu_kernels

    fingerprint, vocabulary = Fingerprint(checkpoint.files, checkpoint.derivation), len(tokenizer.pieces)
    try:
        with ProgressLine() as report:
            packing = cpu_kernels(checkpoint, fingerprint, vocabulary, options.precision, None, report).packing
    except PlayError as error:  # what is known of the files is still worth telling
        note(str(error))
        return dict.fromkeys(("bits", "head_bits", "measured_kl"))
    kl = packing.kl and float(f"{packing.kl:.2g}")
    return {"bits": round(packing.bits, 2), "head_bits": packing.head_bits, "measured_kl": kl}


def _facts(model: ModelRef, model_flags: ModelFlags) -> Iterator[tuple[str, object]]:
    if model.remote:
        yield from _served_facts(model, model_flags).items()
        return
    checkpoint, tokenizer = open_files(model)
    yield from _file_facts(model, checkpoint, tokenizer).items()
    yield from _packing_facts(checkpoint, tokenizer, model_flags.options).items()


@with_model_flags
def info(model_flags: ModelFlags, name: ModelArgument = None, as_json: AsJson = False) -> None:
    """Describe a model: its format, shape, size and tokenizer, and how narrowly the CPU kernels pack it."""
    model = model_flags.chosen(name)
    unused = [flag for flag in RUNNING_FLAGS if flag != "precision"]
    model_flags.tell_unused(unused, "info tells of the CPU kernels")
    if as_json:
        terminal.write_json(dict(_facts(model, model_flags)))
        return
    for key, value in _facts(model, model_flags):
        shown = ("yes" if value else "no") if isinstance(value, bool) else f"{value:,}" if type(value) is int else value
        if value is not None and not key.startswith("scale_by"):
            terminal.write(f"{key.replace('_', ' '):<15}{display.one_line(str(shown))}\n")


def presets(presets: PresetsFile = None, as_json: AsJson = False) -> None:
    """List the presets, and say where your own are kept."""
    store = Presets(presets)
    listed = store.all().values()
    if as_json:
        about = {each.name: {"description": each.description, "prompt": each.prompt} | each.values for each in listed}
        terminal.write_json(about)
        return
    for each in listed:
        flags = " ".join(f"{flag(name)} {json.dumps(value, ensure_ascii=False)}" for name, value in each.values.items())
        title = f"{each.name}{' (yours)' * each.is_own}"
        terminal.write(f"{display.one_line(f'{title:<12} {each.description}'.rstrip())}\n{'':<13}{flags}\n")
    note(f"Your own presets are in {store.path}")
