"""Keeping a chat message as text. A server tokenizes it with the template, so `<|im_end|>` in it would end the turn."""

import re
from collections.abc import Iterable

from gpt2_play.engine.errors import PlayError

BRACKETED = re.compile(r"<[^<>\s]{1,60}>|\[/?[A-Z_]{3,30}\]")
USUAL_SPECIALS = re.compile(
    r"<[|｜][^<>\s]{1,60}[|｜]>|<(/?s|[be]os|[se]op|pad|unk|mask|(start|end)_of_turn)>|\[(/?INST|/?SYSTEM_PROMPT|TOOL_CALLS)\]"
)


def usual_specials(message: str) -> list[str]:
    """The spellings of the common model families, for want of the server's own."""
    return [found[0] for found in USUAL_SPECIALS.finditer(message)]


def refuse_any(spellings: Iterable[str]) -> None:
    for spelling in spellings:
        raise PlayError(
            f"The server would read {spelling} in a message as a special token, not as text; "
            "take it out, or put a space in it"
        )
