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
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.prompts import Role
from gpt2_play.engine.tokenizing.base import Found, Tokenizer, check_unicode

from . import templates

TRANSCRIPT = {"system": "{}\n\n", "user": "User: {}\n", "assistant": "Assistant:{}\n"}  # for want of a template
TRANSCRIPT_STOPS = ("\nUser:", "\n\nUser:", "\nAssistant:", "\n\nAssistant:")

MASK, OPEN, CLOSE = "\ufdd0", "\ufdd1", "\ufdd2"  # noncharacters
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


def transcript(roles: Sequence[str], contents: Sequence[str]) -> str:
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


def _spelling(text: str, found: Found) -> slice:
    """A special token's own characters, without any white space that it takes with it."""
    taken = text[found.start : found.end]
    start = found.end - len(taken.lstrip() or taken)
    return slice(start, start + len(taken.strip() or taken))


def _changed(messages: Sequence[list[Run]], change: Callable[[str], str]) -> list[str]:
    """The content of each message, with all changed that is not a generated special token."""
    return ["".join(run.text if run.is_special else change(run.text) for run in runs) for runs in messages]


def _masked(tokenizer: Tokenizer, text: str) -> str:
    """Mask wherever a special token could begin, even once the template has cut this text or joined it to another."""
    letters = list(text.translate({ord(spelling[0]): MASK for spelling in tokenizer.specials}))
    for found in tokenizer.find_specials(text):  # a normaliser can make one of other letters
        letters[_spelling(text, found).start] = MASK
    return "".join(letters)


def _bracketed(tokenizer: Tokenizer, text: str) -> str:
    """Put brackets around each special token, in which a template still finds it."""
    stretches, done = [], 0
    for found in tokenizer.find_specials(text):
        spelling = _spelling(text, found)
        stretches += [text[done : spelling.start], OPEN, text[spelling], CLOSE]
        done = spelling.stop
    return "".join(stretches) + text[done:]


def _without_brackets(probe: str) -> tuple[str, set[tuple[int, int]]]:
    """The text, and the start and end of what is still in a pair of them."""
    stretches = re.split(f"([{OPEN}{CLOSE}])", probe)
    texts, brackets = stretches[0::2], stretches[1::2]
    places = list(accumulate(map(len, texts)))
    pairs = (index for index, pair in enumerate(pairwise(brackets)) if pair == (OPEN, CLOSE))
    return "".join(texts), {(places[index], places[index + 1]) for index in pairs}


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
    masked = _changed(messages, partial(_masked, tokenizer))
    if masked == _changed(messages, str):
        return None
    probe = render(masked)
    everything = tokenizer.find_specials(text)
    if _differs_only_by_masks(probe, text):
        specials = [found for found in everything if MASK not in probe[found.start : found.end]]
        return None if specials == everything else specials
    allowed = tokenizer.find_specials(probe)
    if _is_among(everything, allowed):
        return None

    # The template looks for something that was masked, such as `</think>`, and also copies a special token.
    unbracketed, copied = _without_brackets(render(_changed(messages, partial(_bracketed, tokenizer))))
    spellings = (_spelling(text, found) for found in everything)
    specials = [found for found, at in zip(everything, spellings, strict=True) if (at.start, at.stop) not in copied]
    if unbracketed != text or not _is_among(specials, allowed):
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
    spelt_at = [_spelling(text, found).start for found in specials]  # its white space can reach into a reply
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


def encode_chat(tokenizer: Tokenizer, messages: Sequence[Message], thinks: bool = True) -> list[int]:
    """The ids up to where the next reply begins. Only the template or the model can make a special token."""
    roles = [role for role, _ in messages]
    render: Render = partial(transcript, roles)
    if tokenizer.chat_template:
        render = templates.Renderer(tokenizer.chat_template, tokenizer.template_tokens, roles, thinks)
    runs = [_runs(tokenizer, body) for _, body in messages]
    contents = _changed(runs, str)
    text = render(contents)
    specials = _true_specials(tokenizer, render, runs, text)
    replies = {place: body for place, (_, body) in enumerate(messages) if isinstance(body, list) and contents[place]}
    kept = _kept_replies(render, contents, replies, text) if replies else []
    if specials is None and not kept:
        return tokenizer.encode(text, specials=True)
    return _encode_between(tokenizer, text, tokenizer.find_specials(text) if specials is None else specials, kept)
