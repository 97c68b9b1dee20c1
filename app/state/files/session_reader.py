"""Reading a session, by playing its records in order. A damaged line costs that line alone, and is told."""

import codecs
import json
import re
import zlib
from collections.abc import Callable
from typing import Any, get_args, get_type_hints

from gpt2_play.app.state.document.branch import Branch, Setup
from gpt2_play.app.state.document.conversation import FIRST, Conversation
from gpt2_play.app.state.document.parts import Part, Source
from gpt2_play.app.state.document.session import MOST_COLUMNS, PLAIN_TEXTS, Place, Session
from gpt2_play.app.state.document.tree import Node, Origin, Tree
from gpt2_play.engine.protocol.prompts import Role
from gpt2_play.engine.protocol.tokens import Token

from .format_1 import decode_format_1
from .journal import LASTING, Journal, Written
from .repairs import (
    DAMAGE,
    NO_COLUMNS,
    NO_ORIGIN,
    NO_PARENT,
    UNKNOWN_ORIGIN,
    Decoded,
    NewerFormat,
    is_number,
    of_kind,
    time_in,
)
from .session_format import FORMAT, KEYS, VERSION, Key
from .stored_tokens import NO_ALTERNATIVES, TokenReader

HEADER = re.compile(rb'\{"format":"%s","version":(\d{1,9})[,}]' % FORMAT.encode())
RECORD = re.compile(rb'^\{"kind":"', re.MULTILINE)
CHAT_NAME = re.compile(rf"{FIRST}(?:[1-9][0-9]{{0,8}})?")
TOP = re.compile(rb'\{"kind":"top","tree":"(\w+)","number":(\d{1,16}),"crc":(\d{1,10}),"top":')
# It keeps the place of a token that is lost, so that the parts around it still fit.
LOST_TOKEN = Node(tokens=(Token(None, b""),), origin=UNKNOWN_ORIGIN, number=2**52, is_purged=True)


def _text(value: Any) -> str:
    text: str = of_kind(str, value)
    return text.encode(errors="replace").decode()


def _place(given: Any) -> Place:
    """It holds no words, so a damaged one is dropped in silence."""
    try:
        place = Place(**{name: of_kind(kind, given[name]) for name, kind in get_type_hints(Place).items()})
    except DAMAGE:
        return Place()
    return place if place.tab in ("play", "compare", "chat") else Place()


class _Reader(TokenReader):
    def __init__(self) -> None:
        super().__init__()
        self.journal = Journal()
        self._trees = {"story": Tree()}
        self._nodes = {name: {0: tree.root} for name, tree in self._trees.items()}
        self._loose: dict[int, Node] = {}
        self._origins: dict[int, Origin] = {}
        self._sources: dict[int, Source] = {}
        self._top_of: dict[tuple[str, int], bytes] = {}
        self._foreign: list[bytes] = []
        self._readers: dict[str, Callable[[dict[str, Any]], None]] = {
            "origin": self._read_origin,
            "tokens": self._read_tokens,
            "prompt": self._read_prompt,
            "retype": self._read_retype,
            "text": self._read_text,
            "turn": self._read_turn,
            "source": self._read_source,
            "revision": self._read_revision,
            "discard": self._read_discard,
            "set": self._read_value,
            "saved": self._read_saved,
        }
        self.is_at_a_save = False  # whether the last record ended one
        self.is_sound_up_to_last_save = True

    def read(self, line: bytes) -> None:
        self.is_at_a_save = False
        if self.journal.saves and not line.startswith(LASTING):
            self.journal.waste += len(line) + 1
        if top := TOP.match(line):
            listed = line[top.end() : -1]
            self._top_of = {(top[1].decode(), int(top[2])): listed}
            if zlib.crc32(listed) != int(top[3]):
                self._top_of.clear()
                self.repairs[NO_ALTERNATIVES] = None
            return
        try:
            given = json.loads(line)
            is_known = of_kind(str, given["kind"]) in self._readers
            if is_known and (given["kind"] != "set" or of_kind(str, given["key"][0]) in KEYS):
                self._meet_chat(given["key"][-1] if given["kind"] == "set" else given.get("tree"))
                self._readers[given["kind"]](given)
                return
        except DAMAGE:
            self._lose_text()
            return
        if given.get("needed") is True:
            raise NewerFormat(f"{VERSION}, with additions")
        self._foreign.append(line + b"\n")

    def _meet_chat(self, name: Any) -> None:
        """A conversation begins with the first record that names it."""
        if isinstance(name, str) and name not in self._trees and CHAT_NAME.fullmatch(name):
            self._trees[name] = Tree(is_chat=True)
            self._nodes[name] = {0: self._trees[name].root}

    def _read_saved(self, given: dict[str, Any]) -> None:
        self.journal.saves = given["count"] if is_number(given.get("count")) else self.journal.saves + 1
        self.is_at_a_save = True
        self.is_sound_up_to_last_save = not self.has_lost_text

    def _patched(self, old: Any, given: dict[str, Any], middle: Any) -> Any:
        """If a lost line has left `old` unlike what the change was made to, this comes as near as it can."""
        if "keep" not in given:
            return middle
        front, back = given["keep"]
        old = middle[:0] if old is None else old
        if given["of"] != len(old):
            self._lose_text()
        return old[:front] + middle + old[max(len(old) - back, front) :]

    def _read_value(self, given: dict[str, Any]) -> None:
        key, values = tuple(given["key"]), self.journal.values
        if given["value"] is None:
            values.pop(key, None)
        else:
            values[key] = self._patched(values.get(key), given, given["value"])

    def _name(self, given: dict[str, Any]) -> int:
        name: int = of_kind(int, given["name"])
        self.journal.last_name = max(self.journal.last_name, name)
        return name

    def _read_origin(self, given: dict[str, Any]) -> None:
        origin = self._origins[self._name(given)] = self._or(UNKNOWN_ORIGIN, NO_ORIGIN, self._origin, given)
        self.journal.origins[origin] = given["name"]

    # Nodes

    def _parent(self, name: str, number: Any, is_text: bool = False) -> Node:
        tree = self._trees[name]
        parent = self._nodes[name].get(number) if type(number) is int else None
        if parent is None:
            self.repairs[NO_PARENT] = None
            parent = tree.nodes[-1] if tree.nodes else tree.root
        return self._footing(tree, parent, is_text)

    def _grow(self, given: dict[str, Any], add: Callable[[Tree], Node]) -> None:
        """The node takes the number and the time that it had."""
        name, number = given["tree"], given.get("number", -1)
        tree, written = self._trees[name], self.journal.trees[name]
        node = add(tree)
        node.made_at = time_in(given.get("at"))
        if is_number(number):
            self._nodes[name].setdefault(number, node)
        if is_number(number) and number >= node.number:
            node.number = tree.last_number = number
        else:
            self.repairs["some text was numbered anew"] = None
        written.discardable.add(node.number)

    def _prompt(self, given: dict[str, Any]) -> str:
        text: str = self._patched(self.journal.last_prompt, given, _text(given["text"]))
        self.journal.last_prompt = text
        return text

    def _read_prompt(self, given: dict[str, Any]) -> None:
        self._grow(given, lambda tree: tree.add_text(tree.root, self._prompt(given)))

    def _read_retype(self, given: dict[str, Any]) -> None:
        text, node = self._prompt(given), self._nodes[given["tree"]][given["number"]]
        if node.text is None:
            raise ValueError("only text can be retyped")
        node.text = text  # what followed it then is discarded only later in the same save

    def _read_text(self, given: dict[str, Any]) -> None:
        text = _text(given["text"])
        self._grow(given, lambda tree: tree.add_text(self._parent(given["tree"], given.get("parent"), True), text))

    def _read_turn(self, given: dict[str, Any]) -> None:
        if given["role"] not in get_args(Role):
            raise ValueError("there is no such role")
        name, number = given["tree"], given.get("parent")
        parent = self._trees[name].root if number == 0 else self._parent(name, number)
        self._grow(given, lambda tree: tree.add_turn(parent, given["role"]))

    def _read_discard(self, given: dict[str, Any]) -> None:
        name, number = given["tree"], given["number"]
        if (node := self._nodes[name].get(number)) is not None:
            self._trees[name].discard(node)
            del self._nodes[name][number]

    def _read_tokens(self, given: dict[str, Any]) -> None:
        name, first = given["tree"], given["number"]
        tree, by_number = self._trees[name], self._nodes[name]
        if not is_number(first):
            raise ValueError("tokens need a number")
        tokens = self._tokens(given, self._top_of.get((name, first)))
        origins = [self._origins.get(each) if type(each) is int else None for each in self._column(given, "origin")]
        times = map(time_in, self._column(given, "at"))
        rows = zip(tokens, origins, times, self._column(given, "parent"), strict=True)
        for number, (token, origin, made_at, parent_number) in enumerate(rows, first):
            if origin is None:
                self.repairs[NO_ORIGIN] = None
            node = Node(None, None, None, (token,), origin or UNKNOWN_ORIGIN, number, made_at=made_at)
            if "parent" not in given:
                node.is_purged = True
                self._loose[number] = node
                continue
            parent = by_number.get(parent_number) if type(parent_number) is int else None
            if parent is None or parent is tree.root or number <= tree.last_number:
                parent = self._parent(name, parent_number)
                node.number = max(number, tree.last_number + 1)
            node.parent = parent
            tree.adopt(node)
            by_number[number] = node

    # Revisions

    def _read_source(self, given: dict[str, Any]) -> None:
        nodes = self._nodes["story"]
        if "tokens" in given:
            source = Source([self._kept(number) for number in self._numbers_in(given["tokens"])])
        elif "node" in given:
            source = Source([nodes[given["node"]]])
            _text(source.nodes[0].text)
        else:
            source = Source([Node(text=_text(given["text"]), made_at=time_in(given.get("at")))])
        self._sources[self._name(given)] = source

    def _numbers_in(self, ranges: list[list[int]]) -> list[int]:
        known = len(self._nodes["story"]) + len(self._loose)
        if sum(abs(last - first) + 1 for first, last in ranges) > 2 * known + 1024:
            raise ValueError("more tokens than the file can have lost")
        return [number for first, last in ranges for number in range(first, last + 1)]

    def _kept(self, number: int) -> Node:
        node = self._nodes["story"].get(number) or self._loose.get(number)
        if node is None or not node.is_generated:
            self._lose_text()
            return LOST_TOKEN
        return node

    def _part(self, given: list[int]) -> Part:
        name, start, stop = given
        whole = self._sources[name].whole
        if not whole.start <= of_kind(int, start) < of_kind(int, stop) <= whole.stop:
            raise ValueError("a part lies outside its source")
        return Part(whole.source, start, stop)

    def _read_revision(self, given: dict[str, Any]) -> None:
        middle = tuple(self._or(None, "some text could not be read", self._part, each) for each in given["parts"])
        self.has_lost_text |= None in middle
        self.journal.last_parts = self._patched(self.journal.last_parts, given, middle)
        parts = tuple(filter(None, self.journal.last_parts))
        self._grow(given, lambda tree: tree.add_revision(self._parent(given["tree"], given.get("parent")), parts))

    # The session

    def _marked(self, name: Any, number: Any) -> Node:
        node = self._nodes[name][number]
        if node.parent is None:
            raise ValueError("the root takes no mark")
        return node

    def _apply(self, key: Key, value: Any, texts: dict[str, Any]) -> None:
        if key[0] == "bookmark":
            self._trees[str(key[1])].set_bookmark(self._marked(*key[1:]), _text(value))
        elif key[0] == "deleted":
            for number in value:
                self._trees[str(key[1])].delete(self._marked(key[1], number))
        elif key[0] == "draft":
            texts["drafts"][_text(key[1])] = _text(value)
        elif key[0] in PLAIN_TEXTS:
            texts[str(key[0])] = _text(value)

    def _shown(self, name: str, setup: Setup) -> Branch:
        return self._branch(self._trees[name], lambda: self._nodes[name][self.journal.values["head", name]], setup)

    def _conversation(self, name: str, story_setup: Setup) -> Conversation:
        def value(kind: str, read: Callable[[Any], Any], empty: Any) -> Any:
            given = self.journal.values.get((kind, name), empty)
            return self._or(empty, f"something of the kind “{kind}” is lost", read, given)

        conversation = Conversation.beside_story(self._shown(name, story_setup), name)
        if facts := value("conversation", dict, {}):
            conversation.branch.setup = self._setup(facts.get("setup"))
            conversation.has_own_model = bool(facts.get("has_own_model"))
            conversation.is_deleted = bool(facts.get("is_deleted"))
        conversation.title = value("title", _text, "")
        conversation.waiting = value("waiting", lambda given: [_text(each) for each in of_kind(list, given)], [])
        conversation.set_system(value("system", _text, ""))
        return conversation

    def session(self) -> Session:
        values, texts = self.journal.values, dict[str, Any](drafts={}, foreign=self._foreign)
        for key, value in values.items():
            self._or(None, f"something of the kind “{key[0]}” is lost", self._apply, key, value, texts)
        setup = self._setup(values.get(("setup",)))

        def column(given: Any, head: Any) -> Branch:
            return self._branch(self._trees["story"], lambda: self._nodes["story"][head], self._setup(given), hidden=1)

        def columns() -> list[Branch]:
            return list(map(column, values[("columns",)][:MOST_COLUMNS], values["head", "columns"]))

        conversations = [self._conversation(name, setup) for name in self._trees if name != "story"]
        session = Session(self._shown("story", setup), conversations, self._or([], NO_COLUMNS, columns), **texts)
        were_open = (each for each in session.by_date() if each.key == values.get(("open",)))
        session.conversation = next(were_open, session.conversation)
        session.place = _place(values.get(("place",)))
        if type(left := values.get(("head", "left behind"))) is int:
            session.story.left_behind = self._nodes["story"].get(left)
        self._prepare_to_go_on()
        return session

    def _prepare_to_go_on(self) -> None:
        journal = self.journal
        journal.sources.update({source: name for name, source in self._sources.items()})
        journal.loose = set(self._loose)
        for name, tree in self._trees.items():
            prompts = {node.number: chunks for node, chunks in tree.prompts.items()}
            journal.trees[name] = Written(
                tree.last_number, prompts, journal.trees[name].discardable, len(tree.discarded)
            )


def decode(content: bytes) -> Decoded:
    header, _, records = content.removeprefix(codecs.BOM_UTF8).partition(b"\n")
    version = int(found[1]) if (found := HEADER.match(header)) else None
    if version is not None and version > VERSION:
        raise NewerFormat(version)
    if version != VERSION and not RECORD.search(records):
        return decode_format_1(content)
    reader = _Reader()
    for line in records.split(b"\n"):
        if line := line.rstrip():
            reader.read(line)
    session = reader.session()
    repairs = list(reader.repairs)
    if version != VERSION:
        repairs.insert(0, "its first line is garbled")
    if not reader.is_at_a_save:
        repairs.insert(0, "its last save was cut short, and was read as far as it goes")
    reader.journal.size = len(content)
    journal = reader.journal if content.endswith(b"\n") and not repairs else None
    saves = reader.journal.saves if reader.is_sound_up_to_last_save else None
    return Decoded(session, repairs, reader.has_lost_text or not reader.is_at_a_save, journal, saves)
