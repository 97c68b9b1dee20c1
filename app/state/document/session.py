"""All that a session holds: the story, the chat, and the columns of the comparison."""

from dataclasses import dataclass, field
from typing import NamedTuple

from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.models import ModelRef
from gpt2_play.engine.protocol.prompts import Notes

from .branch import Branch, Setup
from .tree import Tree

EXAMPLE_PROMPT = "The lighthouse keeper opened the door and saw"
MESSAGE = "message"  # the place of the chat's unsent message among the drafts
PLAIN_TEXTS = ("name", "pinned_notes", "authors_note")  # the fields of a session that are stored as they are
FEWEST_COLUMNS, MOST_COLUMNS = 2, 8
LONGEST_TEXT = 200_000  # characters of one prompt, message or paste
LONGEST_STORY = 1_000_000  # characters that writing in the text can reach


def checked_text(text: str) -> str:
    if len(text) > LONGEST_TEXT:
        raise PlayError(f"The playground takes texts of up to {LONGEST_TEXT:,} characters, and this has {len(text):,}")
    return text.encode(errors="replace").decode()


class Place(NamedTuple):
    """Where a person was when they last left."""

    tab: str = "play"
    is_inside: bool = False  # that tab's text
    column: int = 0
    panel: str = "layers"  # of Inside
    focus: str = ""  # "text" at the tokens, or "page" while writing
    byte: int | None = None  # of the cursor, or None at the end


@dataclass
class Session:
    story: Branch
    chat: Branch  # in a tree of its own, with the story's setup
    columns: list[Branch] = field(default_factory=list)  # in the story's tree
    drafts: dict[str, str] = field(default_factory=dict)  # typed and not yet sent or accepted, by where
    # A model that is still loading, with the one to store in its place.
    unproven: dict[ModelRef, ModelRef] = field(default_factory=dict)
    name: str = ""
    pinned_notes: str = ""  # they always head the model's window
    authors_note: str = ""  # it sits near the window's end
    place: Place = field(default_factory=Place)
    foreign: list[bytes] = field(default_factory=list)  # records from a newer release, which are kept as they are

    def __post_init__(self) -> None:
        self.set_notes(Notes(self.pinned_notes, self.authors_note))

    def set_notes(self, notes: Notes) -> None:
        """They go with the story and its columns. A chat has its system prompt."""
        self.pinned_notes, self.authors_note = notes.pinned, notes.author
        self.story.tree.notes = notes

    @classmethod
    def new(cls, prompt: str = EXAMPLE_PROMPT) -> "Session":
        setup, story, chat = Setup(), Tree(), Tree(is_chat=True)
        return cls(Branch(story, story.add_text(story.root, prompt), setup), Branch(chat, chat.root, setup))

    @property
    def setup(self) -> Setup:
        return self.story.setup

    @property
    def branches(self) -> list[Branch]:
        return [self.story, self.chat, *self.columns]

    @property
    def prompt(self) -> str:
        return (self.story.nodes[0].text or "") if self.story.nodes else ""
