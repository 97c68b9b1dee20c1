"""One chat: a tree of turns with a model, settings and a system prompt of its own."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from gpt2_play.engine.protocol.models import ModelRef
from gpt2_play.engine.protocol.prompts import Notes, Role
from gpt2_play.engine.protocol.settings import Settings

from .branch import Branch, Setup
from .tree import Node, Tree

FIRST = "chat"  # the key of a session's first conversation; later ones are "chat2" and so on
CHAT_SETTINGS = Settings(temperature=0.7, max_tokens=8192)  # the length only ends a reply that would never end
TITLE_LENGTH = 60


class Turn(NamedTuple):
    """One on a branch. Its words are the tokens from `start` to `stop`, after its heading."""

    node: Node
    role: Role
    start: int
    stop: int

    def text(self, branch: Branch) -> str:
        pieces = [token.piece for token in branch.tokens[self.start : self.stop] if not token.ends]
        return b"".join(pieces).decode(errors="replace")

    def models(self, branch: Branch) -> list[ModelRef]:
        """Those that wrote it, in order."""
        written = [node for node in branch.authors[self.start : self.stop] if node.text is None]
        origins = {id(node.origin): node.origin for node in written}  # a model is slow to hash
        return list(dict.fromkeys(origin.model for origin in origins.values() if origin))

    def has_typing(self, branch: Branch) -> bool:
        return any(node.text for node in branch.owners[self.start : self.stop])

    def is_cut(self, branch: Branch) -> bool:
        """Whether it is a reply that stops before its end."""
        if self.role != "assistant" or branch.tokens[self.stop - 1].ends:
            return False
        if self.stop == len(branch.tokens):
            return True
        return branch.owners[self.stop - 1].is_generated and not self._may_have_met_a_stop_string(branch)

    def _may_have_met_a_stop_string(self, branch: Branch) -> bool:
        """A session without times is from a release that did not mark such an end."""
        return branch.owners[self.stop - 1].made_at is None


def turns(branch: Branch) -> list[Turn]:
    edges = [*branch.headings(), len(branch.tokens)]
    nodes = [branch.owners[index] for index in edges[:-1]]
    return [Turn(node, node.role or "user", edges[at] + 1, edges[at + 1]) for at, node in enumerate(nodes)]


def reply_at_cursor(branch: Branch) -> Turn | None:
    """The reply with the cursor, that to the message with the cursor, or else the last."""
    replies = [turn for turn in turns(branch) if turn.role == "assistant"]
    return next((turn for turn in replies if turn.stop > branch.position), replies[-1] if replies else None)


def system_prompt(branch: Branch) -> str:
    """In a chat from format 1 it is the first turn."""
    if branch.nodes and branch.nodes[0].role == "system":
        return turns(branch)[0].text(branch)
    return branch.tree.notes.pinned


@dataclass(eq=False)
class Conversation:
    key: str  # its name in the session's file
    branch: Branch
    title: str = ""  # given by the person
    has_own_model: bool = False  # until one is chosen for it or has replied in it, it has Play's
    is_deleted: bool = False
    waiting: list[str] = field(default_factory=list)  # messages that were sent while a reply was being written

    @classmethod
    def new(cls, key: str = FIRST) -> "Conversation":
        tree = Tree(is_chat=True)
        return cls(key, Branch(tree, tree.root, Setup(settings=CHAT_SETTINGS)))

    @classmethod
    def beside_story(cls, branch: Branch, key: str = FIRST) -> "Conversation":
        """For a chat that is stored without a setup, as in format 1. Its branch comes with the story's setup."""
        settings = branch.setup.settings
        if not branch.tree.nodes:
            settings = CHAT_SETTINGS
        elif settings.max_tokens == Settings().max_tokens:
            settings = replace(settings, max_tokens=CHAT_SETTINGS.max_tokens)
        branch.setup = replace(branch.setup, settings=settings)
        return cls(key, branch, has_own_model=bool(branch.tree.nodes))

    @property
    def place(self) -> str:
        """That of its unsent message among the session's drafts."""
        return "message" + self.key.removeprefix(FIRST)

    @property
    def system_place(self) -> str:
        """That of a system prompt that is typed and not yet accepted."""
        return f"system of {self.key}"

    def set_system(self, text: str) -> None:
        self.branch.tree.notes = Notes(pinned=text)

    @property
    def label(self) -> str:
        """Its title, or else how it begins."""
        messages = (node for node in self.branch.nodes if node.text and node.parent and node.parent.role == "user")
        first = next(messages, None)
        words = " ".join((first.text or "")[: 4 * TITLE_LENGTH].split()) if first else ""
        if len(words) > TITLE_LENGTH:
            words = words[:TITLE_LENGTH].rsplit(" ", 1)[0] + "…"
        return self.title or words or "New chat"

    @property
    def changed_at(self) -> int | None:
        nodes = self.branch.tree.nodes
        return nodes[-1].made_at if nodes else None
