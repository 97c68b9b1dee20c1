"""Commands that share: exports, the clipboard and compressed codes."""

from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path

import regex

from gpt2_play.app import display
from gpt2_play.app.state.files import exports, recipes
from gpt2_play.app.state.live import errands, reproducing
from gpt2_play.app.state.live.errands import Errand
from gpt2_play.app.ui.dialogs.dialog import Ask, Twice
from gpt2_play.app.ui.host import Host
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.events import Coded, Event
from gpt2_play.engine.protocol.requests import DecodeMessage, EncodeMessage
from gpt2_play.engine.storage import typed_path

LONGEST_STEM = 60  # characters, each of which may take four of a file name's 255 bytes


def export(host: Host) -> None:
    setup = host.branch.setup
    ask_where_to_export(host, [(f"{setup.model.label} · seed {setup.seed}", host.branch)])


def ask_where_to_export(host: Host, branches: exports.Labelled) -> None:
    playground = host.playground

    def write(path: Path) -> Errand[None]:
        playground.stop()
        listed = [branch for _, branch in branches]
        made_with = yield from reproducing.recipes(listed, playground.options)
        exports.export(branches, made_with, path)

    ask_where_to_write(host, write, list(exports.FORMATS))


def export_prose(host: Host) -> None:
    branch = host.branch

    def accept(path: Path) -> None:
        exports.export_prose(branch, path)
        host.say(f"Exported to {path}")

    ask_for_file(host, "Export the prose alone", accept, exports.PROSE_ENDINGS, "It has the words, and nothing else.")


def ask_where_to_write(host: Host, write: Callable[[Path], Errand[None]], endings: Sequence[str]) -> None:
    def write_and_tell(path: Path) -> Errand[None]:
        yield from write(path)
        host.say(f"Exported to {path}")

    def accept(path: Path) -> None:
        errands.run(host.playground.jobs, "export", write_and_tell(path))

    ask_for_file(host, "Export", accept, endings, f"The ending chooses the format: {', '.join(endings)}")


def ask_for_file(
    host: Host, title: str, accept: Callable[[Path], object], endings: Sequence[str], note: str, name: str = ""
) -> None:
    """The file that it suggests is called after `name`, or else after the session."""
    twice = Twice()

    def check(typed: str) -> None:
        path = typed_path(typed)
        if path.resolve() == host.playground.autosave.store.path:
            raise PlayError(f"{path} is this session's own file; choose another name")
        if path.suffix.lower() not in endings:
            raise PlayError(f"The name must end in {', '.join(endings)}")
        if path.exists():
            twice.confirm(path, f"{path} is there already; press enter again to replace it")
        accept(path)

    words = regex.findall(r"\w+", (name or host.playground.session.name).lower())
    stem = "-".join(words)[:LONGEST_STEM] or f"gpt2-play-{datetime.now():%Y%m%d-%H%M%S}"
    host.open(Ask(title, check, stem + endings[0], note, selected=False))


def _copy(host: Host, text: str, what: str) -> None:
    host.copy_to_clipboard(text)
    host.say(f"Copied {what}")


def copy(host: Host) -> None:
    _copy(host, exports.plain(host.branch), "the text")


def copy_command(host: Host) -> None:
    stretch = reproducing.stretch_at_cursor(host.branch)

    def copy_when_known() -> Errand[None]:
        command = yield from reproducing.command(stretch, host.playground.options)
        _copy(host, command, f"the command for {recipes.place(stretch.tokens).lower()}: {command[:200]}")

    errands.run(host.playground.jobs, "sharing", copy_when_known())


def copy_code(host: Host) -> None:
    def handle(event: Event[Coded]) -> None:
        if isinstance(event, Coded):
            size = display.counted(len(event.code), "character")
            _copy(host, event.code, f"{size} for {len(event.text):,}: {event.code[:60]}")

    branch = host.branch
    host.playground.ask("sharing", EncodeMessage(branch.setup.model, exports.plain(branch)), handle)


def decode(host: Host) -> None:
    playground = host.playground

    def handle(event: Event[Coded]) -> None:
        if isinstance(event, Coded):
            playground.begin_prompt(event.text)
            host.call_next(host.go_to, "play")

    def accept(code: str) -> None:
        playground.ask("sharing", DecodeMessage(model, display.unescaped(code)), handle)

    model = playground.session.setup.model
    host.open(Ask("Decode", accept, note=f"Paste a code that was made with {model.label}."))
