"""The node that holds a bookmark. It is the one that first held the word, so the bookmark follows it through edits."""

import re

from .branch import Branch
from .editing import BranchEditor
from .manuscript import Manuscript
from .parts import onward, starts_of, up_to
from .tree import Node

WORD = re.compile(r"\s*\S{1,32}|\s+")


def _is_in_tree(node: Node) -> bool:
    return node.parent is not None and not node.is_hidden and not node.is_purged


def _word_at(text: str, offset: int) -> tuple[int, int]:
    """With the white space before it."""
    return next(word.span() for word in WORD.finditer(text) if word.end() > min(offset, len(text) - 1))


def _typed_run(branch: Branch, index: int) -> range:
    """The tokens around this one that have its author."""
    authors = branch.authors
    start = next((at + 1 for at in range(index, -1, -1) if authors[at] is not authors[index]), 0)
    stop = next((at for at in range(index, len(authors)) if authors[at] is not authors[index]), len(authors))
    return range(start, stop)


def _set_apart(editor: BranchEditor, owner: Node, start: int, end: int) -> Node:
    """Show the same text, with a node of their own for these characters of what follows the prompt."""
    branch, tree, head = editor.branch, editor.branch.tree, editor.branch.head
    manuscript, byte = Manuscript(editor), branch.byte_of(branch.position)
    parts, body = manuscript.version.parts, manuscript.text[len(manuscript.version.prompt) :]
    leading, start = up_to(parts, starts_of(parts), start)
    after, end = onward(parts, starts_of(parts), end)
    owner_start = len(branch.text(branch.start_of(1), branch.start_of(owner.depth - 1)))
    before, _ = onward(tuple(leading), starts_of(leading), owner_start)
    assert owner.parent
    word = tree.add_text(tree.add_revision(owner.parent, tuple(before)) if before else owner.parent, body[start:end])
    editor.show_revised(tree.add_revision(word, tuple(after)) if after else word)
    branch.aim_cursor(byte)
    if head is owner and head.parts and not head.children and not head.is_bookmarked:
        tree.discard(head)
    return word


def node_to_bookmark(editor: BranchEditor) -> Node:
    """For the word at the cursor. One that was typed into a story among others is first given a node."""
    branch = editor.branch
    index = min(branch.position, len(branch.tokens) - 1)
    if index < 0 or branch.tree.is_chat or branch.owners[index].depth == 1:
        return branch.node_at_cursor
    owner, author = branch.owners[index], branch.authors[index]
    if author.is_generated:
        return author if _is_in_tree(author) else owner
    run = _typed_run(branch, index)
    start, end = _word_at(branch.text(run.start, run.stop), len(branch.text(run.start, index)))
    if start == 0 and _is_in_tree(author):
        return author
    offset = len(branch.text(branch.start_of(1), run.start))
    return _set_apart(editor, owner, offset + start, offset + end)
