"""A story as one text with a caret in it, the prompt included.

Every edit is in the tree at once. All the edits since the model last wrote are one revision, which hangs where the
first of them is, and the version that they began from stays beside it.
"""

from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.prefixes import common_length

from . import differences
from .chunks import Chunks, chunked, joined
from .editing import BranchEditor
from .parts import Part, Parts, onward, source_of, spliced, starts_of, text_of
from .prompt_typing import erased
from .session import LONGEST_STORY
from .tree import Node

UNDO_STEPS = 500
WORTH_A_VERSION = 40  # characters erased in a row, after which the text as it was stays in the tree
SHORT_RUN = 512  # tokens; a stream is added to a shorter one, so that frames make no parts


class Version(NamedTuple):
    chunks: Chunks  # of the prompt
    parts: Parts  # what follows it

    @property
    def prompt(self) -> str:
        return joined(self.chunks)


class Step(NamedTuple):
    version: Version
    caret: int


def _changed(version: Version, body: str, change: differences.Change, spares_prompt: bool) -> tuple[Version, str]:
    """The version after a change of its whole text, and what follows the prompt in it."""
    (chunks, parts), (start, end, text), prompt = version, change, version.prompt
    joins_prompt = start == end == len(prompt) and not spares_prompt and not (body and text[:1].isspace())
    if start < len(prompt) or joins_prompt:
        chunks = chunked(prompt[:start] + text + prompt[end:], chunks)
        start, end, text = 0, max(end - len(prompt), 0), ""
    else:
        start, end = start - len(prompt), end - len(prompt)
    if text or start < end:
        body = body[:start] + text + body[end:]
        parts = spliced(parts, start, end, body)
    return Version(chunks, parts), body


def _kind(node: Node) -> object:
    """Neighbours of one kind are one source."""
    return node.vocabulary if node.is_generated else node


class Manuscript:
    def __init__(self, editor: BranchEditor) -> None:
        self._editor = editor
        self.branch = editor.branch
        self._tree = editor.branch.tree
        self.text = ""
        self.caret = self.mark = 0  # the selection lies between them
        self.changed_from = 0  # the first character that the view has not laid out as it is now
        self._undo: deque[Step] = deque(maxlen=UNDO_STEPS)
        self._redo: list[Step] = []
        self._goes_on_at: tuple[int, bool] | None = None  # the caret, and whether erasing, that continue the last step
        self._erased = 0  # in this step
        self._nodes: list[Node] = []  # of the base: the version that the edits are told from
        self._starts: list[int] = []  # of those nodes, in what follows the prompt
        self._base = Version((), ())
        self._base_text = ""
        self._made: list[Node] = []  # for the edits since then
        self._head = self.branch.head  # as the last edit left it
        self._rebase()

    # Following the branch

    def follow(self) -> None:
        """Take in what the model wrote, or whatever else has changed the branch."""
        branch, old = self.branch, self.text
        branch.sync()
        has_lost_base = bool(self._nodes) and self._nodes[-1].is_hidden
        if branch.head is self._head and joined(self._prompt_in_tree()) == self.version.prompt and not has_lost_base:
            return
        is_at_end = self.caret == self.mark == len(old)
        self._rebase()
        self._undo.clear()
        self._redo.clear()
        if is_at_end:
            self.select(len(self.text))
        elif not self.text.startswith(old):
            self.select(common_length(old, self.text))

    def _prompt_in_tree(self) -> Chunks:
        return self._tree.prompts[self.branch.nodes[0]] if self.branch.nodes else ()

    def _rebase(self) -> None:
        """The branch as it stands is the base from now on."""
        self.branch.sync()
        nodes = self.branch.nodes
        has_grown = bool(self._nodes) and self._nodes[-1] in self.branch
        parts = list(self._base.parts) if has_grown else []
        known = len(self._nodes) if has_grown else 1
        if parts and self._nodes[-1].is_generated and len(parts[-1].source.nodes) < SHORT_RUN:
            known -= len(parts.pop().source.nodes)
        self._starts[known:] = []
        self._starts[:1] = [0]
        length = starts_of(parts)[-1]
        for _, group in groupby(nodes[known:], _kind):
            run = list(group)
            added = run[0].parts or (source_of(run).whole,)
            offsets = added[0].source.offsets[:-1] if run[0].is_generated else [0]
            self._starts += [length + offset for offset in offsets]
            parts += added
            length += starts_of(added)[-1]
        self._nodes, self._made, self._head = list(nodes), [], self.branch.head
        self._base = Version(self._prompt_in_tree(), tuple(parts))
        self._goes_on_at = None
        self._show(self._base, text_of(parts))
        self._base_text = self.text

    def _show(self, version: Version, body: str, changed_from: int | None = None) -> None:
        text = version.prompt + body
        if changed_from is None:
            changed_from = len(self.text) if text.startswith(self.text) else 0
        self.changed_from = min(self.changed_from, changed_from)
        self.version, self._body, self.text = version, body, text
        self._part_starts = starts_of(version.parts)
        self.caret, self.mark = min(self.caret, len(text)), min(self.mark, len(text))

    # Storing

    def _store(self) -> None:
        """Put the text in the tree, in place of the nodes that the last key made."""
        is_free = all(set(node.children) <= set(self._made) and not node.is_bookmarked for node in self._made)
        replaced = self._made if is_free else []
        if self._head is (self._nodes[-1] if self._nodes else self._tree.root):
            self._editor.mark_undo()
        self._made = []
        self._head = self._grow()
        self._editor.show_revised(self._head)
        for node in reversed(replaced):
            self._tree.discard(node)

    def _grow(self) -> Node:
        prompt, parts, nodes = self.version.prompt, self.version.parts, self._nodes
        if nodes and self.text == self._base_text:
            self._show(self._base, self._base_text[len(self._base.prompt) :], len(self.text))
            return nodes[-1]
        if nodes and prompt == self._base.prompt:
            parent, parts = self._shared_beginning()
        else:
            parent = self._tree.add_text(self._tree.root, prompt)
            self._made.append(parent)
        if not parts:
            return parent
        self._made.append(self._tree.add_revision(parent, parts))
        return self._made[-1]

    def _shared_beginning(self) -> tuple[Node, Parts]:
        """The last node of the base that the text still begins with, and the parts after it."""
        old, new, nodes, starts = self._base.parts, self.version.parts, self._nodes, self._starts
        same = common_length(old, new)
        shared = self._part_starts[same]
        if same < min(len(old), len(new)) and old[same][:2] == new[same][:2]:
            shared += min(old[same].length, new[same].length)
        if same == len(old):
            kept = len(nodes)
        else:
            kept = max(bisect_left(starts, starts[bisect_right(starts, shared) - 1]), 1)
            shared = starts[kept]
        if kept > 1 and not nodes[kept - 1].is_generated and shared < len(self._body):
            kept -= 1  # typing goes on from there, and a model must read the two as one
            shared = starts[kept]
        return nodes[kept - 1], tuple(onward(new, self._part_starts, shared)[0])

    def _keep_version(self) -> None:
        """The next edit makes new nodes, so that the text as it is stays in the tree."""
        self._made = []
        self._goes_on_at = None

    # Editing

    def select(self, caret: int, mark: int | None = None) -> None:
        self.caret = caret
        self.mark = caret if mark is None else mark

    @property
    def selection(self) -> tuple[int, int]:
        return min(self.caret, self.mark), max(self.caret, self.mark)

    def write(self, text: str) -> None:
        """In place of the selection."""
        start, end = self.selection
        if start == end and not text:
            return
        version, body = _changed(self.version, self._body, differences.Change(start, end, text), spares_prompt=False)
        self._check_length(version, body)
        begins_word = text[:1].isspace() and not self.text[start - 1 : start].isspace()
        if self._goes_on_at not in ((start, not text), (end, not text)) or begins_word or (text and start < end):
            self._begin_step(end)
        before, self._erased = self._erased, self._erased + end - start
        if self._made and before < WORTH_A_VERSION <= self._erased:
            self._arrive(self._undo[-1])  # as it was before the erasing began
            self._keep_version()
        self._show(version, body, start)
        self.select(start + len(text))
        self._goes_on_at = self.caret, not text
        self._store()

    def _check_length(self, version: Version, body: str) -> None:
        if len(version.prompt) + len(body) > max(LONGEST_STORY, len(self.text)):
            raise PlayError(f"The story would pass the limit of {LONGEST_STORY:,} characters")

    def _begin_step(self, caret: int) -> None:
        self._undo.append(Step(self.version, caret))
        self._redo.clear()
        self._erased = 0

    def rewrite(self, text: str, spares_prompt: bool = False) -> bool:
        """Make it read `text`, with every word that stays still its writer's. Returns whether anything changed."""
        offset = len(self.version.prompt) if spares_prompt else 0
        if text == self.text[offset:]:
            return False
        version, body = self.version, self._body
        found = list(differences.changes(self.text[offset:], text, offset))
        for change in reversed(found):
            version, body = _changed(version, body, change, spares_prompt)
        self._check_length(version, body)
        self._keep_version()
        self._begin_step(self.caret)
        self._show(version, body)
        self.select(found[0].start)
        self._store()
        self._keep_version()
        return True

    def keep_story_of(self, other: "Manuscript") -> None:
        """Put all that follows another's prompt after this one's."""
        self._show(self.version._replace(parts=other.version.parts), other._body)
        self._store()

    def end_at_caret(self) -> None:
        """What followed stays in the version before."""
        self._editor.mark_undo()
        self._keep_version()
        self.select(self.caret, len(self.text))
        self.write("")

    def _arrive(self, step: Step) -> None:
        self._show(step.version, text_of(step.version.parts))
        self.select(min(step.caret, len(self.text)))
        self._goes_on_at = None
        self._store()

    def undo(self) -> bool:
        """Word by word through the typing, and then through the history of the branch."""
        if not self._undo:
            return self._editor.undo()
        if not self._redo and erased(self.text, self._base_text) >= WORTH_A_VERSION:
            self._keep_version()  # what is undone here could otherwise be lost at the next key
        self._redo.append(Step(self.version, self.caret))
        self._arrive(self._undo.pop())
        return True

    def redo(self) -> bool:
        if not self._redo:
            return self._editor.redo()
        self._undo.append(Step(self.version, self.caret))
        self._arrive(self._redo.pop())
        return True

    # Reading

    def stretches(self, start: int, end: int) -> Iterator[tuple[int, int, Part | None]]:
        """A range of characters, cut where its parts meet. The prompt has no part."""
        offset, starts = len(self.version.prompt), self._part_starts
        if start < offset:
            yield start, min(end, offset), None
        for place in range(max(bisect_right(starts, start - offset) - 1, 0), len(starts) - 1):
            if offset + starts[place] >= end:
                return
            yield max(offset + starts[place], start), min(offset + starts[place + 1], end), self.version.parts[place]

    def offset_of_byte(self, byte: int) -> int:
        return min(len(self.branch.content()[:byte].decode(errors="replace")), len(self.text))

    @property
    def byte_of_caret(self) -> int:
        """A model can write bytes that make no character, so encoding the text again would not tell."""
        content = self.branch.content()
        places = range(len(content) + 1)
        return bisect_right(places, self.caret, key=lambda end: len(content[:end].decode(errors="replace"))) - 1

    def offset_of_token(self, index: int) -> int:
        """Where its word begins, after the space that the token holds."""
        offset = self.offset_of_byte(self.branch.byte_of(index))
        return offset + self.text.startswith(" ", offset)

    def put_cursor_at_caret(self) -> None:
        if self.caret >= len(self.text):
            self.branch.move_cursor(None)
        else:
            self.branch.aim_cursor(self.byte_of_caret)
