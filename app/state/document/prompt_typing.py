"""A prompt while it is being typed. It changes in place, so that keys make no branches, and yet no erasing is final."""

from gpt2_play.engine.prefixes import common_length
from gpt2_play.engine.protocol.tokens import Token

from .tree import Node, Tree

WORTH_KEEPING = 12  # characters erased in a row; fewer are a correction


def _still_valid(tokens: tuple[Token, ...], text: str) -> tuple[Token, ...]:
    """The old tokens that begin the new text, then the rest as one, so that tints hold still while it is scored."""
    wanted = text.encode()
    size = 0
    kept = []
    for token in tokens:
        if token.id is None or not wanted.startswith(token.piece, size):
            break
        kept.append(token)
        size += len(token.piece)
    if size < len(wanted):
        kept.append(Token(None, wanted[size:]))
    return tuple(kept)


def erased(old: str, new: str) -> int:
    """How many characters of `old` one edit took out, if it made `new`."""
    start = common_length(old, new)
    end = common_length(old[start:][::-1], new[start:][::-1])
    return len(old) - start - end


class TypedPrompt:
    def __init__(self, tree: Tree, text: str, earlier: Node | None) -> None:
        self._tree = tree
        self.node = tree.add_text(tree.root, text)
        self.node.tokens = _still_valid(earlier.tokens if earlier else (), text)
        self._before_erasing = ""
        self._erased_in_a_row = 0

    def can_become(self, text: str) -> bool:
        """Not once anything depends on it, and not if most of it would go at a stroke."""
        node = self.node
        if node.children or node.is_bookmarked or node.is_hidden:
            return False
        old = node.text or ""
        return erased(old, text) <= max(len(old) // 2, 1)

    def retype(self, text: str) -> None:
        self._keep_what_is_erased(text)
        self._tree.retype(self.node, text, _still_valid(self.node.tokens, text))

    def give_way_to(self, twin: Node) -> None:
        """It has come to read like another prompt, and one is enough."""
        self._keep_what_is_erased(twin.text or "")
        self._tree.discard(self.node)

    def _keep_what_is_erased(self, text: str) -> None:
        """The prompt as it was before a long run of erasing goes among the deleted, from where it can be restored."""
        old = self.node.text or ""
        count = erased(old, text)
        if not count or not self._erased_in_a_row:
            self._before_erasing = old
        self._erased_in_a_row = self._erased_in_a_row + count if count else 0
        if self._before_erasing and self._erased_in_a_row >= WORTH_KEEPING:
            self._tree.delete(self._tree.add_text(self._tree.root, self._before_erasing))
            self._before_erasing = ""
        if len(text) > len(old) - count:  # something was typed too, so the next erasing is of a new text
            self._erased_in_a_row = 0
