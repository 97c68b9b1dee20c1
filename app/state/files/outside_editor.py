"""Handing a text to the person's own editor, and taking it back."""

import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gpt2_play.engine.errors import PlayError, describe
from gpt2_play.engine.storage import MEBIBYTE, read_limited, sessions_folder

SIZE_LIMIT = 8 * MEBIBYTE


def editor_command() -> list[str]:
    named = os.environ.get("VISUAL") or os.environ.get("EDITOR") or ""
    try:
        command = shlex.split(named, posix=os.name != "nt")
    except ValueError as error:
        raise PlayError(f"Your editor, {named}, is not a command: {error}") from error
    if not command:
        raise PlayError("Name your editor in the variable EDITOR, as in EDITOR=nano, and start gpt2-play again")
    if (program := shutil.which(command[0].strip('"'))) is None:  # on Windows the quotes are still there
        raise PlayError(f"Your editor, {command[0]}, was not found")
    return [program, *command[1:]]


def _read_back(path: Path, original: str) -> str:
    """Without what an editor adds unasked."""
    with path.open("rb") as file:
        text = read_limited(file, "it", SIZE_LIMIT).decode()
    if not original.startswith("\ufeff"):
        text = text.removeprefix("\ufeff")
    if "\r" not in original:
        text = text.replace("\r\n", "\n")
    return text if original.endswith("\n") else text.removesuffix("\n")


@contextmanager
def edited(text: str, command: list[str]) -> Iterator[str]:
    """The text as the editor left it. Its file stays, beside the sessions, until the block has stored it."""
    sessions_folder().mkdir(0o700, parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="editing-", dir=sessions_folder()))
    path = folder / "story.txt"
    path.write_bytes(text.encode())
    try:
        status = subprocess.run([*command, path], check=False).returncode
        changed = _read_back(path, text)
        if status and changed != text:
            raise PlayError(f"Your editor ended with status {status}, so the story is as it was")
        yield changed
    except (PlayError, OSError, UnicodeDecodeError) as error:
        cause = "The edited text is not UTF-8" if isinstance(error, UnicodeDecodeError) else describe(error)
        raise PlayError(f"{cause}. What you wrote is in {path}") from error
    shutil.rmtree(folder)
