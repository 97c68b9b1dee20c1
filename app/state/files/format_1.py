"""Reading format 1, in which a session was one JSON object."""

import json
import re
from typing import Any, get_args

from gpt2_play.app.state.document.branch import Branch
from gpt2_play.app.state.document.conversation import Conversation
from gpt2_play.app.state.document.session import MOST_COLUMNS, PLAIN_TEXTS, Session
from gpt2_play.app.state.document.tree import Node, Tree
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.prompts import Role

from .repairs import (
    DAMAGE,
    NO_COLUMNS,
    NO_ORIGIN,
    NO_PARENT,
    UNKNOWN_ORIGIN,
    Decoded,
    NewerFormat,
    Repairer,
    of_kind,
    time_in,
)
from .session_format import FORMAT, VERSION

LINE_OF_A_PART = re.compile(r'"(drafts|story|chat|origins)":')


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


class _Reader(Repairer):
    def __init__(self, given: dict[str, Any]) -> None:
        super().__init__()
        self._given = given
        listed = self._or(
            list[Any](), "the settings of all tokens are unknown", lambda: of_kind(list, given["origins"])
        )
        self._origins = [self._or(UNKNOWN_ORIGIN, NO_ORIGIN, self._origin, each) for each in listed]

    def _add(self, tree: Tree, parent: Node, given: dict[str, Any]) -> Node:
        if tree.is_chat and given.get("role") in get_args(Role):
            return tree.add_turn(parent, given["role"])
        content = self._token(given["token"]) if "token" in given else of_kind(str, given["text"])
        parent = self._footing(tree, parent, is_text=isinstance(content, str))
        if isinstance(content, str):
            return tree.add_text(parent, content)
        origin = self._or(UNKNOWN_ORIGIN, NO_ORIGIN, lambda: self._origins[given["origin"]])
        return tree.add_token(parent, content, origin)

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
                    self.repairs[NO_PARENT] = None
                    each["parent"] = None
                previous = self._add(tree, by_number.get(each["parent"], previous), each)
            except DAMAGE:
                self._lose_text()
            else:
                previous.made_at = time_in(each.get("at"))
                if type(each.get("number")) is int:
                    by_number.setdefault(each["number"], previous)

        def marked(kind: str) -> list[Node]:
            return [by_number[number] for number in given.get(kind, []) if by_number.get(number, tree.root).parent]

        for node in self._or(list[Node](), "the bookmarks are lost", marked, "bookmarks"):
            tree.set_bookmark(node, "")
        for node in self._or(list[Node](), "deleted text is shown again", marked, "deleted"):
            tree.delete(node)
        return tree, by_number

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
            [Conversation.beside_story(self._branch(chat, lambda: chat_nodes[given["heads"]["chat"]], setup))],
            self._or([], NO_COLUMNS, columns),
            self._or({}, "unsent text is lost", self._drafts),
            **{name: given[name] for name in PLAIN_TEXTS if isinstance(given.get(name), str)},
        )


def decode_format_1(content: bytes) -> Decoded:
    try:
        given, is_whole = json.loads(content), True
    except (RecursionError, ValueError):
        given, is_whole = _salvage(content), False
    if not isinstance(given, dict) or given.get("format") != FORMAT:
        raise PlayError("it is not a session of gpt2-play" if is_whole else "it is damaged, or is not a session")
    if isinstance(version := given.get("version"), int) and version > VERSION:
        raise NewerFormat(version)
    reader = _Reader(given)
    session = reader.session()
    repairs = list(reader.repairs)
    if not is_whole:
        repairs.insert(0, "it is cut off or garbled, and was read line by line")
    return Decoded(session, repairs, reader.has_lost_text or not is_whole, version=1)
