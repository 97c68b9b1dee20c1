"""The edits of a branch. Each adds to the tree or moves through it, and each can be undone."""

from ...engine.protocol import Role, Token
from .branch import Branch, Outcome
from .tree import Node, Origin


class Editor:
    def __init__(self, branch: Branch) -> None:
        self.branch, self._tree = branch, branch.tree
        self._undo: list[tuple[Node, Node | None]] = []  # a head, and a node whose deletion to reverse
        self._redo: list[tuple[Node, Node | None]] = []
        self._draft: Node | None = None  # a prompt that is still being typed, and so changes in place

    def checkpoint(self, deleted: Node | None = None) -> None:
        self._undo.append((self.branch.head, deleted))
        self._redo.clear()
        self._draft = None

    def go_to(self, head: Node) -> None:
        self.checkpoint()
        self.branch.outcome = Outcome()
        self.branch.move_to(head)
        self.branch.cursor = None

    def undo(self) -> bool:
        return self._travel(self._undo, self._redo)

    def redo(self) -> bool:
        return self._travel(self._redo, self._undo)

    def _travel(self, source: list[tuple[Node, Node | None]], target: list[tuple[Node, Node | None]]) -> bool:
        while source and source[-1] == (self.branch.head, None):
            source.pop()
        if not source:
            return False
        head, deleted = source.pop()
        target.append((self.branch.head, deleted))
        if deleted:
            self._tree.toggle_deleted(deleted)
        self._draft, self.branch.outcome = None, Outcome()
        self.branch.move_to(head)
        return True

    def set_prompt(self, text: str) -> None:
        branch, draft = self.branch, self._draft
        if branch.nodes and branch.nodes[0].text == text:
            return
        old_tokens = branch.nodes[0].tokens if branch.nodes else ()
        twin = next((node for node in self._tree.root.live_children if node.text == text), None)
        if draft is None or draft.children or draft.is_bookmarked:
            self.checkpoint()
            draft = None
        if twin:
            if draft:
                self._tree.toggle_deleted(draft)
            self._draft = None
            branch.move_to(twin.leaf())
        else:
            self._draft = draft = draft or self._tree.add(Node(self._tree.root))
            draft.text, draft.tokens, draft.origin = text, _still_valid(old_tokens, text), None
            branch.move_to(draft)
        branch.cursor, branch.outcome = None, Outcome()

    def _typed(self, parent: Node, text: str) -> Node:
        twin = next((node for node in parent.live_children if node.text == text), None)
        return twin or self._tree.add(Node(parent, text))

    def anchor(self, index: int, then: str = "") -> Node:
        """The node that holds the text before token `index`, followed by the typed text `then`."""
        branch = self.branch
        if index >= len(branch.tokens):
            parent, kept = branch.head, ""
        elif (owner := branch.owners[index]).role:  # nothing is written before a turn's heading
            parent, kept = owner, ""
        else:
            assert owner.parent
            parent, kept = owner.parent, branch.text(branch.start_of(owner.depth - 1), index)
        return self._typed(parent, kept + then) if kept + then or parent is self._tree.root else parent

    def type_at(self, index: int, text: str) -> None:
        self.go_to(self.anchor(index, text))

    def pick(self, index: int, token: Token, origin: Origin) -> None:
        self.go_to(self._tree.add(Node(self.anchor(index), tokens=(token,), origin=origin)))

    def rewrite(self, start: int, end: int, text: str) -> bool:
        """Branch so that the tokens from `start` to `end` read `text`, and end there. Unchanged tokens are kept."""
        if self.branch.text(start, end) == text:
            return False
        wanted, index, size = text.encode(), start, 0
        kept = (start, 0)
        while index < end and wanted.startswith(piece := self.branch.tokens[index].piece, size):
            index, size = index + 1, size + len(piece)
            if size == len(wanted) or wanted[size] & 0xC0 != 0x80:  # not inside a character
                kept = (index, size)
        rest = wanted[kept[1] :].decode()
        if kept[0] == end and end > start and end < len(self.branch.tokens):  # the end of a turn that others follow
            last = self.branch.owners[end - 1]
            self.go_to(self._typed(last, rest))
        else:
            self.type_at(kept[0], rest)
        return True

    def begin_turn(self, role: Role, text: str | None = None) -> None:
        head = self.branch.head
        twin = next((node for node in head.live_children if node.role == role), None)
        turn = twin or self._tree.add(Node(head, role=role))
        self.branch.move_to(turn if text is None else self._typed(turn, text))
        self.branch.cursor = None

    def fork(self) -> Node | None:
        """The nearest node at or before the cursor that has siblings."""
        branch = self.branch
        node = branch.head if branch.cursor is None else branch.owners[branch.cursor]
        return next((each for each in node.lineage() if each.has_siblings), None)

    def flip(self, direction: int) -> bool:
        branch = self.branch
        if branch.cursor is None and branch.head.live_children:
            self.go_to(branch.head.leaf())
            return True
        if (node := self.fork()) is None or node.parent is None:
            return False
        siblings = node.parent.live_children
        self.show(siblings[(siblings.index(node) + direction) % len(siblings)])
        return True

    def show(self, node: Node) -> None:
        """Go to a branch through this node, with the cursor on it."""
        self.go_to(node.leaf())
        self.branch.move_cursor(self.branch.start_of(node.depth - 1))

    def deletable(self) -> Node | None:
        """The node at the cursor or, with the cursor at the end, the last fork. Never a prompt."""
        branch = self.branch
        node = self.fork() if branch.cursor is None else branch.owners[branch.cursor]
        if branch.cursor is None and (node is None or node.depth == 1) and len(branch.nodes) > 1:
            node = branch.nodes[1]
        return node if node and (node.depth > 1 or node.role) else None

    def delete(self, node: Node) -> None:
        """Hide a node and all that follows it."""
        assert node.parent
        self.checkpoint(node)
        was_shown = node in self.branch
        self._tree.toggle_deleted(node)
        self.branch.move_to(node.parent.leaf() if was_shown else self.branch.head)


def _still_valid(tokens: tuple[Token, ...], text: str) -> tuple[Token, ...]:
    """The old tokens that begin the new text, then the rest as one, so that tints hold still while it is scored."""
    wanted, size, kept = text.encode(), 0, []
    for token in tokens:
        if token.id is None or not wanted.startswith(token.piece, size):
            break
        kept.append(token)
        size += len(token.piece)
    return (*kept, Token(None, wanted[size:])) if size < len(wanted) else tuple(kept)
