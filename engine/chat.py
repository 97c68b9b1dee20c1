"""From chat turns to token ids, through the model's own template.

The template gets the messages as they are, and so gives the text that it gives in transformers. To learn where a
character of that text came from, it is run again with that character masked. Where the text then differs by the mask
alone, the template has only copied it.
"""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

from . import templates
from .errors import PlayError
from .protocol import Role
from .tokenizing.base import Found, Tokenizer, check_unicode

TRANSCRIPT = {"system": "{}\n\n", "user": "User: {}\n", "assistant": "Assistant:{}\n"}  # for want of a template
TRANSCRIPT_STOPS = ("\nUser:", "\n\nUser:", "\nAssistant:", "\n\nAssistant:")

MASK = "\ufdd0"  # a noncharacter
FIRST_MARK = 0xF0000  # private characters, which mask the end of each reply
MASKS = re.compile(f"[{MASK}{chr(FIRST_MARK)}-\U0010ffff]")

Message = tuple[Role, str | list[int]]  # a generated reply keeps its ids, so the KV cache still holds it
Render = Callable[[Sequence[str]], str]  # from the content of each message


class Run(NamedTuple):
    """A stretch of a message."""

    text: str
    is_special: bool  # it is special tokens that the model generated


class Kept(NamedTuple):
    """A generated reply that the template left as it was."""

    start: int
    end: int
    ids: list[int]


def _transcript(roles: Sequence[Role], contents: Sequence[str]) -> str:
    turns = (TRANSCRIPT[role].format(content) for role, content in zip(roles, contents, strict=True))
    return "".join(turns) + "Assistant:"


def _runs(tokenizer: Tokenizer, body: str | list[int]) -> list[Run]:
    if isinstance(body, str):
        check_unicode(body)
        return [Run(body, False)]
    return [
        Run(b"".join(tokenizer.pieces[token] for token in ids).decode(errors="replace"), is_special)
        for is_special, ids in groupby(body, tokenizer.special_ids.__contains__)
    ]


def _masked(runs: Sequence[Run], mask: Callable[[str], str]) -> str:
    return "".join(run.text if run.is_special else mask(run.text) for run in runs)


def _spelling_start(text: str, found: Found) -> int:
    """Where a special token's own characters begin, after any white space that it takes with it."""
    spelling = text[found.start : found.end].lstrip()
    return found.end - len(spelling) if spelling else found.start


def _mask_spellings(tokenizer: Tokenizer, text: str) -> str:
    """Break every special token that the text spells."""
    letters = list(text)
    for found in tokenizer.find_specials(text):
        letters[_spelling_start(text, found)] = MASK
    return "".join(letters)


def _mask_beginnings(tokenizer: Tokenizer, text: str) -> str:
    """Break every special token that could begin in the text, even once the template has cut it or joined it."""
    beginnings = {ord(spelling[0]): MASK for spelling in tokenizer.specials}
    return _mask_spellings(tokenizer, text).translate(beginnings)


def _differs_only_by_masks(probe: str, text: str) -> bool:
    if len(probe) != len(text):
        return False
    return MASKS.sub(lambda mask: text[mask.start()], probe) == text


def _counted(specials: Sequence[Found]) -> Counter[int]:
    return Counter(found.token for found in specials)


def _true_specials(
    tokenizer: Tokenizer, render: Render, messages: Sequence[list[Run]], text: str
) -> list[Found] | None:
    """The special tokens in `text` that no message has spelt. None means all of them."""
    plain = [_masked(runs, str) for runs in messages]
    contents = [_masked(runs, partial(_mask_beginnings, tokenizer)) for runs in messages]
    if contents == plain:
        return None
    probe = render(contents)
    specials, everything = tokenizer.find_specials(probe), tokenizer.find_specials(text)
    if _differs_only_by_masks(probe, text):
        return None if specials == everything else specials

    # The template looks for what was masked, such as `</think>`. It may see whatever makes no more special tokens.
    allowed = _counted(specials)
    if _counted(everything) <= allowed:
        return None
    for place, runs in enumerate(messages):
        for shown in _unmaskings(tokenizer, runs, contents[place]):
            trial = [*contents[:place], shown, *contents[place + 1 :]]
            if _counted(tokenizer.find_specials(render(trial))) <= allowed:
                contents = trial
                break
    probe = render(contents)
    if not _differs_only_by_masks(probe, text):
        raise PlayError("This model's chat template would make a special token of what a message says; reword it")
    return tokenizer.find_specials(probe)


def _unmaskings(tokenizer: Tokenizer, runs: Sequence[Run], masked: str) -> list[str]:
    """A message with fewer masks than `masked` has, the fewest first."""
    variants = [_masked(runs, str), _masked(runs, partial(_mask_spellings, tokenizer))]
    return [variant for variant in dict.fromkeys(variants) if variant != masked]


def _kept_replies(render: Render, contents: Sequence[str], replies: dict[int, list[int]], text: str) -> list[Kept]:
    """Where `text` holds these replies unchanged. They are given by their place among the messages."""
    marked = list(contents)
    # The mark keeps clear of white space at the end, which a template may trim.
    lasts = {place: max(len(contents[place].rstrip()) - 1, 0) for place in replies}
    for place, last in lasts.items():
        marked[place] = contents[place][:last] + chr(FIRST_MARK + place) + contents[place][last + 1 :]
    probe = render(marked)
    if not _differs_only_by_masks(probe, text):
        if len(replies) == 1:
            return []
        listed = list(replies.items())
        halves = listed[: len(listed) // 2], listed[len(listed) // 2 :]
        return [kept for half in halves for kept in _kept_replies(render, contents, dict(half), text)]
    found = []
    for mark in MASKS.finditer(probe):
        place = ord(mark[0]) - FIRST_MARK
        if place in replies and text[mark.start()] != mark[0]:
            start = mark.start() - lasts[place]
            if start >= 0 and text.startswith(contents[place], start):
                found.append(Kept(start, start + len(contents[place]), replies[place]))
    return found


def _encode_between(tokenizer: Tokenizer, text: str, specials: list[Found], kept: list[Kept]) -> list[int]:
    """Encode the text around the replies that keep their ids."""
    spelt_at = [_spelling_start(text, found) for found in specials]  # its white space can reach into a reply
    ids: list[int] = []
    done = 0
    for start, end, reply in [*sorted(kept), Kept(len(text), len(text), [])]:
        if start < done:
            continue  # it shares white space with the reply before it
        within = specials[bisect_left(spelt_at, done) : bisect_left(spelt_at, start)]
        moved = [Found(max(first, done) - done, min(last, start) - done, token) for first, last, token in within]
        ids += tokenizer.encode(text[done:start], moved, opening=not done)
        ids += reply
        done = end
    return ids


def encode_chat(tokenizer: Tokenizer, messages: Sequence[Message]) -> list[int]:
    """The ids up to where the next reply begins. Only the template or the model can make a special token."""
    roles = [role for role, _ in messages]
    render: Render = partial(_transcript, roles)
    if tokenizer.chat_template:
        render = templates.Renderer(tokenizer.chat_template, tokenizer.template_tokens, roles)
    runs = [_runs(tokenizer, body) for _, body in messages]
    contents = [_masked(each, str) for each in runs]
    text = render(contents)
    specials = _true_specials(tokenizer, render, runs, text)
    replies = {place: body for place, (_, body) in enumerate(messages) if isinstance(body, list) and contents[place]}
    kept = _kept_replies(render, contents, replies, text) if replies else []
    if specials is None and not kept:
        return tokenizer.encode(text, specials=True)
    return _encode_between(tokenizer, text, tokenizer.find_specials(text) if specials is None else specials, kept)
