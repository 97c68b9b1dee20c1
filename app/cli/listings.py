"""`gpt2-play tokenize`, `info` and `presets`, none of which runs a model."""

import json
import sys
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from gpt2_play.app import display
from gpt2_play.app.state.files.presets import Presets
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.models import ModelRef
from gpt2_play.engine.protocol.settings import flag
from gpt2_play.engine.worker.pool import load

from . import terminal
from .options import AsJson, FromFile, ModelArgument, ModelFlags, PresetsFile, parse_ids, with_model_flags

if TYPE_CHECKING:
    from gpt2_play.engine.tokenizing.base import Tokenizer
    from gpt2_play.engine.transformer.checkpoint import Checkpoint


def _open(model: ModelRef) -> tuple["Checkpoint", "Tokenizer"]:
    from gpt2_play.engine.loading.opening import open_model

    with terminal.progress() as report:
        checkpoint, tokenizer = open_model(model, report)
    for note in (*checkpoint.notes, *tokenizer.notes):
        terminal.note(note)
    return checkpoint, tokenizer


def _served_facts(model: ModelRef, model_flags: ModelFlags) -> dict[str, object]:
    with terminal.progress() as report:
        served = load(model, model_flags.options, report).info
    for note in served.notes:
        terminal.note(note)
    return {
        "model": served.model.name,
        "server": served.runs_on,
        "context": served.context,
        "parameters": served.parameters,
    }


def _local_facts(model: ModelRef) -> dict[str, object]:
    checkpoint, tokenizer = _open(model)
    return {
        "model": model.name,
        "format": checkpoint.format,
        "path": str(checkpoint.files[0]),
        "parameters": checkpoint.parameters,
        **asdict(checkpoint.config),
        "training_step": checkpoint.step,
        "tokenizer": tokenizer.name,
        "tokens": len(tokenizer.pieces),
        "chat_template": bool(tokenizer.chat_template),
    }


@with_model_flags
def tokenize(
    model_flags: ModelFlags,
    text: Annotated[
        str | None, typer.Argument(help="The text, or with --decode the ids; stdin is read if there is none.")
    ] = None,
    file: FromFile = None,
    decode: Annotated[bool, typer.Option("--decode", help="Turn ids into text.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show the token ids of a text, or the text of ids."""
    if model_flags.server:
        raise PlayError("Tokenizing is unavailable on a server; name a local model that has the same tokenizer")
    given = terminal.given_text(text, file)
    _, tokenizer = _open(model_flags.chosen())
    # As in a prompt, a typed special token is one. In a file it is plain text.
    ids = list(parse_ids(given)) if decode else tokenizer.encode(given, specials=text not in (None, "-"))
    tokenizer.check(ids)
    pieces = tokenizer.spell(ids)
    spelt = b"".join(pieces).decode(errors="replace")
    if as_json:
        terminal.write_json(
            {"ids": ids, "tokens": [piece.decode(errors="backslashreplace") for piece in pieces], "text": spelt}
        )
    elif decode:
        terminal.write(spelt + "\n" * sys.stdout.isatty())
    else:
        terminal.write(" ".join(map(str, ids)) + "\n")


@with_model_flags
def info(model_flags: ModelFlags, name: ModelArgument = None, as_json: AsJson = False) -> None:
    """Describe a model: its format, shape, size and tokenizer."""
    model = model_flags.chosen(name)
    facts = _served_facts(model, model_flags) if model.remote else _local_facts(model)
    if as_json:
        terminal.write_json(facts)
        return
    for key, value in facts.items():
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
    terminal.note(f"Your own presets are in {store.path}")
