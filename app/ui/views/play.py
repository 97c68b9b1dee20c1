"""Play: a prompt, and one branch of what follows it."""

from textual.app import ComposeResult

from gpt2_play.app.ui.host import host_of
from gpt2_play.app.ui.widgets.editors import PromptEditor
from gpt2_play.app.ui.widgets.text_panel import TextPanel
from gpt2_play.app.ui.widgets.token_view import TokenView

from .view import View


class PlayView(View):
    def compose(self) -> ComposeResult:
        self._prompt = PromptEditor()
        self._output = TextPanel(TokenView(f"Press {host_of(self).key('generate')} to generate."))
        yield from (self._prompt, self._output)

    def show(self) -> None:
        self._prompt.show()
        self._output.show(self.branch, self.branch_title("Output"))
