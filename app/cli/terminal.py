"""The command line's input and output: results on stdout, and everything else on stderr."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from gpt2_play.app import records
from gpt2_play.app.display import visible
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.prompts import MAX_PROMPT_BYTES
from gpt2_play.engine.storage import decode_text, read_limited, read_text

STDIO = Path("-")


def given_text(text: str | None, file: Path | None) -> str:
    """The argument, or else the file, or else what is piped in."""
    if text is not None and file is not None:
        raise PlayError("Give the text or --file, not both")
    if file is not None and file != STDIO:
        return read_text(file, MAX_PROMPT_BYTES)
    if text == "-" or file == STDIO or (text is None and not sys.stdin.isatty()):
        return decode_text(read_limited(sys.stdin.buffer, "The input", MAX_PROMPT_BYTES), "The input")
    return text or ""


def write(text: str) -> None:
    """A terminal gets control characters as symbols, and a pipe or file gets the real bytes."""
    sys.stdout.buffer.write((visible(text) if sys.stdout.isatty() else text).encode(errors="surrogateescape"))
    sys.stdout.buffer.flush()


def write_json(content: object) -> None:
    write(records.dumps(content) + "\n")


def name_of(file: Path) -> str:
    return "The input" if file == STDIO else str(file)


@contextmanager
def rereadable(file: Path | None) -> Iterator[Path | None]:
    """A pipe can be read only once, so what it holds is copied to a file."""
    if file and file != STDIO and not file.exists():
        raise PlayError(f"There is no file {file}")
    if file is None or (file != STDIO and not file.is_fifo()):
        yield file
        return
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch) / ("stdin" if file == STDIO else file.name)
        with nullcontext(sys.stdin.buffer) if file == STDIO else file.open("rb") as pipe, copy.open("wb") as kept:
            shutil.copyfileobj(pipe, kept)
        yield copy


def require_screen() -> None:
    if not (sys.stdin.isatty() and sys.stderr.isatty()):  # Textual draws on stderr
        raise PlayError("The playground needs a terminal; in a pipe, use `gpt2-play generate`")
