"""Sessions on disk: finding them, owning one, and saving it in the background."""

import contextlib
import glob
import math
import os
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

from .journal import Journal
from .repairs import Decoded, NewerFormat
from .session_format import VERSION, Snapshot, summary_of
from .session_reader import decode

FULL = 256 * MEBIBYTE  # some 900,000 tokens; past it the model writes no more
SIZE_LIMIT = 2 * FULL  # for reading, so that a full session still saves and opens
SPARE_EVERY = 30.0  # seconds


class Listed(NamedTuple):
    path: Path
    saved_at: datetime

    @property
    def title(self) -> str:
        try:
            with self.path.open("rb") as file:
                opening, name = summary_of(file)
                return name or opening or self.path.name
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


def format_1_copy_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.format-1")


def damaged_copies_of(path: Path) -> list[Path]:
    return sorted(path.parent.glob(f"{glob.escape(path.name)}.damaged-*"))


def _add_to(path: Path, size: int, content: bytes) -> None:
    """All of it or, if the disk fills, none."""
    try:
        with path.open("r+b") as file:
            path.chmod(0o600)
            file.seek(size)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
    except OSError:
        with contextlib.suppress(OSError):
            os.truncate(path, size)
        raise


def _begins_with(path: Path, beginning: Path) -> bool:
    with path.open("rb") as whole, beginning.open("rb") as part:
        return all(whole.read(len(chunk)) == chunk for chunk in iter(lambda: part.read(MEBIBYTE), b""))


class SessionStore:
    """The file that one running copy saves to. A lock, which dies with the process, keeps other copies off it."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = (path or sessions_folder() / new_name()).resolve()
        self.is_full = False
        self.set_aside_as: Path | None = None  # where a damaged or older file goes before it is replaced
        self._lock = FileLock(self.path.with_name(f".{self.path.name}.lock"), thread_local=False)
        self._session: Session | None = None  # that the journal is of
        self._journal = Journal()
        self._unwritten = b""  # by a save that failed
        self._spare_size: int | None = None  # how much of the file the spare is known to hold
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

    def go_on_from(self, session: Session | None, journal: Journal) -> None:
        """The file holds this session, whole, so changes can be added to it. With None, it must be written anew."""
        self._session, self._journal = session, journal

    def save(self, session: Session) -> Future[None]:
        return self._writer.submit(self._write, session, Snapshot.of(session))

    def _write(self, session: Session, snapshot: Snapshot) -> None:
        try:
            self._take()
            must_forget = snapshot.erasures != self._journal.erasures
            if must_forget:
                self._give_up_format_1()
            if session is not self._session or must_forget or not self._is_as_we_left_it():
                self._rewrite(session, snapshot)
                self._spare_at = -math.inf if must_forget else self._spare_at
            else:
                self._append(snapshot)
        except OSError as error:
            raise PlayError(f"Cannot write {self.path}: {error.strerror or 'it is open in another window'}") from error
        if self._journal.is_wasteful:
            with contextlib.suppress(PlayError):  # all is saved, though the disk has no room for a second file
                self._rewrite(session, snapshot)
        self.is_full = self._journal.size > FULL
        self._is_spare_behind = True
        if time.monotonic() > self._spare_at + SPARE_EVERY:
            self._keep_spare()

    def _give_up_format_1(self) -> None:
        """All else in that copy is in the session. A damaged copy stays, as it may have words that no repair found."""
        copy = format_1_copy_of(self.path)
        copy.unlink(missing_ok=True)
        if self.set_aside_as == copy:
            self.set_aside_as = None

    @property
    def _size(self) -> int:
        return self._journal.size - len(self._unwritten)

    def _is_as_we_left_it(self) -> bool:
        return self.path.is_file() and self.path.stat().st_size == self._size

    def _append(self, snapshot: Snapshot) -> None:
        session, self._session = self._session, None  # a fault half way must not leave the journal ahead of the file
        self._unwritten += b"".join(self._journal.changes(snapshot))
        self._session = session
        _add_to(self.path, self._size, self._unwritten)
        self._unwritten = b""
        self.path.touch()  # even with no change, as the next launch opens the latest

    def _rewrite(self, session: Session, snapshot: Snapshot) -> None:
        if self.set_aside_as and self.path.exists():
            self._copy_to(self.set_aside_as)
        self.set_aside_as = None
        journal = Journal(saves=self._journal.saves)
        with replacing(self.path, is_private=True) as file:
            file.writelines(journal.whole(snapshot))
        self._session, self._journal, self._unwritten, self._spare_size = session, journal, b"", None

    def _copy_to(self, target: Path) -> None:
        with self.path.open("rb") as source, replacing(target, is_private=True) as file:
            shutil.copyfileobj(source, file)

    def _keep_spare(self) -> None:
        """It too is only added to, once it is known to begin as the file does."""
        spare, known = spare_of(self.path), self._spare_size
        self._spare_at, self._spare_size = time.monotonic(), None
        with contextlib.suppress(PlayError, OSError):  # the session itself is saved, and the older spare stays
            if not self._is_as_we_left_it():
                return
            size = spare.stat().st_size if spare.exists() else None
            if size is not None and (size == known or _begins_with(self.path, spare)):
                with self.path.open("rb") as file:
                    file.seek(size)
                    _add_to(spare, size, file.read())
            else:
                self._copy_to(spare)
            self._spare_size, self._is_spare_behind = self._size, False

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


def _has_more(own: Decoded, spare: Decoded) -> bool:
    if own.saves is not None and spare.saves is not None:
        return own.saves >= spare.saves
    own_size, spare_size = (sum(len(tree.nodes) for tree in each.session.trees.values()) for each in (own, spare))
    return own_size > spare_size


def _recover(path: Path) -> Decoded:
    """From the file or, if that has lost more, from its last good copy."""
    own: Decoded | None = None
    try:
        own = _decode(path)
    except NewerFormat:
        raise
    except PlayError:
        if not spare_of(path).exists():
            raise
    if own and not own.has_lost_text:
        return own
    try:
        spare = _decode(spare_of(path))
    except PlayError:
        if own is None:
            raise
        return own
    if own and _has_more(own, spare):
        return own
    saved_at = datetime.fromtimestamp(spare_of(path).stat().st_mtime)
    repairs = [f"this is its last good copy, of {saved_at:%Y-%m-%d %H:%M:%S}", *spare.repairs]
    return spare._replace(repairs=repairs, journal=None)


def read_session(path: Path) -> Session:
    """Only to look at, so it takes no lock and changes no file."""
    return _recover(path).session


def open_session(path: Path, prompt: str = EXAMPLE_PROMPT) -> Opened:
    """The session in a file, or a new one with this prompt that will be saved there."""
    store = SessionStore(path)
    is_ours = store.take()
    try:
        found = _recover(store.path) if path.exists() else Decoded(Session.new(prompt), [], False)
    except PlayError as error:
        store.close()
        raise PlayError(f"Cannot open {path}, which is left untouched: {describe(error)}") from error
    notices = [f"{path.name} was damaged, and is repaired: {'; '.join(found.repairs)}."] if found.repairs else []
    if not is_ours:
        store = SessionStore()
        notices.append(f"{path.name} is open in another window or is read-only, so this is a copy of it.")
    elif found.repairs:
        store.go_on_from(None, Journal(saves=found.saves or 0))
        store.set_aside_as = store.path.with_name(f"{store.path.name}.damaged-{datetime.now():%Y%m%d-%H%M%S}")
        notices.append(f"The file as it was goes to {store.set_aside_as.name}.")
    elif found.version < VERSION:
        store.set_aside_as = format_1_copy_of(store.path)
    elif found.journal:
        store.go_on_from(found.session, found.journal)
    return Opened(found.session, store, " ".join(notices) or None)


def open_latest(prompt: str = EXAMPLE_PROMPT) -> Opened:
    try:
        if listed := listed_sessions():
            return open_session(listed[0].path)
    except PlayError as error:
        return Opened(Session.new(prompt), SessionStore(), str(error))
    return Opened(Session.new(prompt), SessionStore())
