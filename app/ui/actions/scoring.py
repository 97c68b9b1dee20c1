"""The commands of Score."""

from gpt2_play.app.ui.dialogs.dialog import Ask
from gpt2_play.app.ui.host import Host
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.storage import typed_path

from .choosing import pick_model


async def score_file(host: Host) -> None:
    await host.go_to("score")
    playground = host.playground

    def accept(typed: str) -> None:
        if not (path := typed_path(typed)).is_file():
            raise PlayError(f"There is no file {path}")
        setup = playground.session.setup
        playground.check_edits(setup)
        playground.file_scores.open(setup.model, path, setup.settings.edits)

    host.open(Ask("Score a file", accept, note="The path of a text, or of a .bin token file."))


async def second_model(host: Host) -> None:
    await host.go_to("score")
    scores = host.playground.file_scores
    if not scores.readings:
        raise PlayError("Open a file first")
    unedited = ", with no edits" if scores.readings[0].request.edits else ""
    pick_model(host, f"Score it under a second model{unedited}", scores.read_again)


async def next_reading(host: Host) -> None:
    await host.go_to("score")
    host.playground.file_scores.show_next()


def export(host: Host) -> None:
    raise PlayError("Use `gpt2-play score FILE --tokens --json` to keep a file's scores")
