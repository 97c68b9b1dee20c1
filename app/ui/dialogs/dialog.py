"""The frame of every dialog, and the two that ask for text."""

from collections.abc import Callable

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.content import Content
from textual.message import Message
from textual.screen import ModalScreen
from textual.widgets import Input, Static

from gpt2_play.app.display import visible
from gpt2_play.app.ui.faults import explain
from gpt2_play.app.ui.messages import Acted, Faulted
from gpt2_play.app.ui.widgets.editors import Editor, Field
from gpt2_play.app.ui.widgets.lines import set_titles
from gpt2_play.engine.errors import PlayError

from .drafts import Drafts

DRAFT_IS_BACK = "This is what you had typed, and did not accept. ctrl+r discards it."


class Dialog(ModalScreen[None]):
    BINDINGS = [
        Binding("escape", "close", show=False),
        Binding("ctrl+r", "discard", show=False),
        Binding("ctrl+c", "app.help_quit", show=False),
    ]

    def __init__(self, title: str, keys: str, note: str = "") -> None:
        super().__init__()
        self._titles = title, " · ".join(filter(None, [keys, "esc closes"]))
        self._usual_note = note
        self._note = Static(classes="note")
        self.drafts = Drafts()
        self.has_draft_back = False
        self.tell(note)

    def body(self) -> ComposeResult:
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as frame:
            set_titles(frame, *self._titles)
            yield from self.body()
            yield self._note

    def tell(self, note: str, is_problem: bool = False) -> None:
        self._note.update(Content(visible(note)))
        self._note.set_class(is_problem, "problem")
        self._note.display = bool(note)

    def _report(self, message: Message) -> None:
        """Straight to the app, as a dialog that is closing passes nothing on."""
        self.app.post_message(message)

    def keep_typing(self, control: Editor | Field, place: str) -> None:
        if self.drafts.add(control, place):
            self.has_draft_back = True
            self.tell(DRAFT_IS_BACK)

    def on_text_area_changed(self) -> None:
        self.drafts.store()
        self._report(Acted())

    on_input_changed = on_text_area_changed

    def action_discard(self) -> None:
        if self.has_draft_back:
            self.has_draft_back = False
            self.drafts.discard()
            self.tell(self._usual_note)
            self._report(Acted())

    def attempt(self, action: Callable[[], object], closes: bool = True) -> bool:
        """A mistake is told here and the dialog stays, so nothing that was typed is lost."""
        try:
            action()
        except Exception as error:
            self.tell(explain(error), is_problem=True)
            self._report(Faulted(error))
            return False
        else:
            if closes:
                self.drafts.finish()
                self.action_close()
            return True
        finally:
            self._report(Acted())

    def action_close(self) -> None:
        if self.is_active:
            self.dismiss()

    def on_click(self, event: events.Click) -> None:
        if event.widget is self:
            self.action_close()


class Ask(Dialog):
    def __init__(
        self,
        title: str,
        accept: Callable[[str], object],
        value: str = "",
        note: str = "",
        selected: bool = True,
        closes: bool = True,
    ) -> None:
        super().__init__(title, "enter accepts", note)
        self._accept = accept
        self._closes = closes
        self._field = Field(value, selected=selected)

    def body(self) -> ComposeResult:
        yield self._field

    def on_mount(self) -> None:
        self.keep_typing(self._field, place=self._titles[0].lower())

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if self.attempt(lambda: self._accept(event.value), self._closes):
            self.drafts.finish()


class Write(Dialog):
    BINDINGS = [Binding("ctrl+s,ctrl+g", "accept", show=False)]

    def __init__(self, title: str, accept: Callable[[str], object], text: str, note: str, place: str) -> None:
        super().__init__(title, "ctrl+s accepts", note)
        self._accept = accept
        self._text = text
        self._place = place
        self._editor = Editor()

    def body(self) -> ComposeResult:
        yield self._editor

    def on_mount(self) -> None:
        self._editor.put(self._text)
        self._unedited = self._editor.text  # the editor makes all line endings alike, which is no edit
        self.keep_typing(self._editor, self._place)

    def action_accept(self) -> None:
        text = self._editor.text
        self.attempt(lambda: self._accept(self._text if text == self._unedited else text))


class Twice:
    """For an answer that would replace something: it is refused with a warning, and taken when it is given again."""

    def __init__(self) -> None:
        self._warned: object = None

    def confirm(self, answer: object, warning: str) -> None:
        is_repeated = answer == self._warned
        self._warned = answer
        if not is_repeated:
            raise PlayError(warning)
