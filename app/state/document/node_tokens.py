"""The tokens that a node shows."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from gpt2_play.engine.protocol.tokens import Token

from .parts import Part, text_of
from .tree import Node

SCORED_AT_ONCE = 256  # kept tokens
TYPED_AT_ONCE = 1024  # characters
WORD_END = re.compile(r"(?<=\S)(?= \S)|(?<=[^\0-\u0e00])(?=\n)")  # or a line's, in a script without spaces


def _unread(text: str) -> tuple[Token, ...]:
    """Text that no model has split yet, in stretches that are short enough to lay out and score by themselves."""
    cuts = [0]
    while found := WORD_END.search(text, cuts[-1] + TYPED_AT_ONCE):
        cuts.append(found.end())
    return tuple(Token(None, text[start:end].encode()) for start, end in pairwise([*cuts, len(text)]))


def tokens_of(node: Node) -> tuple[Token, ...]:
    if node.tokens or node.text == "":
        return node.tokens
    return _unread(node.text or "")  # which for a turn's heading is one empty token


def _goes_on_from(last: Part, part: Part) -> bool:
    """Typed parts that meet are one text, as a word may span them. A word that a node began keeps that author."""
    begins_node = part.start == 0 and part.source.nodes[0].parent is not None and part.source.text[:1].isspace()
    return last.source.is_typed and part.source.is_typed and not begins_node


def segments_of(revision: Node) -> Iterator[tuple[Sequence[Token], Sequence[Node]]]:
    """Tokens without odds, and their authors."""
    runs: list[list[Part]] = []
    for part in revision.parts:
        if runs and _goes_on_from(runs[-1][-1], part):
            runs[-1].append(part)
        else:
            runs.append([part])
    for run in runs:
        source, first, last = run[0]
        if source.is_typed:
            yield from (((token,), source.nodes) for token in _unread(text_of(run)))
            continue
        for start in range(first, last, SCORED_AT_ONCE):
            stop = min(start + SCORED_AT_ONCE, last)
            yield source.bare[start:stop], source.nodes[start:stop]
