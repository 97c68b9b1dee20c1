"""A prompt is a list of spans. The first is the prompt proper, and those after it are its continuation."""

from dataclasses import dataclass
from typing import Literal

from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.storage import MEBIBYTE

MAX_PROMPT_BYTES = 4 * MEBIBYTE
Role = Literal["system", "user", "assistant"]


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
