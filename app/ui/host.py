"""What actions may ask of the app. Views, dialogs and widgets know nothing of it."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from textual.actions import SkipAction
from textual.app import App

from gpt2_play.app.display import one_line
from gpt2_play.app.state.document.branch import Branch
from gpt2_play.app.state.lessons.walk import Walk
from gpt2_play.app.state.live.playground import Playground
from gpt2_play.engine.errors import PlayError, describe

from .dialogs.dialog import Dialog
from .faults import explain, is_bug
from .keys import Keymap
from .views.view import View


class Host(App[None]):
    playground: Playground
    walk: Walk
    view: View
    keymap: Keymap

    def __init__(self) -> None:
        super().__init__()
        self.bugs: dict[str, Exception] = {}  # by their descriptions

    def changed(self) -> None:
        """Show the state as it is now, and follow whatever work it has started."""
        raise NotImplementedError

    async def go_to(self, tab: str) -> None:
        raise NotImplementedError

    def require_branch(self) -> None:
        if not self.view.shows_a_branch:
            raise PlayError("That works on a story, a column or a chat, not on a scored file")

    @property
    def branch(self) -> Branch:
        """The one that a text command acts on."""
        self.require_branch()
        return self.playground.active

    def open(self, dialog: Dialog) -> None:
        dialog.drafts.keep_in(self.playground)
        self.push_screen(dialog)

    def say(self, message: str, is_problem: bool = False, seconds: float = 4) -> None:
        if is_problem:
            self.notify(one_line(message), severity="error", timeout=12, markup=False)
        else:
            self.notify(one_line(message), timeout=seconds, markup=False)

    def copy_to_clipboard(self, text: str) -> None:
        """Textual asks the terminal to copy, which Terminal.app never does, and iTerm2 only if it is set to."""
        super().copy_to_clipboard(text)
        if sys.platform == "darwin" and "SSH_CONNECTION" not in os.environ:
            subprocess.run(["pbcopy"], input=text.encode(), env=os.environ | {"LC_ALL": "en_US.UTF-8"}, check=False)

    def note_fault(self, error: Exception) -> None:
        if is_bug(error):
            self.bugs[describe(error)] = error

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Whatever goes wrong in here is a message."""
        try:
            yield
        except SkipAction:
            raise
        except Exception as error:
            self.note_fault(error)
            message = explain(error)
            if not any(notice.message == one_line(message) for notice in self._notifications):
                self.say(message, is_problem=True)

    @contextmanager
    def acting(self) -> Iterator[None]:
        """Around anything that a person does: a mistake is told, and the screen catches up."""
        with self.guarded():
            yield
        self.changed()
