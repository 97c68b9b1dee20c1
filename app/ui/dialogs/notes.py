"""The notes that the model is always given, with what each costs."""

from collections.abc import Callable

from textual.app import ComposeResult
from textual.binding import Binding

from gpt2_play.app import display
from gpt2_play.app.ui.widgets.editors import Editor
from gpt2_play.app.ui.widgets.lines import set_titles
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.events import Event, Failed
from gpt2_play.engine.protocol.prompts import Notes
from gpt2_play.engine.protocol.windows import PartKind, Window

from .dialog import Dialog

Measure = Callable[[Notes, Callable[[Event[Window]], None]], object]

ABOUT = "The model is given these with the story. They are in no export."
TITLES: dict[PartKind, str] = {"pinned": "Pinned notes", "author": "Author's note"}
PINNED_HINT = """Who and where. They always head what the model reads.
Ada keeps the lighthouse. She is sixty, and afraid of the sea."""
AUTHOR_HINT = """What should colour the next lines. It stays near the end.
[A storm is coming. The mood is quiet dread.]"""


class NotesDialog(Dialog):
    BINDINGS = [Binding("ctrl+s,ctrl+g", "accept", show=False)]

    def __init__(self, notes: Notes, measure: Measure, accept: Callable[[Notes], object]) -> None:
        super().__init__("Notes", "tab moves · ctrl+s accepts", ABOUT)
        self._measure = measure
        self._accept = accept
        self._refused: tuple[Notes, str] | None = None
        self._editors: dict[PartKind, Editor] = {
            "pinned": Editor(placeholder=PINNED_HINT, classes="panel pinned"),
            "author": Editor(placeholder=AUTHOR_HINT, classes="panel author"),
        }
        self._first: dict[PartKind, str] = {"pinned": notes.pinned, "author": notes.author}

    @property
    def _notes(self) -> Notes:
        return Notes(self._editors["pinned"].text, self._editors["author"].text)

    def body(self) -> ComposeResult:
        yield from self._editors.values()

    def on_mount(self) -> None:
        for kind, editor in self._editors.items():
            editor.put(self._first[kind])
            set_titles(editor, TITLES[kind])
            self.keep_typing(editor, f"note {kind}")
        self._count()

    def on_text_area_changed(self) -> None:
        self._count()

    def action_discard(self) -> None:
        super().action_discard()
        self._count()

    def _count(self) -> None:
        notes = self._notes
        self.attempt(lambda: self._measure(notes, lambda event: self._take(notes, event)), closes=False)

    def _take(self, notes: Notes, event: Event[Window]) -> None:
        if isinstance(event, Failed):
            self._refused = notes, event.message
            self._show_costs(None)
            self.tell(event.message, is_problem=True)
        elif isinstance(event, Window):
            self._show_costs(event)
            if self._refused or not self.has_draft_back:
                self._refused = None
                self.tell(self._share(event))

    def _show_costs(self, window: Window | None) -> None:
        for kind, editor in self._editors.items():
            cost = window.cost(kind) if window else 0
            set_titles(editor, TITLES[kind] + (f" · {display.counted(cost, 'token')}" if cost else ""))

    def _share(self, window: Window) -> str:
        cost = window.cost("pinned") + window.cost("author")
        if not cost or not window.context:
            return ABOUT
        return f"They leave {window.context - cost:,} of the model's {window.context:,} tokens for the story."

    def action_accept(self) -> None:
        self.attempt(self._accept_if_fitting)

    def _accept_if_fitting(self) -> None:
        if self._refused and self._refused[0] == self._notes and self._notes:
            raise PlayError(self._refused[1])
        self._accept(self._notes)
