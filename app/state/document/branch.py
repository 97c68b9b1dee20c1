"""A path through the tree, laid out as tokens. It is kept up to date at the cost of only what changed."""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from operator import attrgetter
from typing import NamedTuple

from gpt2_play.engine.protocol.edits import NO_EDITS, Edits
from gpt2_play.engine.protocol.events import Finish, Timing, Usage
from gpt2_play.engine.protocol.models import ModelRef
from gpt2_play.engine.protocol.prompts import (
    Notes,
    Prompt,
    Role,
    Span,
    Text,
    Tokens,
    Turn,
    with_notes,
    without_thinking,
)
from gpt2_play.engine.protocol.settings import Settings
from gpt2_play.engine.protocol.tokens import Token

from .node_tokens import segments_of, tokens_of
from .passage import Passage
from .tree import Node, Origin, Tree


@dataclass
class Setup:
    """What the next tokens of a branch are made with."""

    model: ModelRef = field(default_factory=ModelRef)
    settings: Settings = field(default_factory=Settings)  # a seed in here is locked
    preset: str | None = None
    last_seed: int = field(default_factory=lambda: Settings().seeded().seed or 0)
    is_edited: bool = False  # since the preset was picked

    @property
    def seed(self) -> int:
        return self.last_seed if self.settings.seed is None else self.settings.seed


@dataclass
class Outcome:
    """How the latest run went."""

    timing: Timing | None = None
    usage: Usage | None = None
    finish: Finish | None = None


class SpanStart(NamedTuple):
    """The first of some tokens that go to the model as one span."""

    token: int
    depth: int  # of the node that holds it
    author: Node


class Segment(NamedTuple):
    """Tokens of a revision that are scored together."""

    revision: Node
    number: int
    start: int
    stop: int


class Branch(Passage):
    def __init__(self, tree: Tree, head: Node, setup: Setup, hidden: int = 0) -> None:
        """The first `hidden` nodes are not shown, as the prompt is not in a column."""
        super().__init__()
        self.tree = tree
        self.head = head
        self.setup = setup
        self.outcome = Outcome()
        self.left_behind: Node | None = None  # the end of the story that a change of the prompt last left
        self.nodes: list[Node] = []  # from the root's child to the head
        self.owners: list[Node] = []  # of each token
        self.authors: list[Node] = []  # the same, but in a revision the node that first held the token
        self.segments: list[Segment] = []
        self.scored_by: Origin | None = None  # the segments
        self._scores: dict[Node, dict[int, tuple[Token, ...]]] = {}  # of each revision, by segment
        self._starts: list[int] = []  # each node's first token
        self._spans: list[SpanStart] = []
        self._typed: dict[Node, tuple[Token, ...]] = {}  # as they were laid out
        self._aim: tuple[Node, int | None, int] | None = None  # a head, the cursor, and the byte that it was put on
        self._hidden = hidden
        tree.watchers.add(self)
        self.follow_deletions()

    @property
    def hidden(self) -> int:
        return self._hidden

    def __contains__(self, node: Node) -> bool:
        return self.nodes[node.depth - 1 : node.depth] == [node]

    def move_to(self, head: Node) -> None:
        if head.is_hidden:
            raise ValueError("a branch cannot show what is deleted")
        self.head = head
        self.sync()

    def follow_deletions(self) -> None:
        """Fall back to what is left of this branch or, if nothing is, to another."""
        if self.head.is_hidden:
            self.head = next((node for node in self.head.lineage() if not node.is_hidden), self.tree.root)
            self.outcome = Outcome()
            if self.head is self.tree.root and not self._hidden:
                self.head = self.head.leaf()
        self.changed_from = 0  # any fork may have come or gone
        self.sync()

    def sync(self) -> None:
        """Catch up with the head, and with typed text that has changed or was read anew."""
        stale = (node.depth - 1 for node, tokens in self._typed.items() if tokens_of(node) != tokens)
        valid_depth = min(stale, default=len(self.nodes))
        fresh = []  # from the head back to the last node that is laid out as it should be
        node = self.head
        while node.parent and (node.depth > valid_depth or self.nodes[node.depth - 1] is not node):
            fresh.append(node)
            node = node.parent
        if fresh or node.depth < len(self.nodes):
            self._lay_out(node.depth, reversed(fresh))

    def _lay_out(self, depth: int, nodes: Iterable[Node]) -> None:
        """In place of those after `depth`."""
        self._truncate(depth)
        for node in nodes:
            self._append(node)
        self._scores = {node: scores for node, scores in self._scores.items() if node in self}
        self.first_shown = self.start_of(self._hidden)
        if (byte := self._byte_aimed_at) is None:
            self._aim = None
            self.move_cursor(self.cursor)
        else:
            self.aim_cursor(byte)

    def aim_cursor(self, byte: int) -> None:
        """Put it on the token with that byte, and keep it there when typed text is split into tokens."""
        self.move_cursor(bisect_right(list(accumulate(self.sizes())), byte))
        self._aim = self.head, self.cursor, byte

    def byte_of(self, index: int) -> int:
        """Where a token begins or, for the cursor's, the byte in it that was aimed at."""
        aimed_at = self._byte_aimed_at if index == self.cursor else None
        return sum(self.sizes(0, index)) if aimed_at is None else aimed_at

    @property
    def _byte_aimed_at(self) -> int | None:
        return self._aim[2] if self._aim and self._aim[:2] == (self.head, self.cursor) else None

    def _truncate(self, depth: int) -> None:
        end = self.start_of(depth)
        self.changed_from = min(self.changed_from, end)
        del self.nodes[depth:], self._starts[depth:], self.tokens[end:], self.owners[end:], self.authors[end:]
        del self._spans[bisect_right(self._spans, depth, key=attrgetter("depth")) :]
        del self.segments[bisect_right(self.segments, depth, key=attrgetter("revision.depth")) :]
        self._typed = {node: tokens for node, tokens in self._typed.items() if node.depth <= depth}

    def _append(self, node: Node) -> None:
        assert node.parent
        node.parent.visited = node
        self._starts.append(len(self.tokens))
        self.nodes.append(node)
        if node.parts:
            self._append_revision(node)
            return
        shown = tokens_of(node)
        if node.text is not None:
            self._typed[node] = shown
        owners = [node] * len(shown)
        self._begin_span(node, node)
        self.tokens += shown
        self.owners += owners
        self.authors += owners

    def _begin_span(self, owner: Node, author: Node) -> None:
        """Unless it goes on from generated ids of the same vocabulary."""
        vocabulary = author.vocabulary
        if vocabulary is None or not self._spans or self._spans[-1].author.vocabulary != vocabulary:
            self._spans.append(SpanStart(len(self.tokens), owner.depth, author))

    def _append_revision(self, revision: Node) -> None:
        """Its words have new ones before them, so they have no odds until they are scored again."""
        scores = self._scores.get(revision, {})
        for number, (bare, authors) in enumerate(segments_of(revision)):
            tokens = scores.get(number) or bare
            start = len(self.tokens)
            goes_on_typing = number and self.is_typed(start - 1) and not authors[0].is_generated
            if not goes_on_typing:
                self._begin_span(revision, authors[0])
            self.segments.append(Segment(revision, number, start, start + len(tokens)))
            self.tokens += tokens
            self.authors += authors if authors[0].is_generated else [authors[0]] * len(tokens)
        self.owners += [revision] * (len(self.tokens) - len(self.owners))

    # The odds of revisions

    def is_scored(self, segment: Segment) -> bool:
        return segment.number in self._scores.get(segment.revision, ())

    @property
    def is_partly_scored(self) -> bool:
        """Whether `cost` leaves out words of a revision, or the end of a typed text that is too long to score."""
        if any(self.tokens[segment.stop - 1].logprob is None for segment in self.segments):
            return True
        typed = (tokens[1:] for tokens in self._typed.values() if len(tokens) > 1)
        return any(tokens[0].logprob is not None and tokens[-1].logprob is None for tokens in typed)

    def score(self, segment: Segment, tokens: tuple[Token, ...]) -> None:
        """With no tokens, it stays without odds, and is not asked about again."""
        self._scores.setdefault(segment.revision, {})[segment.number] = tokens
        growth = len(tokens) - (segment.stop - segment.start)
        if tokens and not growth:
            self.tokens[segment.start : segment.stop] = tokens
            self.rescorings += 1
        elif tokens:  # typed text, which is split only now
            if self.cursor is not None and self.cursor >= segment.stop and self._byte_aimed_at is None:
                self.cursor += growth
            changed_from = self.changed_from
            self._lay_out_again(segment.revision)
            self.changed_from = min(changed_from, segment.start)

    def forget_scores(self, scored_by: Origin | None = None) -> None:
        self.scored_by, self._scores = scored_by, {}
        if self.segments:
            self._lay_out_again(self.segments[0].revision)

    def _lay_out_again(self, first: Node) -> None:
        self._lay_out(first.depth - 1, self.nodes[first.depth - 1 :])

    def prompt_ending_in(self, segment: Segment) -> Prompt:
        """The segment is its last span."""
        return (*self.prompt(segment.start), self._span(self.authors[segment.start], segment.start, segment.stop))

    # Reading

    def start_of(self, place: int) -> int:
        """The first token of `nodes[place]`."""
        return self._starts[place] if place < len(self._starts) else len(self.tokens)

    def is_typed(self, index: int) -> bool:
        return self.authors[index].text is not None

    def origin_at(self, index: int) -> Origin | None:
        """Who wrote a generated token, or read a typed one."""
        if self.owners[index].parts and self.is_typed(index):
            return None if self.tokens[index].id is None else self.scored_by
        return self.authors[index].origin

    def edits_at(self, index: int) -> Edits:
        """Those that a token was written under or, if it was typed, read under."""
        origin = self.origin_at(index)
        return origin.edits if origin and origin.edits else NO_EDITS

    def is_edited(self, index: int) -> bool:
        return not self.is_typed(index) and bool(self.edits_at(index))

    def heading(self, index: int) -> Role | None:
        return self.owners[index].role

    def speaker(self, index: int) -> ModelRef | None:
        first = self.authors[index + 1] if index + 1 < len(self.authors) else None
        return first.origin.model if first and first.is_generated and first.origin else None

    def headings(self) -> list[int]:
        """The tokens that begin a chat's turns."""
        return [span.token for span in self._spans if span.author.role]

    def is_fork(self, index: int) -> bool:
        node = self.owners[index]
        if self._hidden or node.depth == 1:  # columns are all siblings, and so are prompts
            return False
        return node.has_siblings and self._starts[node.depth - 1] == index

    @property
    def node_at_cursor(self) -> Node:
        return self.head if self.cursor is None else self.owners[self.cursor]

    def is_bookmarked(self, index: int) -> bool:
        holders = (self.owners, self.authors)
        return any(each[index].is_bookmarked and (not index or each[index - 1] is not each[index]) for each in holders)

    def nearest_fork(self) -> Node | None:
        """The nearest node at or before the cursor that has siblings."""
        return next((node for node in self.node_at_cursor.lineage() if node.has_siblings), None)

    @property
    def unseen(self) -> int:
        usage = self.outcome.usage
        if usage and self.tree.is_chat:
            starts = [index for index in self.headings() if self.heading(index) != "system"]
            return starts[usage.dropped_turns] if 0 < usage.dropped_turns < len(starts) else 0
        return len(self.tokens) - (usage.seen - usage.notes) if usage and usage.dropped else 0

    def turn_at(self, index: int) -> Node | None:
        """The chat turn that a token, or the end, lies in."""
        depth = self.owners[index].depth if index < len(self.owners) else len(self.nodes)
        spans = reversed(self._spans) if self.tree.is_chat else ()
        return next((span.author for span in spans if span.author.role and span.depth <= depth), None)

    @property
    def typed_nodes(self) -> list[Node]:
        return list(self._typed)

    def content(self, start: int = 0, end: int | None = None) -> bytes:
        return b"".join([token.piece for token in self.tokens[start:end]])

    def text(self, start: int = 0, end: int | None = None) -> str:
        return self.content(start, end).decode(errors="replace")

    def prompt(self, end: int | None = None, notes: Notes | None = None) -> Prompt:
        """What the model is given to predict token `end`, or the one after the last."""
        end = len(self.tokens) if end is None else end
        spans: list[Span] = []
        edges = pairwise([*(span.token for span in self._spans), len(self.tokens)])
        for span, (start, stop) in zip(self._spans, edges, strict=True):
            is_empty_at_end = start == stop == end  # such as an empty prompt, which is still a span
            if start >= end and not is_empty_at_end:
                break
            spans.append(self._span(span.author, start, min(stop, end), is_cut=stop > end))
        notes = self.tree.notes if notes is None else notes
        if not self.tree.is_chat or not spans:
            return with_notes(tuple(spans) or (Text(""),), notes)
        if notes.pinned and spans[0] != Turn("system"):  # a chat's pinned note is its system prompt
            spans[:0] = Turn("system"), Text(notes.pinned)
        return without_thinking(tuple(spans)) if self.skips_thinking(end) else tuple(spans)

    def skips_thinking(self, index: int) -> bool:
        """For the reply at a token. One that has begun keeps the switch as it was then."""
        turn = self.turn_at(index)
        first = self.nodes[turn.depth] if turn and turn.depth < len(self.nodes) else None
        begun_with = first.origin.settings if first and first.is_generated and first.origin else None
        return (begun_with or self.setup.settings).no_thinking

    def _span(self, first: Node, start: int, stop: int, is_cut: bool = False) -> Span:
        if first.role:
            return Turn(first.role)
        # The token that ended a reply is its template's. Another model would read its spelling as words.
        ends_reply = self.tree.is_chat and stop > start and self.tokens[stop - 1].ends
        text = self.text(start, stop - 1 if ends_reply else stop)
        ids = tuple([token.id for token in self.tokens[start:stop] if token.id is not None])
        # Typed text that is cut short would be split anew, so it goes as the ids that it was read as.
        origin = self.origin_at(start) if is_cut else None
        vocabulary = origin.vocabulary if origin else first.vocabulary
        if vocabulary is None or len(ids) < stop - start:
            return Text(text)
        return Tokens(ids, text, vocabulary)
