"""`gpt2-play compress` and `decompress`."""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from ...engine.engines import Engines, load_for_archives
from ...engine.errors import PlayError, Report
from ...engine.protocol import Coded, DecodeMessage, EncodeMessage, Model
from ...engine.storage import read_limited, replacing
from .. import display
from . import terminal
from .options import Engine, with_engine

SUFFIX = ".g2p"

Source = Annotated[Path | None, typer.Argument(help="- is stdin.")]
Output = Annotated[Path | None, typer.Option("--output", "-o", help="- is stdout.")]
Force = Annotated[bool, typer.Option("--force", help="Replace the output if it is there.")]


def _message(engine: Engine, request: EncodeMessage | DecodeMessage, file: Path | None, output: Path | None) -> Coded:
    if file or output:
        raise PlayError("--text takes no file and no --output")
    (coded,) = terminal.perform(Engines(engine.options), request)
    assert isinstance(coded, Coded)
    return coded


def _check_free(target: Path, force: bool) -> None:
    if os.path.lexists(target) and not force:
        raise PlayError(f"{target} is there already; add --force to replace it, or choose another with -o")


def _check_writable(source: Path, target: Path, force: bool) -> None:
    """Found now, and not after minutes of work."""
    if source != terminal.STDIO and target.exists() and target.samefile(source):
        raise PlayError(f"The output would replace the input, {source}; choose another with -o")
    if target.exists() and not target.is_file():
        raise PlayError(f"{target} is not a plain file; use -o - to write to a pipe")
    _check_free(target, force)
    if not os.access(target.parent, os.W_OK):
        raise PlayError(f"Cannot write to the folder {target.parent}")


def _convert(source: Path, target: Path, force: bool, limit: int, convert: Callable[[bytes, Report], bytes]) -> None:
    if source == terminal.STDIO:
        content = read_limited(sys.stdin.buffer, "The input", limit)
    else:
        with source.open("rb") as file:
            content = read_limited(file, source, limit)
    if target != terminal.STDIO:
        _check_writable(source, target, force)
    began = time.monotonic()
    with terminal.progress() as report:
        result = convert(content, report)
    if target == terminal.STDIO:
        terminal.write(result.decode(errors="surrogateescape"))
    else:
        _check_free(target, force)  # again, as a file may have appeared meanwhile
        with replacing(target, like=None if source == terminal.STDIO else source) as written:
            written.write(result)
    terminal.note(f"{len(content):,} → {len(result):,} bytes in {display.duration(time.monotonic() - began)}")


def _source(file: Path | None) -> Path:
    if file is None and sys.stdin.isatty():
        raise PlayError("Name a file, pipe one in, or use --text")
    return file or terminal.STDIO


@with_engine
def compress(
    engine: Engine,
    file: Source = None,
    output: Output = None,
    force: Force = False,
    text: Annotated[
        str | None, typer.Option(metavar="MESSAGE", help="Turn a short message into a printable code.")
    ] = None,
) -> None:
    """Compress FILE to FILE.g2p with a model's odds."""
    if text is not None:
        terminal.write(_message(engine, EncodeMessage(engine.chosen(), text), file, output).code + "\n")
        return
    from ...engine.compression import archive

    source = _source(file)
    target = output or (source if source == terminal.STDIO else source.with_name(source.name + SUFFIX))
    if target == terminal.STDIO and sys.stdout.isatty():
        raise PlayError("An archive is not written to a terminal; name a file with -o")

    def convert(content: bytes, report: Report) -> bytes:
        return archive.compress(load_for_archives(engine.chosen(), engine.options, report), content, report)

    _convert(source, target, force, archive.SIZE_LIMIT, convert)


@with_engine
def decompress(
    engine: Engine,
    file: Source = None,
    output: Output = None,
    force: Force = False,
    text: Annotated[str | None, typer.Option(metavar="CODE", help="Turn a code back into its message.")] = None,
) -> None:
    """Restore FILE from FILE.g2p."""
    if text is not None:
        terminal.write(
            _message(engine, DecodeMessage(engine.chosen(), text), file, output).text + "\n" * sys.stdout.isatty()
        )
        return
    from ...engine.compression import archive

    source = _source(file)
    if output is None and source != terminal.STDIO and source.suffix.lower() != SUFFIX:
        raise PlayError(f"{source} does not end in {SUFFIX}, so name the output with -o")

    def convert(content: bytes, report: Report) -> bytes:
        parsed = archive.Archive.parse(content)
        if parsed.flags & archive.STORED:
            return parsed.decompress(None, report)
        if parsed.flags & archive.LOCAL_MODEL and not engine.model:
            raise PlayError(f"The archive was made with the local model {parsed.model}; give its path with --model")
        model = engine.chosen(otherwise=Model(parsed.model))
        return parsed.decompress(load_for_archives(model, engine.options, report), report)

    _convert(source, output or source.with_suffix(""), force, archive.ARCHIVE_LIMIT, convert)
