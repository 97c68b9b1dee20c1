"""`gpt2-play score`."""

import json
import shutil
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from ...engine.engines import Engines
from ...engine.errors import PlayError
from ...engine.protocol import FileScored, ScoreFile, Token
from ...engine.streams import Steering
from .. import display, records
from . import terminal
from .options import AsJson, Engine, with_engine


def _listed(token: Token, as_json: bool, is_first: bool) -> str:
    if as_json:
        return ", " * (not is_first) + json.dumps(records.scored_token(token))
    heading = "id\tlogprob\trank\tentropy\ttext\n" * is_first
    numbers = f"{token.id}\t{token.logprob:.4f}\t{token.rank}\t{token.entropy:.4f}"
    return f"{heading}{numbers}\t{display.token_label(token.piece)}\n"


@with_engine
def score(
    engine: Engine,
    file: Annotated[Path, typer.Argument(help="A text, or a .bin token file of nanoGPT or llm.c; - is stdin.")],
    window: Annotated[int | None, typer.Option(help="Tokens in a window; the model's context, at most 2,048.")] = None,
    stride: Annotated[int | None, typer.Option(help="Tokens from one window to the next; half a window.")] = None,
    bos: Annotated[bool, typer.Option("--bos", help="Put the start token in every window.")] = False,
    tokens: Annotated[bool, typer.Option("--tokens", help="List every scored token.")] = False,
    as_json: AsJson = False,
) -> None:
    """Measure how well a model predicts a file."""
    with ExitStack() as stack:
        # Both the input and the list of tokens wait on disk, so memory stays flat, and a failure prints nothing.
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        listing, has_listed = stack.enter_context((scratch / "tokens").open("w+", encoding="utf-8")), False
        if file == terminal.STDIO:
            with (file := scratch / "stdin").open("wb") as copy:
                shutil.copyfileobj(sys.stdin.buffer, copy)
        if not file.exists():
            raise PlayError(f"There is no file {file}")
        with terminal.progress() as report:
            for events in Engines(engine.options).perform(
                ScoreFile(engine.chosen(), file, window, stride, bos), Steering(), report
            ):
                (last,) = events
                assert isinstance(last, FileScored)
                report("Scoring", last.done)
                for token in last.tokens if tokens else ():
                    if token.logprob is not None:
                        listing.write(_listed(token, as_json, not has_listed))
                        has_listed = True
        assert isinstance(last, FileScored)
        totals, summary = last.score, json.dumps(records.score(last.info.model.name, last.score))
        terminal.write(summary[:-1] + ', "tokens": [' * tokens if as_json else "")
        listing.seek(0)
        while part := listing.read(2**16):
            terminal.write(part)
    terminal.write("]" * tokens + "}\n" if as_json else " · ".join(display.score_facts(totals)) + "\n")
    terminal.note(
        f"{last.info.model.label} · {last.info.runs_on} · {totals.scored_tokens / totals.seconds:,.0f} tokens/s"
    )
