"""Opening, naming and deleting sessions, of which one is open in the playground."""

from pathlib import Path

from gpt2_play.app.state.document.session import Session
from gpt2_play.app.state.files import library, trash
from gpt2_play.app.state.files.library import Contents
from gpt2_play.app.state.files.session_store import Listed, Opened, SessionStore, open_session

from .playground import Playground


class SessionList:
    def __init__(self, playground: Playground) -> None:
        self._playground = playground
        self.library = playground.library

    def is_open(self, path: Path) -> bool:
        own = self._playground.autosave.store.path
        return path.name == own.name and path.resolve() == own

    def read(self, sessions: list[Listed]) -> None:
        for listed in sessions:
            if self.is_open(listed.path):
                self.library.know(listed, Contents.of(self._playground.session))
        self.library.read(sessions)

    def open(self, path: Path) -> None:
        if not self.is_open(path):
            self._playground.switch_session(open_session(path))

    def begin_new(self) -> None:
        self.begin(Session.new(""))

    def begin(self, session: Session) -> None:
        """With the model that is open."""
        old = self._playground.session
        session.setup.model = old.unproven.get(old.setup.model, old.setup.model)
        self._playground.switch_session(Opened(session, SessionStore()))

    def rename(self, path: Path, typed: str) -> None:
        name = library.checked_name(typed)
        if self.is_open(path):
            self._playground.session.name = name
            self._playground.autosave.note_change()
            self._playground.autosave.save_now()
        else:
            library.rename(path, name)
            self.library.forget(path)

    def delete(self, path: Path) -> None:
        """A new session takes the place of the open one."""
        if self.is_open(path):
            self.begin_new()
        trash.put_in_trash(path)
        self.library.forget(path)

    def erase(self, path: Path) -> None:
        trash.erase(path)
        self.library.forget(path)
