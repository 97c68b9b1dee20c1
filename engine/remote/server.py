"""What every kind of server is asked, and what they all share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.prompts import Prompt, Text, Tokens, messages, split_notes
from gpt2_play.engine.protocol.settings import MAX_SEED, SPECS, Settings, suggestion

from .client import Client
from .replies import Chunk

Json = dict[str, Any]

PENALTIES = ("presence_penalty", "frequency_penalty")
SAMPLERS = ("temperature", "top_k", "top_p", "min_p", *PENALTIES, "seed")
NEVER_SENT = ("stop", "negative")  # stop strings are matched here, and a negative prompt does nothing without CFG


class Facts(NamedTuple):
    """What a server tells of a model."""

    context: int | None
    parameters: int | None
    notes: tuple[str, ...] = ()
    has_chat_template: bool = True
    variant: str = ""


class Server(ABC):
    """One model on one server. What returns chunks checks its arguments at once, and waits only as they are read."""

    label: ClassVar[str] = "this server"
    honoured: ClassVar[tuple[str, ...]] = (*SAMPLERS, "max_tokens", "ignore_eos", "no_thinking")
    # Any of these gives the model's own odds for the next token. Each is tried until a token comes.
    inspections: ClassVar[tuple[Settings, ...]] = (Settings(temperature=0, seed=0, max_tokens=1),)

    def __init__(self, client: Client, served: dict[str, Json]) -> None:
        """`served` is the server's list of its models, by name."""
        self.client, self.served = client, served
        self.model = ""

    def choose(self, name: str) -> None:
        """Settle on a model, which is the first if there is no name."""
        if not self.served:
            raise self.client.failure("lists no models")
        if name and name not in self.served:
            raise self.client.failure(f"has no model {name!r}; {suggestion(name, self.served)}")
        self.model = name or next(iter(self.served))

    @abstractmethod
    def load(self) -> Facts:
        """Make the model ready, which can take minutes."""

    @abstractmethod
    def complete(self, prompt: Prompt, settings: Settings) -> Iterator[Chunk]:
        """The tokens that follow a text or a chat."""

    def echo(self, text: str | list[int], bos: bool = True) -> Iterator[Chunk]:
        """A text's own tokens. A start token is added only if `bos` allows it and the model's tokenizer has one."""
        raise self.cannot_score()

    def cannot_score(self) -> PlayError:
        return PlayError(f"The odds of typed text are unavailable: {self.label} does not score prompts")

    def forget(self) -> None:  # noqa: B027  (most have nothing to drop)
        """Drop all that is remembered of any text."""

    def samplers(self, settings: Settings) -> Json:
        """Every one is sent, as a server has defaults of its own. A setting that it would ignore is refused."""
        if settings.cfg != 1:
            raise PlayError(
                "CFG is unavailable on a server, which does not give the full odds of two prompts; set it to 1"
            )
        for name in settings.differences():
            if name not in (*self.honoured, *NEVER_SENT, *settings.idle):
                verb = "are" if name in ("ban", "bias") else "is"
                raise PlayError(f"{SPECS[name].label} {verb} unavailable on {self.label}; turn that setting off")
        return {name: getattr(settings, name) for name in SAMPLERS} | {"top_p": max(settings.top_p, 1e-9)}


def llama_cpp_seed(seed: int | None) -> int | None:
    """To llama.cpp, the highest seed means a random one."""
    return MAX_SEED // 2 if seed == MAX_SEED else seed


def plain_text(prompt: Prompt) -> str:
    return "".join(span.text for span in prompt if isinstance(span, Text | Tokens))


def pinned_text(prompt: Prompt) -> str:
    """What a server is sent before the text."""
    notes, _ = split_notes(prompt)
    if notes.author.strip():
        raise PlayError("An author's note is unavailable on a server, which cannot move it as the text grows; clear it")
    return notes.pinned.strip() + "\n\n" if notes else ""


def as_sent(prompt: Prompt) -> Prompt:
    pinned = pinned_text(prompt)
    _, rest = split_notes(prompt)
    return (Text(pinned), *rest) if pinned else rest


def text_or_ids(prompt: Prompt) -> str | list[int]:
    """A prompt that is no chat. It goes as text unless it was given as ids, since not every server tells ids."""
    given = [span.ids for span in prompt if isinstance(span, Tokens) and span.vocabulary is None]
    if given and any(isinstance(span, Text) and span.text for span in prompt):
        raise PlayError("A server takes a prompt as text or as ids, not as both")
    sent = [token for ids in given for token in ids] or plain_text(prompt)
    if not sent:
        raise PlayError("A server cannot start from nothing; type a prompt")
    return sent


def chat_messages(prompt: Prompt) -> list[dict[str, str]]:
    """The last is the reply so far. A prompt that is no chat has none."""
    return [{"role": role, "content": plain_text(tuple(spans))} for role, spans in messages(prompt)]
