"""Every conversation, of this session and of the others, found by its title, its model or any words in it."""

from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple

from rich.style import Style
from textual.app import ComposeResult
from textual.binding import Binding

from gpt2_play.app import display
from gpt2_play.app.state.document import searching
from gpt2_play.app.state.document.conversation import Conversation
from gpt2_play.app.state.document.searching import Excerpt
from gpt2_play.app.state.files.library import ChatSummary
from gpt2_play.app.state.files.session_store import Listed, listed_sessions
from gpt2_play.app.state.live import chatting
from gpt2_play.app.state.live.playground import Playground
from gpt2_play.app.state.live.session_list import SessionList
from gpt2_play.app.ui.model_names import Name, fitted
from gpt2_play.app.ui.themes import Inks
from gpt2_play.app.ui.widgets.editors import Field
from gpt2_play.app.ui.widgets.row_list import Row
from gpt2_play.engine.errors import PlayError

from .browser import Browser, Preview, excerpt_preview
from .dialog import Twice

KEYS = "ctrl+n new · f2 renames · f8 deletes · tab shows deleted"
DELETED_KEYS = "enter restores · f8 erases · tab goes back"
PREVIEW_LENGTH = 20_000  # characters
MODEL_WIDTH = 22


class Entry(NamedTuple):
    chat: ChatSummary
    home: Conversation | Listed  # one of this session, or the other session that holds it
    excerpt: Excerpt | None = None


class ConversationBrowser(Browser[Entry]):
    AUTO_FOCUS = "Field"
    BINDINGS = [
        Binding("ctrl+n", "new", show=False),
        Binding("f2", "rename", show=False),
        Binding("f8", "delete", show=False),
        Binding("tab,shift+tab", "switch", show=False),
    ]

    def __init__(self, playground: Playground, ask_title: Callable[[Conversation], object]) -> None:
        super().__init__("Conversations", KEYS)
        self._playground = playground
        self._ask_title = ask_title
        self._sessions = SessionList(playground)
        self._others = [each for each in listed_sessions() if not self._sessions.is_open(each.path)]
        self._own: list[Entry] = []
        self._unread = 0
        self._shows_deleted = False
        self._twice = Twice()
        self._field = Field(placeholder="A title, a model, a date, or any words that were said.")
        self._field.add_class("search")

    def body(self) -> ComposeResult:
        yield self._field
        yield from super().body()

    def on_mount(self) -> None:
        self._sessions.read(self._others)
        self.set_interval(0.2, self._take_in_others)

    def on_unmount(self) -> None:
        self._sessions.read([])

    def on_screen_resume(self) -> None:
        self._list_own()

    def _list_own(self) -> None:
        session = self._playground.session
        listed = (each for each in session.by_date(self._shows_deleted) if not session.is_blank(each))
        self._own = [Entry(ChatSummary.of(session, each), each) for each in listed]
        self._search(self.chosen)

    def _read_others(self) -> dict[Listed, tuple[ChatSummary, ...]]:
        read = ((listed, self._sessions.library.contents(listed)) for listed in self._others)
        return {listed: contents.chats for listed, contents in read if contents}

    def _take_in_others(self) -> None:
        if self._unread and self._unread != len(self._others) - len(self._read_others()):
            self._search(self.chosen)

    def _matching(self, entries: list[Entry]) -> list[Entry]:
        """Those of that title, model or date come first."""
        if (sought := searching.pattern(self._field.text)) is None:
            return entries
        named, others = [], []
        for entry in entries:
            chat = entry.chat
            day = f"{datetime.fromtimestamp(chat.changed_at):%Y-%m-%d}" if chat.changed_at else ""
            if sought.search(f"{chat.label}\0{chat.model.label}\0{day}"):
                named.append(entry)
            elif excerpt := chat.find(sought):
                others.append(entry._replace(excerpt=excerpt))
        return named + others

    def _search(self, kept: Entry | None) -> None:
        """`kept` stays highlighted, if it is still there."""
        read = self._read_others()
        self._unread = len(self._others) - len(read)
        elsewhere = [Entry(chat, listed) for listed, chats in read.items() for chat in chats]
        everything = self._own + ([] if self._shows_deleted else elsewhere)
        entries = self._matching(everything)
        same = (
            row for row, each in enumerate(entries) if kept and (each.home, each.chat.key) == (kept.home, kept.chat.key)
        )
        empty = "No conversation is deleted." if self._shows_deleted else "There is no conversation yet."
        self.fill(entries, next(same, None) if kept else 0, "No conversation has that." if everything else empty)
        title = f"{'Deleted conversations' if self._shows_deleted else 'Conversations'} · {len(entries):,}"
        reading = f" · {display.counted(self._unread, 'session')} still to read" if self._unread else ""
        self.retitle(title + reading, DELETED_KEYS if self._shows_deleted else KEYS)

    def on_input_changed(self) -> None:
        self._search(None)

    def row(self, item: Entry, inks: Inks) -> Row:
        chat, is_open = item.chat, item.home is self._playground.session.conversation
        mark = "↗ " if isinstance(item.home, Listed) else "● " if is_open else "  "
        (model,) = fitted([Name.of(chat.model)._replace(owner="")], MODEL_WIDTH)
        facts = f" {model:>{MODEL_WIDTH}}{display.when(chat.changed_at):>9}"
        return [(mark, inks.primary), (chat.label, inks.text + Style(bold=is_open))], [(facts, inks.muted)]

    def preview(self, item: Entry, inks: Inks) -> Preview:
        title = f"↗ Opens with its session, “{item.home.title}”" if isinstance(item.home, Listed) else item.chat.label
        if item.excerpt:
            return excerpt_preview(title, item.excerpt, inks)
        return Preview(title, [(item.chat.text[:PREVIEW_LENGTH], inks.text)])

    def choose(self, item: Entry) -> None:
        self.attempt(lambda: self._open(item))

    def _open(self, item: Entry) -> None:
        if isinstance(item.home, Listed):
            self._sessions.open(item.home.path)
        session = self._playground.session
        found = (each for each in session.conversations if each.key == item.chat.key)
        chatting.show(self._playground, next(found, session.conversation))

    def _with_chosen(self, act: Callable[[Conversation], object]) -> None:
        def attempt(entry: Entry) -> None:
            if isinstance(entry.home, Listed):
                raise PlayError("That conversation is in another session; open it first")
            act(entry.home)

        if entry := self.chosen:
            self.attempt(lambda: attempt(entry), closes=False)

    def action_new(self) -> None:
        self.attempt(lambda: chatting.begin_new(self._playground))

    def action_switch(self) -> None:
        self._shows_deleted = not self._shows_deleted
        self._twice = Twice()  # its warning is no longer in sight
        self.tell("")
        self._list_own()

    def action_rename(self) -> None:
        self._with_chosen(self._ask_title)

    def action_delete(self) -> None:
        self._with_chosen(self._delete)

    def _delete(self, conversation: Conversation) -> None:
        if conversation.is_deleted:
            self._twice.confirm(conversation, f"Press f8 again to erase “{conversation.label}” for good")
            chatting.erase(self._playground, conversation)
            self.tell("Erased.")
        else:
            chatting.delete(self._playground, conversation)
            self.tell(f"“{conversation.label}” is deleted. tab shows it, and enter there restores it.")
        self._list_own()
