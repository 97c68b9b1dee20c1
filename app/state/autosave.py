"""Keeping an open session on disk: soon after every change, and off the thread that draws."""

import time
from concurrent.futures import Future

from ...engine.errors import describe
from .session import Session
from .session_store import SessionStore

SAVE_EVERY = 0.4  # seconds, so that even a kill loses less than one


class Autosave:
    def __init__(self, session: Session, store: SessionStore) -> None:
        self._session, self.store = session, store
        self.problem = ""  # why the last save failed
        self._is_behind, self._began_at = False, 0.0
        self._saving: Future[None] | None = None

    def note_change(self) -> None:
        self._is_behind = True

    @property
    def is_at_rest(self) -> bool:
        return not self._is_behind and self._saving is None

    def advance(self) -> None:
        if self._saving and self._saving.done():
            error, self._saving = self._saving.exception(), None
            self.problem = describe(error) if error else ""
        if self._is_behind and not self._saving and time.monotonic() > self._began_at + SAVE_EVERY:
            self._saving, self._began_at, self._is_behind = self.store.save(self._session), time.monotonic(), False

    def save_now(self) -> None:
        if self.problem or not self.is_at_rest:
            self.store.save(self._session).result()
            self._saving, self._is_behind, self.problem = None, False, ""
