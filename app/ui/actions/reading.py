"""Commands about reading: the story as a person reads it, and as the model does, with its notes."""

from collections.abc import Callable

from gpt2_play.app.state.live import writing
from gpt2_play.app.ui.dialogs.notes import NotesDialog
from gpt2_play.app.ui.dialogs.pages import Reader, WindowPage
from gpt2_play.app.ui.host import Host
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.events import Event
from gpt2_play.engine.protocol.prompts import Notes, Text, with_notes, without_first_turns
from gpt2_play.engine.protocol.windows import ShowWindow, Window


def read(host: Host) -> None:
    playground = host.playground
    host.open(Reader(host.branch, playground.session.name, host.keymap, lambda: writing.generate(playground)))


def notes(host: Host) -> None:
    playground, setup = host.playground, host.branch.setup
    if host.branch.tree.is_chat:
        raise PlayError("Notes go with the story; a chat has its system prompt, which “System prompt” sets")

    def measure(typed: Notes, handle: Callable[[Event[Window]], None]) -> None:
        if playground.info:  # asking would load it
            playground.jobs.submit("window", ShowWindow(setup.model, with_notes((Text(""),), typed)), handle)

    def accept(typed: Notes) -> None:
        playground.edit()
        playground.session.set_notes(typed)

    host.open(NotesDialog(playground.session.story.tree.notes, measure, accept))


def window(host: Host) -> None:
    def copy(text: str) -> None:
        host.copy_to_clipboard(text)
        host.say("Copied what the model is given")

    branch, page = host.branch, WindowPage(copy)
    if not branch.nodes:
        raise PlayError("The model is given nothing yet")
    prompt, usage = branch.prompt(branch.position), branch.outcome.usage
    if branch.setup.model.remote and usage and branch.cursor is None:  # only a reply shows what fits on a server
        prompt = without_first_turns(prompt, usage.dropped_turns)
    query = ShowWindow(branch.setup.model, prompt, branch.setup.settings.bos)
    host.playground.jobs.submit("window", query, page.take)
    host.open(page)
