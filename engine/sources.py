"""The files that a model was read from, and whether they are still as they were."""

import sys
from pathlib import Path
from typing import Any

from .errors import PlayError
from .storage import read_json

LFS_POINTER = b"version https://git-lfs"

Stamp = tuple[Path, int, int, int, int | None]


def stamp(path: Path) -> Stamp | None:
    """No program can set ctime back, so a file that was written to never looks as it did."""
    if not path.is_file():
        return None
    state = path.stat()
    if sys.platform == "win32":
        from .windows import change_time

        changed_at = change_time(path)
    else:
        changed_at = state.st_ctime_ns
    return path.resolve(), state.st_ino, state.st_size, state.st_mtime_ns, changed_at


def changed(path: Path) -> PlayError:
    return PlayError(f"{path} changed while it was being read; open it again")


def refuse_lfs_pointer(path: Path) -> None:
    with path.open("rb") as file:
        if file.read(len(LFS_POINTER)) == LFS_POINTER:
            raise PlayError(f"{path.name} is a Git LFS pointer, not the file itself; run `git lfs pull`")


class Sources:
    """Readers look for every file through this. So it also knows those that were absent, and would have counted."""

    def __init__(self) -> None:
        self._stamps: dict[Path, Stamp | None] = {}
        self._listings: dict[tuple[Path, str], list[Path]] = {}
        self._trials: list[Sources] = []

    def has(self, path: Path) -> bool:
        if path not in self._stamps:
            self._stamps[path] = stamp(path)
        return self._stamps[path] is not None

    def use(self, path: Path) -> Path:
        """Call this before a file is read."""
        self.has(path)
        refuse_lfs_pointer(path)
        return path

    def json(self, path: Path) -> dict[str, Any]:
        """A file that is absent is empty."""
        return read_json(self.use(path)) if self.has(path) else {}

    def matching(self, folder: Path, pattern: str) -> list[Path]:
        return self._listings.setdefault((folder, pattern), sorted(folder.glob(pattern)))

    def trial(self) -> "Sources":
        """For a model that may be passed over. A change to its files harms no reading, but may make it the one."""
        self._trials.append(Sources())
        return self._trials[-1]

    def first_changed(self) -> Path | None:
        """Of the files. That others have appeared beside them harms no reading."""
        return next((path for path, known in self._stamps.items() if stamp(path) != known), None)

    def is_stale(self) -> bool:
        listings = self._listings.items()
        has_news = any(sorted(folder.glob(pattern)) != known for (folder, pattern), known in listings)
        return has_news or any(each.first_changed() for each in (self, *self._trials))

    def check_unchanged(self) -> None:
        if path := self.first_changed():
            raise changed(path)
