"""Pages to read: the story as prose, and what the model is given."""

from collections.abc import Callable

from textual.app import ComposeResult
from textual.binding import Binding

from gpt2_play.app import display
from gpt2_play.app.state.document.branch import Branch
from gpt2_play.app.state.document.outline import prose
from gpt2_play.app.ui.keys import Keymap
from gpt2_play.app.ui.themes import inks_of
from gpt2_play.app.ui.widgets.lines import Line
from gpt2_play.app.ui.widgets.prose import Prose
from gpt2_play.engine.protocol.events import Event, Failed
from gpt2_play.engine.protocol.windows import PartKind, Window

from .dialog import Dialog

MEASURE = 68  # characters of a line
WORDS_A_MINUTE = 240
PART_NAMES: dict[PartKind, str] = {
    "start": "start",
    "pinned": "pinned notes",
    "author": "author's note",
    "text": "text",
}


class Reader(Dialog):
    BINDINGS = [
        Binding("r", "close", show=False, id="read"),
        Binding("ctrl+g", "generate", show=False, id="generate"),
        Binding("space", "turn", show=False),
    ]

    def __init__(self, branch: Branch, name: str, keymap: Keymap, generate: Callable[[], object]) -> None:
        super().__init__("", "")
        self._branch = branch
        self._story_name = name
        self._keymap = keymap
        self._generate = generate
        self._shown = -1  # tokens
        self._page = Prose(MEASURE)
        self._footing = Line()

    def compose(self) -> ComposeResult:
        yield self._page
        yield self._note
        yield self._footing

    def on_mount(self) -> None:
        self._show(self._branch.position)
        self.set_interval(0.1, self._follow)

    def _follow(self) -> None:
        if len(self._branch.tokens) != self._shown:
            is_at_end = self._page.scroll_y >= self._page.max_scroll_y
            self._show(len(self._branch.tokens) if is_at_end else None)

    def _show(self, at_token: int | None) -> None:
        branch, inks = self._branch, inks_of(self)
        self._shown = len(branch.tokens)
        text = prose(branch)
        place = len(prose(branch, 0, at_token))
        rest = (text[place:], inks.text) if text else ("Nothing is written yet.", inks.muted)
        self._page.show([(text[:place], inks.text), rest], None if at_token is None else 1)
        words = len(text.split())
        facts = [self._story_name, display.counted(words, "word")]
        if words >= WORDS_A_MINUTE:
            facts.append(f"{round(words / WORDS_A_MINUTE):,} min")
        keys = f"{self._keymap.label('generate')} goes on · esc closes"
        self._footing.show([(" · ".join(filter(None, facts)), inks.muted)], [(keys, inks.muted)])

    def action_turn(self) -> None:
        self._page.scroll_page_down(animate=False)

    def action_generate(self) -> None:
        self.tell("")
        self._show(len(self._branch.tokens))
        self.attempt(self._generate, closes=False)


class WindowPage(Dialog):
    BINDINGS = [Binding("c", "copy", show=False)]

    def __init__(self, copy: Callable[[str], object]) -> None:
        super().__init__("What the model is given", "↑/↓ scroll · c copies")
        self._copy = copy
        self._window: Window | None = None
        self._page = Prose()
        self._legend = Line()

    def body(self) -> ComposeResult:
        yield self._legend
        yield self._page

    def on_mount(self) -> None:
        self._show()

    def take(self, event: Event[Window]) -> None:
        if isinstance(event, Failed):
            self.tell(event.message, is_problem=True)
        elif isinstance(event, Window):
            self._window = event
            if self.is_attached:
                self._show()

    def _show(self) -> None:
        inks, window = inks_of(self), self._window
        if window is None:
            self._legend.show([("Waiting for the model…", inks.muted)])
            return
        ink = {"start": inks.muted, "pinned": inks.accent, "author": inks.warning, "text": inks.text}
        self._page.show([(part.text, ink[part.kind]) for part in window.parts], at_part=0)
        if not window.ids:
            self._legend.show([("This is what goes to the server, which counts the tokens itself.", inks.muted)])
            return
        legend = [
            (f"{name} {window.cost(kind):,}   ", ink[kind]) for kind, name in PART_NAMES.items() if window.cost(kind)
        ]
        self._legend.show(legend, [(f"{len(window.ids):,} of {window.context:,} tokens", inks.muted)])
        if window.dropped:
            self.tell(f"The first {display.counted(window.dropped, 'token')} of the text have left the window.")

    def action_copy(self) -> None:
        if window := self._window:
            self.attempt(lambda: self._copy(window.text), closes=False)
