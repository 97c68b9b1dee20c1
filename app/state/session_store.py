"""Sessions on disk: finding them, owning one, and saving it in the background."""

import glob
import secrets
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from ...engine.errors import PlayError
from ...engine.storage import MEBIBYTE, read_text, replacing, sessions_folder
from .session import EXAMPLE_PROMPT, Session
from .session_format import Encoder, Snapshot, decode, title_of

SIZE_LIMIT = 256 * MEBIBYTE  # some 600,000 tokens


class Listed(NamedTuple):
    path: Path
    saved_at: datetime

    @property
    def title(self) -> str:
        try:
            with self.path.open("rb") as file:
                return title_of(file.readline(MEBIBYTE)) or self.path.name
        except OSError:
            return self.path.name


def listed_sessions() -> list[Listed]:
    """The latest first."""
    paths = (path for path in sessions_folder().glob("*.json") if path.is_file())
    listed = (Listed(path, datetime.fromtimestamp(path.stat().st_mtime)) for path in paths)
    return sorted(listed, key=lambda each: each.saved_at, reverse=True)


class SessionStore:
    """The file that one running copy saves to. A lock, which dies with the process, keeps other copies off it."""

    def __init__(self, path: Path | None = None) -> None:
        name = f"{datetime.now():%Y-%m-%d-%H%M%S}-{secrets.token_hex(2)}.json"
        self.path = path.resolve() if path else sessions_folder() / name
        self._lock = FileLock(self.path.with_name(f".{self.path.name}.lock"), thread_local=False)
        self._encoder = Encoder()
        self._writer = ThreadPoolExecutor(1, "autosave")

    def take(self) -> bool:
        if not self._lock.is_locked:
            try:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                self._lock.acquire(blocking=False)
                for partial in self.path.parent.glob(f".{glob.escape(self.path.name)}.*.part"):  # left by a kill
                    partial.unlink()
            except OSError:  # a lock that is held times out, which is one of these
                return False
        return True

    def save(self, session: Session) -> Future[None]:
        return self._writer.submit(self._write, Snapshot.of(session))

    def _write(self, snapshot: Snapshot) -> None:
        parts = self._encoder.encode(snapshot)
        if sum(map(len, parts)) > SIZE_LIMIT:
            raise PlayError(
                f"This session has outgrown {SIZE_LIMIT // MEBIBYTE} MiB; delete branches or start a new one"
            )
        if not self.take():
            raise PlayError(f"Cannot write to {self.path.parent}")
        with replacing(self.path) as file:
            file.writelines(parts)

    def close(self) -> None:
        self._writer.shutdown()
        self._lock.release()


class Opened(NamedTuple):
    session: Session
    store: SessionStore
    notice: str | None = None


def open_session(path: Path, prompt: str = EXAMPLE_PROMPT) -> Opened:
    """The session in a file, or a new one with this prompt that will be saved there."""
    store = SessionStore(path)
    is_ours = store.take()
    try:
        session = decode(read_text(path, SIZE_LIMIT), path) if path.exists() else Session.new(prompt)
    except PlayError:
        store.close()
        raise
    if is_ours:
        return Opened(session, store)
    store = SessionStore()
    return Opened(session, store, f"{path.name} is open in another window or is read-only, so this is a copy of it")


def open_latest(prompt: str = EXAMPLE_PROMPT) -> Opened:
    try:
        if listed := listed_sessions():
            return open_session(listed[0].path)
    except PlayError as error:
        return Opened(Session.new(prompt), SessionStore(), str(error))
    return Opened(Session.new(prompt), SessionStore())
