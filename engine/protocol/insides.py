"""Questions about why a model chose a token, and their answers. `docs/inside.md` defines the numbers."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from .edits import NO_EDITS, Edits
from .events import Answer
from .prompts import Prompt
from .requests import Query
from .tokens import Alternative

if TYPE_CHECKING:
    from gpt2_play.engine.arrays import Floats

LENS_ALTERNATIVES = 5
LISTED_ODDS = 24
GRID_POSITIONS = 32


@dataclass(frozen=True)
class FirstTokenOf:
    """The token that a text begins with, however the model splits it."""

    text: str


@dataclass(frozen=True)
class Probe(Query[Answer]):
    """A question about the token after `prompt`. A token is given by its id, or by a text that is just that token."""

    prompt: Prompt
    bos: bool = False
    edits: Edits = NO_EDITS
    target: int | str | FirstTokenOf | None = None  # None: the likeliest
    against: int | str | None = None


class LensRow(NamedTuple):
    """What the model would say if it stopped after a block."""

    logprob: float  # of the target
    rank: int
    top: tuple[Alternative, ...]
    against: float | None = None  # the log-probability of that token


@dataclass(frozen=True)
class Insides:
    """What one pass shows. Positions count within `ids`, which are the tokens in the model's window."""

    ids: tuple[int, ...]
    pieces: tuple[bytes, ...]
    length: int  # of the whole text, of which `ids` is the end
    target: Alternative
    against: Alternative | None
    measure: float
    lens: tuple[LensRow, ...]  # by layer
    attention: "Floats"  # [layers, heads, positions], from the last token
    parts: dict[str, float]  # by name: each head and MLP, "embedding", "biases", and "steering" if there is any
    odds: tuple[Alternative, ...]  # the likeliest tokens
    is_like_llama: bool  # in which the lens tells little until the last layers

    @property
    def layers(self) -> int:
        return len(self.attention)

    @property
    def heads(self) -> int:
        return len(self.attention[0])


@dataclass(frozen=True)
class LookInside(Probe[Insides]):
    pass


@dataclass(frozen=True)
class GridColumn:
    position: int
    following: int  # the token that its rows are about: the text's next one, or at the end the target
    lens: tuple[LensRow, ...]


@dataclass(frozen=True)
class LensGrid(Probe[GridColumn]):
    """The lens at the last positions, the last one first."""

    positions: int = GRID_POSITIONS


@dataclass(frozen=True)
class Ablated:
    changes: dict[str, float]  # in the measure, by the name of the part that is off: the next few of them
    done: float


@dataclass(frozen=True)
class Ablate(Probe[Ablated]):
    pass


@dataclass(frozen=True)
class Source:
    text: str
    start: int  # in the prompt's characters, without a start token
    end: int
    positions: range  # its tokens, within `Insides.ids`
    change: float  # in the measure, when the text is read without it
    done: float


@dataclass(frozen=True)
class FindSources(Probe[Source]):
    """The nearest word first."""


@dataclass(frozen=True)
class TraceBegun:
    pieces: tuple[bytes, ...]  # of the other prompt
    measure: float  # on it, with nothing put in


@dataclass(frozen=True)
class Traced:
    layer: int
    measures: dict[int, float]  # by position: the next few of them
    done: float


@dataclass(frozen=True)
class Trace(Probe[TraceBegun | Traced]):
    other: Prompt = field(kw_only=True)  # of as many tokens


@dataclass(frozen=True)
class Residuals:
    rows: "Floats"  # [layers + 1, positions, width]: the input of the first block, and then the output of each


@dataclass(frozen=True)
class CaptureResiduals(Probe[Residuals]):
    pass


class HeadKind(NamedTuple):
    name: str  # "previous token", "duplicate" or "induction"
    score: float  # the share of the head's attention that goes where such a head looks


@dataclass(frozen=True)
class HeadsLabelled:
    kinds: dict[str, HeadKind]  # by name, for the heads that are of a kind


@dataclass(frozen=True)
class LabelHeads(Probe[HeadsLabelled]):
    """It is measured on random tokens and the unedited model, so its prompt does not matter."""

    prompt: Prompt = ()
