"""How text and numbers are shown. Nothing here lets a model's or a user's text act on the terminal."""

import math
import re
import unicodedata
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from gpt2_play.engine.protocol.events import Score, Timing, Usage
from gpt2_play.engine.protocol.settings import SPECS
from gpt2_play.engine.protocol.tokens import Token

_PICTURES = {code: chr(0x2400 + code) for code in range(32) if chr(code) not in "\n\t"} | {0x7F: "␡"}
_INVISIBLE = [
    *range(0x80, 0xA0),
    0xAD,
    0x61C,
    0x200B,
    0x200E,
    0x200F,
    *range(0x2028, 0x202F),
    *range(0x2066, 0x206A),
    0xFEFF,
]
_SYMBOLS = _PICTURES | {code: f"‹{code:02X}›" for code in _INVISIBLE} | dict.fromkeys(range(0xD800, 0xE000), "�")
_ON_ONE_LINE = _SYMBOLS | {ord("\n"): "↵", ord("\t"): "⇥"}
_ESCAPES = {"\\": "\\\\", "\n": "\\n", "\t": "\\t", "\r": "\\r"}
_UNESCAPES = {escape: character for character, escape in _ESCAPES.items()}
BAR_WIDTH = 20
LONGEST_EXAMPLE = 24  # characters of one that stands for several


def visible(text: str) -> str:
    """With control characters as symbols, except for new lines and tabs."""
    return text.translate(_SYMBOLS)


def one_line(text: str) -> str:
    return text.translate(_ON_ONE_LINE)


def without_controls(text: str) -> str:
    """For the clipboard: only what a terminal would obey becomes a symbol, and joiners and marks stay."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda found: visible(found[0]), text.replace("\r\n", "\n"))


def escaped(text: str) -> str:
    """For a field of one line, in which a new line is typed as \\n."""
    return text.translate(str.maketrans(_ESCAPES))


def unescaped(text: str) -> str:
    return re.sub(r"\\[\\ntr]", lambda found: _UNESCAPES[found[0]], text)


def token_label(piece: bytes) -> str:
    """A token alone, with its spaces shown, and as bytes where it is only a part of a character."""
    text = one_line(piece.decode(errors="backslashreplace")).replace(" ", "␣")
    marked = "◌" + text if text and unicodedata.category(text[0]).startswith("M") else text  # an accent needs a base
    return "".join(letter if letter.isprintable() else f"‹{ord(letter):02X}›" for letter in marked) or "∅"


def percent(probability: float) -> str:
    if probability > 1 - 1e-6:
        return "100%"
    if probability >= 0.9995:
        return ">99.9%"
    for least, decimals in ((0.01, 1), (0.001, 2), (1e-5, 3)):
        if probability >= least:
            return f"{probability:.{decimals}%}"
    return f"{100 * probability:.0e}%".replace("e-0", "e-") if probability else "0%"


def bits(nats: float) -> float:
    return abs(nats) / math.log(2)


def bar(done: float) -> tuple[str, str]:
    """The part of a progress bar that is done, and the rest."""
    filled = round(done * BAR_WIDTH)
    return "━" * filled, "─" * (BAR_WIDTH - filled)


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def when(timestamp: float | None) -> str:
    """As short as it can be: the time today, the day this year, and else the month."""
    if timestamp is None or not 0 <= timestamp < 1e11:  # a file can say anything
        return ""
    then, now = datetime.fromtimestamp(timestamp), datetime.now()
    if then.date() == now.date():
        return f"{then:%H:%M}"
    return f"{then.day} {then:%b}" if then.year == now.year else f"{then:%b %Y}"


def counted(count: int, thing: str) -> str:
    if count == 1:
        return f"1 {thing}"
    ending = "es" if thing.endswith("ch") else "s"
    return f"{count:,} {thing}{ending}"


def parameters(count: int) -> str:
    if count >= 1e9:
        return f"{count / 1e9:.1f}B"
    return f"{count / 1e6:.0f}M" if count >= 1e6 else f"{count / 1e3:.0f}K"


def size(count: int) -> str:
    """Of bytes."""
    if count >= 999.5e6:
        return f"{count / 1e9:.1f} GB"
    return f"{count / 1e6:.0f} MB" if count >= 999.5e3 else f"{math.ceil(count / 1e3)} kB"


def examples(texts: Sequence[str]) -> str:
    """The start of the first, and how many more there are."""
    if not texts:
        return "none"
    first = texts[0] if len(texts[0]) <= LONGEST_EXAMPLE else texts[0][: LONGEST_EXAMPLE - 1].rstrip() + "…"
    return f"“{first}” and {len(texts) - 1:,} more" if len(texts) > 1 else f"“{first}”"


def setting(name: str, value: Any) -> str:
    spec = SPECS[name]
    if name == "off":
        return f"off {'+'.join(value) or 'none'}"
    if name in ("toward", "away", "ban", "bias"):
        return f"{name} {examples(value)}"
    if name == "negative":
        return f"negative {examples([value] if value else [])}"
    return f"{spec.label.lower()} {spec.unset if value is None else spec.show(value)}"


def token_numbers(token: Token) -> list[str]:
    if token.logprob is None:
        return []
    numbers = [f"model {percent(math.exp(token.logprob))}"]
    if token.sampled is not None:
        numbers.append(f"sampled {percent(token.sampled)}")
    if token.rank:
        numbers.append(f"rank {token.rank:,}")
    return [*numbers, f"{bits(token.logprob):.1f} bits"]


def cuts(usage: Usage) -> list[str]:
    own = {"turns": usage.dropped_turns} if usage.dropped_turns else {"tokens": usage.dropped}
    counts = own | {"negative tokens": usage.dropped_negative}
    return [f"first {count:,} {what} out of context" for what, count in counts.items() if count]


def score_facts(score: Score) -> list[str]:
    figures = [f"{score.bits_per_byte:.4f} bits/byte", f"perplexity {score.perplexity:.3f}", f"loss {score.loss:.4f}"]
    return [*figures, f"{score.scored_tokens:,} tokens", f"window {score.window:,}", f"stride {score.stride:,}"]


def first_token_time(timing: Timing) -> str:
    return f"TTFT {timing.ttft_ms:,.0f} ms"


def speeds(timing: Timing) -> list[str]:
    parts = [first_token_time(timing)]
    if timing.ms_per_token:
        parts += [f"{timing.ms_per_token:.1f} ms/token", f"{timing.tokens_per_second:,.0f} tokens/s"]
    return parts
