"""Where people type text."""

import re

from rich.text import Text
from textual import events
from textual.binding import Binding
from textual.widgets import Input, TextArea
from textual.widgets.text_area import Location

from gpt2_play.app import display
from gpt2_play.app.state.document.session import LONGEST_TEXT, MESSAGE, checked_text
from gpt2_play.app.ui.host import host_of

from . import graphemes
from .lines import set_titles

LONGEST_FIELD = 4096
# One cell each, so that the cursor stays in its place.
CONTROLS = {code: display.visible(chr(code)) for code in (*range(9), *range(11, 32), 127)} | dict.fromkeys(
    range(128, 160), "�"
)


class Field(Input):
    """One line, into which no control character gets."""

    def __init__(self, value: str = "", placeholder: str = "", selected: bool = True) -> None:
        super().__init__(display.one_line(value), placeholder, select_on_focus=selected, compact=True)
        self.cursor_blink = False

    @property
    def text(self) -> str:
        return self.value

    def put(self, text: str) -> None:
        self.value = display.one_line(text)
        self.cursor_position = len(self.value)
        if self.select_on_focus:
            self.select_all()

    def replace(self, text: str, start: int, end: int) -> None:
        if len(self.value) - abs(end - start) + len(text := display.one_line(text)) > LONGEST_FIELD:
            host_of(self).say(f"This field takes up to {LONGEST_FIELD:,} characters", is_problem=True)
        else:
            super().replace(text, start, end)

    def on_paste(self, event: events.Paste) -> None:
        """Textual would keep only the first line."""
        event.prevent_default()
        event.stop()
        self.replace("\\n".join(re.split("\r\n?|\n", event.text.strip("\r\n"))), *self.selection)

    def action_delete_left(self) -> None:
        if self.selection.is_empty:
            self.delete(graphemes.start_before(self.value, self.cursor_position), self.cursor_position)
        else:
            self.delete_selection()

    def action_delete_right(self) -> None:
        if self.selection.is_empty:
            self.delete(self.cursor_position, graphemes.end_after(self.value, self.cursor_position))
        else:
            self.delete_selection()


class Editor(TextArea):
    """Control characters stay in the text, and are drawn as symbols."""

    def __init__(self, text: str = "", placeholder: str = "", classes: str | None = None) -> None:
        super().__init__(text, highlight_cursor_line=False, placeholder=placeholder, classes=classes)
        self.cursor_blink = False  # an idle playground draws nothing

    def get_line(self, line_index: int) -> Text:
        return Text(self.document.get_line(line_index).translate(CONTROLS), end="", no_wrap=True)

    def get_cursor_left_location(self) -> Location:
        row, column = self.cursor_location
        if column == 0:
            return super().get_cursor_left_location()
        return row, graphemes.start_before(self.document.get_line(row), column)

    def get_cursor_right_location(self) -> Location:
        row, column = self.cursor_location
        line = self.document.get_line(row)
        if column >= len(line):
            return super().get_cursor_right_location()
        return row, graphemes.end_after(line, column)

    def on_paste(self, event: events.Paste) -> None:
        event.prevent_default()
        event.stop()
        pasted = event.text.replace("\r\n", "\n").replace("\r", "\n")
        if len(pasted) + len(self.text) - len(self.selected_text) > LONGEST_TEXT:
            host_of(self).say(f"That paste would pass the limit of {LONGEST_TEXT:,} characters", is_problem=True)
        else:
            self.replace(checked_text(pasted), *self.selection, maintain_selection_offset=False)

    def put(self, text: str) -> None:
        """Show a text without reporting it as an edit."""
        with self.prevent(TextArea.Changed):
            self.load_text(text)
            self.move_cursor(self.document.end)


class PromptEditor(Editor):
    def __init__(self) -> None:
        super().__init__(placeholder="Type a prompt, or leave it empty to start from nothing.", classes="panel")
        self._prompt: str | None = None  # as the session has it
        self._count = ""

    def on_text_area_changed(self) -> None:
        host = host_of(self)
        with host.acting():
            self._prompt = self.text
            host.playground.edit(host.playground.session.story).set_prompt(self._prompt)

    def show(self) -> None:
        host = host_of(self)
        session = host.playground.session
        if session.prompt != self._prompt:
            self._prompt = session.prompt
            self.put(session.prompt)
        node = session.story.nodes[0] if session.story.nodes else None
        if node is None or node.origin or not node.text or (node.tokens and node.tokens[-1].id is not None):
            is_counted = node and (node.tokens or not node.text)  # until it is, the last count stays
            self._count = display.counted(len(node.tokens), "token") if node and is_counted else ""
        has_space = session.prompt.endswith(" ") and session.prompt.strip(" ") != ""
        warning = f"a last space derails it: {host.key('trim_prompt')} trims" if has_space else ""
        set_titles(
            self, " · ".join(filter(None, ["Prompt", self._count])), warning or host.playground.inspector.problem
        )


class MessageEditor(Editor):
    BINDINGS = [Binding("shift+enter,alt+enter", "new_line", show=False)]

    def __init__(self) -> None:
        super().__init__(placeholder="Say something.", classes="panel")
        self._draft = ""  # as the session has it

    def on_text_area_changed(self) -> None:
        host = host_of(self)
        with host.acting():
            self._draft = self.text
            host.playground.keep_draft(MESSAGE, self._draft)

    def show(self) -> None:
        if (draft := host_of(self).playground.session.drafts.get(MESSAGE, "")) != self._draft:
            self._draft = draft
            self.put(draft)
        set_titles(self, "Message", "enter sends · alt+enter new line")

    async def on_key(self, event: events.Key) -> None:
        if event.key == "enter":
            event.prevent_default()
            event.stop()
            await self.app.run_action("command('generate')")

    def action_new_line(self) -> None:
        self.insert("\n")
