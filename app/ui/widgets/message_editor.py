"""The chat's message box."""

from collections.abc import Callable

from textual import events
from textual.actions import SkipAction
from textual.binding import Binding

from gpt2_play.app.ui import keys

from .editors import SessionEditor
from .lines import set_titles


class MessageEditor(SessionEditor):
    BINDINGS = [
        Binding("shift+enter,alt+enter", "new_line", show=False),
        keys.in_footer("chat", "Chats"),
        *keys.bindings("message"),
        keys.in_footer("chat_tokens", "Tokens"),
        keys.in_footer("sweep", "Compare"),
    ]

    def __init__(self) -> None:
        super().__init__("Say something.")
        self._sent: Callable[[], list[str]] = list
        self._recalled: tuple[int, str] = -1, ""  # how far back, and the message as the box showed it

    def show(self, draft: str, sent: Callable[[], list[str]]) -> None:
        """`sent` gives the earlier messages, the latest first."""
        before = self._stored
        is_edit_on_its_way = self.text != before and not self.text.startswith(draft)
        if before is not None and is_edit_on_its_way and draft != before and draft.endswith(before):
            returned = draft.removesuffix(before).removesuffix("\n\n")  # messages whose turn did not come
            self._stored = draft
            self.put(f"{returned}\n\n{self.text}")
        self.follow(draft)
        self._sent = sent

    def on_resize(self) -> None:
        set_titles(self, "Message", "enter sends · alt+enter new line · ↑ recalls")

    async def on_key(self, event: events.Key) -> None:
        if event.key == "enter":
            event.prevent_default()
            event.stop()
            await self.run_action("app.command('generate')")

    def action_new_line(self) -> None:
        self.insert("\n")

    def _recall(self, step: int) -> bool:
        """Only in place of nothing, or of a recalled message that is unchanged, so that no typing is lost."""
        place, shown = self._recalled if self.text else (-1, "")
        messages = self._sent()
        if self.text != shown or not -1 <= place + step < len(messages):
            return False
        self.load_text(messages[place + step] if place + step >= 0 else "")
        self.move_cursor(self.document.end)
        self._recalled = place + step, self.text
        return True

    def action_cursor_up(self, select: bool = False) -> None:
        is_free = self.navigator.is_first_wrapped_line(self.cursor_location) or self.cursor_at_end_of_text
        if select or not (is_free and self._recall(1)):
            super().action_cursor_up(select)

    def action_cursor_down(self, select: bool = False) -> None:
        if select or not (self.navigator.is_last_wrapped_line(self.cursor_location) and self._recall(-1)):
            super().action_cursor_down(select)

    def action_cursor_page_up(self) -> None:
        raise SkipAction  # the page keys scroll the chat

    action_cursor_page_down = action_cursor_page_up
