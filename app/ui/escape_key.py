"""Telling `esc` from alt, when another key follows it at once.

A terminal sends the same byte for both. Textual takes it for alt, or types a `^`, and so drops the `esc`. It has no
public way to change that, so its parser is extended here, and pyproject.toml pins its major version.
"""

import os
import sys
from collections.abc import Iterable, Mapping

from textual import constants
from textual._xterm_parser import BRACKETED_PASTE_END, BRACKETED_PASTE_START, XTermParser
from textual.events import Paste
from textual.message import Message

ESCAPE = "\x1b"
# What completes an ESC as one key, in the kitty protocol, which has no such doubt.
AS_ESCAPE, AS_ALT_ENTER = "[27u", "[13;3u"
SEQUENCE_STARTS = "[O" + ESCAPE
WORD_KEYS = "bf\x7f"  # alt with these moves and deletes by words


class Parser(XTermParser):
    after_alt = frozenset(SEQUENCE_STARTS + WORD_KEYS)
    _latest = ""  # the last few characters
    _pasted: list[str] | None = None

    def feed(self, data: str) -> Iterable[Message]:
        if not data:
            yield from super().feed(data)
        for character in data:
            follows_escape = self._latest.endswith(ESCAPE)
            self._latest = (self._latest + character)[-len(BRACKETED_PASTE_START) :]
            if self._pasted is not None:
                yield from self._paste(self._pasted, character)
            elif follows_escape and character not in self.after_alt:
                yield from super().feed(AS_ALT_ENTER if character == "\r" else AS_ESCAPE + character)
            else:
                yield from super().feed(character)
                self._pasted = [] if self._latest == BRACKETED_PASTE_START else None

    def _paste(self, pasted: list[str], character: str) -> Iterable[Message]:
        """Textual would take whatever follows an ESC in a paste for keys, so it is shown only the paste's two ends."""
        pasted.append(character)
        if self._latest == BRACKETED_PASTE_END:
            self._pasted = None
            for message in super().feed(BRACKETED_PASTE_END):
                is_paste = isinstance(message, Paste)
                yield Paste("".join(pasted).removesuffix(BRACKETED_PASTE_END)) if is_paste else message

    def tick(self) -> Iterable[Message]:
        for message in super().tick():
            self._latest = ""  # nothing followed the ESC in time, and it has been sent as a key
            yield message


def tell_escape_from_alt(keymap: Mapping[str, str]) -> None:
    """ESC before a key then means alt only if alt with that key does something."""
    if sys.platform == "win32" or constants.DISABLE_KITTY_KEY:
        return
    from textual.drivers import linux_driver

    for key in ",".join(keymap.values()).split(","):
        if key.startswith("alt+") and len(letter := key.rpartition("+")[2]) == 1:
            Parser.after_alt |= {letter.upper() if "shift+" in key else letter}
    if os.environ.get("TERM") == "linux":  # where this is shift+tab
        Parser.after_alt |= {"\t"}
    linux_driver.XTermParser = Parser  # type: ignore[attr-defined]
