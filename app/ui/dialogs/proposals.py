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
    BINDINGS = [Binding(str(digit), f"accept({digit - 1})", show=False) for digit in range(1, 5)]

    def __init__(self, branches: list[Branch], scale: Scale, accept: Callable[[Branch], None]) -> None:
        start = branches[0].first_shown
        before = one_line(branches[0].text(max(start - LEAD_IN, 0), start))
        super().__init__(f"…{before[-LEAD_IN:]}", "1-4 accepts")
        self._branches = branches
        self._scale = scale
        self._accept = accept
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

    def action_accept(self, number: int) -> None:
        self.attempt(lambda: self._accept(self._branches[number]))

    def on_click(self, event: events.Click) -> None:
        if isinstance(event.widget, Proposal):
            self.action_accept(self._views.index(event.widget))
