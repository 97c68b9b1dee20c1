"""`gpt2-play inspect`."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gpt2_play.app.progress import note
from gpt2_play.engine.protocol.edits import Part

from . import terminal
from .options import (
    AsJson,
    AuthorsNote,
    FromFile,
    ModelFlags,
    PinnedNotes,
    PresetName,
    PresetsFile,
    Quiet,
    edits_of,
    with_edits,
    with_model_flags,
)

if TYPE_CHECKING:
    from gpt2_play.app.insides.findings import Findings

WIDEST = 120  # cells


def _switch(flag: str, help: str) -> Any:
    return typer.Option(flag, help=help)


def _note_missing_space(flag: str, typed: str | None, found: "Findings") -> None:
    """After a word, `Paris` is nearly always a slip for ` Paris`, unless the model itself expects it."""
    insides = found.insides
    if not typed or not typed[0].isalpha() or not typed[0].isascii() or insides.pieces[-1][-1:].isspace():
        return
    expected = [token.piece for token in insides.odds]
    if typed.encode() not in expected and expected[0].startswith(b" "):
        note(
            f"{flag} {typed!r} has no space before it, so it goes on with the last word; did you mean {' ' + typed!r}?"
        )


def _draw(found: "Findings", heads: Iterable[Part]) -> None:
    from rich.console import Console  # which --json need not wait for

    from gpt2_play.app.insides import report
    from gpt2_play.app.insides.terminal import ON_ANY_GROUND, lines

    console = Console(highlight=False, width=None if sys.stdout.isatty() else WIDEST)
    palette = ON_ANY_GROUND._replace(has_colour=console.is_terminal and not console.no_color)
    pictures = report.pictures(found, min(console.width, WIDEST), list(heads))
    if not console.is_terminal:  # a tinted text would be only the text again
        pictures = (picture for picture in pictures if not (picture.flows and picture.legend))
    with console.capture() as drawn:
        for number, picture in enumerate(pictures):
            if number:
                console.line()
            for line in lines(picture, palette):
                console.print(line, no_wrap=line.no_wrap)
    trimmed = "".join(f"{line.rstrip(' ')}\n" for line in drawn.get().split("\n")[:-1])
    sys.stdout.buffer.write(trimmed.encode())  # not `terminal.write`, which would show the colours' codes as text
    sys.stdout.buffer.flush()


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
    head: Annotated[
        list[str] | None,
        typer.Option(metavar="L.H", help="Draw this head's attention; those that push most unless given."),
    ] = None,
    parts: Annotated[bool, _switch("--parts", "How much each head and MLP pushes the target.")] = False,
    ablate: Annotated[bool, _switch("--ablate", "What happens with each of them off.")] = False,
    sources: Annotated[bool, _switch("--sources", "What happens without each word.")] = False,
    trace: Annotated[
        str | None, typer.Option(metavar="OTHER", help="Where the difference from another prompt travels.")
    ] = None,
    bos: Annotated[bool, _switch("--bos", "Put the start token before the prompt.")] = False,
    preset: PresetName = None,
    presets: PresetsFile = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE.html", help="Write the pictures to a page.")
    ] = None,
    as_json: AsJson = False,
    notes: PinnedNotes = "",
    authors_note: AuthorsNote = "",
    quiet: Quiet = False,
) -> None:
    """Look inside a model, to see why it chooses the token after a prompt."""
    from gpt2_play.app.insides import page, report

    if output:
        page.check_name(output)
    text = terminal.given_text(prompt, file)
    edits = edits_of(edit_flags, preset, presets)
    views = {"lens": lens, "grid": grid, "parts": parts, "ablate": ablate, "sources": sources}
    views["attention"] = attention or bool(head)
    model = model_flags.load(model_flags.model, quiet)
    found = model.inspect(
        text,
        target=target,
        against=against,
        trace=trace,
        bos=bos,
        notes=notes,
        authors_note=authors_note,
        **views,
        **edits._asdict(),
    )
    heads = [report.head_named(found, name) for names in head or () for name in names.split(",")]
    _note_missing_space("--target", target, found)
    _note_missing_space("--against", against, found)
    if output:
        page.write(report.pictures(found, page.WIDTH, heads), output)
    if as_json:
        terminal.write_json(found.to_dict())
    elif not output:
        _draw(found, heads)
