"""The `gpt2-play generate` command that makes a run again."""

import shlex
from dataclasses import dataclass, replace

from gpt2_play.app.display import visible
from gpt2_play.app.state.document.branch import Branch
from gpt2_play.app.state.document.tree import Origin
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.events import Tokenized
from gpt2_play.engine.protocol.models import ModelRef, Options
from gpt2_play.engine.protocol.prompts import Prompt, Text, split_notes, with_notes
from gpt2_play.engine.protocol.settings import Settings, flag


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
        return first.text if is_plain else None


def _made_with(branch: Branch, index: int) -> Origin | None:
    origin = branch.owners[index].origin
    if branch.is_typed(index) or origin is None or origin.settings is None:
        return None
    return replace(origin, settings=replace(origin.settings, max_tokens=1))  # steps and runs differ only in that


def stretch_at_cursor(branch: Branch) -> Stretch:
    start = end = min(branch.position, len(branch.tokens) - 1)
    if start < 0 or (origin := _made_with(branch, start)) is None or origin.settings is None:
        raise PlayError("Put the cursor on a token that the model generated")
    while start and _made_with(branch, start - 1) == origin:
        start -= 1
    while end < len(branch.tokens) and _made_with(branch, end) == origin:
        end += 1
    length = end - start
    if branch.tokens[end - 1].clipped:  # it is clipped again only once the whole stop string has come
        length += max((len(stop.encode()) for stop in origin.settings.stop), default=0)
    _, text = split_notes(branch.prompt(start))  # the notes may have changed since
    return Stretch(
        origin.model, with_notes(text, origin.notes), replace(origin.settings, max_tokens=length), range(start, end)
    )


def _flags(setting: str, value: object) -> list[str]:
    if value is True:
        return [flag(setting)]
    values = (value or ("",)) if isinstance(value, tuple) else (value,)  # an empty flag empties a list
    return [f"{flag(setting)}={each}" for each in values]


def command(stretch: Stretch, ids: Tokenized | None, options: Options) -> str:
    """`ids` are needed unless the stretch has a `typed_prompt`."""
    model, settings = stretch.model, stretch.settings
    words = ["gpt2-play", "generate", f"--model={model.name}"]
    if model.tokenizer:
        words.append(f"--tokenizer={model.tokenizer}")
    if model.remote and options.server:
        words.append(f"--server={options.server}")
    for name in ("device", "backend", "precision"):
        if (chosen := getattr(options, name)) != getattr(Options(), name):
            words.append(f"--{name}={chosen}")
    if ids is not None:
        settings = replace(settings, bos=False)  # the ids begin with it
    for name, value in settings.differences().items():
        words += _flags(name, value)
    notes, _ = split_notes(stretch.prompt)
    for name, note in (("--notes", notes.pinned.strip()), ("--authors-note", notes.author.strip())):
        if visible(note) != note:
            raise PlayError("The notes have a character that is not safe to paste into a shell")
        if note:
            words.append(f"{name}={note}")
    if ids is None:
        return shlex.join([*words, "--", stretch.typed_prompt or ""])
    words.append(f"--prompt-ids={','.join(map(str, ids.prompt_ids))}")
    if ids.continuation_ids:
        words.append(f"--continuation-ids={','.join(map(str, ids.continuation_ids))}")
    return shlex.join(words)
