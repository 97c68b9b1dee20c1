"""Chat: a conversation to read, or as tokens with their odds."""

from functools import partial

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal

from gpt2_play.app.state.live import chatting
from gpt2_play.app.state.live.playground import Playground
from gpt2_play.app.ui import keys
from gpt2_play.app.ui.messages import TokensAsked
from gpt2_play.app.ui.widgets.lines import Chip, set_titles
from gpt2_play.app.ui.widgets.message_editor import MessageEditor
from gpt2_play.app.ui.widgets.text_panel import TextPanel
from gpt2_play.app.ui.widgets.token_view import TokenView
from gpt2_play.app.ui.widgets.transcript import Transcript
from gpt2_play.engine.protocol.catalogue import CHAT_MODEL

from .view import View


class ChatTokens(TokenView):
    BINDINGS = [keys.in_footer("chat_tokens", "Markdown"), *keys.bindings("chat")]

    def _height_for(self, lines: int) -> int:
        """Blank lines after the end would push the question out of sight."""
        return max(lines, self.size.height)


class ChatView(View):
    BINDINGS = [Binding("pageup", "turn_page(-1)", show=False), Binding("pagedown", "turn_page(1)", show=False)]

    def compose(self) -> ComposeResult:
        self._offer = Chip("chat_model", f"Not a chat model: load {CHAT_MODEL}", classes="offer")
        self._transcript = Transcript(self.keymap)
        self._transcript.add_class("panel")
        self._tokens = TextPanel(ChatTokens("Type a message below."), self.keymap)
        self._tokens.display = False
        self._message = MessageEditor()
        self._thinking = Chip("thinking")
        yield self._offer
        yield self._transcript
        yield self._tokens
        yield self._message
        with Horizontal(classes="chips"):
            yield Chip("system_prompt", "System prompt")
            yield Chip("copy_reply", "Copy reply")
            yield Chip("copy_block", "Copy code")
            yield Chip("edit", "Edit")
            yield Chip("export", "Export")
            yield self._thinking

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        """A command that walks the tokens brings them into sight."""
        if event.widget is self.tokens and self.tokens.has_focus and not self._tokens.display:
            self.post_message(TokensAsked())

    def action_turn_page(self, pages: int) -> None:
        self._transcript.turn_page(pages)
        self.tokens.scroll_relative(y=pages * max(self.tokens.size.height - 2, 1), animate=False)

    def _swap_panes(self, shows_tokens: bool) -> None:
        self._tokens.display, self._transcript.display = shows_tokens, not shows_tokens
        self.wants_width = not shows_tokens
        if shows_tokens and self.screen.focused is self._transcript:
            self.screen.set_focus(self.tokens)

    def show(self, playground: Playground) -> None:
        conversation, info = playground.session.conversation, playground.info
        branch, label = conversation.branch, conversation.label
        self._swap_panes(playground.shows_chat_tokens)
        self._offer.display = info is not None and not info.has_chat_template
        self._thinking.display = branch.setup.settings.no_thinking or bool(info and info.has_thinking_switch)
        self._thinking.show("Thinking off" if branch.setup.settings.no_thinking else "Thinking on")
        self._tokens.show(branch, self.branch_title("Tokens", playground), playground.scale)
        self._transcript.show(conversation, branch in playground.being_written, playground.shows_thoughts)
        set_titles(self._transcript, label)
        self._message.show(playground.draft(conversation.place) or "", partial(chatting.sent_messages, playground))
