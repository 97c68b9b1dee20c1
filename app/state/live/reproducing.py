"""The `gpt2-play` commands that make a run, or a look inside, again."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from gpt2_play.app.display import visible
from gpt2_play.app.insides.findings import Findings
from gpt2_play.app.state.document.branch import Branch, Setup
from gpt2_play.app.state.document.tree import Origin
from gpt2_play.app.state.files.recipes import Recipe
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.edits import Part
from gpt2_play.engine.protocol.events import Tokenized
from gpt2_play.engine.protocol.insides import LookInside
from gpt2_play.engine.protocol.models import ModelRef, Options
from gpt2_play.engine.protocol.prompts import NO_NOTES, Notes, Prompt, Text, messages, split_notes
from gpt2_play.engine.protocol.requests import Tokenize
from gpt2_play.engine.protocol.settings import Settings, flag

from .errands import Errand, answers
from .inside_text import swappable_text
from .shells import SHELL

MOST_COMMANDS = 20  # of a branch's last runs, as each repeats all the text before it


@dataclass(frozen=True)
class Stretch:
    """Tokens that were made with one model, one seed and one set of settings."""

    model: ModelRef
    prompt: Prompt
    settings: Settings
    tokens: range  # in the branch

    @property
    def typed_prompt(self) -> str | None:
        """The prompt, where text alone says it exactly, and is safe to paste into a shell."""
        _, (first, *rest) = split_notes(self.prompt)
        if rest or not isinstance(first, Text):
            return None
        is_plain = first.text != "-" and first.text.replace("\n", "").isprintable()
        return first.text if is_plain and SHELL.can_pass(first.text) else None


def _made_with(branch: Branch, index: int) -> Origin | None:
    origin = branch.authors[index].origin
    if branch.is_typed(index) or origin is None or origin.settings is None:
        return None
    return replace(origin, settings=replace(origin.settings, max_tokens=1))  # steps and runs differ only in that


def _runs(branch: Branch) -> Iterator[tuple[Origin, range]]:
    def kind(index: int) -> tuple[Origin | None, bool]:
        return _made_with(branch, index), _is_revised(branch, index)

    for (origin, _), run in groupby(range(len(branch.tokens)), kind):
        if origin:
            indices = list(run)
            yield origin, range(indices[0], indices[-1] + 1)


def _is_revised(branch: Branch, index: int) -> bool:
    """Whether the text before a token is no longer that which it was written after."""
    return bool(branch.owners[index].parts)


def stretch_at_cursor(branch: Branch) -> Stretch:
    index = min(branch.position, len(branch.tokens) - 1)
    for origin, tokens in _runs(branch):
        if index in tokens:
            return _stretch(branch, origin, tokens)
    raise PlayError("Put the cursor on a token that the model generated")


def _stretch(branch: Branch, origin: Origin, tokens: range) -> Stretch:
    assert origin.settings
    start, end = tokens.start, tokens.stop
    if _is_revised(branch, start):
        raise PlayError("The text before these tokens has changed since they were generated")
    length = end - start
    if branch.tokens[end - 1].clipped:  # it is clipped again only once the whole stop string has come
        length += max((len(stop.encode()) for stop in origin.settings.stop), default=0)
    prompt = branch.prompt(start, origin.notes)  # the notes may have changed since
    return Stretch(origin.model, prompt, replace(origin.settings, max_tokens=length), tokens)


def _flags(setting: str, value: object) -> list[str]:
    if value is True:
        return [flag(setting)]
    values = (value or ("",)) if isinstance(value, tuple) else (value,)  # an empty flag empties a list
    return [f"{flag(setting)}={each}" for each in values]


def _opening(name: str, model: ModelRef, options: Options, settings: Settings) -> list[str]:
    words = ["gpt2-play", name, f"--model={model.name}"]
    if model.tokenizer:
        words.append(f"--tokenizer={model.tokenizer}")
    for option in ("device", "backend", "precision"):
        if (chosen := getattr(options, option)) != getattr(Options(), option):
            words.append(f"--{option}={chosen}")
    for setting, value in settings.differences().items():
        words += _flags(setting, value)
    return words


def _private(model: ModelRef, options: Options, notes: Notes) -> dict[str, str]:
    """What a command needs and no export may hold, by its flag's name."""
    values = {"server": model.remote and options.server, "notes": notes.pinned, "authors_note": notes.author}
    return {name: value.strip() for name, value in values.items() if value and value.strip()}


def _left_out(private: Mapping[str, str]) -> str:
    return f"Set {' and '.join(name.upper() for name in private)} first, which no export holds." if private else ""


def _joined(words: list[str], private: Mapping[str, str], ending: list[str], is_exported: bool) -> str:
    parts = [SHELL.quote(word) for word in words]
    for name, value in private.items():
        if is_exported:
            parts.append(SHELL.flag_from_variable(flag(name), name.upper()))
        else:
            parts.append(SHELL.quote(f"{flag(name)}={value}"))
    line = " ".join([*parts, *map(SHELL.quote, ending)])
    if visible(line) != line:
        raise PlayError("The notes, the prompt or the settings have a character that is not safe to paste into a shell")
    if len(line.encode()) > SHELL.longest_command:
        raise PlayError(f"The command would be longer than the limit of {SHELL.longest_command:,} bytes")
    return line


def command(stretch: Stretch, options: Options, is_exported: bool = False) -> Errand[str]:
    settings, ending = stretch.settings, ["--", stretch.typed_prompt or ""]
    if stretch.typed_prompt is None:
        if stretch.model.remote:  # unasked, as its failure would put its address in an export
            raise PlayError("Only token ids can say what came before this run, and a server gives none")
        (ids,) = yield from answers(Tokenize(stretch.model, stretch.prompt, settings.bos))
        if ids.room is not None and settings.max_tokens - 1 > ids.room:
            raise PlayError("This chat had outgrown the context, and ids cannot say which turns were left out")
        settings, ending = replace(settings, bos=False), _id_flags(ids)  # the ids begin with the start token
    private = _private(stretch.model, options, split_notes(stretch.prompt)[0])
    return _joined(_opening("generate", stretch.model, options, settings), private, ending, is_exported)


def _id_flags(ids: Tokenized) -> list[str]:
    listed = {"prompt_ids": ids.prompt_ids, "continuation_ids": ids.continuation_ids}
    return [f"{flag(name)}={','.join(map(str, each))}" for name, each in listed.items() if each]


def _recipe(branch: Branch, origin: Origin, tokens: range, options: Options) -> Errand[Recipe]:
    recipe = _bare_recipe(origin, tokens)
    try:
        stretch = _stretch(branch, origin, tokens)
        line = yield from command(stretch, options, is_exported=True)
    except PlayError as error:
        return recipe._replace(remark=f"No command: {error}")
    private = _private(stretch.model, options, split_notes(stretch.prompt)[0])
    return recipe._replace(command=line, remark=_left_out(private))


def _bare_recipe(origin: Origin, tokens: range, remark: str = "") -> Recipe:
    assert origin.settings
    return Recipe(tokens, origin.model, replace(origin.settings, max_tokens=len(tokens)), remark=remark)


def recipes(branches: Sequence[Branch], options: Options) -> Errand[Mapping[Branch, list[Recipe]]]:
    """Of each branch as it is when this ends, since a model may have to load on the way."""
    made_with: dict[Branch, list[Recipe]] = {}
    prompts = [branch.prompt() for branch in branches]
    for branch in branches:
        runs = list(_runs(branch))
        too_early = f"No command: only the last {MOST_COMMANDS} runs have theirs"
        listed = made_with[branch] = [_bare_recipe(*run, too_early) for run in runs[:-MOST_COMMANDS]]
        for origin, tokens in runs[-MOST_COMMANDS:]:
            listed.append((yield from _recipe(branch, origin, tokens, options)))
            if prompts != [branch.prompt() for branch in branches]:
                return (yield from recipes(branches, options))
        if not runs:
            listed.append(Recipe(range(0), branch.setup.model, remark="No command: none of this text was sampled"))
    return made_with


def odds_recipe(setup: Setup, prompt: str, options: Options) -> Recipe:
    """For the odds after a prompt, which the playground shows as it opens."""
    recipe = Recipe(range(0), setup.model, setup.settings)
    words = _opening("play", setup.model, options, setup.settings)
    private = _private(setup.model, options, NO_NOTES)
    try:
        line = _joined(words, private, ["--new", f"--prompt={prompt}"], is_exported=True)
    except PlayError as error:
        return recipe._replace(remark=f"No command: {error}")
    return recipe._replace(command=line, remark=_left_out(private))


def _as_one_text(look: LookInside) -> Errand[str]:
    """`inspect` takes a text, which must split into the very tokens that were looked at."""
    _, spans = split_notes(look.prompt)
    if messages(spans):
        raise PlayError("`gpt2-play inspect` takes no chat")
    text = swappable_text(spans)
    if spans != (Text(text),):
        (own,) = yield from answers(Tokenize(look.model, spans, look.bos))
        (anew,) = yield from answers(Tokenize(look.model, (Text(text),), look.bos))
        if own.prompt_ids + own.continuation_ids != anew.prompt_ids:
            raise PlayError("As one text, this would be split into other tokens")
    return text


def inside_recipe(
    look: LookInside, found: Findings, heads: Sequence[Part], other: Prompt | None, options: Options
) -> Errand[Recipe]:
    settings = Settings(bos=look.bos).with_edits(look.edits)
    words = _opening("inspect", look.model, options, settings)
    words += [flag(view) for view in found.asked if view != "trace"]
    words += [f"--head={head.name}" for head in heads if "attention" in found.asked]
    recipe, private = Recipe(range(0), look.model), _private(look.model, options, split_notes(look.prompt)[0])
    try:
        for name, token in (("target", found.insides.target), ("against", found.insides.against)):
            words += [f"--{name}={token.piece.decode()}"] if token else []
        if other and "trace" in found.asked:
            second = yield from _as_one_text(replace(look, prompt=other))
            words.append(f"--trace={second}")
        line = _joined(words, private, ["--", (yield from _as_one_text(look))], is_exported=True)
    except PlayError as error:
        return recipe._replace(remark=f"No command: {error}")
    except UnicodeDecodeError:
        return recipe._replace(remark="No command: The token is only a part of a character")
    return recipe._replace(command=line, remark=_left_out(private))
