"""`gpt2-play tokenize`."""

import sys
from typing import Annotated

import typer

from gpt2_play.app.display import token_label
from gpt2_play.engine.errors import PlayError

from . import terminal
from .listings import open_files
from .options import RUNNING_FLAGS, AsJson, FromFile, ModelFlags, parse_ids, with_model_flags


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
    model_flags.tell_unused(RUNNING_FLAGS, "the model is not run")
    given = terminal.given_text(text, file)
    _, tokenizer = open_files(model_flags.chosen())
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
        terminal.write(spelt + "\n" if sys.stdout.isatty() else spelt)
    elif sys.stdout.isatty():
        width = len(str(max(ids, default=0)))
        pairs = zip(ids, pieces, strict=True)
        terminal.write("".join(f"{token:>{width}}  {token_label(piece)}\n" for token, piece in pairs))
    else:
        terminal.write(" ".join(map(str, ids)) + "\n")
