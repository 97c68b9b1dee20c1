"""What the engine can be asked. Each request names the events that answer it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Generic, NamedTuple

from .edits import NO_EDITS, Edits
from .events import (
    Answer,
    Coded,
    FileScored,
    Generation,
    Inspected,
    ItemScored,
    Loaded,
    Predicted,
    Scored,
    Spelt,
    Tokenized,
)
from .models import ModelRef
from .prompts import Prompt, without_thinking
from .settings import Settings
from .tokens import RECORDED_ALTERNATIVES

MAX_ROWS = 64


class Request(Generic[Answer]):
    pass


@dataclass(frozen=True)
class Query(Request[Answer]):
    """A question for one model."""

    model: ModelRef


@dataclass(frozen=True)
class Row:
    model: ModelRef
    prompt: Prompt
    settings: Settings  # with its seed decided
    alternatives: int = RECORDED_ALTERNATIVES  # to list with each token; a server lists the usual number

    def __post_init__(self) -> None:
        if self.settings.no_thinking:  # it changes the template's text, so it travels with the prompt
            object.__setattr__(self, "prompt", without_thinking(self.prompt))


@dataclass(frozen=True)
class Load(Request[Loaded]):
    model: ModelRef


@dataclass(frozen=True)
class Generate(Request[Generation]):
    rows: tuple[Row, ...]


@dataclass(frozen=True)
class Inspect(Query[Inspected]):
    """The odds of the token after `prompt`."""

    prompt: Prompt
    settings: Settings
    including: int | None = None  # a token to list even if it is not among the best


@dataclass(frozen=True)
class Predict(Query[Predicted]):
    """The log-probability of every token after `prompt`."""

    prompt: Prompt
    bos: bool = False
    every: bool = False  # after each of its tokens, and not only the last
    edits: Edits = NO_EDITS


@dataclass(frozen=True)
class Spell(Query[Spelt]):
    ids: tuple[int, ...]


class Item(NamedTuple):
    text: str
    context: str = ""


@dataclass(frozen=True)
class ScoreItems(Query[ItemScored]):
    """Texts that are read each by itself. They are answered in any order."""

    items: tuple[Item, ...]
    bos: bool = True
    word_ends: bool = False  # asks for `ItemScored.boundaries`
    edits: Edits = NO_EDITS


@dataclass(frozen=True)
class ScoreSpan(Query[Scored]):
    """The tokens of a prompt's last span, with their odds."""

    prompt: Prompt
    bos: bool = False
    edits: Edits = NO_EDITS


@dataclass(frozen=True)
class Tokenize(Query[Tokenized]):
    prompt: Prompt
    bos: bool = False


@dataclass(frozen=True)
class ScoreFile(Query[FileScored]):
    path: Path
    window: int | None = None
    stride: int | None = None
    bos: bool = False
    edits: Edits = NO_EDITS


@dataclass(frozen=True)
class EncodeMessage(Request[Coded]):
    model: ModelRef
    text: str


@dataclass(frozen=True)
class DecodeMessage(Request[Coded]):
    model: ModelRef
    code: str
