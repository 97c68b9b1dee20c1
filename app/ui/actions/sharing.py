"""Commands that share: exports, the clipboard and compressed codes."""

from collections.abc import Callable, Collection
from datetime import datetime
from functools import partial
from pathlib import Path

from gpt2_play.app import display
from gpt2_play.app.state.files import exports
from gpt2_play.app.state.live import reproducing
from gpt2_play.app.ui.dialogs.dialog import Ask, Twice
from gpt2_play.app.ui.host import Host
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.events import Coded, Event, Tokenized
from gpt2_play.engine.protocol.requests import DecodeMessage, EncodeMessage, Tokenize
from gpt2_play.engine.storage import typed_path


def export(host: Host) -> None:
    setup = host.branch.setup
    ask_where_to_export(host, [(f"{setup.model.label} · seed {setup.seed}", host.branch)])


def ask_where_to_export(host: Host, branches: exports.Labelled) -> None:
    ask_where_to_write(host, partial(exports.export, branches), exports.FORMATS)


def ask_where_to_write(host: Host, write: Callable[[Path], None], endings: Collection[str]) -> None:
    twice = Twice()

    def accept(typed: str) -> None:
        path = typed_path(typed)
        if path.resolve() == host.playground.autosave.store.path:
            raise PlayError(f"{path} is this session's own file; choose another name")
        if path.exists() and path.suffix.lower() in endings:
            twice.confirm(path, f"{path} is there already; press enter again to replace it")
        write(path)
        host.say(f"Exported to {path}")

    name = f"gpt2-play-{datetime.now():%Y%m%d-%H%M%S}.html"
    note = f"The ending chooses the format: {', '.join(endings)}"
    host.open(Ask("Export", accept, name, note, selected=False))


def _copy(host: Host, text: str, what: str) -> None:
    host.copy_to_clipboard(text)
    host.say(f"Copied {what}")


def copy(host: Host) -> None:
    _copy(host, exports.plain(host.branch), "the text")


def copy_command(host: Host) -> None:
    stretch = reproducing.stretch_at_cursor(host.branch)

    def handle(event: Event[Tokenized] | None) -> None:
        if event is None or isinstance(event, Tokenized):
            command = reproducing.command(stretch, event, host.playground.options)
            _copy(
                host,
                command,
                f"the command for tokens {stretch.tokens.start + 1} to {stretch.tokens.stop}: {command[:200]}",
            )

    if stretch.typed_prompt is None:
        host.playground.ask("sharing", Tokenize(stretch.model, stretch.prompt, stretch.settings.bos), handle)
    else:
        handle(None)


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
