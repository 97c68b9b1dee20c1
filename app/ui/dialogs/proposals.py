"""Four short continuations, of which a digit accepts one."""

from collections.abc import Callable

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding

from gpt2_play.app.display import one_line
from gpt2_play.app.state.document.branch import Branch
from gpt2_play.app.tints import Scale
from gpt2_play.app.ui.widgets.lines import set_titles
from gpt2_play.app.ui.widgets.token_view import TokenView

from .dialog import Dialog

LEAD_IN = 50  # characters of the text before


class Proposal(TokenView, can_focus=False, inherit_bindings=False):
    pass


class Proposals(Dialog):
    BINDINGS = [
        *(Binding(str(digit), f"accept({digit - 1})", show=False) for digit in range(1, 5)),
        Binding("ctrl+n", "more", show=False, id="propose"),
        Binding("left", "turn(-1)", show=False),
        Binding("right", "turn(1)", show=False),
    ]

    def __init__(
        self,
        branches: list[Branch],
        scale: Scale,
        accept: Callable[[Branch], None],
        more: Callable[[], list[Branch]],
        more_key: str,
    ) -> None:
        start = branches[0].first_shown
        before = one_line(branches[0].text(max(start - LEAD_IN, 0), start))
        if len(before) > LEAD_IN:
            before = "…" + before[-LEAD_IN:].split(" ", 1)[-1]
        super().__init__(before, f"1-4 accepts · {more_key} four more")
        self._pages = [branches]
        self._branches = branches
        self._scale = scale
        self._accept = accept
        self._more = more
        self._views = [Proposal("…", keeps_lines=False) for _ in branches]

    def body(self) -> ComposeResult:
        for number, view in enumerate(self._views, 1):
            set_titles(view, str(number))
            yield view

    def on_mount(self) -> None:
        self.set_interval(1 / 15, self.show)

    def show(self) -> None:
        for view, branch in zip(self._views, self._branches, strict=True):
            view.show(branch, self._scale)

    def action_more(self) -> None:
        if self.attempt(lambda: self._pages.append(self._more()), closes=False):
            self.action_turn(len(self._pages))

    def action_turn(self, pages: int) -> None:
        page = max(min(self._pages.index(self._branches) + pages, len(self._pages) - 1), 0)
        self._branches = self._pages[page]
        if len(self._pages) > 1:
            title, keys = self._titles
            set_titles(self.query_one(".dialog"), title, f"←/→ {page + 1} of {len(self._pages)} · {keys}")
        self.show()

    def action_accept(self, number: int) -> None:
        self.attempt(lambda: self._accept(self._branches[number]))

    def on_click(self, event: events.Click) -> None:
        if isinstance(event.widget, Proposal):
            self.action_accept(self._views.index(event.widget))
