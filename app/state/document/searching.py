"""Finding words in every branch of a tree."""

import codecs
import re
from bisect import bisect_right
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
FIRST_WORD = re.compile(r"\s*\S{0,24}")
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
        stretch = self.stretch
        start, end = self.start - stretch.start, self.end - stretch.start  # the first may lie before it
        before = stretch.before(around - start) if start < around else ""
        after = stretch.after(around) if end + around > len(stretch.text) else ""
        first = max(start - around, 0)
        text, shift = before + stretch.text[first : end + around] + after, len(before) - first
        return Excerpt.of(text, start + shift, end + shift, around)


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


def _node_ends(stretch: Stretch) -> Iterator[tuple[Node, int]]:
    lengths = _lengths(map(spelling, stretch.nodes), stretch.parent.unfinished if stretch.parent else b"")
    return ((node, stretch.start + length) for node, length in zip(stretch.nodes, lengths, strict=True))


def _last_node(hit: Hit) -> Node:
    return next((node for node, end in _node_ends(hit.stretch) if end >= hit.end), hit.stretch.nodes[-1])


def _shown_until(branch: Branch, stretch: Stretch) -> int:
    """A branch can end in the middle of a stretch."""
    if stretch.nodes[-1] in branch:
        return stretch.end
    return next(end for node, end in _node_ends(stretch) if node is branch.head) if stretch.is_shown else 0


def _hits_in(branch: Branch, stretch: Stretch, sought: re.Pattern[str]) -> Iterator[Hit]:
    before = stretch.before(2 * len(sought.pattern))  # a phrase can lie across a fork
    shift, shown_until = stretch.start - len(before), _shown_until(branch, stretch)
    for found in sought.finditer(before + stretch.text):
        if found.end() > len(before):
            yield Hit(stretch, shift + found.start(), shift + found.end(), shift + found.end() <= shown_until)


def _first_word(stretch: Stretch, start: int, name: str) -> Hit:
    word = FIRST_WORD.match(stretch.text, start - stretch.start)
    return Hit(stretch, start, stretch.start + word.end() if word else start, stretch.is_shown, name)


def _bookmarks(branch: Branch, stretches: list[Stretch], sought: re.Pattern[str] | None) -> Iterator[Hit]:
    shown = [stretch for stretch in stretches if stretch.is_shown]
    for stretch in stretches:
        node = stretch.nodes[0]
        if node.bookmark is None or (sought and not sought.search(node.bookmark)):
            continue
        if stretch.is_shown or node not in branch.authors:
            yield _first_word(stretch, stretch.start, node.bookmark)
        else:  # a revision has kept its word
            start = max(islice(_token_ends(branch), branch.authors.index(node)), default=0)
            yield _first_word(next(each for each in reversed(shown) if each.start <= start), start, node.bookmark)


def search(branch: Branch, stretches: list[Stretch], query: str) -> list[Hit]:
    """Bookmarks of that name, what is on the branch, and then what only the others have."""
    sought = pattern(query)
    hits = list(_bookmarks(branch, stretches, sought))
    if sought is None:
        return hits
    shown = [stretch for stretch in stretches if stretch.is_shown]
    others = sorted((each for each in stretches if not each.is_shown), key=lambda each: -each.nodes[-1].number)
    found = (hit for stretch in shown + others for hit in _hits_in(branch, stretch, sought))
    seen: set[Excerpt] = set()
    for hit in found:
        if len(hits) >= MOST_HITS:
            break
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
    ends = [0, *_token_ends(branch)]
    index = bisect_right(ends, hit.start) - 1
    while index and branch.is_inside_character(index):
        index -= 1
    branch.move_cursor(index)
    if branch.cursor is not None and branch.tokens[index].id is None and not branch.heading(index):
        before = branch.text(index, index + 1)[: hit.start - ends[index]]  # in text that a model has yet to split
        branch.aim_cursor(sum(branch.sizes(0, index)) + len(before.encode()))
