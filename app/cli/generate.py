"""`gpt2-play generate`: its flags, and the prompt or prompts that they give."""

import json
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from gpt2_play.app import records
from gpt2_play.app.given_prompts import GivenPrompt, Message, conversation
from gpt2_play.app.progress import note
from gpt2_play.app.state.files.presets import Preset, Presets
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.requests import MAX_ROWS
from gpt2_play.engine.protocol.settings import Settings
from gpt2_play.engine.protocol.tokens import MOST_ALTERNATIVES, RECORDED_ALTERNATIVES

from . import generate_stream, terminal
from .generate_batch import Batch, prompts_in
from .options import (
    RUNNING_FLAGS,
    AsJson,
    AuthorsNote,
    FromFile,
    ModelFlags,
    Output,
    PinnedNotes,
    PresetName,
    PresetsFile,
    Quiet,
    parse_ids,
    tell_idle_steering,
    with_model_flags,
    with_settings,
)
from .table_output import check_destination


@dataclass(frozen=True)
class _Framing:
    """Whether a prompt is continued, or is a user's message to reply to."""

    is_chat: bool
    system: str | None

    def __call__(self, given: Any) -> GivenPrompt:
        if isinstance(given, str):
            if not self.is_chat:
                return given
            given = [{"role": "user", "content": given}]
        conversation(given)  # which refuses what is not one
        if self.system is None:
            return list(given)
        if any(message.get("role") == "system" for message in given):
            raise PlayError("The messages have a system prompt of their own; leave out --system")
        return [{"role": "system", "content": self.system}, *given]

    def to_dict(self) -> dict[str, object]:
        return {"chat": True, "system": self.system or ""} if self.is_chat else {}


def _messages(file: Path) -> list[Message]:
    """A list of them, or an object that has one, as a request to a server does."""
    try:
        content = json.loads(terminal.given_text(None, file))
    except (ValueError, RecursionError) as error:
        raise PlayError(f"{file} is not valid JSON: {error}") from error
    listed = content.get("messages") if isinstance(content, Mapping) else content
    if not isinstance(listed, list):
        raise PlayError(f'{file} must hold a list of messages, such as [{{"role": "user", "content": "Hi"}}]')
    return listed


def _text(typed: str | None, file: Path | None, preset: Preset) -> str:
    text = terminal.given_text(typed, file)
    is_given = typed is not None or file is not None
    return text if is_given else text or preset.prompt or ""


def _refuse_two(ways: Mapping[str, object]) -> None:
    given = [way for way, value in ways.items() if value is not None]
    if len(given) > 1:
        raise PlayError(f"Give {given[0]} or {given[1]}, not both")


def _tell_unused(flags: Mapping[str, object], reason: str) -> None:
    for flag, value in flags.items():
        if value:
            note(f"{flag} does nothing {reason}")


@with_model_flags
@with_settings
def generate(
    model_flags: ModelFlags,
    flags: dict[str, object],
    prompt: Annotated[str | None, typer.Argument(help="The text to continue; stdin is read if there is none.")] = None,
    file: FromFile = None,
    prompt_ids: Annotated[str | None, typer.Option(metavar="1,2,3", help="The prompt as token ids.")] = None,
    continuation_ids: Annotated[
        str | None, typer.Option(metavar="1,2,3", help="Tokens generated so far, to go on from.")
    ] = None,
    chat: Annotated[bool, typer.Option("--chat", help="Reply to the prompt, through the model's template.")] = False,
    system: Annotated[str | None, typer.Option(metavar="TEXT", help="The system prompt of a chat.")] = None,
    messages: Annotated[Path | None, typer.Option(metavar="FILE", help="Reply to a chat in a JSON file.")] = None,
    notes: PinnedNotes = "",
    authors_note: AuthorsNote = "",
    prompts: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Many prompts: one on each line, or a table of them.")
    ] = None,
    column: Annotated[str | None, typer.Option(metavar="NAME", help="The table's column of prompts.")] = None,
    output: Output = None,
    force: Annotated[bool, typer.Option("--force", help="Replace OUT, which is otherwise resumed.")] = False,
    echo: Annotated[bool, typer.Option("--echo", help="Print the prompt too.")] = False,
    samples: Annotated[int, typer.Option(min=1, max=MAX_ROWS, help="Samples in one batch; sample i has seed + i.")] = 1,
    top: Annotated[
        int | None, typer.Option(min=0, max=MOST_ALTERNATIVES, metavar="N", help="List N alternatives to each token.")
    ] = None,
    preset: PresetName = None,
    presets: PresetsFile = None,
    as_json: AsJson = False,
    log: Annotated[Path | None, typer.Option(metavar="FILE", help="Append the JSON to a file, as one line.")] = None,
    quiet: Quiet = False,
) -> None:
    """Stream the continuation of a prompt to stdout, reply to a chat, or sample from many prompts."""
    chosen = Presets(presets).get(preset) if preset else Preset("")
    settings = chosen.over(Settings()).changed(flags)
    framing = _Framing(chat or system is not None, system)
    noted: dict[str, Any] = {name: text for name, text in (("notes", notes), ("authors_note", authors_note)) if text}
    ways = {"the text": prompt, "--file": file, "--prompt-ids": prompt_ids, "--messages": messages}
    _refuse_two(ways | {"--prompts": prompts})
    _refuse_two({"--prompt-ids": prompt_ids, "--chat": framing.is_chat or None})
    _refuse_two({"--continuation-ids": continuation_ids, "--prompts": prompts})
    if settings.cfg == 1:
        _tell_unused({"The negative prompt": settings.negative}, "while --cfg is 1")
    tell_idle_steering(flags, settings.edits)
    if not preset:
        _tell_unused({"--presets": presets}, "without --preset")
    if as_json:
        _tell_unused({"--echo": echo}, "with --json")
    if model_flags.server:
        model_flags.tell_unused(RUNNING_FLAGS, "the server runs the model")

    if prompts:
        _tell_unused({"--echo": echo and not as_json, "--top": top, "--log": log}, "with --prompts")
        output = output and check_destination(output, prompts)
        _tell_unused({"--json": as_json and output}, "with -o, as the file's ending says what to write")
        with terminal.rereadable(prompts) as path:
            assert path
            table = prompts_in(path, terminal.name_of(prompts), column)
            model = model_flags.load(model_flags.model, quiet)
            Batch(model, table, settings, samples, framing, framing.to_dict(), noted).run(output, force, as_json, quiet)
        return

    if output or column:
        raise PlayError("-o and --column go with --prompts; to keep one result, use --log FILE or > FILE")
    given: GivenPrompt
    if prompt_ids is not None:
        given = parse_ids(prompt_ids)
    else:
        given = framing(_messages(messages) if messages else _text(prompt, file, chosen))
    continuation = None if continuation_ids is None else parse_ids(continuation_ids)
    listed = RECORDED_ALTERNATIVES if top is None else top
    with log.open("ab", buffering=0) if log else nullcontext() as log_file:  # opened first, so a bad path costs no run
        model = model_flags.load(model_flags.model, quiet)
        stream = model.stream(
            given, samples=samples, top=listed, continuation_ids=continuation, **noted, **asdict(settings)
        )
        failure = generate_stream.follow(stream, not as_json, echo)
        if log_file or as_json:
            line = records.dumps(stream.result.to_dict() | noted | ({"error": str(failure)} if failure else {})) + "\n"
        if log_file:
            log_file.write(line.encode())
    if as_json:
        terminal.write(line)
    elif top:
        terminal.write("".join("\n" + generate_stream.alternatives(sample, top) for sample in stream.result.samples))
    if failure:
        raise failure
    if not quiet:
        note(generate_stream.summary(model.info, stream.result))
