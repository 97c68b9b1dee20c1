"""`gpt2-play score` on a file that is one long text."""

import tempfile
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import IO, Any

from gpt2_play.app import display, records
from gpt2_play.app.progress import ProgressLine, note
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.events import FileScored
from gpt2_play.engine.protocol.tokens import Token

from . import table_output, terminal
from .options import ModelFlags


def _listed(token: Token, as_json: bool, is_first: bool) -> str:
    if as_json:
        return ("" if is_first else ", ") + records.dumps(records.scored_token(token))
    heading = "id\tlogprob\trank\tentropy\ttext\n" if is_first else ""
    numbers = f"{token.id}\t{token.logprob:.4f}\t{token.rank}\t{token.entropy:.4f}"
    return f"{heading}{numbers}\t{display.token_label(token.piece)}\n"


def _measure(parts: Iterator[FileScored], listing: IO[str] | None, as_json: bool, quiet: bool) -> FileScored:
    """The last part, which has the totals. Every scored token is written to `listing`."""
    is_first = True
    with ProgressLine(quiet) as report:
        for last in parts:
            report("Scoring", last.done)
            for token in last.tokens:
                if listing and token.logprob is not None:
                    listing.write(_listed(token, as_json, is_first))
                    is_first = False
    return last


def _copy_out(listing: IO[str] | None) -> None:
    if listing:
        listing.seek(0)
        while part := listing.read(2**16):
            terminal.write(part)


def _write_json(totals: dict[str, object], listing: IO[str] | None) -> None:
    summary = records.dumps(totals)
    if not listing:
        terminal.write(summary)
        return
    terminal.write(summary.removesuffix("}") + ', "tokens": [')
    _copy_out(listing)
    terminal.write("]}")


def score_prose(
    model_flags: ModelFlags,
    path: Path,
    how: dict[str, Any],
    tokens: bool,
    output: Path | None,
    as_json: bool,
    quiet: bool,
) -> None:
    """`how` has the keywords of `Model.score_file`."""
    if tokens and output:
        raise PlayError("To write each token to a file, give --by token in place of --tokens")
    are_several = len(model_flags.names) > 1
    width = max(map(len, model_flags.names))
    done: list[dict[str, object]] = []
    speeds = []
    try:
        for name in model_flags.names:
            # The list of tokens waits on disk, so memory stays flat, and a model that fails prints nothing.
            with (
                model_flags.load(name, quiet) as model,
                tempfile.TemporaryFile("w+", encoding="utf-8") if tokens else nullcontext() as listing,
            ):
                scored = _measure(model.score_file(path, **how), listing, as_json, quiet)
                totals = records.score(model.info.model.name, scored.score)
                if as_json:
                    if are_several:
                        terminal.write(",\n " if done else "[")
                    _write_json(totals, listing)
                else:
                    _copy_out(listing)
                    title = f"{display.one_line(name):<{width}}  " if are_several else ""
                    terminal.write(title + " · ".join(display.score_facts(scored.score)) + "\n")
            done.append(totals)
            rate = scored.score.scored_tokens / scored.score.seconds
            speeds.append(f"{model.info.model.label} · {model.info.runs_on} · {rate:,.0f} tokens/s")
    finally:
        if as_json and done:
            terminal.write("]\n" if are_several else "\n")
        if output and done:
            with table_output.to_file(output, list(done[0])) as add:
                add(done)
    if not quiet:
        for line in speeds:
            note(line)
