"""Which tokens the KV cache holds. The keys and values themselves are the backend's.

Pages form a tree of prefixes. Texts that begin alike share pages, so a branch, an undo or another sample costs only the
tokens that are new. Jobs take turns, so the pages of one that is waiting for its turn are not given to another.
"""

import contextlib
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

from gpt2_play.engine.backends.base import PAGE, Backend
from gpt2_play.engine.prefixes import common_length
from gpt2_play.engine.storage import MEBIBYTE

Ids = tuple[int, ...]

SPARE_BYTES = 96 * MEBIBYTE  # for texts that are not in use, beyond the most that were ever in use at once
PATIENCE = 8  # turns of other jobs, after which a text that was expected is taken to be abandoned


@dataclass(eq=False)
class _Page:
    number: int
    parent: "_Page | None"
    tokens: Ids = ()
    children: list["_Page"] = field(default_factory=list)


class KvCache:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._spare = max(2, SPARE_BYTES // backend.page_bytes)
        self._most_in_use = 0
        self._turn = 0
        self._paused: dict[object, Sequence[Ids]] = {}
        self._expected: dict[Ids, int] = {}  # until which turn
        self.clear()

    def clear(self) -> None:
        self._root = _Page(-1, None)
        self._in_use: set[_Page] = set()
        self._awaited: set[_Page] = set()  # by other jobs
        self._by_age: OrderedDict[_Page, None] = OrderedDict()  # a parent is always younger than its children

    def held(self, ids: Ids) -> int:
        """How many of the first tokens are in the cache."""
        return self._find(ids)[1]

    def keep(self, texts: Sequence[Ids]) -> list[int]:
        """Name the texts that the next claims are for, so that none loses a page. Returns what is `held` of each."""
        found = [self._find(ids) for ids in texts]
        self._in_use = {page for path, _ in found for page in self._touch(path)}
        self._turn += 1
        self._expected = {ids: until for ids, until in self._expected.items() if until >= self._turn}
        waiting = chain(self._expected, *self._paused.values())
        self._awaited = {page for ids in waiting for page in self._find(ids)[0]}
        return [held for _, held in found]

    @contextlib.contextmanager
    def pausing(self, texts: Sequence[Ids]) -> Iterator[None]:
        """These texts keep their pages while their job waits inside the block."""
        job = object()
        self._paused[job] = texts
        try:
            yield
        finally:
            del self._paused[job]

    def expect(self, texts: Sequence[Ids]) -> None:
        """These texts keep their pages until they have `arrived`, or for `PATIENCE` turns if their job was stopped."""
        self._expected.update(dict.fromkeys(texts, self._turn + PATIENCE))

    def arrived(self, texts: Sequence[Ids]) -> None:
        for ids in texts:
            self._expected.pop(ids, None)

    def claim(self, ids: Ids) -> list[int]:
        """The text's pages. The caller must now compute the tokens that were not `held`."""
        path, held = self._find(ids)
        if held < len(ids):
            if held % PAGE and len(path[-1].tokens) > held % PAGE:  # the text parts from another inside this page
                original = path.pop()
                path.append(self._allocate(original.parent or self._root))
                self._backend.copy_page(original.number, path[-1].number)
            for index in range(held // PAGE, (len(ids) - 1) // PAGE + 1):
                if index == len(path):
                    path.append(self._allocate(path[-1] if path else self._root))
                path[index].tokens = ids[index * PAGE : (index + 1) * PAGE]
        return [page.number for page in self._touch(path)]

    def scratch(self, count: int) -> list[int]:
        """Pages for one pass. They hold no text, so nothing finds them afterwards."""
        self.keep([])
        pages = self._touch([page for page in self._root.children if not page.tokens][:count])
        self._in_use.update(pages)
        pages += [self._allocate(self._root) for _ in range(count - len(pages))]
        return [page.number for page in pages]

    def _find(self, ids: Ids) -> tuple[list[_Page], int]:
        path, page = [], self._root
        for start in range(0, len(ids), PAGE):
            chunk, shared = ids[start : start + PAGE], 0
            for child in page.children:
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

    def _allocate(self, parent: _Page) -> _Page:
        number = len(self._by_age)
        idle = (page for page in self._by_age if page not in self._in_use and page not in self._awaited)
        oldest = next(idle, None) if number >= self._most_in_use + self._spare else None
        if oldest and oldest.parent:
            del self._by_age[oldest]
            oldest.parent.children.remove(oldest)
            number = oldest.number
        page = _Page(number, parent)
        parent.children.append(page)
        self._by_age[page] = None
        self._in_use.add(page)
        self._most_in_use = max(self._most_in_use, len(self._in_use))
        return page
