"""Chat: turns through the model's own template."""

from textual.app import ComposeResult
from textual.containers import Horizontal

from gpt2_play.app.state.document.branch import Branch
from gpt2_play.app.state.live import writing
from gpt2_play.app.ui.widgets.editors import MessageEditor
from gpt2_play.app.ui.widgets.lines import Chip
from gpt2_play.app.ui.widgets.text_panel import TextPanel
from gpt2_play.app.ui.widgets.token_view import TokenView
from gpt2_play.engine.protocol.catalogue import CHAT_MODEL

from .view import View


class ChatView(View):
    def compose(self) -> ComposeResult:
        self._offer = Chip("chat_model", f"Not a chat model: load {CHAT_MODEL}", classes="offer")
        self._transcript = TextPanel(TokenView("Type a message below."))
        self._message = MessageEditor()
        yield from (self._offer, self._transcript, self._message)
        yield Horizontal(
            Chip("system_prompt", "New chat"), Chip("edit", "Edit turn"), Chip("export", "Export"), classes="chips"
        )

    @property
    def branch(self) -> Branch:
        return self.playground.session.chat

    def show(self) -> None:
        info = self.playground.info
        self._offer.display = info is not None and not info.has_chat_template
        self._transcript.show(self.branch, self.branch_title("Chat"))
        self._message.show()

    def generate(self) -> None:
        """With no message typed, the last reply goes on."""
        if self._message.text.strip():
            writing.send(self.playground, self._message.text)
        else:
            super().generate()
