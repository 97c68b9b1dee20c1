"""Commands that change a story and keep the rest of it."""

from textual.app import SuspendNotSupported

from gpt2_play.app.state.files import outside_editor
from gpt2_play.app.state.live import revising
from gpt2_play.app.state.live.session_list import SessionList
from gpt2_play.app.ui.dialogs.dialog import Ask
from gpt2_play.app.ui.host import Host
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.storage import read_text, typed_path


def write(host: Host) -> None:
    if host.playground.desk is None:
        revising.begin(host.playground, host.playground.session.story.cursor)


def finish_writing(host: Host) -> None:
    """The same key stops the model, if that is writing."""
    if host.playground.is_running:
        host.playground.stop_everything()
    else:
        host.playground.leave_desk()


async def keep_story(host: Host) -> None:
    revising.keep_story(host.playground)
    await host.go_to("play")


async def edit_outside(host: Host) -> None:
    playground = host.playground
    if host.branch is not playground.session.story:
        raise PlayError("That works on the story in Play")
    command = outside_editor.editor_command()
    manuscript = revising.manuscript(playground)
    playground.autosave.save_now()
    failure = None
    try:
        with host.suspend():
            try:
                with outside_editor.edited(manuscript.text, command) as text:
                    has_changed = manuscript.rewrite(text)
                    playground.autosave.note_change()
                    playground.autosave.save_now()
            except Exception as error:  # Textual takes the terminal back only if nothing is raised
                failure = error
    except SuspendNotSupported as error:
        raise PlayError("This terminal cannot be handed to an editor") from error
    if failure:
        raise failure
    host.say("The story is as you left it in your editor" if has_changed else "Nothing was changed")


def open_story(host: Host) -> None:
    def accept(typed: str) -> None:
        path = typed_path(typed)
        if not path.is_file():
            raise PlayError(f"There is no file {path}")
        session = revising.session_of(read_text(path, outside_editor.SIZE_LIMIT))
        session.name = path.stem
        SessionList(host.playground).begin(session)
        host.call_later(host.go_to, "play")

    host.open(Ask("Open a text file as a story", accept, note="It becomes a new session. The file is never changed."))
