"""Writing a session as JSON, as `docs/file-formats.md` describes it."""

import json
import math
import time
from dataclasses import asdict, dataclass, replace
from typing import Any

from gpt2_play.app.state.document.branch import Setup
from gpt2_play.app.state.document.session import PLAIN_TEXTS, Session
from gpt2_play.app.state.document.tree import Node, Origin
from gpt2_play.engine.protocol.tokens import Token

FORMAT, VERSION = "gpt2-play session", 1
TITLE_LENGTH = 80
FLAGS = ("special", "clipped", "ends")
# Any other setting is stored only where it is used, so a session that uses none of them opens in 0.2.0 too.
ALWAYS_STORED = (
    *("temperature", "top_k", "top_p", "min_p", "cfg", "seed", "max_tokens"),
    *("presence_penalty", "frequency_penalty", "negative", "stop", "ignore_eos", "bos"),
)
RANGES = {"logprob": (-1e38, 0.0), "sampled": (0.0, 1.0), "rank": (1, 2**31), "entropy": (0.0, 100.0)}


def in_range(name: str, value: object) -> Any:
    """One of a token's numbers as a file holds it, or None for what is no number."""
    if not isinstance(value, int | float) or (isinstance(value, float) and math.isnan(value)):
        return None
    low, high = RANGES[name]
    return type(low)(min(max(value, low), high))


def _piece(piece: bytes) -> str | list[int]:
    try:
        return piece.decode()
    except UnicodeDecodeError:
        return list(piece)


def _token(token: Token) -> dict[str, Any]:
    content: dict[str, Any] = {"id": token.id, "piece": _piece(token.piece)}
    for name in RANGES:
        if (value := in_range(name, getattr(token, name))) is not None:
            content[name] = round(value, 6)
    content |= {name: True for name in FLAGS if getattr(token, name)}
    content["top"] = []
    for each in token.top:
        if (logprob := in_range("logprob", each.logprob)) is not None:
            entry = [each.id, _piece(each.piece), round(logprob, 6)]
            content["top"].append([*entry, True] if each.special else entry)
    return content


def _stored(made_with: Setup | Origin) -> dict[str, Any]:
    content = asdict(made_with)
    del content["model"]["may_download"]  # which no file can grant
    if (edits := content.pop("edits", None)) and not made_with.settings:  # which would hold them
        content["edits"] = edits._asdict()
    if isinstance(made_with, Origin) and not made_with.notes:
        del content["notes"]
    if made_with.settings:
        changed = made_with.settings.differences()
        content["settings"] = {
            name: value for name, value in content["settings"].items() if name in ALWAYS_STORED or name in changed
        }
    return content


def _dump(content: object) -> bytes:
    text = json.dumps(content, ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="backslashreplace")  # a path need not be UTF-8


def _title(session: Session) -> str:
    first_message = next((node.text for node in session.chat.nodes if node.text), "")
    if first_message and len(session.story.nodes) < 2:
        return first_message[:TITLE_LENGTH]
    return session.story.text(0, TITLE_LENGTH)[:TITLE_LENGTH]


@dataclass
class Snapshot:
    """Quick to take between two frames, and safe to write out on another thread."""

    header: dict[str, Any]
    nodes: dict[str, list[Node]]  # by tree
    deleted: dict[str, list[int]]
    drafts: dict[str, str]

    @classmethod
    def of(cls, session: Session) -> "Snapshot":
        def stored(setup: Setup) -> dict[str, Any]:
            return _stored(replace(setup, model=session.unproven.get(setup.model, setup.model)))

        for branch in session.branches:
            branch.sync()
        header = {
            "format": FORMAT,
            "version": VERSION,
            "title": _title(session),
            "setup": stored(session.setup),
            "heads": {"story": session.story.head.number, "chat": session.chat.head.number},
            "columns": [{"setup": stored(column.setup), "head": column.head.number} for column in session.columns],
        }
        header |= {name: getattr(session, name) for name in PLAIN_TEXTS if getattr(session, name)}
        trees = {"story": session.story.tree, "chat": session.chat.tree}
        nodes = {name: list(tree.nodes) for name, tree in trees.items()}
        deleted = {name: [node.number for node in tree.deleted] for name, tree in trees.items()}
        return cls(header, nodes, deleted, dict(session.drafts))


class Encoder:
    """Remembers the line of each token, which never changes, so a save costs little more than its new tokens."""

    def __init__(self) -> None:
        self._lines: dict[Node, bytes] = {}
        self._origins: dict[Origin, int] = {}

    def _line(self, node: Node) -> bytes:
        assert node.parent
        content: dict[str, Any] = {"number": node.number, "parent": node.parent.number}
        if node.made_at is not None:
            content["at"] = node.made_at
        if node.role:
            return _dump(content | {"role": node.role})
        if node.text is not None:
            return _dump(content | {"text": node.text})
        assert node.origin
        if node.number % 8 == 0:
            time.sleep(0)  # hands the GIL to a frame that is waiting for it
        origin = self._origins.setdefault(node.origin, len(self._origins))
        self._lines[node] = _dump(content | {"origin": origin, "token": _token(node.tokens[0])})
        return self._lines[node]

    def encode(self, snapshot: Snapshot) -> list[bytes]:
        """The file, in parts. Its first line has the title. Each node has a line, so damage to one costs no other."""
        parts = [_dump(snapshot.header).removesuffix(b"}")]
        if snapshot.drafts:
            parts.append(b',\n"drafts":' + _dump(snapshot.drafts))
        for name, nodes in snapshot.nodes.items():
            marks: dict[str, Any] = {"bookmarks": [node.number for node in nodes if node.is_bookmarked]}
            if names := {node.number: node.bookmark for node in nodes if node.bookmark}:
                marks["names"] = names
            if snapshot.deleted[name]:
                marks["deleted"] = snapshot.deleted[name]
            lines = [self._lines.get(node) or self._line(node) for node in nodes]
            parts.append(b',\n"%s":%s,"nodes":[\n' % (name.encode(), _dump(marks).removesuffix(b"}")))
            parts += [b",\n".join(lines), b"]}"]
        return [*parts, b',\n"origins":%s}\n' % _dump([_stored(origin) for origin in self._origins])]


def title_of(first_line: bytes) -> str:
    try:
        return str(json.loads(first_line.rstrip(b",\r\n") + b"}")["title"])
    except (LookupError, RecursionError, TypeError, ValueError):
        return ""
