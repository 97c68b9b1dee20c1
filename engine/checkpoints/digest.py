"""Knowing a checkpoint by its content, without reading all of it at every launch."""

import contextlib
import hashlib
import zlib
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.sources import changed, stamp
from gpt2_play.engine.storage import cache_folder, write_file


def _checked(answer: bytes) -> bytes:
    return b"%08x" % zlib.crc32(answer) + answer


class Fingerprint:
    def __init__(self, files: Sequence[Path], derivation: str = "") -> None:
        self._files, self._derivation = files, derivation
        self._stamps = [stamp(path) for path in files]

    def check_unchanged(self) -> None:
        for path, known in zip(self._files, self._stamps, strict=True):
            if stamp(path) != known:
                raise changed(path)

    def remembered(self, question: str, work_out: Callable[[], str]) -> str:
        """An answer that takes long and depends only on the files. It is kept on disk for as long as they last."""
        key = repr((question, self._stamps)) + self._derivation
        note = cache_folder() / "digests" / hashlib.sha256(key.encode()).hexdigest()[:24]
        with contextlib.suppress(OSError):
            content = note.read_bytes()
            if content == _checked(content[8:]):
                return content[8:].decode()
        answer = work_out()
        self.check_unchanged()
        with contextlib.suppress(PlayError):
            write_file(note, _checked(answer.encode()))
        return answer

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the files, one after another, and then of their derivation."""
        return self.remembered("sha256", self._sha256)

    def _sha256(self) -> str:
        running = hashlib.sha256()
        for path in self._files:
            with path.open("rb") as file:
                hashlib.file_digest(file, lambda: running)
        running.update(self._derivation.encode())
        return running.hexdigest()
