"""Reading a session. Whatever is wrong with one part of the file costs that part alone, and is told."""

import json
import re
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, get_args

from gpt2_play.app.state.document.branch import Branch, Setup
from gpt2_play.app.state.document.session import MOST_COLUMNS, PLAIN_TEXTS, Session
from gpt2_play.app.state.document.tree import Node, Origin, Tree
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.models import ModelRef
from gpt2_play.engine.protocol.prompts import Notes, Role
from gpt2_play.engine.protocol.settings import SPECS, Settings
from gpt2_play.engine.protocol.tokens import Alternative, Token

from .session_format import FLAGS, FORMAT, RANGES, VERSION, in_range

Part = TypeVar("Part")

DAMAGE = (AttributeError, LookupError, PlayError, RecursionError, TypeError, ValueError)
UNKNOWN_ORIGIN = Origin(ModelRef("an unknown model", may_download=False), vocabulary="")
OPTIONAL_ID = int | None
LINE_OF_A_PART = re.compile(r'"(drafts|story|chat|origins)":')


class NewerFormat(PlayError):
    """The file may be whole, so nothing may stand in for it."""


class Decoded(NamedTuple):
    session: Session
    repairs: list[str]
    has_lost_text: bool


def _of(kind: Any, value: Any) -> Any:
    if not isinstance(value, kind):
        raise TypeError(f"{type(value).__name__} is the wrong kind")
    return value


def _piece(piece: Any) -> bytes:
    return piece.encode(errors="replace") if isinstance(piece, str) else bytes(_of(list, piece))


def _model(given: dict[str, Any]) -> ModelRef:
    name, tokenizer = _of(str, given["name"]), _of(str | None, given["tokenizer"])
    return ModelRef(name, tokenizer, _of(bool, given["remote"]), may_download=False)


def _salvage(content: bytes) -> dict[str, Any]:
    """What is still whole in a file that is not valid JSON, read a line at a time."""

    def first_value(text: str) -> Any:
        try:
            return json.JSONDecoder().raw_decode(text)[0]
        except (RecursionError, ValueError):
            return None

    header, *lines = content.decode("utf-8-sig", errors="replace").split("\n")
    given = first_value(header.rstrip(",\r") + "}")
    given = given if isinstance(given, dict) else {}
    nodes: list[Any] = []
    for line in lines:
        if (part := LINE_OF_A_PART.match(line)) is None:
            nodes.append(first_value(line))
        elif part[1] in ("story", "chat"):
            nodes = []
            marks = first_value(line[part.end() :].rstrip() + "]}")
            given[part[1]] = (marks if isinstance(marks, dict) else {}) | {"nodes": nodes}
        else:
            given[part[1]] = first_value(line[part.end() :])
    if "story" in given:
        given.setdefault("format", FORMAT)
    return given


class _Reader:
    def __init__(self, given: dict[str, Any]) -> None:
        self._given = given
        self.repairs: dict[str, None] = {}
        self.has_lost_text = False
        self._origins = [
            self._or(UNKNOWN_ORIGIN, "the settings of some tokens are unknown", self._origin, each)
            for each in self._or(
                list[Any](), "the settings of all tokens are unknown", lambda: _of(list, given["origins"])
            )
        ]

    def _or(self, otherwise: Part, repair: str, read: Callable[..., Part], *arguments: Any) -> Part:
        try:
            return read(*arguments)
        except DAMAGE:
            self.repairs[repair] = None
            return otherwise

    # Settings

    def _settings(self, given: dict[str, Any]) -> Settings:
        try:
            return Settings().changed(given)
        except PlayError:
            settings = Settings()
            for name, value in given.items():
                settings = self._or(settings, "a setting went back to its default", settings.changed, {name: value})
            return settings

    def _origin(self, given: dict[str, Any]) -> Origin:
        settings = self._settings(given["settings"]) if given["settings"] else None
        edits = (settings or self._settings(given.get("edits", {}))).edits
        notes = Notes(**given.get("notes", {}))
        return Origin(_model(given["model"]), _of(str, given["vocabulary"]), settings, edits, notes)

    def _setup(self, given: Any) -> Setup:
        setup = Setup(ModelRef(may_download=False))
        readers: dict[str, Callable[[Any], Any]] = {
            "model": _model,
            "settings": self._settings,
            "preset": lambda value: _of(str | None, value),
            "last_seed": lambda value: _of(int, SPECS["seed"].parse("seed", value)),
            "is_edited": bool,
        }
        for name, read in readers.items():
            try:
                setattr(setup, name, read(given[name]))
            except DAMAGE:
                self.repairs["a setting went back to its default"] = None
        return setup

    # Tokens

    def _number(self, name: str, value: Any) -> Any:
        number = in_range(name, value)
        if number is None or not number - 1e-3 <= value <= number + 1e-3:
            self.repairs["odds that were out of range were corrected or left out"] = None
        return number

    def _top(self, given: dict[str, Any]) -> tuple[Alternative, ...]:
        top = []
        for token, piece, logprob, *special in given["top"]:
            if type(logprob) is not float or not -1e38 <= logprob <= 0:  # checked here, as there are millions
                logprob = self._number("logprob", logprob)
            if logprob is not None:
                top.append(Alternative(_of(OPTIONAL_ID, token), _piece(piece), logprob, bool(special)))
        return tuple(top)

    def _token(self, given: dict[str, Any]) -> Token:
        piece = _piece(given["piece"])
        token_id = self._or(None, "some tokens lost their ids", lambda: _of(OPTIONAL_ID, given["id"]))
        top: tuple[Alternative, ...] = self._or((), "some tokens lost their alternatives", self._top, given)
        numbers = {name: self._number(name, given[name]) for name in RANGES if name in given}
        flags = {name: bool(given.get(name)) for name in FLAGS}
        return Token(token_id, piece, top=top, **numbers | flags)

    # Trees

    def _add(self, tree: Tree, parent: Node, given: dict[str, Any]) -> Node:
        if tree.is_chat and given.get("role") in get_args(Role):
            return tree.add_turn(parent, given["role"])
        content = self._token(given["token"]) if "token" in given else _of(str, given["text"])
        if parent is tree.root and tree.is_chat:
            self.repairs["text outside any turn of the chat became a message"] = None
            parent = tree.add_turn(parent, "user")
        if isinstance(content, str):
            return tree.add_text(parent, content)
        if parent is tree.root:
            self.repairs["tokens with no prompt were given an empty one"] = None
            parent = tree.add_text(parent, "")
        origin = self._or(
            UNKNOWN_ORIGIN, "the settings of some tokens are unknown", lambda: self._origins[given["origin"]]
        )
        return tree.add_token(parent, content, origin)

    def _lose_text(self) -> None:
        self.has_lost_text = True
        self.repairs["some text could not be read"] = None

    def _tree(self, name: str) -> tuple[Tree, dict[int, Node]]:
        tree = Tree(is_chat=name == "chat")
        by_number = {0: tree.root}
        given = self._given.get(name)
        if not isinstance(given, dict) or not isinstance(given.get("nodes"), list):
            self._lose_text()
            return tree, by_number
        previous = tree.root
        for each in given["nodes"]:
            try:
                if type(each.get("parent")) is not int or each["parent"] not in by_number:
                    self.repairs["text whose beginning is missing was joined to what came before it"] = None
                    each["parent"] = None
                previous = self._add(tree, by_number.get(each["parent"], previous), each)
            except DAMAGE:
                self._lose_text()
            else:
                previous.made_at = each["at"] if type(each.get("at")) is int else None
                if type(each.get("number")) is int:
                    by_number.setdefault(each["number"], previous)

        def marked(kind: str) -> list[Node]:
            return [by_number[number] for number in given.get(kind, []) if by_number.get(number, tree.root).parent]

        for node in self._or(list[Node](), "the bookmarks are lost", marked, "bookmarks"):
            tree.set_bookmark(node, str(given.get("names", {}).get(str(node.number), "")))
        for node in self._or(list[Node](), "deleted text is shown again", marked, "deleted"):
            tree.delete(node)
        return tree, by_number

    def _branch(self, tree: Tree, find_head: Callable[[], Node], setup: Setup, hidden: int = 0) -> Branch:
        head = self._or(None, "a tab whose text was missing shows the latest that is there", find_head)
        return Branch(tree, head or tree.root.leaf(), setup, hidden)

    def _drafts(self) -> dict[str, str]:
        drafts = self._given.get("drafts", {})
        return {place: text.encode(errors="replace").decode() for place, text in drafts.items()}

    def session(self) -> Session:
        given = self._given
        story, story_nodes = self._tree("story")
        chat, chat_nodes = self._tree("chat")

        def column(each: dict[str, Any]) -> Branch:
            return self._branch(story, lambda: story_nodes[each["head"]], self._setup(each["setup"]), hidden=1)

        def columns() -> list[Branch]:
            return [column(each) for each in given["columns"][:MOST_COLUMNS]]

        setup = self._setup(given.get("setup"))
        return Session(
            self._branch(story, lambda: story_nodes[given["heads"]["story"]], setup),
            self._branch(chat, lambda: chat_nodes[given["heads"]["chat"]], setup),
            self._or([], "the columns of Compare are lost, though their text is in the tree", columns),
            self._or({}, "unsent text is lost", self._drafts),
            **{name: given[name] for name in PLAIN_TEXTS if isinstance(given.get(name), str)},
        )


def decode(content: bytes) -> Decoded:
    try:
        given, is_whole = json.loads(content), True
    except (RecursionError, ValueError):
        given, is_whole = _salvage(content), False
    if not isinstance(given, dict) or given.get("format") != FORMAT:
        raise PlayError("it is not a session of gpt2-play" if is_whole else "it is damaged, or is not a session")
    if isinstance(version := given.get("version"), int) and version > VERSION:
        raise NewerFormat(f"it is from a newer release (format {version}); upgrade gpt2-play")
    reader = _Reader(given)
    session = reader.session()
    repairs = list(reader.repairs)
    if not is_whole:
        repairs.insert(0, "it is cut off or garbled, and was read line by line")
    return Decoded(session, repairs, reader.has_lost_text or not is_whole)
