"""What a session file holds, as `docs/file-formats.md` describes it."""

import json
import math
import os
import re
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any, BinaryIO, NamedTuple

from gpt2_play.app.state.document.branch import Setup
from gpt2_play.app.state.document.chunks import Chunks
from gpt2_play.app.state.document.conversation import Conversation
from gpt2_play.app.state.document.session import PLAIN_TEXTS, Place, Session
from gpt2_play.app.state.document.tree import Node, Origin, Tree
from gpt2_play.engine.protocol.tokens import Token

FORMAT, VERSION = "gpt2-play session", 2
TITLE_LENGTH = 80
FLAGS = ("special", "clipped", "ends")
# Stored even at their defaults, so that a new default changes no saved run. The rest belong to controls that are
# off by default, and are stored only where they were changed.
ALWAYS_STORED = (
    *("temperature", "top_k", "top_p", "min_p", "cfg", "seed", "max_tokens"),
    *("presence_penalty", "frequency_penalty", "negative", "stop", "ignore_eos", "bos"),
)
LONGEST_SUMMARY = 2**16  # bytes at either end of a file
SAVED_LINE = re.compile(rb'^\{"kind":"saved".*', re.MULTILINE)
CHAT_KEYS = ("conversation", "title", "system", "waiting", "open")
KEYS = ("setup", "head", "columns", "draft", "bookmark", "deleted", "place", *PLAIN_TEXTS, *CHAT_KEYS)
Key = tuple[str | int, ...]  # of a value; it begins with one of `KEYS`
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


def token_columns(tokens: Sequence[Token]) -> dict[str, list[Any]]:
    """Without a column that has nothing to say."""
    columns: dict[str, list[Any]] = {"id": [token.id for token in tokens]}
    for name in RANGES:
        values = (in_range(name, getattr(token, name)) for token in tokens)
        columns[name] = [None if value is None else round(value, 6) for value in values]
    columns |= {name: [getattr(token, name) or None for token in tokens] for name in FLAGS}
    said = {name: column for name, column in columns.items() if any(value is not None for value in column)}
    return {"piece": [_piece(token.piece) for token in tokens], **said}


def listed_alternatives(token: Token) -> list[list[Any]]:
    listed = []
    for each in token.top:
        if (logprob := in_range("logprob", each.logprob)) is not None:
            entry = [each.id, _piece(each.piece), round(logprob, 6)]
            listed.append([*entry, True] if each.special else entry)
    return listed


def stored(made_with: Setup | Origin) -> dict[str, Any]:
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


def dump(content: object) -> bytes:
    text = json.dumps(content, ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="backslashreplace")  # a path need not be UTF-8


def _title(session: Session) -> str:
    if session.chat.nodes and len(session.story.nodes) < 2:
        return session.conversation.label[:TITLE_LENGTH]
    return session.story.text(0, TITLE_LENGTH)[:TITLE_LENGTH]


def _conversation_values(conversation: Conversation, setup: dict[str, Any]) -> dict[Key, Any]:
    """Its words have keys of their own, so that damage to its setup costs none of them."""
    key, branch = conversation.key, conversation.branch
    facts = {"setup": setup, "has_own_model": conversation.has_own_model, "is_deleted": conversation.is_deleted}
    words = {"title": conversation.title, "system": branch.tree.notes.pinned, "waiting": list(conversation.waiting)}
    values: dict[Key, Any] = {("conversation", key): facts, ("head", key): branch.head.number}
    return values | {(name, key): value for name, value in words.items() if value}


class TreeSnapshot(NamedTuple):
    nodes: list[Node]
    prompts: dict[Node, Chunks]  # which alone change in place
    discarded: list[int]  # it only grows, and the count says how far it had
    discarded_count: int

    @classmethod
    def of(cls, tree: Tree) -> "TreeSnapshot":
        return cls(list(tree.nodes), tree.prompts, tree.discarded, len(tree.discarded))


class Snapshot(NamedTuple):
    """Quick to take between two frames, and safe to write out on another thread."""

    title: str
    name: str
    values: dict[Key, Any]
    trees: dict[str, TreeSnapshot]
    erasures: int
    foreign: list[bytes]

    @classmethod
    def of(cls, session: Session) -> "Snapshot":
        def stored_setup(setup: Setup) -> dict[str, Any]:
            return stored(replace(setup, model=session.unproven.get(setup.model, setup.model)))

        for branch in session.branches:
            branch.sync()
        trees = session.trees
        values: dict[Key, Any] = {
            ("setup",): stored_setup(session.setup),
            ("head", "story"): session.story.head.number,
            ("open",): session.conversation.key,
            ("columns",): [stored_setup(column.setup) for column in session.story_columns],
            ("head", "columns"): [column.head.number for column in session.story_columns],
        }
        for conversation in session.conversations:
            values |= _conversation_values(conversation, stored_setup(conversation.branch.setup))
        values |= {(name,): getattr(session, name) for name in PLAIN_TEXTS if getattr(session, name)}
        if session.place != Place():
            values["place",] = session.place._asdict()
        if (left := session.story.left_behind) and not left.is_hidden:
            values["head", "left behind"] = left.number
        values |= {("draft", place): text for place, text in session.drafts.items()}
        for name, tree in trees.items():
            values |= {("bookmark", name, node.number): label for node, label in tree.bookmarks.items()}
            if tree.deleted:
                values["deleted", name] = [node.number for node in tree.deleted]
        snapshots = {name: TreeSnapshot.of(tree) for name, tree in trees.items()}
        erasures = sum(tree.erasures for tree in trees.values())
        return cls(_title(session), session.name[:TITLE_LENGTH], values, snapshots, erasures, session.foreign)


def summary_of(file: BinaryIO) -> tuple[str, str]:
    """A session's title and name, without reading the rest. Format 1 has them first, and format 2 last."""
    line = file.readline(LONGEST_SUMMARY).rstrip(b",\r\n") + b"}"
    file.seek(max(file.seek(0, os.SEEK_END) - LONGEST_SUMMARY, 0))
    for candidate in [*reversed(SAVED_LINE.findall(file.read())), line]:
        try:
            given = json.loads(candidate)
            return str(given["title"]), str(given.get("name", ""))
        except (LookupError, RecursionError, TypeError, ValueError):
            continue
    return "", ""
