"""What the engine tells as it carries out a request."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias, TypeVar

from .models import ModelInfo
from .settings import Settings
from .tokens import Alternative, Token

if TYPE_CHECKING:
    from gpt2_play.engine.arrays import Floats

Finish = Literal["length", "eos", "stop", "ban"]  # "ban": every way on is banned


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
    seen: int  # tokens in the model's window, or 0 if a server does not tell
    cached: int  # of the prompt, which needed no prefill
    dropped: int = 0  # from the start of the text, which the model no longer sees
    dropped_negative: int = 0
    notes: int = 0  # of those that are seen
    dropped_turns: int = 0  # of a chat, which went whole and are among `dropped`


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
class Predicted:
    logprobs: "Floats"  # [vocabulary], or [tokens, vocabulary]


@dataclass(frozen=True)
class Spelt:
    pieces: tuple[bytes, ...]


@dataclass(frozen=True)
class ItemScored:
    place: int  # among the query's items
    tokens: tuple[Token, ...] = ()
    # Before each token that begins with white space, and after the last: the log-probability that a word ends there.
    boundaries: tuple[float | None, ...] = ()
    problem: str | None = None  # why it has no tokens


@dataclass(frozen=True)
class Tokenized:
    prompt_ids: tuple[int, ...]
    continuation_ids: tuple[int, ...]
    room: int | None = None  # the tokens by which a chat can grow before it loses a turn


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


Generation = Started | Generated | Held | Finished
Answer = TypeVar("Answer", covariant=True)  # the events that a request is answered with
Event: TypeAlias = Answer | Progress | Failed | Done
