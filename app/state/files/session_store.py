"""Sessions on disk: finding them, owning one, and saving it in the background."""

import contextlib
import glob
import math
import secrets
import shutil
import time
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from gpt2_play.app.state.document.session import EXAMPLE_PROMPT, Session
from gpt2_play.engine.errors import PlayError, describe
from gpt2_play.engine.storage import MEBIBYTE, read_limited, replacing, sessions_folder

from .session_format import Encoder, Snapshot, title_of
from .session_reader import Decoded, NewerFormat, decode

FULL = 256 * MEBIBYTE  # some 600,000 tokens; past it the model writes no more
SIZE_LIMIT = 2 * FULL  # for reading, so that a full session still saves and opens
SPARE_EVERY = 30.0  # seconds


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


def new_name() -> str:
    return f"{datetime.now():%Y-%m-%d-%H%M%S}-{secrets.token_hex(2)}.json"


def spare_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.last-good")


class SessionStore:
    """The file that one running copy saves to. A lock, which dies with the process, keeps other copies off it."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = (path or sessions_folder() / new_name()).resolve()
        self.is_full = False
        self.set_aside_as: Path | None = None  # where a damaged file goes before it is replaced
        self._lock = FileLock(self.path.with_name(f".{self.path.name}.lock"), thread_local=False)
        self._encoder = Encoder()
        self._writer = ThreadPoolExecutor(1, "autosave")
        self._spare_at = -math.inf
        self._is_spare_behind = False

    def take(self) -> bool:
        """Whether the file is now this copy's to write."""
        try:
            self._take()
        except OSError:  # a lock that is held times out, which is one of these
            return False
        return True

    def _take(self) -> None:
        if self._lock.is_locked:
            return
        folder = self.path.parent
        folder.mkdir(parents=True, exist_ok=True)
        if folder == sessions_folder().resolve():
            folder.chmod(0o700)  # which also covers the sessions that are not opened again
        self._lock.acquire(blocking=False)
        for partial in folder.glob(f".{glob.escape(self.path.name)}.*.part"):  # left by a kill
            partial.unlink()

    def save(self, session: Session) -> Future[None]:
        return self._writer.submit(self._write, Snapshot.of(session))

    def _write(self, snapshot: Snapshot) -> None:
        parts = self._encoder.encode(snapshot)
        self.is_full = sum(map(len, parts)) > FULL
        try:
            self._take()
        except OSError as error:
            raise PlayError(f"Cannot write {self.path}: {error.strerror or 'it is open in another window'}") from error
        if self.set_aside_as:
            self._copy_to(self.set_aside_as)
            self.set_aside_as = None
        with replacing(self.path, is_private=True) as file:
            file.writelines(parts)
        self._is_spare_behind = True
        if time.monotonic() > self._spare_at + SPARE_EVERY:
            self._keep_spare()

    def _copy_to(self, target: Path) -> None:
        with self.path.open("rb") as source, replacing(target, is_private=True) as file:
            shutil.copyfileobj(source, file)

    def _keep_spare(self) -> None:
        self._spare_at = time.monotonic()
        with contextlib.suppress(PlayError, OSError):  # the session itself is saved, and the older spare stays
            self._copy_to(spare_of(self.path))
            self._is_spare_behind = False

    def close(self) -> None:
        self._writer.shutdown()
        if self._is_spare_behind:
            self._keep_spare()
        self._lock.release()


class Opened(NamedTuple):
    session: Session
    store: SessionStore
    notice: str | None = None


def _decode(path: Path) -> Decoded:
    try:
        with path.open("rb") as file:
            return decode(read_limited(file, "it", SIZE_LIMIT))
    except OSError as error:
        raise PlayError(error.strerror) from error


def _size(session: Session) -> int:
    return len(session.story.tree.nodes) + len(session.chat.tree.nodes)


def _recover(path: Path) -> tuple[Session, list[str]]:
    """The session and its repairs: from the file or, if that has lost more, from its last good copy."""
    own: Decoded | None = None
    try:
        own = _decode(path)
    except NewerFormat:
        raise
    except PlayError:
        if not spare_of(path).exists():
            raise
    if own and not own.has_lost_text:
        return own.session, own.repairs
    try:
        spare = _decode(spare_of(path))
    except PlayError:
        if own is None:
            raise
        return own.session, own.repairs
    if own and _size(own.session) > _size(spare.session):
        return own.session, own.repairs
    saved_at = datetime.fromtimestamp(spare_of(path).stat().st_mtime)
    return spare.session, [f"this is its last good copy, of {saved_at:%Y-%m-%d %H:%M:%S}", *spare.repairs]


def read_session(path: Path) -> Session:
    """Only to look at, so it takes no lock and changes no file."""
    return _recover(path)[0]


def open_session(path: Path, prompt: str = EXAMPLE_PROMPT) -> Opened:
    """The session in a file, or a new one with this prompt that will be saved there."""
    store = SessionStore(path)
    is_ours = store.take()
    try:
        session, repairs = _recover(store.path) if path.exists() else (Session.new(prompt), [])
    except PlayError as error:
        store.close()
        raise PlayError(f"Cannot open {path}, which is left untouched: {describe(error)}") from error
    notices = [f"{path.name} was damaged, and is repaired: {'; '.join(repairs)}."] if repairs else []
    if not is_ours:
        store = SessionStore()
        notices.append(f"{path.name} is open in another window or is read-only, so this is a copy of it.")
    elif repairs:
        store.set_aside_as = store.path.with_name(f"{store.path.name}.damaged-{datetime.now():%Y%m%d-%H%M%S}")
        notices.append(f"The file as it was goes to {store.set_aside_as.name}.")
    return Opened(session, store, " ".join(notices) or None)


def open_latest(prompt: str = EXAMPLE_PROMPT) -> Opened:
    try:
        if listed := listed_sessions():
            return open_session(listed[0].path)
    except PlayError as error:
        return Opened(Session.new(prompt), SessionStore(), str(error))
    return Opened(Session.new(prompt), SessionStore())
