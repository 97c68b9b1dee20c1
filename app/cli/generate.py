"""`gpt2-play generate`."""

import codecs
import sys
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated, Any

import typer

from gpt2_play.app import display, records
from gpt2_play.app.state.files.presets import Preset, Presets
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.events import Finish, Finished, Generated, Started, Timing, Usage
from gpt2_play.engine.protocol.prompts import Prompt, Text, Tokens
from gpt2_play.engine.protocol.requests import MAX_ROWS, Generate, Row
from gpt2_play.engine.protocol.settings import Settings
from gpt2_play.engine.protocol.tokens import Token
from gpt2_play.engine.worker.pool import ModelPool

from . import terminal
from .options import (
    RUNNING_FLAGS,
    AsJson,
    FromFile,
    ModelFlags,
    PresetName,
    PresetsFile,
    parse_ids,
    with_model_flags,
    with_settings,
)


@dataclass
class Sample:
    seed: int | None
    tokens: list[Token] = field(default_factory=list)
    usage: Usage | None = None
    timing: Timing = Timing(0.0, None)  # noqa: RUF009  (it is immutable)
    finish: Finish | None = None

    def text(self) -> str:
        return records.text_of_tokens(self.tokens)


@dataclass
class Result:
    started: Started
    samples: list[Sample]
    failure: PlayError | None  # what cut it short, after some tokens had come


def _prompt(text: str | None, file: Path | None, ids: str | None, continuation: str | None, preset: Preset) -> Prompt:
    if ids is not None and (text is not None or file is not None):
        raise PlayError("Give the prompt as text or as --prompt-ids, not both")
    if ids is not None:
        first: Text | Tokens = Tokens(parse_ids(ids))
    else:
        typed = terminal.given_text(text, file)
        first = Text(typed or preset.prompt or "" if text is None and file is None else typed)
    return (first,) if continuation is None else (first, Tokens(parse_ids(continuation)))


def _stream(pool: ModelPool, rows: tuple[Row, ...], is_shown: bool, echo: bool) -> Result:
    """The first sample is printed as it comes, and the others when they are whole."""
    samples, started = [Sample(row.settings.seed) for row in rows], None
    failure = None
    decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def opening(number: int) -> str:
        heading = f"--- sample {number + 1}, seed {samples[number].seed} ---\n" if len(samples) > 1 else ""
        return "\n" * bool(number) + heading + (started.prompt_text if echo and started else "")

    show = terminal.write if is_shown else str
    try:
        for event in terminal.perform(pool, Generate(rows)):
            if isinstance(event, Started) and event.row == 0:
                started = event
                show(opening(0))
            elif isinstance(event, Generated):
                samples[event.row].tokens.append(event.token)
                samples[event.row].usage = event.usage
                samples[event.row].timing = event.timing
                if event.row == 0 and not event.token.ends:
                    show(decoder.decode(event.token.piece))
            elif isinstance(event, Finished):
                samples[event.row].finish = event.reason
                samples[event.row].timing = event.timing
    except PlayError as error:
        if not any(sample.tokens for sample in samples):
            raise
        failure = error
    show(_rest(decoder, samples, opening))
    assert started
    return Result(started, samples, failure)


def _rest(decoder: codecs.IncrementalDecoder, samples: list[Sample], opening: Callable[[int], str]) -> str:
    others = "".join(opening(number) + sample.text() for number, sample in enumerate(samples) if number)
    return decoder.decode(b"", final=True) + others + "\n" * (sys.stdout.isatty() or len(samples) > 1)


def _record(result: Result, settings: Settings) -> dict[str, Any]:
    started, samples = result.started, result.samples
    timing = _timing(samples)
    record = {
        "model": started.info.model.name,
        "settings": asdict(settings),
        "prompt_ids": started.prompt_ids,
        "samples": [
            {
                "seed": sample.seed,
                "text": sample.text(),
                "finish": sample.finish,
                "dropped_tokens": sample.usage.dropped if sample.usage else 0,
                "tokens": [records.generated_token(token) for token in sample.tokens],
            }
            for sample in samples
        ],
        "timing": {"load_ms": started.info.load_ms, **timing._asdict(), "tokens_per_second": timing.tokens_per_second},
    }
    return record | {"error": str(result.failure)} if result.failure else record


def _timing(samples: list[Sample]) -> Timing:
    """That of the sample that took the most steps."""
    return max(samples, key=lambda sample: len(sample.tokens)).timing


def _summary(started: Started, samples: list[Sample]) -> str:
    info, usage, count = started.info, samples[0].usage, sum(len(sample.tokens) for sample in samples)
    parts = [info.model.label, info.runs_on, f"seed {samples[0].seed}", display.counted(count, "token")]
    parts += [*display.speeds(_timing(samples)), f"loaded in {info.load_ms / 1000:.1f} s"]
    return " · ".join(parts + (display.cuts(usage) if usage else []))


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
    echo: Annotated[bool, typer.Option("--echo", help="Print the prompt too.")] = False,
    samples: Annotated[int, typer.Option(min=1, max=MAX_ROWS, help="Samples in one batch; sample i has seed + i.")] = 1,
    preset: PresetName = None,
    presets: PresetsFile = None,
    as_json: AsJson = False,
    log: Annotated[Path | None, typer.Option(metavar="FILE", help="Append the JSON to a file, as one line.")] = None,
) -> None:
    """Stream the continuation of a prompt to stdout."""
    chosen = Presets(presets).get(preset) if preset else Preset("")
    settings = chosen.over(Settings()).changed(flags).seeded()
    if settings.negative and settings.cfg == 1:
        terminal.note("The negative prompt does nothing while --cfg is 1")
    if presets and not preset:
        terminal.note("--presets does nothing without --preset")
    if echo and as_json:
        terminal.note("--echo does nothing with --json")
    if model_flags.server:
        model_flags.tell_unused(RUNNING_FLAGS, "the server runs the model")
    spans, model = _prompt(prompt, file, prompt_ids, continuation_ids, chosen), model_flags.chosen()
    rows = tuple(Row(model, spans, settings.seeded(offset)) for offset in range(samples))
    with log.open("ab", buffering=0) if log else nullcontext() as log_file:  # opened first, so a bad path costs no run
        pool = ModelPool(model_flags.options)
        terminal.load(pool, model)
        result = _stream(pool, rows, not as_json, echo)
        if log_file:
            log_file.write(records.dumps(_record(result, settings)).encode() + b"\n")
    if as_json:
        terminal.write_json(_record(result, settings))
    if result.failure:
        raise result.failure
    terminal.note(_summary(result.started, result.samples))
