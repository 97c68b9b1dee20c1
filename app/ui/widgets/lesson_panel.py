"""The title and the note of a lesson's step, above whichever tab it shows."""

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.content import Content
from textual.widgets import Static

from gpt2_play.app.display import visible
from gpt2_play.app.state.lessons.lesson import Lesson, Step, marked_parts
from gpt2_play.app.ui.keys import Keymap

from .lines import Tab


class Note(VerticalScroll):
    def allow_focus(self) -> bool:
        """The tab key stops here only if there is more to read."""
        return self.max_scroll_y > 0


class LessonPanel(Vertical):
    def __init__(self, keymap: Keymap) -> None:
        super().__init__()
        self._keymap = keymap
        self._title = Tab("steps", classes="title")
        self._back = Tab("previous_step", f"◂ {keymap.label('previous_step')}")
        self._on = Tab("next_step")
        self._text = Static()
        self._note = Note(self._text)
        self._shown: tuple[Step, int] | None = None

    def compose(self) -> ComposeResult:
        yield Horizontal(self._title, self._back, self._on, Tab("leave_lesson", "Leave"))
        yield self._note

    def show(self, lesson: Lesson, number: int) -> None:
        step, count = lesson.steps[number], len(lesson.steps)
        if (step, count) == self._shown:
            return
        self._shown = step, count
        self._title.show(f"{number + 1}/{count}  {step.title}")
        self._back.display = number > 0
        self._on.show(f"{self._keymap.label('next_step')} ▸")
        parts = ((visible(part), "$accent" if is_code else "") for part, is_code in marked_parts(step.note))
        self._text.update(Content.assemble(*parts))
        self._note.display = bool(step.note)
        self._note.scroll_home(animate=False)
