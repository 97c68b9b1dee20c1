"""All that a session holds: the story, the chat, and the columns of the comparison."""

from dataclasses import dataclass, field

from ...engine.errors import PlayError
from .branch import Branch, Setup
from .tree import Node, Tree

EXAMPLE_PROMPT = "The lighthouse keeper opened the door and saw"
LONGEST_TEXT = 200_000  # characters of one prompt, message or paste


def checked_text(text: str) -> str:
    if len(text) > LONGEST_TEXT:
        raise PlayError(f"The playground takes texts of up to {LONGEST_TEXT:,} characters, and this has {len(text):,}")
    return text.encode(errors="replace").decode()


@dataclass
class Session:
    story: Branch
    chat: Branch  # in a tree of its own, with the story's setup
    columns: list[Branch] = field(default_factory=list)  # in the story's tree
    suggested: list[Setup] = field(default_factory=list)  # what the columns began as; not stored

    @classmethod
    def new(cls, prompt: str = EXAMPLE_PROMPT) -> "Session":
        setup, story, chat = Setup(), Tree(), Tree()
        return cls(Branch(story, story.add(Node(story.root, prompt)), setup), Branch(chat, chat.root, setup))

    @property
    def setup(self) -> Setup:
        return self.story.setup

    @property
    def branches(self) -> list[Branch]:
        return [self.story, self.chat, *self.columns]

    @property
    def prompt(self) -> str:
        return (self.story.nodes[0].text or "") if self.story.nodes else ""
