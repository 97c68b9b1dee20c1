"""Knowing a checkpoint by its content, without reading all of it at every launch."""

import contextlib
import hashlib
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from ..errors import PlayError
from ..storage import cache_folder, write_file


class Fingerprint:
    def __init__(self, files: Sequence[Path]) -> None:
        self._files = files
        self._state = self._current_state()

    def _current_state(self) -> str:
        # No program can set ctime back, so a file that was written to never looks as it did.
        states = ((path.resolve(), path.stat()) for path in self._files)
        return repr([(path, s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for path, s in states])

    def has_changed(self) -> bool:
        return not all(path.exists() for path in self._files) or self._current_state() != self._state

    def check_unchanged(self) -> None:
        if self.has_changed():
            raise PlayError(f"{self._files[0]} changed while it was being read; open it again")

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the files, one after another."""
        note = cache_folder() / "digests" / hashlib.sha256(self._state.encode()).hexdigest()[:24]
        with contextlib.suppress(OSError, ValueError):
            if len(known := bytes.fromhex(note.read_text("ascii"))) == 32:
                return known.hex()
        running = hashlib.sha256()
        for path in self._files:
            with path.open("rb") as file:
                hashlib.file_digest(file, lambda: running)
        self.check_unchanged()
        with contextlib.suppress(PlayError):
            write_file(note, running.hexdigest().encode())
        return running.hexdigest()
