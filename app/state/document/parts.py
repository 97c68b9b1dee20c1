"""A revised text as a list of parts. Each points at words that are stored once, so an edit copies nothing around it."""

import codecs
import time
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import accumulate
from operator import attrgetter
from typing import NamedTuple
from weakref import WeakValueDictionary

from gpt2_play.engine.protocol.tokens import Token

from .tree import Node

LONGEST_WORD = 32  # characters
SHORT_TYPING = 256  # characters; shorter typing beside an edit is joined to it, so that keys make no parts
FIRST_WITHOUT_SPACES = "\u0e00"  # many scripts from here on do not part their words


_identity = attrgetter("id", "piece", "special", "clipped", "ends")


@lru_cache(2**16)
def _bare(token_id: int | None, piece: bytes, special: bool, clipped: bool, ends: bool) -> Token:
    return Token(token_id, piece, special=special, clipped=clipped, ends=ends)


class Source:
    """Words that parts point at, and that never change: one typed text, or generated tokens of one vocabulary."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self.nodes = nodes
        self._typed = nodes[0].text
        self.is_typed = self._typed is not None

    @classmethod
    def typed(cls, text: str) -> "Source":
        return cls([Node(text=text, made_at=int(time.time()))])

    @cached_property
    def bare(self) -> list[Token]:
        """Its tokens without their odds, which were for the text that came before them then."""
        return [_bare(*_identity(node.tokens[0])) for node in self.nodes]

    @cached_property
    def content(self) -> bytes:
        return b"".join([token.piece for token in self.bare])

    @cached_property
    def byte_offsets(self) -> list[int]:
        return list(accumulate([len(token.piece) for token in self.bare], initial=0))

    @cached_property
    def text(self) -> str:
        return self.content.decode(errors="replace") if self._typed is None else self._typed

    @cached_property
    def offsets(self) -> Sequence[int]:
        """The character at which each unit begins, and then the length. A unit is a token, or a typed character.

        Tokens that share a character all begin where the first of them does, so that no cut falls between them.
        """
        if self.is_typed:
            return range(len(self.text) + 1)
        if self.text.isascii():
            return self.byte_offsets
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        offsets, length = [0], 0
        for token in self.bare[:-1]:
            length += len(decoder.decode(token.piece))
            is_inside_character = decoder.getstate()[0]
            offsets.append(offsets[-1] if is_inside_character else length)
        return [*offsets, len(self.text)]

    @property
    def whole(self) -> "Part":
        return Part(self, 0, len(self.text if self.is_typed else self.nodes))

    def unit_up_to(self, offset: int) -> int:
        """The last place to cut at or before a character."""
        return bisect_left(self.offsets, self.offsets[bisect_right(self.offsets, offset) - 1])

    def unit_from(self, offset: int) -> int:
        return bisect_left(self.offsets, offset)


class Part(NamedTuple):
    source: Source
    start: int  # in the source's units
    stop: int

    @property
    def length(self) -> int:
        offsets = self.source.offsets
        return offsets[self.stop] - offsets[self.start]

    @property
    def text(self) -> str:
        offsets = self.source.offsets
        return self.source.text[offsets[self.start] : offsets[self.stop]]

    @property
    def piece(self) -> bytes:
        if self.source.is_typed:
            return self.text.encode()
        starts = self.source.byte_offsets
        return self.source.content[starts[self.start] : starts[self.stop]]

    def alone(self) -> "Part":
        """The same words, in a source that holds no others."""
        source = self.source
        return (Source.typed(self.text) if source.is_typed else Source(source.nodes[self.start : self.stop])).whole


Parts = tuple[Part, ...]
_SOURCES: WeakValueDictionary[tuple[Node, Node, str | None], Source] = WeakValueDictionary()


def source_of(run: list[Node]) -> Source:
    """For nodes that follow one another in a tree. Revisions of the same words share one."""
    return _SOURCES.setdefault((run[0], run[-1], run[0].text), Source(run))


def text_of(parts: Iterable[Part]) -> str:
    return "".join([part.text for part in parts])


def starts_of(parts: Iterable[Part]) -> list[int]:
    """The character at which each part begins, and then the length."""
    return list(accumulate([part.length for part in parts], initial=0))


def up_to(parts: Parts, starts: list[int], offset: int) -> tuple[list[Part], int]:
    """What lies wholly before a character, and where that ends."""
    place = bisect_right(starts, offset) - 1
    if place == len(parts):
        return list(parts), starts[-1]
    source, start, _ = parts[place]
    last = Part(source, start, max(source.unit_up_to(source.offsets[start] + offset - starts[place]), start))
    return [*parts[:place], last] if last.length else list(parts[:place]), starts[place] + last.length


def onward(parts: Parts, starts: list[int], offset: int) -> tuple[list[Part], int]:
    """What lies wholly at or after a character, and where that begins."""
    place = bisect_right(starts, offset) - 1
    if place == len(parts):
        return [], starts[-1]
    source, start, stop = parts[place]
    first = Part(source, max(source.unit_from(source.offsets[start] + offset - starts[place]), start), stop)
    rest = parts[place + 1 :]
    return [first, *rest] if first.length else list(rest), starts[place + 1] - first.length


def _is_inside_word(text: str, offset: int) -> bool:
    pair = text[max(offset - 1, 0) : offset + 1]
    return len(pair) == 2 and pair.isalnum() and max(pair) < FIRST_WITHOUT_SPACES


def _word_edge(text: str, offset: int, direction: int) -> int:
    places = range(offset, offset + direction * LONGEST_WORD, direction)
    return next((place for place in places if not _is_inside_word(text, place)), offset)


def _grown_right(part: Part, others: list[Part], text: str, start: int, end: int) -> Part:
    """With the whole words of its source that the text has again from `start` on, and that no other part has."""
    source, offsets = part.source, part.source.offsets
    grown, edge = part, offsets[part.stop]
    limit = next((other.start for other in others if other.source is source), len(offsets) - 1)
    for stop in range(part.stop + 1, min(part.stop + LONGEST_WORD, limit) + 1):
        if not text.startswith(source.text[edge : offsets[stop]], start, end):
            break
        if offsets[stop] > offsets[stop - 1] and not _is_inside_word(text, start + offsets[stop] - edge):
            grown = part._replace(stop=stop)
    return grown


def _grown_left(part: Part, others: list[Part], text: str, start: int, end: int) -> Part:
    source, offsets = part.source, part.source.offsets
    grown, edge = part, offsets[part.start]
    limit = next((other.stop for other in reversed(others) if other.source is source), 0)
    for first in reversed(range(max(part.start - LONGEST_WORD, limit), part.start)):
        if not text.endswith(source.text[offsets[first] : edge], start, end):
            break
        if source.unit_from(offsets[first]) == first and not _is_inside_word(text, end - edge + offsets[first]):
            grown = part._replace(start=first)
    return grown


def _is_short_typing(part: Part) -> bool:
    return part.source.is_typed and part.length < SHORT_TYPING and not part.source.nodes[0].is_bookmarked


def spliced(parts: Parts, start: int, end: int, text: str) -> Parts:
    """The parts of `text`, which differs from theirs only where they have the characters from `start` to `end`.

    A word that is changed counts as typed, whole, so that a model reads it as it would any other.
    """
    starts = starts_of(parts)
    growth = len(text) - starts[-1]
    before, left = up_to(parts, starts, _word_edge(text, start, -1))
    after, right = onward(parts, starts, _word_edge(text, end + growth, 1) - growth)
    right += growth
    if before and _is_short_typing(before[-1]):
        left -= before.pop().length
    if after and _is_short_typing(after[0]):
        right += after.pop(0).length
    # A token that was broken while a word was typed before it is whole again once the space is typed.
    if after and not after[0].source.is_typed:
        grown = _grown_left(after[0], before, text, left, right)
        right, after[0] = right - (grown.length - after[0].length), grown
    if before and not before[-1].source.is_typed:
        grown = _grown_right(before[-1], after, text, left, right)
        left, before[-1] = left + grown.length - before[-1].length, grown
    if left < right:
        before.append(Source.typed(text[left:right]).whole)
    elif before and after and (before[-1].source, before[-1].stop) == after[0][:2]:
        after[0] = after[0]._replace(start=before.pop().start)
    return (*before, *after)
