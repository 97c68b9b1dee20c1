"""A tree as stretches of text between its forks and bookmarks, laid out for a person to read."""

import codecs
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

from gpt2_play.engine.prefixes import common_length
from gpt2_play.engine.protocol.prompts import Role

from .branch import Branch
from .tree import Node


def heading(role: Role) -> bytes:
    return f"\n\n{role.title()}: ".encode()


def spelling(node: Node) -> bytes:
    return heading(node.role) if node.role else node.piece


def prose(branch: Branch, start: int = 0, end: int | None = None) -> str:
    """Some tokens of a branch as a reader wants them: a chat's turns are named, and special tokens are left out."""
    pieces = [b"" if token.special else token.piece for token in branch.tokens]
    for index in branch.headings():
        pieces[index] = heading(branch.heading(index) or "user")
    text = b"".join(pieces[start:end]).decode(errors="replace")
    return text.lstrip("\n") if branch.tree.is_chat and start == 0 else text


@dataclass(eq=False)
class Stretch:
    nodes: list[Node]
    parent: "Stretch | None"
    is_shown: bool  # on the branch
    text: str = ""  # a character that is split across a fork belongs to the stretch that ends it
    start: int = 0  # in the text of any branch through it
    unfinished: bytes = b""  # of its last character
    children: list["Stretch"] = field(default_factory=list)  # the last is the one that was shown last
    shared: int = 0  # characters that it begins with, as a sibling does
    depth: int = 0  # the side branches that it lies in
    is_side: bool = False  # it begins one
    cut_from: "Stretch | None" = None  # the whole, if this row begins inside a revision, at a word of `nodes[0]`
    folded: int = 0  # how many versions this row stands for

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @cached_property
    def words(self) -> int:
        return len(self.text.split())

    @property
    def made_at(self) -> int | None:
        return self.nodes[-1].made_at

    def before(self, length: int) -> str:
        """The end of the text that leads to it."""
        text, stretch = "", self.parent
        while stretch and len(text) < length:
            text, stretch = stretch.text[-length:] + text, stretch.parent
        return text[-length:]

    def onward(self) -> Iterator["Stretch"]:
        """Those that follow it, on the branch through it that was shown last."""
        stretch = self
        while stretch.children:
            stretch = stretch.children[-1]
            yield stretch

    def after(self, length: int) -> str:
        text = ""
        for stretch in self.onward():
            text += stretch.text[:length]
            if len(text) >= length:
                break
        return text[:length]


def _read(nodes: list[Node], parent: Stretch | None, is_shown: bool) -> Stretch:
    spelt = (parent.unfinished if parent else b"") + b"".join([spelling(node) for node in nodes])
    text, used = codecs.utf_8_decode(spelt, "replace", False)
    start = parent.end if parent else 0
    return Stretch(nodes, parent, is_shown, text, start, spelt[used:])


def _arrange(siblings: list[Stretch]) -> None:
    """Put the main line last, and find how far each reads as another does."""
    siblings.sort(key=lambda each: bool(each.nodes[0].parent and each.nodes[0].parent.visited is each.nodes[0]))
    siblings.sort(key=lambda each: (each.is_shown, not each.folded))
    for first, second in pairwise(sorted(siblings, key=lambda each: each.text)):
        shared = common_length(first.text, second.text)
        first.shared, second.shared = max(first.shared, shared), shared


def stretches_of(branch: Branch) -> list[Stretch]:
    """Parents before their children."""
    ending_at: dict[Node | None, Stretch] = {}
    for _, nodes in branch.tree.outline():
        parent = ending_at.get(nodes[0].parent)
        ending_at[nodes[-1]] = _read(nodes, parent, nodes[0] in branch)
        if parent:
            parent.children.append(ending_at[nodes[-1]])
    return list(ending_at.values())


def outline(branch: Branch) -> list[Stretch]:
    return in_reading_order([each for each in stretches_of(branch) if each.parent is None])


def in_reading_order(firsts: list[Stretch]) -> list[Stretch]:
    """Side branches stand before the line that they leave, so a long story is never indented."""
    listed: list[Stretch] = []
    pending: list[Stretch] = []

    def put_off(siblings: list[Stretch], depth: int) -> None:
        _arrange(siblings)
        for stretch in reversed(siblings):
            stretch.is_side = stretch is not siblings[-1]
            stretch.depth = depth + stretch.is_side
            pending.append(stretch)

    put_off(firsts, 0)
    while pending:
        listed.append(pending.pop())
        put_off(listed[-1].children, listed[-1].depth)
    return listed
