"""The `gpt2-play` command."""

import gc
import os
import sys

import typer

from ...engine.errors import describe
from ..display import one_line
from . import bench, compress, generate, listings, play, score

COMMANDS = (
    play.play,
    generate.generate,
    score.score,
    compress.compress,
    compress.decompress,
    listings.tokenize,
    listings.info,
    listings.presets,
    bench.bench,
)
DEBUG_VARIABLE = "GPT2_PLAY_DEBUG"


def _program() -> typer.Typer:
    program = typer.Typer(
        help="A playground that shows a language model thinking. With no command, `play` is meant.",
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for command in COMMANDS:
        program.command()(command)
    return program


def run(arguments: list[str]) -> int:
    if not arguments or arguments[0] not in ("-h", "--help", *(command.__name__ for command in COMMANDS)):
        arguments = ["play", *arguments]
    try:
        return int(_program()(arguments, "gpt2-play", standalone_mode=False) or 0)
    except typer.TyperException as error:
        message, status = f"{error.format_message().rstrip('.')}; see gpt2-play {arguments[0]} --help", 2
    except Exception as error:
        if os.environ.get(DEBUG_VARIABLE):
            raise
        message, status = describe(error), 1
    print(f"gpt2-play: {one_line(message)}", file=sys.stderr)
    return status


def main() -> None:
    gc.set_threshold(50_000)  # imports and tokens make many objects and few cycles, and a collection stops every thread
    sys.exit(run(sys.argv[1:]))
