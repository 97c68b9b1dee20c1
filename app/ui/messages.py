"""What widgets and dialogs tell the app. They change no state themselves: the app does, and then shows it to them."""

from dataclasses import dataclass

from textual.message import Message

from gpt2_play.app.state.document.passage import Passage


class Acted(Message):
    """Something has changed, so the screen must catch up."""


@dataclass
class Faulted(Message):
    """A dialog has shown this error."""

    error: Exception


@dataclass
class Refused(Message):
    reason: str


@dataclass
class SettingChosen(Message):
    name: str
    value: float | str


@dataclass
class CursorMoved(Message):
    passage: Passage
    index: int | None


@dataclass
class ColumnChosen(Message):
    number: int


@dataclass
class Walked(Message):
    """In the text of Inside, as are the next."""

    tokens: int


@dataclass
class Jumped(Message):
    position: int | None


@dataclass
class MovedInPanel(Message):
    across: int
    up: int


@dataclass
class CellClicked(Message):
    stands_for: str | int  # a part's name or a token's id


@dataclass
class Typed(Message):
    """In the manuscript, in place of the selection."""

    text: str


class CaretMoved(Message):
    pass


class WritingAsked(Message):
    """By a double click, whose first has put the cursor there."""


class TokensAsked(Message):
    """Those of the chat, while it is shown as Markdown."""
