"""`gpt2-play tokenize`, `info` and `presets`, none of which runs a model."""

import json
import sys
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from ...engine.engines import load
from ...engine.errors import PlayError
from ...engine.protocol import Model
from ...engine.settings import flag
from .. import display
from ..state.presets import Presets
from . import terminal
from .options import AsJson, Engine, FromFile, ModelArgument, PresetsFile, parse_ids, with_engine

if TYPE_CHECKING:
    from ...engine.checkpoints.model import Checkpoint
    from ...engine.tokenizing.base import Tokenizer


def _open(model: Model) -> tuple["Checkpoint", "Tokenizer"]:
    from ...engine.opening import open_model

    with terminal.progress() as report:
        checkpoint, tokenizer = open_model(model, report)
    for note in (*checkpoint.notes, *tokenizer.notes):
        terminal.note(note)
    return checkpoint, tokenizer


def _served_facts(model: Model, engine: Engine) -> dict[str, object]:
    with terminal.progress() as report:
        served = load(model, engine.options, report).info
    for note in served.notes:
        terminal.note(note)
    return {
        "model": served.model.name,
        "server": served.runs_on,
        "context": served.context,
        "parameters": served.parameters,
    }


def _local_facts(model: Model) -> dict[str, object]:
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


@with_engine
def tokenize(
    engine: Engine,
    text: Annotated[
        str | None, typer.Argument(help="The text, or with --decode the ids; stdin is read if there is none.")
    ] = None,
    file: FromFile = None,
    decode: Annotated[bool, typer.Option("--decode", help="Turn ids into text.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show the token ids of a text, or the text of ids."""
    if engine.server:
        raise PlayError("Tokenizing is unavailable on a server; name a local model that has the same tokenizer")
    given = terminal.given_text(text, file)
    _, tokenizer = _open(engine.chosen())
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


@with_engine
def info(engine: Engine, name: ModelArgument = None, as_json: AsJson = False) -> None:
    """Describe a model: its format, shape, size and tokenizer."""
    model = engine.chosen(name)
    facts = _served_facts(model, engine) if model.remote else _local_facts(model)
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
