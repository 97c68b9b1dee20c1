"""`gpt2-play compress` and `decompress`."""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gpt2_play.app import display
from gpt2_play.app.progress import ProgressLine, note, tell_notes
from gpt2_play.engine.errors import PlayError, quiet
from gpt2_play.engine.protocol.events import Coded
from gpt2_play.engine.protocol.models import ModelRef
from gpt2_play.engine.protocol.requests import DecodeMessage, EncodeMessage
from gpt2_play.engine.storage import read_limited, replacing

from . import terminal
from .options import ModelFlags, with_model_flags

if TYPE_CHECKING:
    from gpt2_play.engine.compression.arithmetic_1.model import ArchiveModel

SUFFIX = ".g2p"

Source = Annotated[Path | None, typer.Argument(help="- is stdin.")]
Output = Annotated[Path | None, typer.Option("--output", "-o", help="- is stdout.")]
Force = Annotated[bool, typer.Option("--force", help="Replace the output if it is there.")]


def _load(model_flags: ModelFlags, model: ModelRef, made_with: bytes | None = None) -> "ArchiveModel":
    from gpt2_play.engine.compression.arithmetic_1.model import load

    unused = ["backend", "precision", "draft"] + ([] if model_flags.device == "cpu" else ["device"])
    model_flags.tell_unused(unused, "compression always runs on the CPU kernels, with an arithmetic of its own")
    with ProgressLine() as report:
        loaded = load(model, model_flags.threads, report, made_with)
    tell_notes(loaded.model.info.notes)
    return loaded


def _download_if_agreed(name: str) -> None:
    """An archive's model is fetched only on the person's word."""
    from gpt2_play.engine.checkpoints import hub

    if hub.downloaded(name):
        return
    missing = f"The archive needs the model {name}, which is not on this disk"
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        raise PlayError(f"{missing}; to download it, add -m {name}")
    print(f"{missing}.\nDownload it from the Hugging Face hub? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise PlayError("Nothing was downloaded or written")
    with ProgressLine() as report:
        hub.download(name, report)


def _message(
    model_flags: ModelFlags, request: EncodeMessage | DecodeMessage, file: Path | None, output: Path | None
) -> Coded:
    if file or output:
        raise PlayError("--text takes no file and no --output")
    from gpt2_play.engine.compression import messages

    (coded,) = (event for events in messages.answer(_load(model_flags, request.model), request) for event in events)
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


def _convert(source: Path, target: Path, force: bool, limit: int, convert: Callable[[bytes], bytes]) -> None:
    if source == terminal.STDIO:
        content = read_limited(sys.stdin.buffer, "The input", limit)
    else:
        with source.open("rb") as file:
            content = read_limited(file, source, limit)
    if target != terminal.STDIO:
        _check_writable(source, target, force)
    began = time.monotonic()
    result = convert(content)
    if target == terminal.STDIO:
        terminal.write(result.decode(errors="surrogateescape"))
    else:
        _check_free(target, force)  # again, as a file may have appeared meanwhile
        with replacing(target, like=None if source == terminal.STDIO else source) as written:
            written.write(result)
    note(f"{len(content):,} → {len(result):,} bytes in {display.duration(time.monotonic() - began)}")


def _source(file: Path | None) -> Path:
    if file is None and sys.stdin.isatty():
        raise PlayError("Name a file, pipe one in, or use --text")
    return file or terminal.STDIO


@with_model_flags
def compress(
    model_flags: ModelFlags,
    file: Source = None,
    output: Output = None,
    force: Force = False,
    text: Annotated[
        str | None, typer.Option(metavar="MESSAGE", help="Turn a short message into a printable code.")
    ] = None,
) -> None:
    """Compress FILE to FILE.g2p with a model's odds."""
    if text is not None:
        terminal.write(_message(model_flags, EncodeMessage(model_flags.chosen(), text), file, output).code + "\n")
        return
    from gpt2_play.engine.compression import archive

    source = _source(file)
    target = output or (source if source == terminal.STDIO else source.with_name(source.name + SUFFIX))
    if target == terminal.STDIO and sys.stdout.isatty():
        raise PlayError("An archive is not written to a terminal; name a file with -o")

    def convert(content: bytes) -> bytes:
        loaded = _load(model_flags, model_flags.chosen())
        with ProgressLine() as report:
            return archive.compress(loaded, content, report)

    _convert(source, target, force, archive.SIZE_LIMIT, convert)


@with_model_flags
def decompress(
    model_flags: ModelFlags,
    file: Source = None,
    output: Output = None,
    force: Force = False,
    text: Annotated[str | None, typer.Option(metavar="CODE", help="Turn a code back into its message.")] = None,
) -> None:
    """Restore FILE from FILE.g2p."""
    if text is not None:
        terminal.write(
            _message(model_flags, DecodeMessage(model_flags.chosen(), text), file, output).text
            + "\n" * sys.stdout.isatty()
        )
        return
    from gpt2_play.engine.compression import archive

    source = _source(file)
    if output is None and source != terminal.STDIO and source.suffix.lower() != SUFFIX:
        raise PlayError(f"{source} does not end in {SUFFIX}, so name the output with -o")

    def convert(content: bytes) -> bytes:
        parsed = archive.Archive.parse(content)
        if parsed.flags & archive.STORED:
            return parsed.decompress(None, quiet)
        model = model_flags.chosen(otherwise=None if model_flags.model else parsed.hub_model())
        if not model.may_download:
            _download_if_agreed(model.name)
        loaded = _load(model_flags, model, parsed.weights)
        with ProgressLine() as report:
            return parsed.decompress(loaded, report)

    _convert(source, output or source.with_suffix(""), force, archive.ARCHIVE_LIMIT, convert)
