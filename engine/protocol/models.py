"""Which model is meant, how it is to be run, and what is known of it once it has loaded."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.prefixes import common_length
from gpt2_play.engine.storage import typed_path

from .catalogue import KNOWN_MODELS

SERVER_PREFIX = "server:"
SHORT_LABEL = 14  # characters that the narrowest column has room for
SEAMS = "/-@:"  # between the parts of a name
MOST_THREADS = 256


@dataclass(frozen=True)
class ModelRef:
    name: str = "gpt2"  # a short name, a hub id, a path, or the server's name for it
    tokenizer: str | None = None
    remote: bool = False  # on the server in `Options`. Sessions store models, and must not be able to name a server.
    may_download: bool = field(default=True, compare=False)  # not if a file named it, until the person agrees

    @classmethod
    def named(cls, name: str, tokenizer: str | None = None) -> "ModelRef":
        """A model as a person typed it. Paths become absolute, so that a session can be opened from anywhere."""
        if name.startswith(SERVER_PREFIX):
            return cls(name.removeprefix(SERVER_PREFIX), remote=True)
        path = typed_path(name)
        is_path = name.lower() not in KNOWN_MODELS and name != "" and os.path.lexists(path)
        return cls(str(path) if is_path else name, tokenizer and str(typed_path(tokenizer)))

    @classmethod
    def chosen(cls, name: str | None, tokenizer: str | None, on_server: bool) -> "ModelRef":
        """The model that a program's arguments mean, any of which may be left out."""
        if on_server and tokenizer:
            raise PlayError("A server uses its own tokenizer; leave out --tokenizer")
        return cls(name or "", remote=True) if on_server else cls.named(name or cls.name, tokenizer)

    @property
    def label(self) -> str:
        if self.remote:
            return f"{self.name} (server)" if self.name else "server"
        return Path(self.name).name if Path(self.name).is_absolute() else self.name


def _with_folders(model: ModelRef, among: Sequence[ModelRef]) -> str:
    """Its label, and as many of its folders as no other path ends in."""
    if model.remote or not Path(model.name).is_absolute():
        return model.label
    parts, others = Path(model.name).parts, [Path(other.name).parts for other in among if other.name != model.name]
    ends = (parts[-count:] for count in range(1, len(parts)))
    own = next((end for end in ends if all(other[-len(end) :] != end for other in others)), parts)
    return Path(*own).as_posix()


def telling_labels(models: Sequence[ModelRef]) -> list[str]:
    """Labels for titles side by side, where there may be room for only the start of each."""
    labels = [_with_folders(model, models) for model in models]
    if len(set(labels)) < 2 or max(map(len, labels)) <= SHORT_LABEL:
        return labels

    def without_shared_start(label: str) -> str:
        shared = min(common_length(label, other) for other in labels)
        seams = [at for at, letter in enumerate(label) if letter in SEAMS and at < shared + (letter in "@:")]
        return f"…{label[seams[-1] :]}" if seams else label

    return [without_shared_start(label) for label in labels]


@dataclass(frozen=True)
class Options:
    """How models are run."""

    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    backend: Literal["auto", "torch"] = "auto"
    threads: int | None = None
    precision: Literal["faithful", "fast"] = "faithful"
    server: str | None = None
    draft: str = "auto"  # or "off", or the name of a smaller model with the same tokens


@dataclass(frozen=True)
class ModelInfo:
    model: ModelRef
    runs_on: str
    vocabulary: str  # models that agree on this share their token ids
    context: int | None
    parameters: int | None = None
    has_chat_template: bool = False
    load_ms: float = 0.0
    stops: frozenset[int] = frozenset()  # the tokens that end a text
    variant: str = ""  # what sets these weights apart from the plain ones, such as "Q4_0" or "step 500"
    notes: tuple[str, ...] = ()  # what was guessed or done without, to be told once
    served: tuple[str, ...] = ()  # the names of all the models on its server
    layers: int | None = None  # a server does not tell
    heads: int | None = None  # in each layer
    has_thinking_switch: bool = False  # in its chat template; a server does not tell
