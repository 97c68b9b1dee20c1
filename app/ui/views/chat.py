"""Chat: turns through the model's own template."""

from textual.app import ComposeResult
from textual.containers import Horizontal

from gpt2_play.app.state.document.session import MESSAGE
from gpt2_play.app.state.live.playground import Playground
from gpt2_play.app.ui.widgets.editors import MessageEditor
from gpt2_play.app.ui.widgets.lines import Chip
from gpt2_play.app.ui.widgets.text_panel import TextPanel
from gpt2_play.app.ui.widgets.token_view import TokenView
from gpt2_play.engine.protocol.catalogue import CHAT_MODEL

from .view import View


class ChatView(View):
    def compose(self) -> ComposeResult:
        self._offer = Chip("chat_model", f"Not a chat model: load {CHAT_MODEL}", classes="offer")
        self._transcript = TextPanel(TokenView("Type a message below."), self.keymap)
        self._message = MessageEditor()
        yield self._offer
        yield self._transcript
        yield self._message
        with Horizontal(classes="chips"):
            yield Chip("system_prompt", "New chat")
            yield Chip("edit", "Edit turn")
            yield Chip("export", "Export")

    def show(self, playground: Playground) -> None:
        info = playground.info
        self._offer.display = info is not None and not info.has_chat_template
        self._transcript.show(playground.session.chat, self.branch_title("Chat", playground), playground.scale)
        self._message.show(playground.session.drafts.get(MESSAGE, ""))
