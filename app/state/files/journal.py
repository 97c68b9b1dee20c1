"""Writing format 2: a file of records, one to a line, to which each save adds only what has changed."""

import time
import zlib
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter
from typing import Any
from weakref import WeakKeyDictionary

from gpt2_play.app.state.document.chunks import Chunks
from gpt2_play.app.state.document.parts import Part, Source
from gpt2_play.app.state.document.tree import Node, Origin
from gpt2_play.engine.prefixes import common_length
from gpt2_play.engine.storage import MEBIBYTE

from .session_format import (
    FORMAT,
    VERSION,
    Key,
    Snapshot,
    TreeSnapshot,
    dump,
    listed_alternatives,
    stored,
    token_columns,
)

TOKENS_A_LINE = 64  # which is what one damaged line can cost
FEWEST_CHARACTERS_KEPT, FEWEST_ITEMS_KEPT = 1024, 16  # below these a value is written whole, and stands by itself
LASTING = (b'{"kind":"tokens"', b'{"kind":"top"')  # records that no later one replaces


def _line(kind: str, **content: Any) -> bytes:
    return dump({"kind": kind, **content}) + b"\n"


def _difference(old: Any, new: Any) -> tuple[dict[str, Any], Any]:
    """How much of either end of a text or list has stayed, and what lies between them now."""
    if type(old) is not type(new) or not isinstance(new, str | list | tuple):
        return {}, new
    front = common_length(old, new)
    back = common_length(old[front:][::-1], new[front:][::-1])
    if front + back < (FEWEST_CHARACTERS_KEPT if isinstance(new, str) else FEWEST_ITEMS_KEPT):
        return {}, new
    return {"keep": [front, back], "of": len(old)}, new[front : len(new) - back]


def _runs(nodes: Sequence[Node]) -> Iterator[list[Node]]:
    """Those whose numbers follow one another."""
    for _, run in groupby(enumerate(nodes), lambda placed: placed[1].number - placed[0]):
        yield [node for _, node in run]


@dataclass
class Written:
    """What a file holds of one tree."""

    last_number: int = 0
    prompts: dict[int, Chunks] = field(default_factory=dict)
    discardable: set[int] = field(default_factory=set)
    discarded_count: int = 0


@dataclass
class Journal:
    """What a file holds, so that the next save can be told from it."""

    saves: int = 0
    size: int = 0
    waste: int = 0  # bytes that were added and may since have been replaced
    erasures: int = 0
    values: dict[Key, Any] = field(default_factory=dict)
    trees: dict[str, Written] = field(default_factory=lambda: defaultdict(Written))
    origins: dict[Origin, int] = field(default_factory=dict)
    sources: WeakKeyDictionary[Source, int] = field(default_factory=WeakKeyDictionary)
    last_name: int = 0  # that an origin or a source was given
    loose: set[int] = field(default_factory=set)  # tokens that only revisions still hold
    last_prompt: str = ""
    last_parts: tuple[Part | None, ...] = ()

    @property
    def is_wasteful(self) -> bool:
        return self.waste > max(MEBIBYTE, self.size // 2)

    def whole(self, snapshot: Snapshot) -> Iterator[bytes]:
        """A new file."""
        for line in (dump({"format": FORMAT, "version": VERSION}) + b"\n", *snapshot.foreign):
            self.size += len(line)
            yield line
        yield from self.changes(snapshot)
        self.waste = 0

    def changes(self, snapshot: Snapshot) -> Iterator[bytes]:
        for line in self._records(snapshot):
            self.size += len(line)
            self.waste += 0 if line.startswith(LASTING) else len(line)
            yield line

    def _records(self, snapshot: Snapshot) -> Iterator[bytes]:
        """What is new comes before what it replaces goes, so a save that is cut short loses nothing older."""
        size = self.size
        for name, tree in snapshot.trees.items():
            yield from self._growth(name, tree)
        yield from self._values(snapshot.values)
        for name, tree in snapshot.trees.items():
            yield from self._discards(name, tree)
        self.erasures = snapshot.erasures
        if self.size > size:
            self.saves += 1
            yield _line("saved", count=self.saves, title=snapshot.title, name=snapshot.name)

    def _values(self, values: dict[Key, Any]) -> Iterator[bytes]:
        for key, value in values.items():
            if value != self.values.get(key):
                kept, middle = _difference(self.values.get(key), value)
                yield _line("set", key=key, **kept, value=middle)
        for key in self.values.keys() - values.keys():
            yield _line("set", key=key, value=None)
        self.values = values

    def _discards(self, name: str, tree: TreeSnapshot) -> Iterator[bytes]:
        written = self.trees[name]
        for number in tree.discarded[written.discarded_count : tree.discarded_count]:
            if number in written.discardable:
                written.discardable.remove(number)
                written.prompts.pop(number, None)
                yield _line("discard", tree=name, number=number)
        written.discarded_count = tree.discarded_count

    # Nodes

    def _growth(self, name: str, tree: TreeSnapshot) -> Iterator[bytes]:
        written = self.trees[name]
        for node, chunks in tree.prompts.items():
            if written.prompts.get(node.number, chunks) != chunks:
                yield _line("retype", tree=name, number=node.number, **self._prompt(written, node, chunks))
        new = tree.nodes[bisect_right(tree.nodes, written.last_number, key=attrgetter("number")) :]
        for is_generated, nodes in groupby(new, attrgetter("is_generated")):
            if is_generated:
                yield from self._tokens(name, list(nodes))
            else:
                for node in nodes:
                    yield from self._node(name, tree, node)
        if new:
            written.last_number = new[-1].number

    def _prompt(self, written: Written, node: Node, chunks: Chunks) -> dict[str, Any]:
        text = "".join(chunks)
        kept, middle = _difference(self.last_prompt, text)
        self.last_prompt, written.prompts[node.number] = text, chunks
        return {**kept, "text": middle}

    def _node(self, name: str, tree: TreeSnapshot, node: Node) -> Iterator[bytes]:
        assert node.parent
        written, parts = self.trees[name], node.parts
        place = {"tree": name, "number": node.number, "parent": node.parent.number, "at": node.made_at}
        written.discardable.add(node.number)
        if node.role:
            yield _line("turn", **place, role=node.role)
        elif node in tree.prompts:
            yield _line("prompt", **place, **self._prompt(written, node, tree.prompts[node]))
        elif parts:
            kept, middle = _difference(self.last_parts, parts)
            for part in middle:
                yield from self._source(tree, part.source)
            self.last_parts = parts
            listed = [[self.sources[source], start, stop] for source, start, stop in middle]
            yield _line("revision", **place, **kept, parts=listed)
        else:
            yield _line("text", **place, text=node.text)

    def _source(self, tree: TreeSnapshot, source: Source) -> Iterator[bytes]:
        if source in self.sources:
            return
        self.last_name += 1
        name = self.sources[source] = self.last_name
        first = source.nodes[0]
        if not source.is_typed:
            yield from self._loose_tokens(tree, source)
            yield _line("source", name=name, tokens=[[run[0].number, run[-1].number] for run in _runs(source.nodes)])
        elif first.parent and not first.is_purged:
            yield _line("source", name=name, node=first.number)
        else:
            yield _line("source", name=name, at=first.made_at, text=source.text)

    def _loose_tokens(self, tree: TreeSnapshot, source: Source) -> Iterator[bytes]:
        if any(node.is_purged for node in source.nodes):
            in_tree = set(tree.nodes)  # as it was, since they may have been purged while this is written
            loose = [node for node in source.nodes if node not in in_tree and node.number not in self.loose]
            self.loose.update(node.number for node in loose)
            yield from self._tokens("story", loose, are_loose=True)

    def _tokens(self, name: str, nodes: list[Node], are_loose: bool = False) -> Iterator[bytes]:
        for run in _runs(nodes):
            for start in range(0, len(run), TOKENS_A_LINE):
                yield from self._line_of_tokens(name, run[start : start + TOKENS_A_LINE], are_loose)

    def _line_of_tokens(self, name: str, nodes: list[Node], are_loose: bool) -> Iterator[bytes]:
        origins = []
        for origin, same in groupby(nodes, attrgetter("origin")):
            if origin not in self.origins:
                self.last_name += 1
                self.origins[origin] = self.last_name
                yield _line("origin", name=self.last_name, **stored(origin))
            origins += [self.origins[origin]] * len(list(same))
        place: dict[str, Any] = {"tree": name, "number": nodes[0].number}
        tokens = [node.tokens[0] for node in nodes]
        if not are_loose:
            yield from self._alternatives(place, nodes)
            place["parent"] = [node.parent and node.parent.number for node in nodes]
        yield _line("tokens", **place, origin=origins, at=[node.made_at for node in nodes], **token_columns(tokens))

    def _alternatives(self, place: dict[str, Any], nodes: list[Node]) -> Iterator[bytes]:
        """They are most of a file and are seldom read, so a checksum vouches for them until they are."""
        listed = []
        for node in nodes:
            listed.append(listed_alternatives(node.tokens[0]))
            if node.number % 8 == 0:
                time.sleep(0)  # hands the GIL to a frame that is waiting for it
        if any(listed):
            top = dump(listed)
            yield _line("top", **place, crc=zlib.crc32(top)).removesuffix(b"}\n") + b',"top":%s}\n' % top
