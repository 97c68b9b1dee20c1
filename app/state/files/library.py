"""The sessions on disk as a person looks for one: by its name, or by any words in it."""

import os
import re
import threading
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from gpt2_play.app.state.document.branch import Branch
from gpt2_play.app.state.document.conversation import Conversation
from gpt2_play.app.state.document.outline import outline, prose
from gpt2_play.app.state.document.searching import Excerpt
from gpt2_play.app.state.document.session import Session
from gpt2_play.engine.errors import PlayError, describe
from gpt2_play.engine.protocol.models import ModelRef

from .session_store import Listed, open_session, read_session

LONGEST_NAME = 80


def _every_branch(branch: Branch) -> list[str]:
    """Each stretch has the end of the one before, so that words across a fork are found."""
    return [each.before(LONGEST_NAME) + each.text for each in outline(branch)]


def _first_found(sought: re.Pattern[str], *texts: str) -> Excerpt | None:
    for text in texts:
        if found := sought.search(text):
            return Excerpt.of(text, *found.span())
    return None


@dataclass(frozen=True)
class ChatSummary:
    """A conversation as its list shows it."""

    key: str
    label: str
    model: ModelRef
    changed_at: int | None
    text: str
    elsewhere: str  # every version of its turns, and its unsent message

    @classmethod
    def of(cls, session: Session, conversation: Conversation) -> "ChatSummary":
        branch = conversation.branch
        system = f"System: {branch.tree.notes.pinned}" if branch.tree.notes else ""
        text = "\n\n".join(filter(None, [system, prose(branch)]))
        elsewhere = "\n\n".join([*_every_branch(branch), session.drafts.get(conversation.place, "")])
        return cls(conversation.key, conversation.label, branch.setup.model, conversation.changed_at, text, elsewhere)

    def find(self, sought: re.Pattern[str]) -> Excerpt | None:
        return _first_found(sought, self.text, self.elsewhere)


@dataclass(frozen=True)
class Contents:
    name: str = ""
    shown: str = ""  # the story, or the chat if that is longer
    words: int = 0
    elsewhere: str = ""  # its notes, and every branch
    problem: str = ""  # why it cannot be read
    chats: tuple[ChatSummary, ...] = ()

    @classmethod
    def of(cls, session: Session) -> "Contents":
        branches = [session.story, *(each.branch for each in session.conversations)]
        texts = [prose(session.story), prose(session.chat)]
        shown = max(texts, key=len) if len(session.story.nodes) > 1 or not texts[1] else texts[1]
        stretches = (text for branch in branches for text in _every_branch(branch))
        elsewhere = [session.pinned_notes, session.authors_note, *session.drafts.values(), *stretches]
        chats = tuple(ChatSummary.of(session, each) for each in session.by_date() if not session.is_blank(each))
        return cls(session.name, shown, len(shown.split()), "\n\n".join(filter(None, elsewhere)), chats=chats)

    def find(self, sought: re.Pattern[str]) -> Excerpt | None:
        return _first_found(sought, self.shown, self.elsewhere)


class Library:
    """It reads sessions in the background, and each only once for as long as its file stays the same."""

    def __init__(self) -> None:
        self._read: dict[Listed, Contents] = {}
        self._titles: dict[Listed, str] = {}
        self._wanted: deque[Listed] = deque()

    def title(self, listed: Listed) -> str:
        if listed not in self._titles:
            self._titles[listed] = listed.title
        return self._titles[listed]

    def contents(self, listed: Listed) -> Contents | None:
        return self._read.get(listed)

    def know(self, listed: Listed, contents: Contents) -> None:
        self.forget(listed.path)
        self._read[listed] = contents

    def forget(self, path: Path) -> None:
        for known in (self._read, self._titles):
            for listed in [each for each in list(known) if each.path == path]:
                del known[listed]

    def read(self, sessions: Iterable[Listed]) -> None:
        """In place of whatever was asked for before."""
        self._wanted.clear()
        self._wanted = deque(each for each in sessions if each not in self._read)
        if self._wanted:
            threading.Thread(target=self._read_all, args=(self._wanted,), name="library", daemon=True).start()

    def _read_all(self, wanted: deque[Listed]) -> None:
        while True:
            try:
                listed = wanted.popleft()
            except IndexError:
                return
            try:
                self._read[listed] = Contents.of(read_session(listed.path))
            except Exception as error:  # one bad file must not hide the others
                self._read[listed] = Contents(problem=describe(error))


def checked_name(typed: str) -> str:
    name = " ".join(typed.split())
    if len(name) > LONGEST_NAME:
        raise PlayError(f"A name takes up to {LONGEST_NAME} characters, and this has {len(name):,}")
    return name


def rename(path: Path, name: str) -> None:
    """Name a session that is not open. It keeps its time, so the next launch still reopens the latest one."""
    times = path.stat()
    session, store, notice = open_session(path)
    try:
        if notice:
            raise PlayError("That session is open in another window, or needs repair; open it to name it")
        session.name = name
        store.save(session).result()
    finally:
        store.close()
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
