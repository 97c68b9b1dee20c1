"""Where tokens lie in their text, in characters, and which words they make."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import accumulate
from typing import NamedTuple

WORD = re.compile(r"\S+")


class Word(NamedTuple):
    start: int
    end: int
    tokens: range


def _clusters(text: str) -> tuple[list[str], list[int]]:
    """What a reader sees as characters, in a form that tokenizers do not change; and where each begins."""
    import regex

    clusters = regex.findall(r"\X", text)
    plain = [unicodedata.normalize("NFKC", cluster).casefold() for cluster in clusters]
    return plain, list(accumulate(map(len, clusters), initial=0))


def _places_in(text: str, tidied: str) -> list[int]:
    """For each place in what a tokenizer made of a text, such as its NFC form, the place in the text."""
    (theirs, their_starts), (ours, our_starts) = _clusters(tidied), _clusters(text)
    matches = [(0, 0, len(ours))]
    if theirs != ours:
        matches = list(SequenceMatcher(None, theirs, ours, autojunk=len(ours) > 5000).get_matching_blocks())
    places = [0] * len(tidied) + [len(text)]
    for their_first, our_first, size in matches:
        for step in range(size + 1):
            if their_starts[their_first + step] < len(tidied):
                places[their_starts[their_first + step]] = our_starts[our_first + step]
    places[0] = 0
    return list(accumulate(places, max))


class Offsets:
    def __init__(self, text: str, pieces: Sequence[bytes]) -> None:
        self._text = text
        spelt = b"".join(pieces).decode(errors="surrogateescape")
        sizes = (len(character.encode(errors="surrogateescape")) for character in spelt)
        first_bytes = list(accumulate(sizes, initial=0))
        places = range(len(text) + 1) if spelt == text else _places_in(text, spelt)
        cuts = list(accumulate(map(len, pieces), initial=0))
        # Token i is text[cuts[i]:cuts[i + 1]]. So a character that several tokens spell goes with the last of them.
        self.cuts = [places[bisect_right(first_bytes, cut) - 1] for cut in cuts]
        self._reaches = [places[bisect_left(first_bytes, cut)] for cut in cuts[1:]]  # with a character that it begins

    def words(self) -> list[Word]:
        """White space counts to the word after it, or else to the last. Words that share a token are one."""
        found = [match.span() for match in WORD.finditer(self._text)]
        starts, ends = [start for start, _ in found], [end for _, end in found]
        words: list[Word] = []
        for token, (cut, reach) in enumerate(zip(self.cuts, self._reaches, strict=False)):
            first = min(bisect_right(ends, cut), len(found) - 1)
            last = max(bisect_left(starts, reach) - 1, first)
            if words and starts[first] < words[-1].end:
                start, end, tokens = words.pop()
                words.append(Word(start, max(end, ends[last]), range(tokens.start, token + 1)))
            else:
                words.append(Word(starts[first], ends[last], range(token, token + 1)))
        return words
