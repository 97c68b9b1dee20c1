"""Changing a reply or a system turn in the middle of a chat, so that the turns after it stay."""

from collections.abc import Iterable
from dataclasses import replace

from gpt2_play.engine.protocol.prompts import Notes
from gpt2_play.engine.protocol.tokens import Token

from .conversation import Turn, turns
from .editing import BranchEditor
from .tree import Node, Tree


def _copied(tree: Tree, nodes: Iterable[Node], parent: Node, old_system: Notes | None = None) -> Node:
    """The last of their copies. Tokens stay their model's. They keep their odds only if given `old_system`."""
    for node in nodes:
        if node.role:
            parent = tree.add_turn(parent, node.role)
        elif node.text is not None or node.origin is None:
            parent = tree.add_text(parent, node.text or "")
        elif old_system:
            parent = tree.add_token(parent, node.tokens[0], replace(node.origin, notes=old_system))
        else:
            token = node.tokens[0]
            bare = Token(token.id, token.piece, special=token.special, clipped=token.clipped, ends=token.ends)
            parent = tree.add_token(parent, bare, replace(node.origin, settings=None))
    return parent


def rewrite_reply(editor: BranchEditor, turn: Turn, text: str) -> None:
    """Only what was changed counts as typed. The old reply stays as a branch."""
    branch, old = editor.branch, turn.text(editor.branch).encode()
    new = text.encode()
    if new == old:
        return
    end = turn.stop - branch.tokens[turn.stop - 1].ends
    tail, size = end, 0  # the first token of the unchanged end, and that end's bytes
    for index in reversed(range(turn.start, end)):
        piece = branch.tokens[index].piece
        if not branch.owners[index].is_generated or not new.endswith(piece, 0, len(new) - size):
            break
        size += len(piece)
        tail = tail if branch.is_inside_character(index) else index
    kept = sum(len(token.piece) for token in branch.tokens[tail:end])
    later = branch.nodes[branch.owners[tail].depth - 1 :] if tail < len(branch.tokens) else []
    if editor.rewrite(turn.start, tail, new[: len(new) - kept].decode()):
        branch.move_to(_copied(branch.tree, later, branch.head))


def leave_system_turn(editor: BranchEditor) -> None:
    """Go on without the system turn that begins a chat from format 1. It stays in the tree."""
    branch = editor.branch
    if branch.nodes and branch.nodes[0].role == "system":
        system, *others = turns(branch)
        later = branch.nodes[others[0].node.depth - 1 :] if others else []
        editor.go_to(_copied(branch.tree, later, branch.tree.root, Notes(pinned=system.text(branch))))
