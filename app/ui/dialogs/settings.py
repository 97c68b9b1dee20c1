"""Dialogs with a field for each of some settings: those that have no slider, and the edits."""

from collections.abc import Callable

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.content import Content
from textual.events import DescendantFocus
from textual.geometry import Size
from textual.widgets import Checkbox, Label

from gpt2_play.app.display import escaped, unescaped
from gpt2_play.app.ui.widgets.editors import Editor, Field
from gpt2_play.engine.protocol.edits import Edits
from gpt2_play.engine.protocol.settings import SPECS, Settings

from .dialog import Dialog

PLACEHOLDERS = {
    "toward": "A few sentences of the kind you want, a line each.\nSay: The ship sailed out into the open sea.",
    "away": "A few sentences that lack what those have.\nSay: The man walked out into the street.",
}


class OnOff(Checkbox):
    """It says its state in a word, which needs no colour to be read."""

    def render(self) -> Content:
        return Content("[x] on" if self.value else "[ ] off")

    def get_content_width(self, container: Size, viewport: Size) -> int:
        return len("[ ] off")


def _control(name: str, value: object) -> Checkbox | Editor | Field:
    if isinstance(value, bool):
        return OnOff(value=value, compact=True)
    if name == "off" and isinstance(value, tuple):
        return Field(", ".join(value), "nothing")
    if isinstance(value, tuple):
        return Editor("\n".join(map(escaped, value)), PLACEHOLDERS.get(name, "One on each line; \\n is a new line."))
    if isinstance(value, str):
        return Editor(value)
    return Field("" if value is None else str(value), SPECS[name].unset or "")


class SettingsDialog(Dialog):
    BINDINGS = [Binding("ctrl+s,ctrl+g", "accept", show=False)]
    HEADING = "More settings"
    NAMES = [name for name, spec in SPECS.items() if not spec.slider and name not in Edits._fields]

    def __init__(self, settings: Settings, accept: Callable[[Settings], None]) -> None:
        super().__init__(self.HEADING, "tab moves · ctrl+s accepts")
        self._settings = settings
        self._accept = accept
        self._controls = {name: _control(name, getattr(settings, name)) for name in self.NAMES}

    def body(self) -> ComposeResult:
        for name, control in self._controls.items():
            yield Horizontal(Label(SPECS[name].label), control, classes="field")

    def on_mount(self) -> None:
        for name, control in self._controls.items():
            if not isinstance(control, Checkbox):
                self.keep_typing(control, place=f"setting {name}")

    def on_descendant_focus(self, event: DescendantFocus) -> None:
        if self.has_draft_back:  # which matters more than the help
            return
        self.tell(next((SPECS[name].help for name, control in self._controls.items() if control is event.widget), ""))

    def on_input_submitted(self) -> None:
        self.action_accept()

    def action_accept(self) -> None:
        values: dict[str, object] = {}
        for name, control in self._controls.items():
            value = control.text if isinstance(control, Editor) else control.value
            values[name] = [unescaped(line) for line in str(value).split("\n")] if SPECS[name].kind is tuple else value
        self.attempt(lambda: self._accept(self._settings.changed(values)))


class EditsDialog(SettingsDialog):
    HEADING = "Edit the model"
    NAMES = ["toward", "away", "steer_layer", "strength", "off"]
