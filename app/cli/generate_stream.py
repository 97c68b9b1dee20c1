"""`gpt2-play generate` on one prompt: its text as it comes, its alternatives, and a line of timing."""

import math
import sys

from gpt2_play.app import display
from gpt2_play.app.results import Result, Sample, Stream
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.events import Timing
from gpt2_play.engine.protocol.models import ModelInfo

from . import terminal


def _opening(result: Result, number: int, echo: bool) -> str:
    parts = ["\n"] if number else []
    if len(result.samples) > 1:
        parts.append(f"--- sample {number + 1}, seed {result.samples[number].seed} ---\n")
    if echo:
        parts.append(result.prompt_text)
    return "".join(parts)


def follow(stream: Stream, is_shown: bool, echo: bool) -> PlayError | None:
    """Print the first sample as it comes, and the others when they are whole. Returns what cut them short."""
    result, failure = stream.result, None
    shown = None  # characters of the first sample
    try:
        for token in stream:
            if is_shown:
                terminal.write((_opening(result, 0, echo) if shown is None else "") + token.text)
                shown = (shown or 0) + len(token.text)
    except PlayError as error:
        if not any(sample.tokens for sample in result.samples):
            raise
        failure = error
    if is_shown:
        rest = [_opening(result, 0, echo) if shown is None else "", result.text[shown:]]
        for number, sample in enumerate(result.samples[1:], 1):
            rest += [_opening(result, number, echo), sample.text]
        if sys.stdout.isatty() or len(result.samples) > 1:
            rest.append("\n")
        terminal.write("".join(rest))
    return failure


def _odds(piece: bytes, logprob: float | None) -> str:
    label = display.token_label(piece)
    return label if logprob is None else f"{label} {display.percent(math.exp(logprob))}"


def alternatives(sample: Sample, top: int) -> str:
    """A line for each token, with the likeliest at its position."""
    chosen = [_odds(token.piece, token.logprob) for token in sample.tokens]
    width = max(map(len, chosen), default=0)
    lines = []
    for own, token in zip(chosen, sample.tokens, strict=True):
        others = "  ".join(_odds(each.piece, each.logprob) for each in token.top[:top])
        lines.append(f"{own:<{width}}  │ {others}\n")
    return "".join(lines)


def summary(info: ModelInfo, result: Result) -> str:
    count = sum(len(sample.tokens) for sample in result.samples)
    parts = [info.model.label, info.runs_on, f"seed {result.samples[0].seed}", display.counted(count, "token")]
    parts += display.speeds(Timing(result.timing.ttft_ms, result.timing.ms_per_token))
    parts.append(f"loaded in {info.load_ms / 1000:.1f} s")
    if result.usage:
        parts += display.cuts(result.usage)
    if any(sample.finish == "ban" for sample in result.samples):
        parts.append("ended early, as every way on is banned")
    return " · ".join(parts)
