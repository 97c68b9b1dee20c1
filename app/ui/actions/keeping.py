"""Commands that keep words from being lost: sessions, what was deleted, and leaving."""

from collections.abc import Callable

from textual.content import Content

from gpt2_play.app import display
from gpt2_play.app.state.files.session_store import damaged_copies_of, format_1_copy_of, new_name
from gpt2_play.app.state.live import recovery
from gpt2_play.app.state.live.recovery import Recoverable
from gpt2_play.app.state.live.session_list import SessionList
from gpt2_play.app.ui.dialogs.dialog import Ask, Twice
from gpt2_play.app.ui.dialogs.lists import Choose, entry
from gpt2_play.app.ui.host import Host
from gpt2_play.engine.errors import PlayError, describe
from gpt2_play.engine.storage import typed_path

PREVIEW = 200  # characters


def new_session(host: Host) -> None:
    SessionList(host.playground).begin_new()


def restore(host: Host) -> None:
    playground, twice = host.playground, Twice()
    playground.stop()

    def rows() -> list[tuple[Content, Recoverable]]:
        listed = []
        for lost in recovery.recoverable(playground):
            label = f"{lost.kind}, {display.counted(lost.words, 'word')}"
            listed.append((entry(label, lost.text.strip()[:PREVIEW], 28), lost))
        return listed

    def accept(lost: Recoverable) -> None:
        recovery.restore(playground, lost)
        if not lost.is_shelved:
            host.call_later(host.go_to, "chat" if lost.branch.tree.is_chat else "play")

    def erase(lost: Recoverable) -> None:
        path = playground.autosave.store.path
        also = ", and this session's copy for 0.2.0" if format_1_copy_of(path).exists() else ""
        twice.confirm(lost.source, f"Press x again to erase that for good{also}")
        recovery.erase(playground, lost)
        damaged = ", ".join(map(str, damaged_copies_of(path)))
        dialog.tell(f"Erased, but it may still be in {damaged}" if damaged else "Erased.")

    if not rows():
        raise PlayError("Nothing has been deleted in this session")
    dialog = Choose("Restore", rows, accept, {"x": ("erases", erase)})
    host.open(dialog)


def _ask_where_to_save(host: Host, then: Callable[[], object]) -> None:
    def accept(typed: str) -> None:
        path = typed_path(typed)
        host.playground.autosave.move_to(path / new_name() if path.is_dir() else path)
        host.playground.was_saved_elsewhere = True
        then()

    host.open(Ask("Save the session elsewhere", accept, note="A folder or a new file, on a disk that has room."))


def save_elsewhere(host: Host) -> None:
    _ask_where_to_save(host, lambda: host.say(f"This session now saves to {host.playground.autosave.store.path}"))


class Unsaved(Choose[Callable[[], object]]):
    """What to do on leaving, when the session cannot be saved."""


def quit(host: Host) -> None:
    host.playground.stop()
    try:
        host.playground.autosave.save_now()
    except (PlayError, OSError) as error:
        if not any(isinstance(screen, Unsaved) for screen in host.screen_stack):
            _offer_to_stay(host, describe(error))
    else:
        host.exit()


def _offer_to_stay(host: Host, problem: str) -> None:
    def lose_changes() -> None:
        host.playground.autosave.give_up()
        host.exit()

    choices: list[tuple[Content, Callable[[], object]]] = [
        (entry("Stay", "saving is tried again every few seconds", 22), lambda: None),
        (entry("Save elsewhere", "and then quit", 22), lambda: host.call_later(_ask_where_to_save, host, host.exit)),
        (entry("Quit without saving", "what was saved earlier stays", 22), lose_changes),
    ]
    host.open(Unsaved("The session is not saved", lambda: choices, lambda choice: choice(), note=problem))
