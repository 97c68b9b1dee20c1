"""The tree of everything that was typed or generated. Nodes are added and hidden, and never overwritten."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from ...engine.protocol import Model, Role, Token
from ...engine.settings import Settings


@dataclass(frozen=True)
class Origin:
    model: Model
    vocabulary: str
    settings: Settings | None = None  # None for a token that a person picked, and for the scores of typed text


@dataclass(eq=False, slots=True)
class Node:
    """One generated token, a stretch of typed text, or the start of a chat turn."""

    parent: "Node | None" = None
    text: str | None = None
    role: Role | None = None
    tokens: tuple[Token, ...] = ()  # for typed text only a cache, of how the model in `origin` reads it
    origin: Origin | None = None
    number: int = 0
    depth: int = 0
    children: list["Node"] = field(default_factory=list)
    visited: "Node | None" = None  # the child that was last on a shown branch
    is_bookmarked: bool = False
    is_deleted: bool = False

    @property
    def live_children(self) -> list["Node"]:
        return [child for child in self.children if not child.is_deleted]

    @property
    def has_siblings(self) -> bool:
        return self.parent is not None and len(self.parent.children) > 1 and len(self.parent.live_children) > 1

    @property
    def piece(self) -> bytes:
        return self.text.encode() if self.text is not None else b"".join(token.piece for token in self.tokens)

    def leaf(self) -> "Node":
        """The end of the branch through this node that was shown last."""
        node = self
        while True:
            if node.visited and not node.visited.is_deleted:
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


class Tree:
    def __init__(self) -> None:
        self.root = Node()
        self.nodes = [self.root]  # parents before their children
        self.deletions = 0  # grows whenever one is made or undone

    def add(self, node: Node) -> Node:
        assert node.parent
        node.number, node.depth = len(self.nodes), node.parent.depth + 1
        node.parent.children.append(node)
        self.nodes.append(node)
        return node

    def toggle_deleted(self, node: Node) -> None:
        node.is_deleted = not node.is_deleted
        self.deletions += 1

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
