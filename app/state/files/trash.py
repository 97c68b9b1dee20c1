"""Sessions that were deleted. They wait in a folder of their own until they are restored or erased."""

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.storage import sessions_folder

from .session_store import Listed, SessionStore, new_name


def trash_folder() -> Path:
    return sessions_folder() / "trash"


def listed_trash() -> list[Listed]:
    """The latest first."""
    paths = (path for path in trash_folder().glob("*.json") if path.is_file())
    listed = (Listed(path, datetime.fromtimestamp(path.stat().st_mtime)) for path in paths)
    return sorted(listed, key=lambda each: each.saved_at, reverse=True)


def _files_of(path: Path) -> list[Path]:
    """A session's own file, and then the copies that are kept beside it."""
    return [path, *path.parent.glob(f"{glob.escape(path.name)}.*")]


@contextmanager
def _holding(path: Path) -> Iterator[None]:
    store = SessionStore(path)
    try:
        if not store.take():
            raise PlayError("That session is open in another window, or is read-only")
        yield
    finally:
        store.close()


def _move(path: Path, folder: Path) -> Path:
    folder.mkdir(mode=0o700, exist_ok=True)
    target = folder / (new_name() if (folder / path.name).exists() else path.name)
    with _holding(path):
        for file in _files_of(path):
            file.rename(folder / (target.name + file.name.removeprefix(path.name)))
    return target


def put_in_trash(path: Path) -> Path:
    return _move(path, trash_folder())


def restore(path: Path) -> Path:
    return _move(path, sessions_folder())


def erase(path: Path) -> None:
    """For good, and so only from the trash."""
    if path.parent != trash_folder():
        raise ValueError("only what is in the trash can be erased")
    with _holding(path):
        for file in _files_of(path):
            file.unlink()
