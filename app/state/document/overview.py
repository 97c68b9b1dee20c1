"""The rows of the tree. What a writer left at a word stays at that word, in the version that is on show."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from .branch import Branch
from .outline import Stretch, in_reading_order, stretches_of
from .prompt_typing import erased
from .tree import Node

FEWEST_FOLDED = 2


def _count_ends(firsts: list[Stretch]) -> int:
    count, pending = 0, list(firsts)
    while pending:
        children = pending.pop().children
        count += not children
        pending += children
    return count


class _Overview:
    def __init__(self, branch: Branch) -> None:
        self._branch = branch
        self._stretches = stretches_of(branch)
        self.firsts = [each for each in self._stretches if each.parent is None]
        self._authors = set(branch.authors)

    def _is_version(self, stretch: Stretch) -> bool:
        """Whether it is another wording of the story, and not another way for it to go on."""
        if stretch.nodes[-1].depth == 1:  # a prompt alone
            is_alike = erased(stretch.text, self._branch.nodes[0].text or "") < len(stretch.text) // 2
            return any(map(self._is_version, stretch.children)) if stretch.children else is_alike
        first = stretch.nodes[stretch.parent is None]
        return bool(first.parts) or first in self._authors

    def _kept(self) -> Iterator[tuple[int, Stretch]]:
        """Stretches of earlier versions whose first word the branch has too, with the character at which it has."""
        branch = self._branch
        beginning_at = {each.nodes[0]: each for each in self._stretches if not each.is_shown}
        offset = counted = 0
        for index, author in enumerate(branch.authors):
            if (stretch := beginning_at.pop(author, None)) and not branch.is_inside_character(index):
                offset, counted = offset + len(branch.text(counted, index)), index
                yield offset, stretch

    def _take_forks_at(self, kept: Stretch) -> list[Stretch]:
        if kept.parent is None or kept.parent.is_shown:
            return []
        forks = [each for each in kept.parent.children if not self._is_version(each)]
        kept.parent.children = [each for each in kept.parent.children if each not in forks]
        return forks

    def carry_over_forks_and_bookmarks(self) -> None:
        siblings = self.firsts
        for offset, kept in self._kept():
            forks = self._take_forks_at(kept)
            if not forks and not kept.nodes[0].is_bookmarked:
                continue
            shown = next(each for each in siblings if each.is_shown)
            while offset >= shown.end and any(each.is_shown for each in shown.children):
                siblings = shown.children
                shown = next(each for each in siblings if each.is_shown)
            length = offset - shown.start
            rest = replace(shown, nodes=[kept.nodes[0], shown.nodes[-1]], text=shown.text[length:], start=offset)
            rest.cut_from = shown.cut_from or shown
            siblings.remove(shown)
            if length:
                rest.parent = replace(shown, text=shown.text[:length], children=[])
                siblings.append(rest.parent)
                siblings = rest.parent.children
            siblings += [*forks, rest]

    def _leading_to_bookmarks(self) -> set[Stretch]:
        """To those that the branch does not have."""
        found: set[Stretch] = set()
        for stretch in reversed(self._stretches):
            is_own = stretch.nodes[0].is_bookmarked and stretch.nodes[0] not in self._authors
            if is_own or not found.isdisjoint(stretch.children):
                found.add(stretch)
        return found

    def fold_versions(self, unfolded: Collection[Node]) -> None:
        siblings, marked = self.firsts, self._leading_to_bookmarks()
        while shown := next((each for each in siblings if each.is_shown), None):
            versions = [
                each for each in siblings if not each.is_shown and each not in marked and self._is_version(each)
            ]
            count = _count_ends(versions)
            if count >= FEWEST_FOLDED and not any(each.nodes[0] in unfolded for each in versions):
                fold = replace(versions[-1], text="", children=[], folded=count)
                siblings[:] = [fold, *(each for each in siblings if each not in versions)]
            siblings = shown.children


def overview(branch: Branch, unfolded: Collection[Node] = ()) -> list[Stretch]:
    """Earlier versions that part at one place are one row, unless one of them begins at a node that is `unfolded`."""
    rows = _Overview(branch)
    if not branch.tree.is_chat:
        rows.carry_over_forks_and_bookmarks()
        rows.fold_versions(unfolded)
    return in_reading_order(rows.firsts)
