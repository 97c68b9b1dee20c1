"""Where people type text."""

import re
import unicodedata

from rich.text import Text
from textual import events
from textual.widgets import Input, TextArea
from textual.widgets.text_area import Edit, EditResult, Location

from gpt2_play.app import display
from gpt2_play.app.state.document.session import LONGEST_TEXT, Session, checked_text
from gpt2_play.app.state.live.revising import story_left_behind
from gpt2_play.app.ui.keys import Keymap
from gpt2_play.app.ui.messages import Refused

from . import graphemes
from .lines import set_titles

LONGEST_FIELD = 4096
# A TextArea wraps a whole paragraph at each key, and all of its text whenever it appears.
LONGEST_IN_BOX, END_IN_BOX = 20_000, 2000  # characters of a prompt
# One cell each, so that the cursor stays in its place.
CONTROLS = {code: display.visible(chr(code)) for code in (*range(9), *range(11, 32), 127)}
CONTROLS |= dict.fromkeys(range(128, 160), "�")


def overlooked(event: events.Key) -> str:
    """A typed character that Textual would drop as unprintable: a no-break or wide space, or a joiner."""
    character = event.character or ""
    is_text = len(character) == 1 and unicodedata.category(character) not in ("Cc", "Cs")
    return character if is_text and not event.is_printable else ""


def pasted_text(event: events.Paste) -> str:
    return event.text.replace("\r\n", "\n").replace("\r", "\n")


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
        text = display.one_line(text)
        if len(self.value) - abs(end - start) + len(text) > LONGEST_FIELD:
            self.post_message(Refused(f"This field takes up to {LONGEST_FIELD:,} characters"))
        else:
            super().replace(text, start, end)

    def on_key(self, event: events.Key) -> None:
        if character := overlooked(event):
            self.replace(character, *self.selection)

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

    @property
    def whole(self) -> str:
        """With any part that it does not show."""
        return self.text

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

    async def on_key(self, event: events.Key) -> None:
        if character := overlooked(event):
            self.replace(character, *self.selection, maintain_selection_offset=False)

    def on_paste(self, event: events.Paste) -> None:
        event.prevent_default()
        event.stop()
        pasted = pasted_text(event)
        if len(pasted) + len(self.whole) - len(self.selected_text) > LONGEST_TEXT:
            self.post_message(Refused(f"That paste would pass the limit of {LONGEST_TEXT:,} characters"))
        else:
            self.replace(checked_text(pasted), *self.selection, maintain_selection_offset=False)

    def put(self, text: str) -> None:
        """Show a text without reporting it as an edit."""
        with self.prevent(TextArea.Changed):
            self.load_text(text)
            self.move_cursor(self.document.end)


class SessionEditor(Editor):
    """For a text that the session holds. The app hears of each edit through `TextArea.Changed`."""

    def __init__(self, placeholder: str) -> None:
        super().__init__(placeholder=placeholder, classes="panel")
        self._stored: str | None = None

    def follow(self, stored: str) -> None:
        """Only a change of the stored text counts, as an edit may still be on its way to the session."""
        if stored != self._stored:
            self._stored = stored
            if stored != self.whole:
                self.put(stored)


class PromptEditor(SessionEditor):
    def __init__(self, keymap: Keymap) -> None:
        super().__init__("Type a prompt, or leave it empty to start from nothing.")
        self._keymap = keymap
        self._title = "Prompt"
        self._counted: Session | None = None  # whose prompt the title counts
        self._beginning = ""  # of a long prompt, which is not in the box

    @property
    def whole(self) -> str:
        return self._beginning + self.text

    def put(self, text: str) -> None:
        self._beginning = text[:-END_IN_BOX] if len(text) > LONGEST_IN_BOX else ""
        super().put(text[len(self._beginning) :])

    def edit(self, edit: Edit) -> EditResult:
        """To select all that is in the box is to select the whole prompt."""
        if self.selected_text and self.selected_text == self.text:
            self._beginning = ""
        return super().edit(edit)

    def show(self, session: Session, problem: str) -> None:
        self.follow(session.prompt)
        if len(self.text) > LONGEST_IN_BOX or (self._beginning and not self.text):
            self.put(self.whole)
        self._count_tokens(session)
        if self._beginning:
            problem = problem or f"only its end is here: tab, then {self._keymap.label('edit')}, opens it all"
        if session.prompt.endswith(" ") and session.prompt.strip(" "):
            problem = f"a last space derails it: {self._keymap.label('trim_prompt')} trims"
        if story_left_behind(session.story):
            problem = " · ".join(
                filter(None, [problem, f"tab, then {self._keymap.label('keep_story')}, keeps the story"])
            )
        set_titles(self, self._title, problem)

    def _count_tokens(self, session: Session) -> None:
        """While new text is being split, the last count stays."""
        if session is not self._counted or not session.story.nodes:
            self._counted, self._title = session, "Prompt"
        if not session.story.nodes:
            return
        node = session.story.nodes[0]
        is_split = bool(node.tokens) and node.tokens[-1].id is not None
        if node.text and not node.origin and not is_split:
            return
        self._title = f"Prompt · {display.counted(len(node.tokens), 'token')}" if node.tokens else "Prompt"
