"""What the app and the engine say to each other. Everything here is immutable, and no tensor crosses it."""

import math
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from .catalogue import KNOWN_MODELS
from .errors import PlayError
from .settings import Settings
from .storage import MEBIBYTE, typed_path

MAX_PROMPT_BYTES = 4 * MEBIBYTE
SERVER_PREFIX = "server:"
MAX_ROWS = 64
RECORDED_ALTERNATIVES = 10
INSPECTED_ALTERNATIVES = 40

Role = Literal["system", "user", "assistant"]
Finish = Literal["length", "eos", "stop"]


@dataclass(frozen=True)
class Model:
    name: str = "gpt2"  # a short name, a hub id, a path, or the server's name for it
    tokenizer: str | None = None
    remote: bool = False  # on the server in `Options`. Sessions store models, and must not be able to name a server.
    may_download: bool = field(default=True, compare=False)  # not if a file named it, until the person agrees

    @classmethod
    def named(cls, name: str, tokenizer: str | None = None) -> "Model":
        """A model as a person typed it. Paths become absolute, so that a session can be opened from anywhere."""
        if name.startswith(SERVER_PREFIX):
            return cls(name.removeprefix(SERVER_PREFIX), remote=True)
        path = typed_path(name)
        is_path = name.lower() not in KNOWN_MODELS and name != "" and os.path.lexists(path)
        return cls(str(path) if is_path else name, tokenizer and str(typed_path(tokenizer)))

    @property
    def label(self) -> str:
        if self.remote:
            return f"{self.name} (server)" if self.name else "server"
        return Path(self.name).name if Path(self.name).is_absolute() else self.name


@dataclass(frozen=True)
class Options:
    """How models are run."""

    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    backend: Literal["auto", "torch"] = "auto"
    threads: int | None = None
    precision: Literal["faithful", "fast", "archive"] = "faithful"  # archives have an arithmetic of their own
    server: str | None = None


@dataclass(frozen=True)
class ModelInfo:
    model: Model
    runs_on: str
    vocabulary: str  # models that agree on this share their token ids
    context: int | None
    parameters: int | None = None
    has_chat_template: bool = False
    load_ms: float = 0.0
    stops: frozenset[int] = frozenset()  # the tokens that end a text
    notes: tuple[str, ...] = ()  # what was guessed or done without, to be told once


class Alternative(NamedTuple):
    """A token that could stand at some position. Log-probabilities are the model's own, in nats."""

    id: int | None  # a server may not tell
    piece: bytes
    logprob: float
    special: bool = False
    sampled: float | None = None  # its odds after guidance, penalties, temperature and filters
    cut: str | None = None  # what removed it
    guidance: float | None = None  # how far CFG moved its log-probability


class Token(NamedTuple):
    """A token in a text. A number is None where it is not known: nothing came before it, or a server does not say."""

    id: int | None
    piece: bytes
    logprob: float | None = None
    sampled: float | None = None
    rank: int | None = None
    entropy: float | None = None  # of the model's odds at this position, in nats
    top: tuple[Alternative, ...] = ()
    special: bool = False
    clipped: bool = False  # a stop string began inside it, and `piece` is what came before
    ends: bool = False  # it ended the text, and is no part of it


# A prompt is a list of spans. The first is the prompt proper, and those after it are its continuation.


@dataclass(frozen=True)
class Text:
    text: str

    def __post_init__(self) -> None:
        if len(self.text) > MAX_PROMPT_BYTES:
            raise PlayError(f"The text is longer than the limit of {MAX_PROMPT_BYTES:,} characters")


@dataclass(frozen=True)
class Tokens:
    """Ids are kept, as encoding their text again could split it differently. Another vocabulary takes the text."""

    ids: tuple[int, ...]
    text: str = ""
    vocabulary: str | None = None  # None: whichever the model has


@dataclass(frozen=True)
class Turn:
    """Begins a chat message, which is the spans up to the next turn."""

    role: Role


Span = Text | Tokens | Turn
Prompt = tuple[Span, ...]


def messages(prompt: Prompt) -> list[tuple[Role, list[Text | Tokens]]]:
    """The turns of a chat, or none for a prompt that is not one."""
    turns: list[tuple[Role, list[Text | Tokens]]] = []
    for span in prompt:
        if isinstance(span, Turn):
            turns.append((span.role, []))
        elif turns:
            turns[-1][1].append(span)
    return turns


@dataclass(frozen=True)
class Row:
    model: Model
    prompt: Prompt
    settings: Settings  # with its seed decided


# Requests


@dataclass(frozen=True)
class Load:
    model: Model


@dataclass(frozen=True)
class Generate:
    rows: tuple[Row, ...]


@dataclass(frozen=True)
class Inspect:
    """The odds of the token after `prompt`."""

    model: Model
    prompt: Prompt
    settings: Settings
    including: int | None = None  # a token to list even if it is not among the best


@dataclass(frozen=True)
class ScoreSpan:
    """The tokens of a prompt's last span, with their odds."""

    model: Model
    prompt: Prompt
    bos: bool = False


@dataclass(frozen=True)
class Tokenize:
    model: Model
    prompt: Prompt
    bos: bool = False


@dataclass(frozen=True)
class ScoreFile:
    model: Model
    path: Path
    window: int | None = None
    stride: int | None = None
    bos: bool = False


@dataclass(frozen=True)
class EncodeMessage:
    model: Model
    text: str


@dataclass(frozen=True)
class DecodeMessage:
    model: Model
    code: str


Query = Inspect | ScoreSpan | Tokenize | ScoreFile
Request = Load | Generate | Query | EncodeMessage | DecodeMessage


# Events


@dataclass(frozen=True)
class Progress:
    activity: str
    done: float | None


@dataclass(frozen=True)
class Loaded:
    info: ModelInfo


@dataclass(frozen=True)
class Started:
    row: int
    info: ModelInfo
    prompt_ids: tuple[int, ...]
    prompt_text: str


class Timing(NamedTuple):
    ttft_ms: float
    ms_per_token: float | None  # None until there is a second token

    @property
    def tokens_per_second(self) -> float | None:
        return 1000 / self.ms_per_token if self.ms_per_token else None


class Usage(NamedTuple):
    seen: int  # tokens in the model's window
    cached: int  # of the prompt, which needed no prefill
    dropped: int = 0  # from the start of the text, which the model no longer sees
    dropped_negative: int = 0


@dataclass(frozen=True)
class Generated:
    row: int
    token: Token
    settings: Settings
    timing: Timing
    usage: Usage | None


@dataclass(frozen=True)
class Held:
    """The tokens that may begin a stop string. They are part of the text if the row is abandoned here."""

    row: int
    tokens: tuple[Generated, ...]


@dataclass(frozen=True)
class Finished:
    row: int
    reason: Finish
    timing: Timing


@dataclass(frozen=True)
class Inspected:
    alternatives: tuple[Alternative, ...]
    entropy: float | None = None
    kept: int | None = None
    kept_mass: float | None = None  # the share of the model's odds that the kept tokens hold


@dataclass(frozen=True)
class Scored:
    """Sent first with bare tokens, so that a count need not wait for the model."""

    tokens: tuple[Token, ...]
    info: ModelInfo


@dataclass(frozen=True)
class Tokenized:
    prompt_ids: tuple[int, ...]
    continuation_ids: tuple[int, ...]


@dataclass(frozen=True)
class Score:
    window: int
    stride: int
    scored_tokens: int
    scored_bytes: int
    nats: float
    seconds: float

    @property
    def loss(self) -> float:
        return self.nats / self.scored_tokens

    @property
    def perplexity(self) -> float:
        return math.exp(min(self.loss, 700))

    @property
    def bits_per_byte(self) -> float:
        return self.nats / math.log(2) / max(self.scored_bytes, 1)


@dataclass(frozen=True)
class FileScored:
    """The next tokens of a file, and the totals so far."""

    tokens: tuple[Token, ...]
    score: Score
    done: float
    info: ModelInfo


@dataclass(frozen=True)
class Coded:
    text: str
    code: str


@dataclass(frozen=True)
class Failed:
    message: str
    missing: str | None = None  # the name of a model that would load if it might be downloaded


@dataclass(frozen=True)
class Done:
    """The last event of a request that did not fail."""


Answer = Inspected | Scored | Tokenized | FileScored | Coded
Event = Progress | Loaded | Started | Generated | Held | Finished | Answer | Failed | Done
