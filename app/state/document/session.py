"""All that a session holds: the story, the conversations, and the columns of the comparison."""

from dataclasses import dataclass, field
from typing import NamedTuple

from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.models import ModelRef
from gpt2_play.engine.protocol.prompts import Notes

from .branch import Branch, Setup
from .conversation import FIRST, Conversation
from .tree import Node, Tree

EXAMPLE_PROMPT = "The lighthouse keeper opened the door and saw"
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
class Replies:
    """Columns that answer a chat. What they write is saved as branches of it, and the columns themselves are not."""

    tree: Tree
    turn: Node  # the heading of the reply
    columns: list[Branch] = field(default_factory=list)

    def add(self, setup: Setup) -> None:
        self.columns.append(Branch(self.tree, self.turn, setup, hidden=self.turn.depth))


@dataclass
class Session:
    story: Branch
    conversations: list[Conversation]  # at least one that is not deleted
    story_columns: list[Branch] = field(default_factory=list)  # in the story's tree
    drafts: dict[str, str] = field(default_factory=dict)  # typed and not yet sent or accepted, by where
    # A model that is still loading, with the one to store in its place.
    unproven: dict[ModelRef, ModelRef] = field(default_factory=dict)
    name: str = ""
    pinned_notes: str = ""  # they always head the model's window
    authors_note: str = ""  # it sits near the window's end
    place: Place = field(default_factory=Place)
    foreign: list[bytes] = field(default_factory=list)  # records from a newer release, which are kept as they are
    replies: Replies | None = None  # which Compare shows in place of the story's columns

    def __post_init__(self) -> None:
        if not self.by_date():
            self.add_conversation()
        self.conversation = self.by_date()[0]  # the one that is open
        self.set_notes(Notes(self.pinned_notes, self.authors_note))

    def set_notes(self, notes: Notes) -> None:
        """They go with the story and its columns. A chat has its system prompt."""
        self.pinned_notes, self.authors_note = notes.pinned, notes.author
        self.story.tree.notes = notes

    @classmethod
    def new(cls, prompt: str = EXAMPLE_PROMPT) -> "Session":
        story = Tree()
        return cls(Branch(story, story.add_text(story.root, prompt), Setup()), [Conversation.new()])

    @property
    def setup(self) -> Setup:
        return self.story.setup

    @property
    def chat(self) -> Branch:
        return self.conversation.branch

    @property
    def columns(self) -> list[Branch]:
        """Those that Compare shows."""
        return self.replies.columns if self.replies else self.story_columns

    @columns.setter
    def columns(self, columns: list[Branch]) -> None:
        self.story_columns, self.replies = columns, None

    @property
    def compared(self) -> Branch:
        """The branch that the columns were made from, and into which one is taken."""
        return self.chat if self.replies else self.story

    @property
    def branches(self) -> list[Branch]:
        """Those that the tabs show when the session is opened."""
        return [self.story, self.chat, *self.story_columns]

    @property
    def trees(self) -> dict[str, Tree]:
        return {"story": self.story.tree} | {each.key: each.branch.tree for each in self.conversations}

    @property
    def prompt(self) -> str:
        return (self.story.nodes[0].text or "") if self.story.nodes else ""

    # Conversations

    def by_date(self, deleted: bool = False) -> list[Conversation]:
        """The latest first."""
        listed = [each for each in reversed(self.conversations) if each.is_deleted == deleted]
        return sorted(listed, key=lambda each: -(each.changed_at or 0))

    def lend_model(self) -> None:
        """Conversations without a model of their own have Play's."""
        for conversation in self.conversations:
            if not conversation.has_own_model:
                conversation.branch.setup.model = self.setup.model

    def is_blank(self, conversation: Conversation) -> bool:
        tree = conversation.branch.tree
        has_words = tree.nodes or tree.notes or conversation.title or conversation.waiting
        return not (has_words or conversation.is_deleted or conversation.place in self.drafts)

    def add_conversation(self) -> Conversation:
        last = max((int(each.key.removeprefix(FIRST) or 1) for each in self.conversations), default=0)
        self.conversations.append(Conversation.new(f"{FIRST}{last + 1}"))
        return self.conversations[-1]

    def erase_conversation(self, conversation: Conversation) -> None:
        if not conversation.is_deleted:
            raise ValueError("only what is deleted can be erased")
        self.conversations.remove(conversation)
        for place in (conversation.place, conversation.system_place):
            self.drafts.pop(place, None)
        self.story.tree.erasures += conversation.branch.tree.erasures + 1  # their sum must only rise

    def take_back_waiting(self, conversation: Conversation) -> None:
        """Messages whose turn did not come go back into the message box."""
        if conversation.waiting:
            unsent = [*conversation.waiting, self.drafts.get(conversation.place, "")]
            self.drafts[conversation.place] = "\n\n".join(filter(None, unsent))
            conversation.waiting.clear()
