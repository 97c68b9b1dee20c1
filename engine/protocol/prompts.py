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
    thinks: bool = True  # whether the template may let the model think first; only the last turn's counts


@dataclass(frozen=True)
class Notes:
    """What the model is given beside a story, and is no part of it. It goes before a prompt's other spans."""

    pinned: str = ""  # always at the head of the window
    author: str = ""  # near its end

    def __post_init__(self) -> None:
        for note in (self.pinned, self.author):
            if not isinstance(note, str):
                raise PlayError(f"A note is a text, not {type(note).__name__}")
            Text(note)

    def __bool__(self) -> bool:
        return bool(self.pinned.strip() or self.author.strip())


NO_NOTES = Notes()
Span = Text | Tokens | Turn | Notes
Prompt = tuple[Span, ...]


def with_notes(prompt: Prompt, notes: Notes) -> Prompt:
    return (notes, *prompt) if notes else prompt


def split_notes(prompt: Prompt) -> tuple[Notes, Prompt]:
    notes, rest = prompt[0], prompt[1:]
    if not isinstance(notes, Notes):
        return NO_NOTES, prompt
    if notes and messages(rest):
        raise PlayError("Notes go with a story; in a chat, put them in the system prompt")
    return notes, rest


def messages(prompt: Prompt) -> list[tuple[Role, list[Text | Tokens]]]:
    """The turns of a chat, or none for a prompt that is not one."""
    turns: list[tuple[Role, list[Text | Tokens]]] = []
    for span in prompt:
        if isinstance(span, Turn):
            turns.append((span.role, []))
        elif turns and not isinstance(span, Notes):
            turns[-1][1].append(span)
    return turns


def without_first_turns(prompt: Prompt, count: int) -> Prompt:
    """A system prompt stays, and is not counted."""
    kept: list[Span] = []
    is_kept = True
    for span in prompt:
        if isinstance(span, Turn):
            count -= span.role != "system"
            is_kept = span.role == "system" or count < 0
        if is_kept:
            kept.append(span)
    return tuple(kept)


def thinks(prompt: Prompt) -> bool:
    return next((span.thinks for span in reversed(prompt) if isinstance(span, Turn)), True)


def without_thinking(prompt: Prompt) -> Prompt:
    """A prompt that is no chat stays as it is."""
    for place, span in reversed(list(enumerate(prompt))):
        if isinstance(span, Turn):
            return (*prompt[:place], Turn(span.role, thinks=False), *prompt[place + 1 :])
    return prompt
