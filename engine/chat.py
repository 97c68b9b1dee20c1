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
from itertools import accumulate, groupby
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


def _content(runs: Sequence[Run]) -> str:
    return "".join(run.text for run in runs)


def _spelling_start(text: str, found: Found) -> int:
    """Where a special token's own characters begin, after any white space that it takes with it."""
    spelling = text[found.start : found.end].lstrip()
    return found.end - len(spelling) if spelling else found.start


def _beginnings(tokenizer: Tokenizer, text: str) -> set[int]:
    """Where a special token could begin, even once the template has cut this text or joined it to another."""
    first_letters = {spelling[0] for spelling in tokenizer.specials}
    places = {place for place, letter in enumerate(text) if letter in first_letters}
    spelt = tokenizer.find_specials(text)  # a normaliser can make one of other letters
    return places | {_spelling_start(text, found) for found in spelt}


def _with_beginnings(tokenizer: Tokenizer, runs: Sequence[Run], change: Callable[[str], str]) -> str:
    """A message, with each character changed at which it could begin a special token."""
    parts = []
    for run in runs:
        letters = list(run.text)
        for place in () if run.is_special else _beginnings(tokenizer, run.text):
            letters[place] = change(letters[place])
        parts += letters
    return "".join(parts)


def _differs_only_by_masks(probe: str, text: str) -> bool:
    if len(probe) != len(text):
        return False
    return MASKS.sub(lambda mask: text[mask.start()], probe) == text


def _is_among(specials: Sequence[Found], allowed: Sequence[Found]) -> bool:
    return Counter(found.token for found in specials) <= Counter(found.token for found in allowed)


def _true_specials(
    tokenizer: Tokenizer, render: Render, messages: Sequence[list[Run]], text: str
) -> list[Found] | None:
    """The special tokens in `text` that no message has spelt. None means all of them."""
    masked = [_with_beginnings(tokenizer, runs, lambda letter: MASK) for runs in messages]
    if masked == [_content(runs) for runs in messages]:
        return None
    probe = render(masked)
    everything = tokenizer.find_specials(text)
    if _differs_only_by_masks(probe, text):
        specials = [found for found in everything if MASK not in probe[found.start : found.end]]
        return None if specials == everything else specials
    allowed = tokenizer.find_specials(probe)
    if _is_among(everything, allowed):
        return None

    # The template looks for something that was masked, such as `</think>`. It still finds it with the mask in front.
    probe = render([_with_beginnings(tokenizer, runs, lambda letter: MASK + letter) for runs in messages])
    copied = set(accumulate(len(stretch) for stretch in probe.split(MASK)))
    specials = [found for found in everything if _spelling_start(text, found) not in copied]
    if probe.replace(MASK, "") != text or not _is_among(specials, allowed):
        raise PlayError("This model's chat template would make a special token of what a message says; reword it")
    return specials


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
    contents = [_content(each) for each in runs]
    text = render(contents)
    specials = _true_specials(tokenizer, render, runs, text)
    replies = {place: body for place, (_, body) in enumerate(messages) if isinstance(body, list) and contents[place]}
    kept = _kept_replies(render, contents, replies, text) if replies else []
    if specials is None and not kept:
        return tokenizer.encode(text, specials=True)
    return _encode_between(tokenizer, text, tokenizer.find_specials(text) if specials is None else specials, kept)
