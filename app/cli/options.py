"""The flags that several commands share."""

import functools
import inspect
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from gpt2_play import api
from gpt2_play.app.progress import note
from gpt2_play.app.state.files.presets import Preset, Presets
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.edits import Edits
from gpt2_play.engine.protocol.models import MOST_THREADS, ModelRef, Options
from gpt2_play.engine.protocol.settings import SPECS, Settings, flag
from gpt2_play.engine.storage import typed_path

Command = Callable[..., None]
RUNNING_FLAGS = ("device", "backend", "threads", "precision", "draft")  # how a model is run on this machine

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
FromFile = Annotated[Path | None, typer.Option("--file", "-f", help="Read the text from a file; - is stdin.")]
ModelArgument = Annotated[str | None, typer.Argument(metavar="[MODEL]", help="A name, hub id, folder or file.")]
Output = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="OUT", help="Write the table to a .csv, .tsv or .jsonl file.")
]
PinnedNotes = Annotated[str, typer.Option(metavar="TEXT", help="Pinned notes, which always head the model's window.")]
AuthorsNote = Annotated[str, typer.Option(metavar="TEXT", help="A note that stays near the window's end.")]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Show no progress and no timing.")]
PresetName = Annotated[str | None, typer.Option("--preset", metavar="NAME", help="Start from a preset.")]
PresetsFile = Annotated[
    Path | None, typer.Option("--presets", metavar="FILE", help="Use this in place of your presets file.")
]


@dataclass(frozen=True)
class ModelFlags:
    """Wherever a model runs."""

    # These three are lists, as a flag that takes one value would drop all but the last without a word.
    models: Annotated[
        list[str] | None, typer.Option("--model", "-m", metavar="NAME|PATH", help="The model; gpt2 unless given.")
    ] = None
    tokenizers: Annotated[
        list[str] | None,
        typer.Option("--tokenizer", metavar="PATH", help="The tokenizer, if it is not beside the model."),
    ] = None
    device: Annotated[
        Literal["auto", "cpu", "cuda", "mps"], typer.Option(help="auto takes a CUDA GPU if there is one.")
    ] = "auto"
    backend: Annotated[Literal["auto", "torch"], typer.Option(help="torch on a CPU is the float32 reference.")] = "auto"
    threads: Annotated[
        int | None, typer.Option(min=1, max=MOST_THREADS, help="CPU threads; one a core unless given.")
    ] = None
    precision: Annotated[Literal["faithful", "fast"], typer.Option(help="fast has 8-bit weights and rougher odds.")] = (
        "faithful"
    )
    draft: Annotated[
        str, typer.Option(metavar="off|auto|MODEL", help="What guesses tokens ahead. It changes only the speed.")
    ] = "auto"
    servers: Annotated[
        list[str] | None,
        typer.Option("--server", metavar="URL", help="Use a llama.cpp, Ollama, vLLM or SGLang server."),
    ] = None

    @property
    def options(self) -> Options:
        return Options(self.device, self.backend, self.threads, self.precision, self.server, self.draft)

    @property
    def model(self) -> str | None:
        return _only("models", self.models or ())

    @property
    def names(self) -> list[str]:
        """Every model as it was typed, for a command that takes several."""
        return list(dict.fromkeys(self.models or [""]))

    @property
    def server(self) -> str | None:
        return _only("servers", self.servers or ())

    @property
    def tokenizer(self) -> str | None:
        return _only("tokenizers", self.tokenizers or ())

    def chosen(self, argument: str | None = None, otherwise: ModelRef | None = None) -> ModelRef:
        name = _only("models", [argument, self.model])
        if name or self.server:
            return ModelRef.chosen(name, self.tokenizer, on_server=bool(self.server))
        model = otherwise or ModelRef()
        return replace(model, tokenizer=str(typed_path(self.tokenizer))) if self.tokenizer else model

    def load(self, name: str | None, quiet: bool) -> api.Model:
        return api.load(name, tokenizer=self.tokenizer, quiet=quiet, **asdict(self.options))

    def tell_unused(self, names: Iterable[str], reason: str) -> None:
        """Say which of these flags were given, and so do nothing."""
        for name in names:
            if getattr(self, name) != getattr(ModelFlags(), name):
                note(f"{flag(name)} does nothing here: {reason}")


def _only(things: str, given: Iterable[str | None]) -> str | None:
    names = list(dict.fromkeys(name for name in given if name))
    if len(names) > 1:
        raise PlayError(f"Two {things} are named, {names[0]} and {names[1]}; leave one out")
    return names[0] if names else None


def _setting_flags(names: Iterable[str]) -> list[inspect.Parameter]:
    parameters = []
    for name in names:
        spec = SPECS[name]
        default = getattr(Settings(), name)
        notes = " Repeatable." if spec.kind is tuple else f" [default: {default}]" if default else ""
        metavar = {float: "X", int: "N", bool: None}.get(spec.kind, "TEXT")
        option = typer.Option(flag(name), *filter(None, [spec.short_flag]), metavar=metavar, help=spec.help + notes)
        kind: Any = {bool: bool, tuple: list[str]}.get(spec.kind, str)  # numbers are checked by their spec
        annotation = Annotated[kind | None, option]
        parameters.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation))
    return parameters


def _spreading(
    name: str, flags: list[inspect.Parameter], gather: Callable[..., object]
) -> Callable[[Command], Command]:
    """Show typer `flags` in place of a command's parameter `name`, which gets what `gather` makes of them."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def gathered(**given: Any) -> None:
            command(**{name: gather(**{each.name: given.pop(each.name) for each in flags})}, **given)

        own = [each for each in inspect.signature(command).parameters.values() if each.name != name]
        parameters = [each.replace(kind=inspect.Parameter.KEYWORD_ONLY) for each in own + flags]
        gathered.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        gathered.__annotations__ = {each.name: each.annotation for each in parameters}
        return gathered

    return decorate


def _those_given(**flags: object) -> dict[str, object]:
    return {name: value for name, value in flags.items() if value is not None}


with_model_flags = _spreading("model_flags", list(inspect.signature(ModelFlags).parameters.values()), ModelFlags)
with_settings = _spreading("flags", _setting_flags(SPECS), _those_given)
with_edits = _spreading("edit_flags", _setting_flags(Edits._fields), _those_given)


def edits_of(flags: dict[str, object], preset: str | None = None, presets: Path | None = None) -> Edits:
    chosen = Presets(presets).get(preset) if preset else Preset("")
    edits = chosen.over(Settings()).changed(flags).edits
    if preset and not chosen.values.keys() & set(Edits._fields):
        note("--preset does nothing here: it has no edits, and nothing is sampled")
    tell_idle_steering(flags, edits)
    return edits


def tell_idle_steering(flags: dict[str, object], edits: Edits) -> None:
    for name in ("strength", "steer_layer"):
        if name in flags and not (edits.toward or edits.away):
            note(f"{flag(name)} does nothing without --toward and --away")


def parse_ids(text: str) -> tuple[int, ...]:
    try:
        return tuple(int(word) for word in text.strip().strip("[]").replace(",", " ").split())
    except ValueError:
        raise PlayError("Token ids must be whole numbers parted by commas or spaces, as in 464,3290") from None
