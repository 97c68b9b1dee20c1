"""The edits that make one text of another, as a person would tell them: by lines, and then by words."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import accumulate
from typing import NamedTuple

LINES = re.compile(r"[^\n]*\n|[^\n]+")
SENTENCES = re.compile(r"[^.!?。\n]*[.!?。\n]|[^.!?。\n]+")
WORDS = re.compile(r" ?[^\W\u0e00-\U0010ffff]+| ?\S|\s")  # with the space before them, as tokens have it
MOST_PAIRS = 1_000_000  # of pieces; past it, those that are very common anchor no match, which keeps it quick


class Change(NamedTuple):
    start: int  # in the old text
    end: int
    text: str


def changes(
    old: str, new: str, offset: int = 0, cuts: tuple[re.Pattern[str], ...] = (LINES, SENTENCES, WORDS)
) -> Iterator[Change]:
    """In reading order."""
    if not (old and new and cuts):
        yield Change(offset, offset + len(old), new)
        return
    before, after = cuts[0].findall(old), cuts[0].findall(new)
    starts = list(accumulate(map(len, before), initial=offset))
    matcher = SequenceMatcher(None, before, after, autojunk=len(before) * len(after) > MOST_PAIRS)
    for kind, start, end, new_start, new_end in matcher.get_opcodes():
        if kind != "equal":
            yield from changes("".join(before[start:end]), "".join(after[new_start:new_end]), starts[start], cuts[1:])
