"""Keeping an open session on disk: soon after every change, and off the thread that draws."""

import tempfile
import time
from concurrent.futures import Future
from pathlib import Path

from gpt2_play.app.state.document.session import Session
from gpt2_play.engine.errors import PlayError, describe

from .session_store import SessionStore, new_name

SAVE_EVERY = 0.4  # seconds, so that even a kill loses less than one
RETRY_EVERY = 2.0


class Autosave:
    def __init__(self, session: Session, store: SessionStore) -> None:
        self._session = session
        self.store = store
        self.problem = ""  # why the last save failed
        self._is_behind = False
        self._began_at = 0.0
        self._saving: Future[None] | None = None

    def note_change(self) -> None:
        self._is_behind = True

    @property
    def is_at_rest(self) -> bool:
        return not self._is_behind and self._saving is None

    def advance(self) -> None:
        if self._saving and self._saving.done():
            error = self._saving.exception()
            self._saving = None
            self.problem = describe(error) if error else ""
            self._is_behind |= error is not None
        is_due = time.monotonic() > self._began_at + (RETRY_EVERY if self.problem else SAVE_EVERY)
        if self._is_behind and is_due and not self._saving:
            self._began_at = time.monotonic()
            self._saving = self.store.save(self._session)
            self._is_behind = False

    def save_now(self) -> None:
        if not self.is_at_rest:
            self.store.save(self._session).result()
            self.give_up()

    def give_up(self) -> None:
        """Count the session as saved, until it changes again."""
        self._saving, self._is_behind, self.problem = None, False, ""

    def move_to(self, path: Path) -> None:
        """Save to a new file, now and from now on."""
        if path.exists():
            raise PlayError(f"{path} is there already; choose another name")
        store = SessionStore(path)
        try:
            store.save(self._session).result()
        except BaseException:
            store.close()
            raise
        self.store.close()
        self.store = store
        self.give_up()

    def close(self) -> None:
        """Nobody can be asked any more, so a session that cannot be saved in its place is saved wherever it can be."""
        try:
            self.save_now()
        except (PlayError, OSError) as error:
            self._rescue(describe(error))
        finally:
            self.store.close()

    def _rescue(self, problem: str) -> None:
        for find_folder in (Path.home, tempfile.gettempdir):
            try:
                self.move_to(Path(find_folder()) / f"gpt2-play-{new_name()}")
            except (PlayError, OSError):
                continue
            raise PlayError(f"{problem}. The session is saved all the same; open it with --session {self.store.path}")
        raise PlayError(f"{problem}. The latest changes are not saved")
