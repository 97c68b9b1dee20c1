"""The pane in which the story is written, with a line that says who wrote what."""

from textual.app import ComposeResult
from textual.containers import Vertical

from gpt2_play.app import display
from gpt2_play.app.state.live.desk import Desk
from gpt2_play.app.ui.keys import Keymap
from gpt2_play.app.ui.themes import inks_of

from .lines import Line, set_titles
from .manuscript_view import ManuscriptView


class WritingPanel(Vertical):
    def __init__(self, keymap: Keymap) -> None:
        super().__init__(classes="panel")
        self.page = ManuscriptView()
        self.display = False
        self._keymap = keymap
        self._legend = Line()

    def compose(self) -> ComposeResult:
        yield self.page
        yield self._legend

    def show(self, desk: Desk) -> None:
        inks, key = inks_of(self), self._keymap.label
        self.page.draw()
        hints = f"{key('finish_writing')} shows the odds · {key('generate')} goes on · {key('another')} from the caret"
        set_titles(self, f"Writing · {display.counted(desk.words, 'word')}", hints)
        self._legend.show([], [("typed", inks.typed), (" · ", inks.muted), ("generated", inks.text)])
