"""The edits of a branch. Each adds to the tree or moves through it, and each can be undone."""

from dataclasses import replace

from gpt2_play.engine.protocol.prompts import Role
from gpt2_play.engine.protocol.tokens import Token

from .branch import Branch, Outcome
from .history import History
from .parts import starts_of, up_to
from .passage import continues_character
from .prompt_typing import TypedPrompt
from .tree import Node, Origin


class BranchEditor:
    def __init__(self, branch: Branch) -> None:
        self.branch = branch
        self._tree = branch.tree
        self._history = History(branch)
        self._typing: TypedPrompt | None = None

    def mark_undo(self, deleted: Node | None = None) -> None:
        """Undo will come back to here."""
        self._history.record(deleted)
        self._typing = None

    def go_to(self, head: Node) -> None:
        self.mark_undo()
        self.branch.outcome = Outcome()
        self.branch.move_to(head)
        self.branch.cursor = None

    def show_revised(self, head: Node) -> None:
        """Go to a text that a key has changed. The keys before it have the point to undo to."""
        self._typing = None
        self.branch.outcome = Outcome()
        self.branch.cursor = None
        self.branch.move_to(head)

    def undo(self) -> bool:
        self._typing = None
        return self._history.undo()

    def redo(self) -> bool:
        self._typing = None
        return self._history.redo()

    def set_prompt(self, text: str) -> None:
        branch = self.branch
        shown = branch.nodes[0] if branch.nodes else None
        if shown and shown.text == text:
            return
        if len(branch.nodes) > 1:
            branch.left_behind = branch.head
        if self._typing is None or self._typing.node is not shown or not self._typing.can_become(text):
            self.mark_undo()
        twin = next((node for node in self._tree.root.live_children if node.text == text), None)
        if twin:
            if self._typing:
                self._typing.give_way_to(twin)
            self._typing = None
            branch.move_to(twin.leaf())
        else:
            if self._typing:
                self._typing.retype(text)
            else:
                self._typing = TypedPrompt(self._tree, text, shown)
            branch.move_to(self._typing.node)
        branch.cursor = None
        branch.outcome = Outcome()

    def _typed(self, parent: Node, text: str) -> Node:
        twin = next((node for node in parent.live_children if node.text == text), None)
        return twin or self._tree.add_text(parent, text)

    def _cut(self, index: int, then: str = "") -> Node:
        """The node that ends the text before token `index`, followed by the typed text `then`."""
        branch = self.branch
        if index >= len(branch.tokens):
            parent, text = branch.head, then
        else:
            owner = branch.owners[index]
            assert owner.parent
            parent, kept = owner.parent, branch.text(branch.start_of(owner.depth - 1), index)
            if owner.parts:
                parent, kept = self._beginning_of(owner, len(kept)), ""
            text = kept + then
        if parent is self._tree.root and self._tree.is_chat:
            parent = self._turn(parent, "user")
        return self._typed(parent, text) if text or parent is self._tree.root else parent

    def _beginning_of(self, revision: Node, length: int) -> Node:
        assert revision.parent
        parts = tuple(up_to(revision.parts, starts_of(revision.parts), length)[0])
        if not parts:
            return revision.parent
        twin = next((node for node in revision.parent.live_children if node.parts == parts), None)
        return twin or self._tree.add_revision(revision.parent, parts)

    def _within_turn(self, index: int) -> int:
        """Nothing is written before a turn's heading."""
        is_heading = index < len(self.branch.tokens) and self.branch.heading(index)
        return index + 1 if is_heading else index

    def _between_characters(self, index: int) -> int:
        while index and self.branch.is_inside_character(index):
            index -= 1
        return self._within_turn(index)

    def anchor(self, index: int) -> Node:
        """The node after which the model sees exactly the tokens before `index`."""
        branch = self.branch
        index = start = self._within_turn(index)
        if index >= len(branch.tokens) or branch.owners[index].is_generated or branch.heading(index):
            return self._cut(index)
        if (origin := branch.origin_at(index)) is None:  # no model has read it yet
            return self._cut(self._between_characters(index))
        # Text cannot end inside a character, and white space at its end would be split anew. Those stay as tokens.
        while start and branch.owners[start - 1] is branch.owners[index]:
            follows_typed_space = branch.is_typed(start - 1) and branch.tokens[start - 1].piece.isspace()
            if not branch.is_inside_character(start) and not (follows_typed_space and branch.is_typed(index)):
                break
            start -= 1
        node = self._cut(start)
        for token in branch.tokens[start:index]:
            node = self._tree.add_token(node, token, replace(origin, settings=None))
        return node

    def type_at(self, index: int, text: str) -> None:
        self.go_to(self._cut(self._between_characters(index), text))

    def pick(self, index: int, token: Token, origin: Origin) -> None:
        self.go_to(self._tree.add_token(self.anchor(index), token, origin))

    def rewrite(self, start: int, end: int, text: str) -> bool:
        """Branch so that the tokens from `start` to `end` read `text`, and end there. Unchanged tokens are kept."""
        if self.branch.text(start, end) == text:
            return False
        wanted = text.encode()
        kept_tokens, kept_bytes = start, 0
        size = 0
        for index in range(start, end):
            piece = self.branch.tokens[index].piece
            if not wanted.startswith(piece, size):
                break
            size += len(piece)
            if not continues_character(wanted[size : size + 1]):
                kept_tokens, kept_bytes = index + 1, size
        rest = wanted[kept_bytes:].decode()
        self.go_to(self._cut(kept_tokens, rest))
        return True

    def _turn(self, parent: Node, role: Role) -> Node:
        twin = next((node for node in parent.live_children if node.role == role), None)
        return twin or self._tree.add_turn(parent, role)

    def begin_turn(self, role: Role, text: str | None = None) -> None:
        turn = self._turn(self.branch.head, role)
        self.branch.move_to(turn if text is None else self._typed(turn, text))
        self.branch.cursor = None

    def flip(self, direction: int) -> bool:
        branch = self.branch
        if branch.cursor is None and branch.head.live_children:
            self.go_to(branch.head.leaf())
            return True
        if (node := branch.nearest_fork()) is None or node.parent is None:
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
        node = branch.nearest_fork() if branch.cursor is None else branch.owners[branch.cursor]
        has_no_later_fork = node is None or node.depth == 1
        if branch.cursor is None and has_no_later_fork and len(branch.nodes) > 1:
            node = branch.nodes[1]  # all of the output
        is_prompt = node is not None and node.depth == 1 and not node.role
        return None if is_prompt else node

    def delete(self, node: Node) -> None:
        """Hide a node and all that follows it."""
        assert node.parent
        self.mark_undo(node)
        was_shown = node in self.branch
        self._tree.delete(node)
        if was_shown:
            self.branch.move_to(node.parent.leaf())

    def delete_from(self, index: int) -> None:
        """For a token inside a revision, whose beginning stays."""
        revision, kept = self.branch.owners[index], self.anchor(index)
        self.delete(revision)
        self.branch.move_to(kept)

    def restore(self, node: Node) -> None:
        self._tree.restore(node)
        self.show(node)
