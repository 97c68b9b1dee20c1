"""Every session, found by its name or by any words in it, and the trash."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from rich.style import Style
from textual.app import ComposeResult
from textual.binding import Binding

from gpt2_play.app import display
from gpt2_play.app.state.document import searching
from gpt2_play.app.state.document.searching import Excerpt
from gpt2_play.app.state.files import trash
from gpt2_play.app.state.files.library import Contents
from gpt2_play.app.state.files.session_store import Listed, listed_sessions
from gpt2_play.app.state.live.session_list import SessionList
from gpt2_play.app.ui.themes import Inks
from gpt2_play.app.ui.widgets.editors import Field
from gpt2_play.app.ui.widgets.row_list import Row

from .browser import Browser, Preview, excerpt_preview, excerpt_row, flat
from .dialog import Twice

KEYS = "enter opens · f2 names · f8 deletes · tab shows the trash"
TRASH_KEYS = "enter restores · f8 erases · tab goes back"
PREVIEW_LENGTH = 20_000  # characters
TITLE_BESIDE_EXCERPT = 24


class Entry(NamedTuple):
    listed: Listed
    title: str
    contents: Contents | None  # None until it has been read
    excerpt: Excerpt | None = None


class SessionBrowser(Browser[Entry]):
    AUTO_FOCUS = "Field"
    BINDINGS = [
        Binding("f2", "rename", show=False),
        Binding("f8", "delete", show=False),
        Binding("tab,shift+tab", "switch", show=False),
    ]

    def __init__(self, sessions: SessionList, ask_name: Callable[[Path, str], object], in_trash: bool = False) -> None:
        super().__init__("Sessions", KEYS)
        self._sessions = sessions
        self._ask_name = ask_name
        self._in_trash = in_trash
        self._titles_on_disk: dict[Listed, str] = {}
        self._unread = 0
        self._twice = Twice()
        self._field = Field(placeholder="A name, or any words from the text.")
        self._field.add_class("search")

    def body(self) -> ComposeResult:
        yield self._field
        yield from super().body()

    def on_mount(self) -> None:
        self.set_interval(0.2, self._follow_reading)

    def on_unmount(self) -> None:
        self._sessions.library.read([])

    def on_screen_resume(self) -> None:
        self.attempt(self._list_files, closes=False)

    def _list_files(self) -> None:
        listed = trash.listed_trash() if self._in_trash else listed_sessions()
        self._sessions.read(listed)
        self._titles_on_disk = {each: self._sessions.library.title(each) for each in listed}
        self._search()

    def _count_unread(self) -> int:
        return sum(self._sessions.library.contents(each) is None for each in self._titles_on_disk)

    def _follow_reading(self) -> None:
        if self._unread and self._unread != self._count_unread():
            self._search()

    def _matching(self) -> list[Entry]:
        """Those of that name or date come first."""
        sought = searching.pattern(self._field.text)
        named, others = [], []
        for listed, title in self._titles_on_disk.items():
            contents = self._sessions.library.contents(listed)
            entry = Entry(listed, title, contents)
            if sought is None or sought.search(f"{entry.title}\0{listed.saved_at:%Y-%m-%d}"):
                named.append(entry)
            elif sought and contents and (excerpt := contents.find(sought)):
                others.append(entry._replace(excerpt=excerpt))
        return named + others

    def _search(self, from_top: bool = False) -> None:
        self._unread = self._count_unread()
        entries, chosen = self._matching(), self.chosen
        same = (row for row, entry in enumerate(entries) if chosen and entry.listed.path == chosen.listed.path)
        empty = "The trash is empty." if self._in_trash else "No session has been saved yet."
        if self._titles_on_disk:
            empty = "Reading…" if self._unread else "No session has that."
        self.fill(entries, 0 if from_top else next(same, None), empty)
        title = f"{'Trash' if self._in_trash else 'Sessions'} · {len(entries):,}"
        reading = f" · {self._unread:,} still to read" if self._unread else ""
        self.retitle(title + reading, TRASH_KEYS if self._in_trash else KEYS)

    def on_input_changed(self) -> None:
        self._search(from_top=True)

    def row(self, item: Entry, inks: Inks) -> Row:
        ink = inks.text + Style(bold=bool(item.contents and item.contents.name))
        title = "(empty)" if item.contents == Contents() else flat(item.title).strip()
        left = [("● " if self._sessions.is_open(item.listed.path) else "  ", inks.primary)]
        if item.excerpt is None:
            left.append((title, ink))
        else:
            short = title if len(title) <= TITLE_BESIDE_EXCERPT else title[: TITLE_BESIDE_EXCERPT - 1] + "…"
            left += [(f"{short}  ", ink), *excerpt_row(item.excerpt, inks, inks.muted)]
        words = display.counted(item.contents.words, "word") if item.contents and not item.contents.problem else ""
        return left, [(f"{words:>14}{display.when(item.listed.saved_at.timestamp()):>9}", inks.muted)]

    def preview(self, item: Entry, inks: Inks) -> Preview:
        title = item.listed.path.name
        if item.excerpt:
            return excerpt_preview(title, item.excerpt, inks)
        contents = item.contents or Contents()
        return Preview(title, [(contents.problem, inks.warning), (contents.shown[:PREVIEW_LENGTH], inks.text)])

    def choose(self, item: Entry) -> None:
        path = item.listed.path
        self.attempt(lambda: self._sessions.open(trash.restore(path) if self._in_trash else path))

    def action_switch(self) -> None:
        self._in_trash = not self._in_trash
        self._twice = Twice()  # its warning is no longer in sight
        self.tell("")
        self.attempt(self._list_files, closes=False)

    def action_rename(self) -> None:
        if (entry := self.chosen) and not self._in_trash:
            self._ask_name(entry.listed.path, entry.contents.name if entry.contents else "")

    def action_delete(self) -> None:
        if entry := self.chosen:
            self.attempt(lambda: self._delete(entry), closes=False)

    def _delete(self, entry: Entry) -> None:
        path, title = entry.listed.path, flat(entry.title).strip()[:40]
        if self._in_trash:
            self._twice.confirm(path, f"Press f8 again to erase “{title}” for good")
            self._sessions.erase(path)
            self.tell("Erased.")
        else:
            self._sessions.delete(path)
            self.tell(f"“{title}” is in the trash. tab shows it there, and enter restores it.")
        self._list_files()
