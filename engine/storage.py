"""Where the product keeps its files, and how it reads and writes them safely."""

import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import platformdirs

from .errors import PlayError

MEBIBYTE = 2**20
JSON_LIMIT = 128 * MEBIBYTE


def _folder(usual: Path, under_home: str = "") -> Path:
    home = os.environ.get("GPT2_PLAY_HOME")
    return Path(home).expanduser() / under_home if home else usual


def config_folder() -> Path:
    return _folder(platformdirs.user_config_path("gpt2-play"))


def sessions_folder() -> Path:
    return _folder(platformdirs.user_data_path("gpt2-play")) / "sessions"


def cache_folder() -> Path:
    return _folder(platformdirs.user_cache_path("gpt2-play"), "cache")


def typed_path(typed: str) -> Path:
    return Path(os.path.expanduser(typed.strip())).absolute()  # noqa: PTH111  (Path's own raises on an unknown user)


@contextmanager
def replacing(path: Path, like: Path | None = None, is_private: bool = False) -> Iterator[BinaryIO]:
    """A file that replaces `path` only once it is whole and on disk.

    It is its owner's alone if it `is_private`, and otherwise has the permissions of `like` or of the old one.
    """
    target = path.resolve()  # write through a link, as people keep their settings in a dotfiles repository
    partial = target.with_name(f".{target.name}.{secrets.token_hex(4)}.part")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        partial.touch(0o600 if is_private else 0o666, exist_ok=False)
        with partial.open("wb") as file:
            if not is_private and (model := like or target).is_file():
                shutil.copymode(model, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise PlayError(f"Cannot write {path}: {error.strerror or error}") from error
    finally:
        if os.path.lexists(partial):
            partial.unlink()


def write_file(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def read_limited(file: BinaryIO, name: object, limit: int) -> bytes:
    content = file.read(limit + 1)
    if len(content) > limit:
        raise PlayError(f"{name} is larger than the limit of {limit / MEBIBYTE:g} MiB")
    return content


def decode_text(content: bytes, name: object) -> str:
    """The text of a file, the same whether it was saved with a byte order mark, CRLF or neither."""
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise PlayError(f"{name} is not UTF-8 text (line {line}); save it as UTF-8") from error
    if "\0" in text:
        raise PlayError(f"{name} holds NUL bytes, so it is binary or UTF-16; save it as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path, limit: int) -> str:
    try:
        with path.open("rb") as file:
            return decode_text(read_limited(file, path, limit), path)
    except OSError as error:
        raise PlayError(f"Cannot read {path}: {error.strerror}") from error


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(read_text(path, JSON_LIMIT))
    except (ValueError, RecursionError) as error:
        raise PlayError(f"{path.name} is not valid JSON: {error}") from error
    if not isinstance(content, dict):
        raise PlayError(f"{path.name} does not hold a JSON object")
    return content
