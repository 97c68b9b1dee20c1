"""Play: a prompt, and one branch of what follows it."""

from textual import events
from textual.app import ComposeResult

from gpt2_play.app.state.live.desk import Desk
from gpt2_play.app.state.live.playground import Playground
from gpt2_play.app.ui.widgets.editors import PromptEditor
from gpt2_play.app.ui.widgets.negative_editor import NegativeEditor
from gpt2_play.app.ui.widgets.text_panel import TextPanel
from gpt2_play.app.ui.widgets.token_view import TokenView
from gpt2_play.app.ui.widgets.writing_panel import WritingPanel

from .view import View


class PlayView(View):
    def compose(self) -> ComposeResult:
        self._prompt = PromptEditor(self.keymap)
        self._negative = NegativeEditor()
        self._output = TextPanel(TokenView(f"Press {self.keymap.label('generate')} to generate."), self.keymap)
        self._writing = WritingPanel(self.keymap)
        yield self._prompt
        yield self._output
        yield self._negative  # after the text, which is thus always one tab from the prompt
        yield self._writing

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        """The page stands in for whatever it hides."""
        if self._writing.display and event.widget is not self._writing.page and event.widget.has_focus:
            self.screen.set_focus(self._writing.page)

    def _swap_panes(self, desk: Desk | None) -> None:
        page, had_focus = self._writing.page, self._writing.page.has_focus
        if desk:
            row = self.tokens.row_of_cursor - self.region.y - 1 if self.tokens.size else self.app.size.height // 2
            page.open(desk.manuscript, row)
        page.is_open = self._writing.display = desk is not None
        self._prompt.display = self._output.display = desk is None
        if desk or had_focus:
            self.screen.set_focus(page if desk else self.tokens)

    def show(self, playground: Playground) -> None:
        desk, page = playground.desk, self._writing.page
        if (desk and desk.manuscript) is not (page.manuscript if page.is_open else None):
            self._swap_panes(desk)
        self._negative.show(playground.session.setup.settings)
        if desk:
            self._negative.display = False
            self._writing.show(desk)
            return
        self._prompt.show(playground.session, playground.inspector.problem)
        self._output.show(playground.session.story, self.branch_title("Output", playground), playground.scale)
