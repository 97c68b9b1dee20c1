"""The tree of everything that was typed or generated.

It changes only through its own methods, which keep three rules, so that every state is one that a file can hold:

- A story begins with a prompt and has no turns. A chat begins with a turn and has no revisions.
- Deleting hides nodes and keeps them. Only `purge` forgets, and `discard`, for what the next key has replaced.
- Nothing grows on a hidden node, and no branch shows one.
"""

import time
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import attrgetter
from typing import TYPE_CHECKING, Protocol
from weakref import WeakSet

from gpt2_play.engine.protocol.edits import NO_EDITS, Edits
from gpt2_play.engine.protocol.models import ModelRef
from gpt2_play.engine.protocol.prompts import NO_NOTES, Notes, Role
from gpt2_play.engine.protocol.settings import Settings
from gpt2_play.engine.protocol.tokens import Token

from .chunks import Chunks, chunked, joined

if TYPE_CHECKING:
    from .parts import Part, Parts


@dataclass(frozen=True)
class Origin:
    model: ModelRef
    vocabulary: str
    settings: Settings | None = None  # None for a token that a person picked, and for the scores of typed text
    edits: Edits = NO_EDITS  # of the model whose odds these are; those of `settings`, for a generated token
    notes: Notes = NO_NOTES  # that it was given


@dataclass(eq=False, slots=True, repr=False)  # a generated repr would walk the whole tree from every node
class Node:
    """One generated token, a stretch of typed text, the start of a chat turn, or a revision of what followed here."""

    parent: "Node | None" = None
    text: str | None = None
    role: Role | None = None
    tokens: tuple[Token, ...] = ()  # for typed text only a cache, of how the model in `origin` reads it
    origin: Origin | None = None
    number: int = 0
    depth: int = 0
    children: list["Node"] = field(default_factory=list)
    visited: "Node | None" = None  # the child that was last on a shown branch
    made_at: int | None = None  # in seconds since 1970; None in a session from before times were kept
    bookmark: str | None = None  # its name, which may be empty; set through `Tree.set_bookmark`
    is_hidden: bool = False  # it or an ancestor is deleted
    is_purged: bool = False
    parts: "Parts" = ()  # of a revision

    @property
    def is_generated(self) -> bool:
        return self.text is None and bool(self.tokens)

    @property
    def vocabulary(self) -> str | None:
        """That of a whole generated token. Anything else goes to the model as text."""
        if self.text is not None or self.origin is None or self.tokens[0].clipped:
            return None
        return self.origin.vocabulary

    @property
    def is_bookmarked(self) -> bool:
        return self.bookmark is not None

    @property
    def live_children(self) -> list["Node"]:
        return [child for child in self.children if not child.is_hidden]

    @property
    def has_siblings(self) -> bool:
        return self.parent is not None and len(self.parent.children) > 1 and len(self.parent.live_children) > 1

    @property
    def piece(self) -> bytes:
        if self.parts:
            return b"".join([part.piece for part in self.parts])
        return self.text.encode() if self.text is not None else b"".join(token.piece for token in self.tokens)

    def leaf(self) -> "Node":
        """The end of the branch through this node that was shown last."""
        node = self
        while True:
            if node.visited and not node.visited.is_hidden:
                node = node.visited
            elif children := node.live_children:
                node = children[-1]
            else:
                return node

    def lineage(self) -> Iterator["Node"]:
        """This node and its ancestors, without the root."""
        node = self
        while node.parent:
            yield node
            node = node.parent


class PromptNode(Node):
    """An edit of a prompt makes another, which holds no copy of the words that they share."""

    __slots__ = ("chunks",)
    chunks: Chunks

    def __init__(self, root: Node, text: str, earlier: Chunks) -> None:
        self.chunks = earlier
        super().__init__(root, text)

    @property
    def text(self) -> str | None:
        return joined(self.chunks)

    @text.setter
    def text(self, text: str | None) -> None:
        self.chunks = chunked(text or "", self.chunks)


class Watcher(Protocol):
    head: Node

    def follow_deletions(self) -> None: ...
    def forget_scores(self) -> None: ...


def _encodable(text: str) -> str:
    """JSON and the command line can both hold half of a surrogate pair, and UTF-8 cannot."""
    return text.encode(errors="replace").decode()


class Tree:
    def __init__(self, is_chat: bool = False) -> None:
        self.is_chat = is_chat
        self.root = Node()
        self.nodes: list[Node] = []  # without the root; parents before their children
        self.deleted: dict[Node, None] = {}  # the first node of each deletion, oldest first
        self.bookmarks: dict[Node, str] = {}  # with their names
        self.notes = NO_NOTES  # given to the model with every branch; set through `Session.set_notes`
        self.watchers: WeakSet[Watcher] = WeakSet()
        self.last_number = 0
        self.discarded: list[int] = []  # the numbers of such nodes, in order
        self.erasures = 0  # how often something was erased for good, which a file must then forget too

    # Growing

    def add_text(self, parent: Node, text: str) -> Node:
        if parent is not self.root:
            return self._add(Node(parent, text=_encodable(text)))
        if self.is_chat:
            raise ValueError("a chat begins with a turn")
        latest = next(reversed(self.prompts.values()), ())
        return self._add(PromptNode(parent, _encodable(text), latest))

    def add_token(self, parent: Node, token: Token, origin: Origin) -> Node:
        if parent is self.root:
            raise ValueError("a token follows a prompt or a turn")
        return self._add(Node(parent, tokens=(token,), origin=origin))

    def add_turn(self, parent: Node, role: Role) -> Node:
        if not self.is_chat:
            raise ValueError("a story has no turns")
        return self._add(Node(parent, role=role))

    def add_revision(self, parent: Node, parts: "Parts") -> Node:
        if self.is_chat or parent is self.root or not parts:
            raise ValueError("a revision has words, and follows a story's prompt")
        return self._add(Node(parent, parts=parts))

    def _add(self, node: Node) -> Node:
        assert node.parent
        self.restore(node.parent)
        self.last_number += 1
        node.number = self.last_number
        node.depth = node.parent.depth + 1
        node.made_at = int(time.time())
        node.parent.children.append(node)
        self.nodes.append(node)
        return node

    def adopt(self, node: Node) -> None:
        """A generated token from a file, with its number and time, before anything is deleted."""
        parent = node.parent
        if parent is None or parent is self.root or node.number <= self.last_number:
            raise ValueError("a token follows a prompt or a turn, and all that has a lower number")
        self.last_number = node.number
        node.depth = parent.depth + 1
        parent.children.append(node)
        self.nodes.append(node)

    def retype(self, node: Node, text: str, tokens: tuple[Token, ...]) -> None:
        """Change typed text in place, which is for a prompt that is still being typed."""
        if node.text is None or node.children or node.is_hidden:
            raise ValueError("only shown text that nothing follows can be retyped")
        node.text, node.tokens, node.origin = _encodable(text), tokens, None

    def set_bookmark(self, node: Node, name: str | None) -> None:
        """An empty name is a bookmark too, and None removes it."""
        if name is None:
            node.bookmark = None
            self.bookmarks.pop(node, None)
        else:
            node.bookmark = self.bookmarks[node] = _encodable(name)

    # Deleting

    def delete(self, node: Node) -> None:
        """Hide a node and all that follows it."""
        if node.parent is None or node.is_hidden:
            return
        for each in self.subtree(node):
            each.is_hidden = True
        self.deleted[node] = None
        self._tell_watchers()

    def restore(self, node: Node) -> None:
        """Undo every deletion that hides a node."""
        if node.is_purged:
            raise ValueError("a purged node cannot come back")
        if not node.is_hidden:
            return
        deletions = [each for each in node.lineage() if each in self.deleted]
        for each in deletions:
            del self.deleted[each]
        for each in self.subtree(deletions[-1]):
            each.is_hidden = False
        self._tell_watchers()

    def purge(self, node: Node) -> None:
        """Forget a deletion for good, with any others inside it."""
        if node not in self.deleted or node.parent is None:
            raise ValueError("only what is deleted can be purged")
        node.parent.children.remove(node)
        pending = [node]
        while pending:
            each = pending.pop()
            each.is_purged = True
            self.deleted.pop(each, None)
            self.bookmarks.pop(each, None)
            pending += each.children
        self.nodes = [each for each in self.nodes if not each.is_purged]
        self.erasures += 1
        self._part_from_purged()

    def _part_from_purged(self) -> None:
        """Revisions keep the purged words that they show, and no others."""
        revisions = [node for node in self.nodes if node.parts]
        parts = {part for node in revisions for part in node.parts}
        sources = {source for source in {part.source for part in parts} if source.nodes[-1].is_purged}
        alone: dict[Part, Part] = {part: part.alone() for part in parts if part.source in sources}
        for node in revisions:
            node.parts = tuple(alone.get(part, part) for part in node.parts)
        for watcher in list(self.watchers):
            watcher.forget_scores()  # which go by the parts

    def discard(self, node: Node) -> None:
        """Forget typed text or a revision that another has replaced while it was being typed."""
        if node.parent is None or node.children or node.is_generated or node.is_purged:
            raise ValueError("only typing that nothing follows can be discarded")
        node.is_hidden = node.is_purged = True
        node.parent.children.remove(node)
        del self.nodes[bisect_left(self.nodes, node.number, key=attrgetter("number"))]
        self.deleted.pop(node, None)
        self.bookmarks.pop(node, None)
        self.discarded.append(node.number)
        for watcher in list(self.watchers):
            if watcher.head is node:
                watcher.follow_deletions()

    def _tell_watchers(self) -> None:
        for watcher in list(self.watchers):
            watcher.follow_deletions()

    # Reading

    @property
    def prompts(self) -> dict[Node, Chunks]:
        """With their texts, the oldest first."""
        return {node: node.chunks for node in self.root.children if isinstance(node, PromptNode)}

    def subtree(self, first: Node) -> Iterator[Node]:
        """A node and what follows it in reading order, without what was deleted by itself."""
        pending = [first]
        while pending:
            node = pending.pop()
            yield node
            pending += [child for child in reversed(node.children) if child not in self.deleted]

    def text_from(self, first: Node) -> str:
        """All the words of a `subtree`, with a new line wherever a turn or another branch begins."""
        pieces = []
        previous = first.parent
        for node in self.subtree(first):
            if node.role or node.parent is not previous:
                pieces.append(b"\n")
            pieces.append(node.piece)
            previous = node
        return b"".join(pieces).decode(errors="replace")

    def outline(self) -> Iterator[tuple[str, list[Node]]]:
        """Each run of nodes that has no fork or bookmark inside it, in reading order, with its tree lines."""
        pending = [(child, "", "") for child in reversed(self.root.live_children)]
        while pending:
            first, lead, indent = pending.pop()
            run = [first]
            while len(children := run[-1].live_children) == 1 and not children[0].is_bookmarked:
                run.append(children[0])
            yield lead, run
            for child in reversed(children):
                is_last = child is children[-1]
                pending.append((child, indent + ("└ " if is_last else "├ "), indent + ("  " if is_last else "│ ")))
