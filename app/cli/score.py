"""`gpt2-play score`."""

import gc
import shutil
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path
from typing import IO, Annotated

import typer

from gpt2_play.app import display, records
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.events import FileScored
from gpt2_play.engine.protocol.models import Options
from gpt2_play.engine.protocol.requests import ScoreFile
from gpt2_play.engine.protocol.steps import Controls
from gpt2_play.engine.protocol.tokens import Token
from gpt2_play.engine.worker.pool import ModelPool

from . import terminal
from .options import AsJson, ModelFlags, with_model_flags


def _listed(token: Token, as_json: bool, is_first: bool) -> str:
    if as_json:
        return ("" if is_first else ", ") + records.dumps(records.scored_token(token))
    heading = "id\tlogprob\trank\tentropy\ttext\n" if is_first else ""
    numbers = f"{token.id}\t{token.logprob:.4f}\t{token.rank}\t{token.entropy:.4f}"
    return f"{heading}{numbers}\t{display.token_label(token.piece)}\n"


def _rereadable(file: Path, scratch: Path) -> Path:
    """A pipe can be read only once, so what it holds is copied to a file."""
    if file != terminal.STDIO and not file.exists():
        raise PlayError(f"There is no file {file}")
    if file != terminal.STDIO and not file.is_fifo():
        return file
    copy = scratch / ("stdin" if file == terminal.STDIO else file.name)
    with nullcontext(sys.stdin.buffer) if file == terminal.STDIO else file.open("rb") as pipe, copy.open("wb") as kept:
        shutil.copyfileobj(pipe, kept)
    return copy


def _measure(options: Options, request: ScoreFile, listing: IO[str] | None, as_json: bool) -> FileScored:
    """The last event, which has the totals. Every scored token is written to `listing`."""
    pool, is_first = ModelPool(options), True
    terminal.load(pool, request.model)
    with terminal.progress() as report:
        for (last,) in pool.perform(request, Controls(), report):
            assert isinstance(last, FileScored)
            report("Scoring", last.done)
            for token in last.tokens:
                if listing and token.logprob is not None:
                    listing.write(_listed(token, as_json, is_first))
                    is_first = False
    assert isinstance(last, FileScored)
    return last


def _copy_out(listing: IO[str] | None) -> None:
    if listing:
        listing.seek(0)
        while part := listing.read(2**16):
            terminal.write(part)


def _write_json(scored: FileScored, listing: IO[str] | None) -> None:
    summary = records.dumps(records.score(scored.info.model.name, scored.score))
    if listing:
        terminal.write(summary.removesuffix("}") + ', "tokens": [')
        _copy_out(listing)
    terminal.write("]}" if listing else summary)


@with_model_flags
def score(
    model_flags: ModelFlags,
    file: Annotated[Path, typer.Argument(help="A text, or a .bin token file of nanoGPT or llm.c; - is stdin.")],
    window: Annotated[int | None, typer.Option(help="Tokens in a window; the model's context, at most 2,048.")] = None,
    stride: Annotated[int | None, typer.Option(help="Tokens from one window to the next; half a window.")] = None,
    bos: Annotated[bool, typer.Option("--bos", help="Put the start token in every window.")] = False,
    tokens: Annotated[bool, typer.Option("--tokens", help="List every scored token.")] = False,
    as_json: AsJson = False,
) -> None:
    """Measure how well a model predicts a file. Repeat -m to compare several."""
    models, speeds = model_flags.each_chosen(), list[str]()
    are_several = len(models) > 1
    width = max(map(len, models))
    # Both the input and the list of tokens wait on disk, so memory stays flat, and a model that fails prints nothing.
    with tempfile.TemporaryDirectory() as scratch:
        file = _rereadable(file, Path(scratch))
        try:
            for name, model in models.items():
                if speeds:
                    gc.collect()  # the model before this one refers to itself
                with tempfile.TemporaryFile("w+", encoding="utf-8") if tokens else nullcontext() as listing:
                    scored = _measure(
                        model_flags.options, ScoreFile(model, file, window, stride, bos), listing, as_json
                    )
                    if as_json:
                        if are_several:
                            terminal.write(",\n " if speeds else "[")
                        _write_json(scored, listing)
                    else:
                        _copy_out(listing)
                        title = f"{display.one_line(name):<{width}}  " if are_several else ""
                        terminal.write(title + " · ".join(display.score_facts(scored.score)) + "\n")
                rate = scored.score.scored_tokens / scored.score.seconds
                speeds.append(f"{model.label} · {scored.info.runs_on} · {rate:,.0f} tokens/s")
        finally:
            if as_json and speeds:
                terminal.write("]\n" if are_several else "\n")
    for line in speeds:
        terminal.note(line)
