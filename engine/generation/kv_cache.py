"""Which tokens the KV cache holds. The keys and values themselves are the backend's.

Pages form a tree of prefixes. Texts that begin alike, under the same edit, share pages, so a branch, an undo or another
sample costs only the tokens that are new. Jobs take turns, so the pages of one that waits are not given to another.
"""

import contextlib
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, count, islice
from typing import NamedTuple

from gpt2_play.engine.backends.base import PAGE, Backend, Batch
from gpt2_play.engine.prefixes import common_length
from gpt2_play.engine.storage import MEBIBYTE
from gpt2_play.engine.transformer.taps import UNEDITED, Edit

Ids = tuple[int, ...]


class Reading(NamedTuple):
    """All that keys, values and logits depend on."""

    ids: Ids
    edit: Edit = UNEDITED


SPARE_BYTES = 96 * MEBIBYTE  # for texts that are not in use, beyond the most that were ever in use at once
PATIENCE = 8  # turns of other jobs, after which a text that was expected is taken to be abandoned


@dataclass(eq=False)
class _Page:
    number: int
    parent: "_Page | None"
    edit: Edit = UNEDITED
    tokens: Ids = ()
    guesses: Ids = ()  # whose keys and values lie after those of the tokens, but which are not held until claimed
    children: list["_Page"] = field(default_factory=list)

    def extend_to(self, tokens: Ids) -> None:
        written = self.tokens + self.guesses
        self.tokens = tokens
        self.guesses = written[len(tokens) :] if written[: len(tokens)] == tokens else ()


class KvCache:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._spare = max(2, SPARE_BYTES // backend.page_bytes)
        self._most_in_use = 0
        self._turn = 0
        self._paused: dict[object, Sequence[Reading]] = {}
        self._expected: dict[Reading, int] = {}  # until which turn
        self._lent: dict[object, list[int]] = {}
        self.clear()

    def clear(self) -> None:
        self._root = _Page(-1, None)
        self._in_use: set[_Page] = set()
        self._awaited: set[_Page] = set()  # by other jobs
        self._by_age: OrderedDict[_Page, None] = OrderedDict()  # a parent is always younger than its children

    def held(self, text: Reading) -> int:
        """How many of the first tokens are in the cache."""
        return self._find(text)[1]

    def keep(self, texts: Sequence[Reading]) -> list[int]:
        """Name the texts that the next claims are for, so that none loses a page. Returns what is `held` of each."""
        found = [self._find(text) for text in texts]
        self._in_use = {page for path, _ in found for page in self._touch(path)}
        self._turn += 1
        self._expected = {text: until for text, until in self._expected.items() if until >= self._turn}
        waiting = chain(self._expected, *self._paused.values())
        self._awaited = {page for text in waiting for page in self._find(text)[0]}
        return [held for _, held in found]

    @contextlib.contextmanager
    def pausing(self, texts: Sequence[Reading]) -> Iterator[None]:
        """These texts keep their pages while their job waits inside the block."""
        job = object()
        self._paused[job] = texts
        try:
            yield
        finally:
            del self._paused[job]

    def expect(self, texts: Sequence[Reading]) -> None:
        """These texts keep their pages until they have `arrived`, or for `PATIENCE` turns if their job was stopped."""
        self._expected.update(dict.fromkeys(texts, self._turn + PATIENCE))

    def arrived(self, texts: Sequence[Reading]) -> None:
        for text in texts:
            self._expected.pop(text, None)

    def claim(self, text: Reading) -> list[int]:
        """The text's pages. The caller must now compute the tokens that were not `held`."""
        ids, edit = text
        path, held = self._find(text)
        if held < len(ids):
            if held % PAGE and len(path[-1].tokens) > held % PAGE:  # the text parts from another inside this page
                original = path.pop()
                path.append(self._allocate(original.parent or self._root, edit))
                self._backend.copy_page(original.number, path[-1].number)
            for index in range(held // PAGE, (len(ids) - 1) // PAGE + 1):
                if index == len(path):
                    path.append(self._allocate(path[-1] if path else self._root, edit))
                path[index].extend_to(ids[index * PAGE : (index + 1) * PAGE])
        return [page.number for page in self._touch(path)]

    def batch(self, texts: Sequence[Reading], new: int, wanted: int) -> Batch:
        """The last `new` tokens of each text, whose other tokens must be held. It must be run at once."""
        pages = [self.claim(text) for text in texts]
        starts = [len(text.ids) - new for text in texts]
        return Batch([text.ids[-new:] for text in texts], starts, pages, wanted, [text.edit for text in texts])

    def beyond(self, text: Reading) -> Ids:
        """The tokens that follow a text in its last page."""
        path, held = self._find(text)
        return path[-1].tokens[(held - 1) % PAGE + 1 :] if held == len(text.ids) else ()

    def note_guesses(self, text: Reading, guesses: Ids) -> None:
        """A pass has written these after a text that is held. No page is spent on them, and none is copied."""
        if not self.beyond(text):
            self._find(text)[0][-1].guesses = guesses

    def written(self, text: Reading) -> int:
        """How many of the first tokens need no pass once they are claimed: those held, and those guessed after them."""
        path, held = self._find(text)
        if held % PAGE and len(path[-1].tokens) == held % PAGE:
            return held + common_length(path[-1].guesses, text.ids[held:])
        return held

    @contextlib.contextmanager
    def lending(self, pages: int) -> Iterator[list[int]]:
        """Pages outside the tree, which nothing else finds or overwrites, even if the cache is cleared."""
        job = object()
        numbers = self._lent[job] = list[int]()
        try:
            numbers += islice(self._free_numbers(), pages)
            yield numbers
        finally:
            del self._lent[job]

    def _find(self, text: Reading) -> tuple[list[_Page], int]:
        ids, edit = text
        path, page = [], self._root
        for start in range(0, len(ids), PAGE):
            chunk, shared = ids[start : start + PAGE], 0
            for child in page.children:
                if child.edit != edit:
                    continue
                if child.tokens == chunk:
                    page, shared = child, len(chunk)
                    break
                if (length := common_length(child.tokens, chunk)) > shared:
                    page, shared = child, length
            if shared:
                path.append(page)
            if shared < PAGE:
                return path, start + shared
        return path, len(ids)

    def _touch(self, path: list[_Page]) -> list[_Page]:
        for page in reversed(path):
            self._by_age.move_to_end(page)
        return path

    def _free_numbers(self) -> Iterator[int]:
        """The lowest first, as the backend has memory for all up to the highest that was ever used."""
        taken = {page.number for page in self._by_age}.union(*self._lent.values())
        return (number for number in count() if number not in taken)

    def _allocate(self, parent: _Page, edit: Edit) -> _Page:
        idle = (page for page in self._by_age if page not in self._in_use and page not in self._awaited)
        oldest = next(idle, None) if len(self._by_age) >= self._most_in_use + self._spare else None
        if oldest and oldest.parent:
            del self._by_age[oldest]
            oldest.parent.children.remove(oldest)
            number = oldest.number
        else:
            number = next(self._free_numbers())
        page = _Page(number, parent, edit)
        parent.children.append(page)
        self._by_age[page] = None
        self._in_use.add(page)
        self._most_in_use = max(self._most_in_use, len(self._in_use))
        return page
