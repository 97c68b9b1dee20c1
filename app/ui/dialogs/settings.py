"""Dialogs with a field for each of some settings: those that have no slider, the edits, and a preset's name."""

import re
from collections.abc import Callable

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.content import Content
from textual.events import DescendantFocus
from textual.geometry import Size
from textual.widgets import Checkbox, Label

from gpt2_play.app.display import escaped, examples, one_line, unescaped
from gpt2_play.app.ui.widgets.editors import Editor, Field
from gpt2_play.engine.protocol.settings import SPECS, Settings

from .dialog import Ask, Dialog

PLACEHOLDERS = {
    "toward": "A few sentences of the kind you want, a line each.\nSay: The ship sailed out into the open sea.",
    "away": "A few sentences that lack what those have.\nSay: The man walked out into the street.",
    "ban": "One on each line, as in: shivers down\nA space at either end means a word's edge.",
    "bias": "One on each line, as in: ␣the=-2\nOr press x, - or + on a row of the odds.",
}
SPACE = "␣"  # shown where a space could be missed, and read as one
SHOWING_SPACES = {"ban": r"^ | $", "bias": " ", "dry_breaker": " "}


class OnOff(Checkbox):
    """It says its state in a word, which needs no colour to be read."""

    def render(self) -> Content:
        return Content("[x] on" if self.value else "[ ] off")

    def get_content_width(self, container: Size, viewport: Size) -> int:
        return len("[ ] off")


def _shown(name: str, entry: str) -> str:
    return re.sub(SHOWING_SPACES[name], SPACE, escaped(entry)) if name in SHOWING_SPACES else escaped(entry)


def _entries(name: str, text: str) -> list[str]:
    entries = map(unescaped, text.split(" " if name == "dry_breaker" else "\n"))
    return [entry.replace(SPACE, " ") if name in SHOWING_SPACES else entry for entry in entries]


def _control(name: str, value: object) -> Checkbox | Editor | Field:
    if isinstance(value, bool):
        return OnOff(value=value, compact=True)
    if name == "off" and isinstance(value, tuple):
        return Field(", ".join(value), "nothing")
    if isinstance(value, tuple):
        entries = [_shown(name, entry) for entry in value]
        if name == "dry_breaker":
            return Field(" ".join(entries), "none")
        return Editor("\n".join(entries), PLACEHOLDERS.get(name, "One on each line; \\n is a new line."))
    if isinstance(value, str):
        return Editor(value)
    return Field("" if value is None else str(value), SPECS[name].unset or "")


class SettingsDialog(Dialog):
    BINDINGS = [Binding("ctrl+s,ctrl+g", "accept", show=False)]
    HEADING = "More settings"
    ROWS = [
        ["seed", "max_tokens"],
        ["presence_penalty", "frequency_penalty"],
        ["negative"],
        ["stop"],
        ["ban"],
        ["bias"],
        ["dry", "dry_base"],
        ["dry_allowed_length", "dry_window"],
        ["dry_breaker", "no_thinking"],
        ["xtc", "xtc_threshold"],
        ["ignore_eos", "bos"],
    ]

    def __init__(self, settings: Settings, accept: Callable[[Settings], None]) -> None:
        super().__init__(self.HEADING, "tab moves · ctrl+s accepts")
        self._settings = settings
        self._accept = accept
        self._controls = {name: _control(name, getattr(settings, name)) for row in self.ROWS for name in row}

    def body(self) -> ComposeResult:
        for row in self.ROWS:
            with Horizontal(classes="fields"):
                for name in row:
                    yield Horizontal(Label(SPECS[name].label), self._controls[name], classes=f"field {name}")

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
            values[name] = _entries(name, str(value)) if SPECS[name].kind is tuple else value
        self.attempt(lambda: self._accept(self._settings.changed(values)))


class EditsDialog(SettingsDialog):
    HEADING = "Edit the model"
    ROWS = [["toward"], ["away"], ["steer_layer"], ["strength"], ["off"]]


class PresetDialog(Ask):
    def __init__(
        self, title: str, accept: Callable[[str, str | None], None], name: str, note: str, prompt: str
    ) -> None:
        super().__init__(title, lambda typed: accept(typed, prompt if self._with_prompt.value else None), name, note)
        self._prompt = prompt
        self._with_prompt = OnOff(compact=True)

    def body(self) -> ComposeResult:
        yield from super().body()
        if self._prompt:
            about = Content(f" {one_line(examples([self._prompt]))} · tab, space")
            yield Horizontal(Label("With its prompt"), self._with_prompt, Label(about), classes="field")

    def on_checkbox_changed(self) -> None:
        """Back to the name, where enter accepts."""
        self._field.focus()
