"""Sessions as JSON, as `docs/file-formats.md` describes it."""

import json
import time
from dataclasses import asdict, dataclass
from typing import Any, get_args

from ...engine.errors import PlayError
from ...engine.protocol import Alternative, Model, Role, Token
from ...engine.settings import SPECS, Settings
from .branch import Branch, Setup
from .session import Session
from .tree import Node, Origin, Tree

FORMAT, VERSION = "gpt2-play session", 1
TITLE_LENGTH = 80
FLAGS = ("special", "clipped", "ends")
NUMBERS = {  # each with its kind and range
    "logprob": (float, -1e38, 0),
    "sampled": (float, 0, 1.001),
    "rank": (int, 1, 2**31),
    "entropy": (float, -1e-3, 100),
}
OPTIONAL_ID = int | None


def _piece(piece: bytes) -> str | list[int]:
    try:
        return piece.decode()
    except UnicodeDecodeError:
        return list(piece)


def _token(token: Token) -> dict[str, Any]:
    numbers = {name: round(value, 6) for name in NUMBERS if (value := getattr(token, name)) is not None}
    top = [[each.id, _piece(each.piece), round(each.logprob, 6), *[True] * each.special] for each in token.top]
    flags = {name: True for name in FLAGS if getattr(token, name)}
    return {"id": token.id, "piece": _piece(token.piece), **numbers, **flags, "top": top}


def _stored(made_with: Setup | Origin) -> dict[str, Any]:
    content = asdict(made_with)
    del content["model"]["may_download"]
    return content


def _dump(content: object) -> str:
    text = json.dumps(content, ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="backslashreplace").decode()  # a path need not be UTF-8


@dataclass
class Snapshot:
    """Quick to take between two frames, and safe to write out on another thread."""

    header: dict[str, Any]
    trees: dict[str, list[Node]]

    @classmethod
    def of(cls, session: Session) -> "Snapshot":
        for branch in session.branches:
            branch.sync()
        first_message = next((node.text for node in session.chat.nodes if node.text), "")
        title = first_message if first_message and len(session.story.nodes) < 2 else session.story.text(0, TITLE_LENGTH)
        header = {
            "format": FORMAT,
            "version": VERSION,
            "title": title[:TITLE_LENGTH],
            "setup": _stored(session.setup),
            "heads": {"story": session.story.head.number, "chat": session.chat.head.number},
            "columns": [{"setup": _stored(column.setup), "head": column.head.number} for column in session.columns],
        }
        trees = {"story": session.story.tree, "chat": session.chat.tree}
        return cls(header, {name: _live(tree) for name, tree in trees.items()})


def _live(tree: Tree) -> list[Node]:
    if not tree.deletions:
        return tree.nodes[1:]
    alive = {tree.root: None}
    for node in tree.nodes[1:]:
        if not node.is_deleted and node.parent in alive:
            alive[node] = None
    return list(alive)[1:]


class Encoder:
    """Remembers the line of each token, which never changes, so a save costs little more than its new tokens."""

    def __init__(self) -> None:
        self._lines: dict[Node, bytes] = {}
        self._origins: dict[Origin, int] = {}

    def _line(self, node: Node) -> bytes:
        assert node.parent
        content: dict[str, Any] = {"number": node.number, "parent": node.parent.number}
        if node.role or node.text is not None:
            return _dump(content | ({"role": node.role} if node.role else {"text": node.text})).encode()
        assert node.origin
        if node.number % 8 == 0:
            time.sleep(0)  # hands the GIL to a frame that is waiting for it
        origin = self._origins.setdefault(node.origin, len(self._origins))
        self._lines[node] = _dump(content | {"origin": origin, "token": _token(node.tokens[0])}).encode()
        return self._lines[node]

    def encode(self, snapshot: Snapshot) -> list[bytes]:
        """The file, in parts. Its first line holds the title, which is all that the picker reads."""
        parts = [_dump(snapshot.header)[:-1].encode()]
        for name, nodes in snapshot.trees.items():
            lines = [self._lines.get(node) or self._line(node) for node in nodes]
            bookmarks = _dump([node.number for node in nodes if node.is_bookmarked])
            parts += [f',\n"{name}":{{"bookmarks":{bookmarks},"nodes":[\n'.encode(), b",\n".join(lines), b"]}"]
        return [*parts, f',\n"origins":{_dump([_stored(origin) for origin in self._origins])}}}\n'.encode()]


def _of(kind: Any, value: Any) -> Any:
    if not isinstance(value, kind):
        raise TypeError(f"{str(value)[:40]!r} is of the wrong kind")
    return value


def _read_piece(piece: Any) -> bytes:
    return piece.encode() if isinstance(piece, str) else bytes(_of(list, piece))


def _read_number(name: str, value: Any) -> Any:
    kind, low, high = NUMBERS[name]
    if not low <= value <= high:
        raise ValueError(f"{name} cannot be {value}")
    return kind(value)


def _read_token(given: dict[str, Any]) -> Token:
    top = [
        Alternative(_of(OPTIONAL_ID, token), _read_piece(piece), _read_number("logprob", logprob), bool(special))
        for token, piece, logprob, *special in given["top"]
    ]
    numbers = {name: _read_number(name, given[name]) for name in NUMBERS if name in given}
    flags = {name: bool(given.get(name)) for name in FLAGS}
    return Token(_of(OPTIONAL_ID, given["id"]), _read_piece(given["piece"]), top=tuple(top), **numbers | flags)


def _read_model(given: dict[str, Any]) -> Model:
    return Model(_of(str, given["name"]), _of(str | None, given["tokenizer"]), _of(bool, given["remote"]))


def _read_setup(given: dict[str, Any]) -> Setup:
    settings, seed = Settings().changed(given["settings"]), _of(int, SPECS["seed"].parse("seed", given["last_seed"]))
    return Setup(
        _read_model(given["model"]), settings, _of(str | None, given["preset"]), seed, bool(given["is_edited"])
    )


def _read_origin(given: dict[str, Any]) -> Origin:
    settings = given["settings"] and Settings().changed(given["settings"])
    return Origin(_read_model(given["model"]), _of(str, given["vocabulary"]), settings or None)


def _read_tree(given: dict[str, Any], origins: list[Origin]) -> tuple[Tree, dict[int, Node]]:
    tree = Tree()
    by_number = {0: tree.root}
    for each in given["nodes"]:
        node = Node(by_number[each["parent"]])
        if "token" in each:
            node.tokens, node.origin = (_read_token(each["token"]),), origins[each["origin"]]
        elif each.get("role") in get_args(Role):
            node.role = each["role"]
        else:
            node.text = _of(str, each["text"]).encode().decode()  # JSON can spell half a surrogate pair
        if by_number.setdefault(each["number"], tree.add(node)) is not node:
            raise ValueError(f"node {each['number']} is there twice")
    for number in given["bookmarks"]:
        by_number[number].is_bookmarked = True
    return tree, by_number


def _read_session(given: dict[str, Any]) -> Session:
    origins, setup = [_read_origin(each) for each in given["origins"]], _read_setup(given["setup"])
    (story, story_nodes), (chat, chat_nodes) = _read_tree(given["story"], origins), _read_tree(given["chat"], origins)
    if any(node.text is None for node in story.root.children) or any(not node.role for node in chat.root.children):
        raise ValueError("a story must begin with a prompt, and a chat with a turn")
    columns = [Branch(story, story_nodes[each["head"]], _read_setup(each["setup"]), 1) for each in given["columns"]]
    heads = given["heads"]
    return Session(
        Branch(story, story_nodes[heads["story"]], setup), Branch(chat, chat_nodes[heads["chat"]], setup), columns
    )


def decode(text: str, name: object) -> Session:
    try:
        given = json.loads(text)
        if not isinstance(given, dict) or given.get("format") != FORMAT:
            raise PlayError("it is not a session of gpt2-play")
        if given["version"] > VERSION:
            raise PlayError(f"it is from a newer release (format {given['version']}); upgrade gpt2-play")
        return _read_session(given)
    except PlayError as error:
        raise PlayError(f"Cannot open {name}, which is left untouched: {error}") from error
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise PlayError(f"Cannot open {name}, which is left untouched: it is damaged ({cause})") from error


def title_of(first_line: bytes) -> str:
    try:
        return str(json.loads(first_line.rstrip(b",\r\n") + b"}")["title"])
    except (LookupError, RecursionError, TypeError, ValueError):
        return ""
