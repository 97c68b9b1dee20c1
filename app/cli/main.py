"""The `gpt2-play` command."""

import difflib
import os
import sys

import typer

from gpt2_play.app.display import one_line
from gpt2_play.engine.errors import DEBUG_VARIABLE, PlayError, describe

from . import bench, compress, generate, inspect, listings, play, score, tokenize

COMMANDS = (
    play.play,
    generate.generate,
    score.score,
    inspect.inspect,
    compress.compress,
    compress.decompress,
    tokenize.tokenize,
    listings.info,
    listings.presets,
    bench.bench,
)


def _program() -> typer.Typer:
    program = typer.Typer(
        help="A playground that shows a language model thinking. With no command, `play` is meant.",
        epilog="`gpt2-play --version` prints the version.",
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for command in COMMANDS:
        program.command()(command)
    return program


def _with_command(arguments: list[str]) -> list[str]:
    """typer cannot mix a model's name with subcommands, so `play` is put before it here."""
    names, first = [command.__name__ for command in COMMANDS], arguments[0] if arguments else ""
    if first in ("help", "-h", "--help"):
        return ["--help"]
    if first in names:
        return arguments
    if (close := difflib.get_close_matches(first, names, 1, cutoff=0.8)) and not os.path.lexists(first):
        raise PlayError(f"There is no command {first!r}; did you mean {close[0]}?")
    return ["play", *arguments]


def run(arguments: list[str]) -> int:
    try:
        if arguments == ["--version"]:
            from importlib.metadata import version

            print(f"gpt2-play {version('gpt2-play')}")
            return 0
        arguments = _with_command(arguments)
        return int(_program()(arguments, "gpt2-play", standalone_mode=False) or 0)
    except typer.TyperException as error:
        message, status = f"{error.format_message().rstrip('.')}; see gpt2-play {arguments[0]} --help", 2
    except Exception as error:
        if os.environ.get(DEBUG_VARIABLE):
            raise
        message, status = describe(error), 1
    print(f"gpt2-play: {one_line(message)}", file=sys.stderr)
    return status
