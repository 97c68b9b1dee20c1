"""Saving a step of a lesson, and waiting for its hand-out."""

from collections.abc import Callable

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.widgets import Label

from gpt2_play.app import display
from gpt2_play.app.ui.widgets.editors import Editor, Field

from .dialog import Dialog


class StepDialog(Dialog):
    BINDINGS = [Binding("ctrl+s,ctrl+g", "accept", show=False)]

    def __init__(self, file: str, about: str, accept: Callable[[str, str, str], object]) -> None:
        super().__init__("Save as a step", "tab moves · ctrl+s accepts", about)
        self._accept = accept
        self._controls: dict[str, Editor | Field] = {
            "Title": Field(placeholder="What the step is about"),
            "Note": Editor(placeholder="What to look at, and what to try. Three lines fit a projector."),
            "Lesson": Field(file),
        }

    def body(self) -> ComposeResult:
        for name, control in self._controls.items():
            yield Horizontal(Label(name), control, classes="field")

    def on_mount(self) -> None:
        for name, control in self._controls.items():
            self.keep_typing(control, place=f"step {name.lower()}")

    def on_input_submitted(self) -> None:
        self.action_accept()

    def action_accept(self) -> None:
        self.attempt(lambda: self._accept(*(control.text for control in self._controls.values())))


class Waiting(Dialog):
    """For work that goes on only while this is open."""

    def __init__(self, title: str, give_up: Callable[[], object]) -> None:
        super().__init__(title, "")
        self._give_up = give_up

    def body(self) -> ComposeResult:
        yield from ()

    def report(self, activity: str, done: float) -> None:
        self.tell(f"{''.join(display.bar(done))}  {display.one_line(activity)}")

    def on_unmount(self) -> None:
        self._give_up()
