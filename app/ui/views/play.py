"""Play: a prompt, and one branch of what follows it."""

from textual.app import ComposeResult

from gpt2_play.app.state.live.playground import Playground
from gpt2_play.app.ui.widgets.editors import PromptEditor
from gpt2_play.app.ui.widgets.text_panel import TextPanel
from gpt2_play.app.ui.widgets.token_view import TokenView

from .view import View


class PlayView(View):
    def compose(self) -> ComposeResult:
        self._prompt = PromptEditor(self.keymap)
        self._output = TextPanel(TokenView(f"Press {self.keymap.label('generate')} to generate."), self.keymap)
        yield self._prompt
        yield self._output

    def show(self, playground: Playground) -> None:
        self._prompt.show(playground.session, playground.inspector.problem)
        self._output.show(playground.session.story, self.branch_title("Output", playground), playground.scale)
