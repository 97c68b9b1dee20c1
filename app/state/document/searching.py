"""Finding words in every branch of a tree."""

import codecs
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from .branch import Branch
from .editing import BranchEditor
from .outline import Stretch, heading, spelling
from .tree import Node

MOST_HITS = 2000
AROUND = 1200  # characters of an excerpt, on each side
SAME_PLACE = 40  # characters on each side; a side branch that has these too has only a copy of the passage
QUOTES = {"'": "['’‘]", "’": "['’‘]", '"': '["“”]', "“": '["“”]', "”": '["“”]'}


class Excerpt(NamedTuple):
    before: str
    found: str
    after: str

    @classmethod
    def of(cls, text: str, start: int, end: int, around: int = AROUND) -> "Excerpt":
        return cls(text[max(start - around, 0) : start], text[start:end], text[end : end + around])


def pattern(query: str) -> re.Pattern[str] | None:
    """Letter case, the shape of quotes and the kind of white space do not matter."""
    words = ["".join(QUOTES.get(letter, re.escape(letter)) for letter in word) for word in query.split()]
    return re.compile(r"\s+".join(words), re.IGNORECASE) if words else None


class Hit(NamedTuple):
    stretch: Stretch  # in which it ends
    start: int  # in the text of a branch through that
    end: int
    is_shown: bool
    bookmark: str | None = None  # if that is what was found

    def excerpt(self, around: int = AROUND) -> Excerpt:
        stretch, length = self.stretch, self.end - self.start
        before = stretch.before(around + length)
        text, shift = before + stretch.text + stretch.after(around), len(before) - stretch.start
        return Excerpt.of(text, self.start + shift, self.end + shift, around)


def _lengths(pieces: Iterator[bytes], unfinished: bytes = b"") -> Iterator[int]:
    """The characters that are whole after each piece."""
    decoder, length = codecs.getincrementaldecoder("utf-8")("replace"), 0
    decoder.decode(unfinished)
    for piece in pieces:
        length += len(decoder.decode(piece))
        yield length


def _token_ends(branch: Branch) -> Iterator[int]:
    roles = map(branch.heading, range(len(branch.tokens)))
    return _lengths(heading(role) if role else token.piece for role, token in zip(roles, branch.tokens, strict=True))


def offset_of_cursor(branch: Branch) -> int:
    """The character at which the token after the cursor begins."""
    return max(islice(_token_ends(branch), branch.position + 1), default=0)


def _last_node(hit: Hit) -> Node:
    stretch = hit.stretch
    ends = _lengths(map(spelling, stretch.nodes), stretch.parent.unfinished if stretch.parent else b"")
    reaching = (node for node, end in zip(stretch.nodes, ends, strict=True) if stretch.start + end >= hit.end)
    return next(reaching, stretch.nodes[-1])


def _hits_in(stretch: Stretch, sought: re.Pattern[str], shown_length: int) -> Iterator[Hit]:
    before = stretch.before(2 * len(sought.pattern))  # a phrase can lie across a fork
    shift = stretch.start - len(before)
    for found in sought.finditer(before + stretch.text):
        if found.end() > len(before):
            end = shift + found.end()
            yield Hit(stretch, shift + found.start(), end, stretch.is_shown and end <= shown_length)


def _bookmarks(stretches: list[Stretch], sought: re.Pattern[str] | None) -> Iterator[Hit]:
    for stretch in stretches:
        name = stretch.nodes[0].bookmark
        if name is not None and (sought is None or sought.search(name)):
            first_word = re.match(r"\s*\S{0,24}", stretch.text)
            end = stretch.start + (first_word.end() if first_word else 0)
            yield Hit(stretch, stretch.start, end, stretch.is_shown, name)


def search(branch: Branch, stretches: list[Stretch], query: str) -> list[Hit]:
    """Bookmarks of that name, what is on the branch, and then what only the others have."""
    sought = pattern(query)
    hits = list(_bookmarks(stretches, sought))
    if sought is None:
        return hits
    shown_length = max(_token_ends(branch), default=0)
    in_order = sorted(
        stretches, key=lambda stretch: (not stretch.is_shown, 0 if stretch.is_shown else -stretch.nodes[-1].number)
    )
    found = (hit for stretch in in_order for hit in _hits_in(stretch, sought, shown_length))
    seen: set[Excerpt] = set()
    for hit in islice(found, MOST_HITS):
        place = hit.excerpt(SAME_PLACE)
        if hit.is_shown or place not in seen:
            hits.append(hit)
        seen.add(place)
    return hits


def go_to(editor: BranchEditor, hit: Hit) -> None:
    """Put the cursor on its first token, in a branch that has it."""
    branch, node = editor.branch, _last_node(hit)
    if node not in branch:
        editor.show(node)
    branch.move_cursor(next((index for index, end in enumerate(_token_ends(branch)) if end > hit.start), None))
    while branch.cursor and branch.is_inside_character(branch.cursor):
        branch.cursor -= 1
