"""The question of what a model is given, and its answer."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from .prompts import Prompt
from .requests import Query

PartKind = Literal["start", "pinned", "text", "author"]


class WindowPart(NamedTuple):
    kind: PartKind
    text: str
    ids: tuple[int, ...] = ()  # a server keeps its tokenizer


@dataclass(frozen=True)
class Window:
    parts: tuple[WindowPart, ...]
    dropped: int  # tokens from the start of the text, which the model no longer sees
    context: int | None

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts)

    @property
    def ids(self) -> list[int]:
        return [token for part in self.parts for token in part.ids]

    def cost(self, kind: PartKind) -> int:
        return sum(len(part.ids) for part in self.parts if part.kind == kind)


@dataclass(frozen=True)
class ShowWindow(Query[Window]):
    """What the model reads to predict the token after `prompt`. A server is sent nothing for this."""

    prompt: Prompt
    bos: bool = False
