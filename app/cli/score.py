"""`gpt2-play score`: its flags, and which kind of scoring they ask for."""

from pathlib import Path
from typing import Annotated

import typer

from gpt2_play.app.progress import note
from gpt2_play.app.tables import names, reading
from gpt2_play.app.tables.scored_table import ScoredTable
from gpt2_play.app.tables.scores import Unit
from gpt2_play.app.tables.writing import Format
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.prompts import MAX_PROMPT_BYTES
from gpt2_play.engine.storage import read_text

from . import terminal
from .options import (
    RUNNING_FLAGS,
    AsJson,
    ModelFlags,
    Output,
    PresetName,
    PresetsFile,
    Quiet,
    edits_of,
    with_edits,
    with_model_flags,
)
from .score_prose import score_prose
from .score_table import score_table
from .table_output import check_destination


def _check_replaceable(path: Path) -> None:
    """Scores can be made again. Anything else is replaced only on request."""
    if not path.exists() or not path.stat().st_size:
        return
    columns = set(map(str, Format.of(path).columns_of(path)))
    are_items = "item" in columns and bool(columns & {"bits", "first_wins"})
    if not are_items and "bits_per_byte" not in columns:
        raise PlayError(f"{path} exists, and is not a table of scores; name another file, or replace it with --force")


def _hint_at_table(file: Path, name: str) -> None:
    if file.suffix.lower() not in reading.TABLE_ENDINGS:
        return
    try:
        columns = f" ({names.listed(reading.of_columns(file, name, ()).columns)})"
    except PlayError:
        columns = ""
    note(f"{name} is being scored as one long text. To score each row by itself, name a --column{columns}")


def _check_kind(has_file: bool, has_text: bool, lines: bool, columns: list[str], has_context: bool) -> None:
    if has_file == has_text:
        raise PlayError("Give a FILE or --text" + (", not both" if has_file else "; see gpt2-play score --help"))
    if has_text and (lines or columns):
        raise PlayError("--lines and --column are for a FILE, and --text is one item")
    if lines and columns:
        raise PlayError("Give --lines or --column, not both")
    if has_context and not columns:
        raise PlayError("--context-column needs a --column to score")
    if len(columns) > 2 or (len(columns) == 2 and columns[0] == columns[1]):
        raise PlayError("Give one --column, or two different ones for a minimal pair")


@with_model_flags
@with_edits
def score(
    model_flags: ModelFlags,
    edit_flags: dict[str, object],
    file: Annotated[
        Path | None, typer.Argument(help="A text, a table, or a .bin token file of nanoGPT or llm.c; - is stdin.")
    ] = None,
    text: Annotated[str | None, typer.Option(help="Score this as one item.")] = None,
    lines: Annotated[bool, typer.Option("--lines", help="Score each line by itself.")] = False,
    columns: Annotated[
        list[str] | None,
        typer.Option("--column", metavar="NAME", help="Score this column of a table; give two for a minimal pair."),
    ] = None,
    context_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="The model reads this column first, and it is not scored.")
    ] = None,
    by: Annotated[Unit | None, typer.Option(help="A row for each item, word or token; item unless given.")] = None,
    output: Output = None,
    force: Annotated[bool, typer.Option("--force", help="Replace OUT even if it is not a table of scores.")] = False,
    bos: Annotated[
        bool | None, typer.Option("--bos/--no-bos", help="Begin with the start token, as items do unless told not to.")
    ] = None,
    window: Annotated[int | None, typer.Option(help="Tokens in a window; the model's context, at most 2,048.")] = None,
    stride: Annotated[int | None, typer.Option(help="Tokens from one window to the next; half a window.")] = None,
    tokens: Annotated[bool, typer.Option("--tokens", help="List every scored token.")] = False,
    preset: PresetName = None,
    presets: PresetsFile = None,
    as_json: AsJson = False,
    quiet: Quiet = False,
) -> None:
    """Measure how well a model predicts a text, or each item of a table. Repeat -m to compare several models."""
    columns = columns or []
    edits = edits_of(edit_flags, preset, presets)._asdict()
    _check_kind(file is not None, text is not None, lines, columns, context_column is not None)
    output = output and check_destination(output, file)
    if output and not force:
        _check_replaceable(output)
    if model_flags.server:
        model_flags.tell_unused(RUNNING_FLAGS, "the server runs the model")
    name = terminal.name_of(file) if file else ""
    with terminal.rereadable(file) as path:
        if path and not (lines or columns or by):
            _hint_at_table(path, name)
            how = edits | {"window": window, "stride": stride, "bos": bool(bos)}
            score_prose(model_flags, path, how, tokens, output, as_json, quiet)
            return
        if window is not None or stride is not None:
            raise PlayError("--window and --stride are for a file that is scored as one text, and not for items")
        by = by or ("token" if tokens else "item")
        if path is None:
            table = reading.of_text(text or "")
        elif columns:
            table = reading.of_columns(path, name, [*columns, *filter(None, [context_column])])
        elif lines:
            table = reading.of_lines(path, name, "text")
        else:
            _hint_at_table(path, name)
            table = reading.of_text(read_text(path, MAX_PROMPT_BYTES))
        texts, context = (table.wanted[:-1], table.wanted[-1]) if context_column else (table.wanted, None)
        keeps_input = bool(columns) or (by == "item" and (lines or path is None))
        scored = ScoredTable(table, texts, context, by, len(model_flags.names) > 1, keeps_input)
        score_table(model_flags, scored, edits | {"bos": bos is not False}, output, as_json, quiet)
