"""Undo and redo for one branch, on a tree that other branches change too.

A point names the state to reach and never reverses what it finds, so it is right whatever happened in between.
"""

from typing import NamedTuple

from .branch import Branch, Outcome
from .tree import Node


class UndoPoint(NamedTuple):
    head: Node
    deleted: Node | None = None  # by the edit that this point undoes or redoes

    @property
    def is_purged(self) -> bool:
        return self.head.is_purged or (self.deleted is not None and self.deleted.is_purged)


class History:
    def __init__(self, branch: Branch) -> None:
        self._branch = branch
        self._undo: list[UndoPoint] = []
        self._redo: list[UndoPoint] = []

    def record(self, deleted: Node | None = None) -> None:
        """Call this before an edit."""
        self._undo.append(UndoPoint(self._branch.head, deleted))
        self._redo.clear()

    def undo(self) -> bool:
        if (point := self._take(self._undo, self._redo)) is None:
            return False
        if point.deleted:
            self._branch.tree.restore(point.deleted)
        self._arrive(point.head)
        return True

    def redo(self) -> bool:
        if (point := self._take(self._redo, self._undo)) is None:
            return False
        if point.deleted:
            self._branch.tree.delete(point.deleted)
        self._arrive(point.head)
        return True

    def _take(self, source: list[UndoPoint], target: list[UndoPoint]) -> UndoPoint | None:
        """The latest point that would change something. The way back from it goes to `target`."""
        head = self._branch.head
        while source:
            point = source.pop()
            if point != UndoPoint(head) and not point.is_purged:
                target.append(UndoPoint(head, point.deleted))
                return point
        return None

    def _arrive(self, head: Node) -> None:
        self._branch.tree.restore(head)  # another tab may have deleted it since
        self._branch.outcome = Outcome()
        self._branch.move_to(head)
