"""`gpt2-play inspect`."""

from typing import Annotated, Any

import typer

from . import terminal
from .options import (
    AsJson,
    FromFile,
    ModelFlags,
    PresetName,
    PresetsFile,
    Quiet,
    edits_of,
    with_edits,
    with_model_flags,
)


def _switch(flag: str, help: str) -> Any:
    return typer.Option(flag, help=help)


@with_model_flags
@with_edits
def inspect(
    model_flags: ModelFlags,
    edit_flags: dict[str, object],
    prompt: Annotated[
        str | None, typer.Argument(help="The text before the token; stdin is read if there is none.")
    ] = None,
    file: FromFile = None,
    target: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The token to explain; the likeliest unless given.")
    ] = None,
    against: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Explain why the target beats this token.")
    ] = None,
    lens: Annotated[bool, _switch("--lens", "What the model would say after each layer.")] = False,
    grid: Annotated[bool, _switch("--grid", "The same at each of the last positions.")] = False,
    attention: Annotated[bool, _switch("--attention", "Where each head looks.")] = False,
    parts: Annotated[bool, _switch("--parts", "How much each head and MLP pushes the target.")] = False,
    ablate: Annotated[bool, _switch("--ablate", "What happens with each of them off.")] = False,
    sources: Annotated[bool, _switch("--sources", "What happens without each word.")] = False,
    trace: Annotated[
        str | None, typer.Option(metavar="OTHER", help="Where the difference from another prompt travels.")
    ] = None,
    bos: Annotated[bool, _switch("--bos", "Put the start token before the prompt.")] = False,
    preset: PresetName = None,
    presets: PresetsFile = None,
    as_json: AsJson = False,
    quiet: Quiet = False,
) -> None:
    """Look inside a model, to see why it chooses the token after a prompt."""
    text = terminal.given_text(prompt, file)
    edits = edits_of(edit_flags, preset, presets)
    views = {"lens": lens, "grid": grid, "attention": attention, "parts": parts, "ablate": ablate, "sources": sources}
    model = model_flags.load(model_flags.model, quiet)
    found = model.inspect(text, target=target, against=against, trace=trace, bos=bos, **views, **edits._asdict())
    terminal.write_json(found.to_dict())
