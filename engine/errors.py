"""The errors that are meant for people, and how slow work tells of its progress."""

from collections.abc import Callable

DEBUG_VARIABLE = "GPT2_PLAY_DEBUG"  # set, it shows the traceback of any error


class PlayError(Exception):
    """Something the user can put right. The message is one line that names the cause."""


class NotDownloaded(PlayError):
    """A file named a model that is not on this disk, and nobody has agreed to fetch it."""

    def __init__(self, name: str) -> None:
        super().__init__(f"{name} is not on this disk, and is downloaded only if you ask for it")
        self.name = name


class Cancelled(Exception):
    """Raised by a `Report` to abandon the work that called it."""


Report = Callable[[str, float | None], None]
"""Told what is happening, and the share that is done where that is known."""


def quiet(activity: str, done: float | None) -> None:
    """The `Report` of a caller that shows nothing."""


def describe(error: BaseException) -> str:
    """One line about any error."""
    if isinstance(error, PlayError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, MemoryError):
        return "There is not enough memory; close other programs or choose a smaller model"
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}"
