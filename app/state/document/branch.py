"""A path through the tree, laid out as tokens. It is kept up to date at the cost of only what changed."""

from bisect import bisect_left
from dataclasses import dataclass, field
from itertools import pairwise

from gpt2_play.engine.protocol.edits import NO_EDITS, Edits
from gpt2_play.engine.protocol.events import Finish, Timing, Usage
from gpt2_play.engine.protocol.models import ModelRef
from gpt2_play.engine.protocol.prompts import Prompt, Role, Span, Text, Tokens, Turn, with_notes
from gpt2_play.engine.protocol.settings import Settings
from gpt2_play.engine.protocol.tokens import Token

from .passage import Passage
from .tree import Node, Tree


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


def _shown(node: Node) -> tuple[Token, ...]:
    if node.tokens or node.text == "":
        return node.tokens
    return (Token(None, node.piece),)  # a turn's heading, or text that no model has read yet


def _joins(before: Node, node: Node) -> bool:
    """Whether two nodes are generated ids of one vocabulary, which go to the model as one span."""
    return _vocabulary(node) is not None and _vocabulary(before) == _vocabulary(node)


def _vocabulary(node: Node) -> str | None:
    """That of a whole generated token. Anything else goes to the model as text."""
    if node.text is not None or node.origin is None or node.tokens[0].clipped:
        return None
    return node.origin.vocabulary


class Branch(Passage):
    def __init__(self, tree: Tree, head: Node, setup: Setup, hidden: int = 0) -> None:
        """The first `hidden` nodes are not shown, as the prompt is not in a column."""
        super().__init__()
        self.tree = tree
        self.head = head
        self.setup = setup
        self.outcome = Outcome()
        self.nodes: list[Node] = []  # from the root's child to the head
        self.owners: list[Node] = []  # of each token
        self._starts: list[int] = []  # each node's first token
        self._span_starts: list[int] = []  # in `nodes`
        self._typed: dict[Node, tuple[Token, ...]] = {}  # as they were laid out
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
        stale = (node.depth - 1 for node, tokens in self._typed.items() if _shown(node) != tokens)
        valid_depth = min(stale, default=len(self.nodes))
        fresh = []  # from the head back to the last node that is laid out as it should be
        node = self.head
        while node.parent and (node.depth > valid_depth or self.nodes[node.depth - 1] is not node):
            fresh.append(node)
            node = node.parent
        if fresh or node.depth < len(self.nodes):
            self._truncate(node.depth)
            for each in reversed(fresh):
                self._append(each)
            self.first_shown = self.start_of(self._hidden)
            self.move_cursor(self.cursor)

    def _truncate(self, depth: int) -> None:
        end = self.start_of(depth)
        self.changed_from = min(self.changed_from, end)
        del self.nodes[depth:], self._starts[depth:], self.tokens[end:], self.owners[end:]
        del self._span_starts[bisect_left(self._span_starts, depth) :]
        self._typed = {node: tokens for node, tokens in self._typed.items() if node.depth <= depth}

    def _append(self, node: Node) -> None:
        assert node.parent
        node.parent.visited = node
        shown = _shown(node)
        if not _joins(node.parent, node):
            self._span_starts.append(len(self.nodes))
        if node.text is not None:
            self._typed[node] = shown
        self._starts.append(len(self.tokens))
        self.nodes.append(node)
        self.tokens += shown
        self.owners += [node] * len(shown)

    def start_of(self, place: int) -> int:
        """The first token of `nodes[place]`."""
        return self._starts[place] if place < len(self._starts) else len(self.tokens)

    def is_typed(self, index: int) -> bool:
        return self.owners[index].text is not None

    def edits_at(self, index: int) -> Edits:
        """Those that a token's odds were worked out under."""
        origin = self.owners[index].origin
        return origin.edits if origin and origin.edits else NO_EDITS

    def is_edited(self, index: int) -> bool:
        return not self.is_typed(index) and bool(self.edits_at(index))

    def heading(self, index: int) -> Role | None:
        return self.owners[index].role

    def headings(self) -> list[int]:
        """The tokens that begin a chat's turns."""
        return [self._starts[place] for place in self._span_starts if self.nodes[place].role]

    def is_fork(self, index: int) -> bool:
        node = self.owners[index]
        if self._hidden or node.depth == 1:  # columns are all siblings, and so are prompts
            return False
        return node.has_siblings and self._starts[node.depth - 1] == index

    @property
    def node_at_cursor(self) -> Node:
        return self.head if self.cursor is None else self.owners[self.cursor]

    def nearest_fork(self) -> Node | None:
        """The nearest node at or before the cursor that has siblings."""
        return next((node for node in self.node_at_cursor.lineage() if node.has_siblings), None)

    @property
    def unseen(self) -> int:
        usage = self.outcome.usage
        return len(self.tokens) - (usage.seen - usage.notes) if usage and usage.dropped else 0

    def turn_at(self, index: int) -> Node | None:
        """The chat turn that a token, or the end, lies in."""
        depth = self.owners[index].depth if index < len(self.owners) else len(self.nodes)
        starts = (self.nodes[place] for place in reversed(self._span_starts) if place < depth)
        return next((node for node in starts if node.role), None)

    @property
    def typed_nodes(self) -> list[Node]:
        return list(self._typed)

    def text(self, start: int = 0, end: int | None = None) -> str:
        return b"".join([token.piece for token in self.tokens[start:end]]).decode(errors="replace")

    def prompt(self, end: int | None = None) -> Prompt:
        """What the model is given to predict token `end`, or the one after the last."""
        end = len(self.tokens) if end is None else end
        spans: list[Span] = []
        for place, next_place in pairwise([*self._span_starts, len(self.nodes)]):
            start, stop = self._starts[place], self.start_of(next_place)
            is_empty_at_end = start == stop == end  # such as an empty prompt, which is still a span
            if start >= end and not is_empty_at_end:
                break
            spans.append(self._span(self.nodes[place], start, min(stop, end), is_cut=stop > end))
        return with_notes(tuple(spans) or (Text(""),), self.tree.notes)

    def _span(self, first: Node, start: int, stop: int, is_cut: bool) -> Span:
        if first.role:
            return Turn(first.role)
        text = self.text(start, stop)
        ids = tuple([token.id for token in self.tokens[start:stop] if token.id is not None])
        # Typed text that is cut short would be split anew, so it goes as the ids that it was read as.
        vocabulary = first.origin.vocabulary if first.origin and is_cut else _vocabulary(first)
        if vocabulary is None or len(ids) < stop - start:
            return Text(text)
        return Tokens(ids, text, vocabulary)
