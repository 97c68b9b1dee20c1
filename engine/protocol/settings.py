"""The settings of a generation. Each is declared once: its slider, flag, preset key and checks all come from here."""

import difflib
import secrets
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

from gpt2_play.engine.errors import PlayError

from .edits import Edits, part_names
from .words import ban_phrases, bias_entries, dry_breakers

MAX_SEED = 2**32 - 1
PENALTY_WINDOW = 256
SWITCH_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


@dataclass(frozen=True)
class Spec:
    label: str
    kind: type  # float, int, bool, str, or tuple for a list of strings
    help: str
    limits: tuple[float, float] = (0, 0)
    off: float | None = None  # the value at which the setting does nothing
    slider: tuple[float, float, float] | None = None  # lowest, highest, step
    short_flag: str | None = None
    unset: str | None = None  # the word for None, where that is a value
    tidy: Callable[[Iterable[str]], tuple[str, ...]] = tuple  # checks a list of strings, and puts it in one form

    def parse(self, name: str, value: object) -> Any:
        """The checked value, from one of the right type or from the text that a person typed."""
        if self.kind is tuple:
            if isinstance(value, Mapping) and self.tidy is bias_entries:
                value = [f"{token}={amount}" for token, amount in value.items()]
            strings = value if isinstance(value, list | tuple) else [value]
            if not all(isinstance(string, str) for string in strings):
                raise PlayError(f"{name} must be text or a list of texts")
            return self.tidy(str(string).encode(errors="replace").decode() for string in strings if string)
        if self.kind is str:
            if not isinstance(value, str):
                raise PlayError(f"{name} must be text")
            return value.encode(errors="replace").decode()
        word = str(value).strip().lower()
        if self.kind is bool:
            if word not in SWITCH_WORDS:
                raise PlayError(f"{name} must be true or false, not {value!r}")
            return SWITCH_WORDS[word]
        if self.unset and word in ("", "none", "null", self.unset):
            return None
        return self._number(name, str(self.off) if word == "off" and self.off is not None else word)

    def _number(self, name: str, word: str) -> float:
        low, high = self.limits
        try:
            number = float(word)
        except ValueError:
            number = float("nan")
        if not low <= number <= high or (self.kind is int and not number.is_integer()):
            kind = "a whole number" if self.kind is int else "a number"
            raise PlayError(f"{name} must be {kind} from {low:,} to {high:,}, not {word or 'empty'}")
        return int(number) if self.kind is int else number

    def show(self, value: Any) -> str:
        if self.off is not None and value == self.off:
            return "off"
        if self.kind is float:
            return f"{value:.2f}" if round(value, 2) == value else f"{value:g}"
        return str(value)


def _setting(default: Any, *spec: Any, **more: Any) -> Any:
    return field(default=default, metadata={"spec": Spec(*spec, **more)})


# fmt: off
@dataclass(frozen=True)
class Settings:
    temperature: float = _setting(
        0.9, "Temperature", float, "Below 1 favours likely tokens, above 1 evens the odds, and 0 takes the best.",
        limits=(0, 100), slider=(0, 2, 0.05), short_flag="-t")
    top_k: int = _setting(
        40, "Top-k", int, "Keeps only the k likeliest tokens; 0 is off.",
        limits=(0, 10**9), off=0, slider=(0, 200, 1), short_flag="-k")
    top_p: float = _setting(
        0.95, "Top-p", float, "Keeps the fewest tokens whose odds add up to p; 1 is off.",
        limits=(0, 1), off=1, slider=(0, 1, 0.01))
    min_p: float = _setting(
        0.0, "Min-p", float, "Drops tokens with less than this share of the best token's odds; 0 is off.",
        limits=(0, 1), off=0, slider=(0, 0.5, 0.01))
    cfg: float = _setting(
        1.0, "CFG", float, "Guidance: pushes towards the prompt and away from the negative prompt; 1 is off.",
        limits=(0, 100), off=1, slider=(1, 4, 0.1), short_flag="-c")
    seed: int | None = _setting(
        None, "Seed", int, "The same seed, text and settings give the same tokens; left out, a new one is drawn.",
        limits=(0, MAX_SEED), short_flag="-s", unset="random")
    max_tokens: int = _setting(
        200, "Length", int, "The most tokens to generate.",
        limits=(1, 1_000_000), short_flag="-n")
    presence_penalty: float = _setting(
        0.0, "Presence penalty", float, f"Taken from the logit of any token seen in the last {PENALTY_WINDOW}.",
        limits=(-100, 100), off=0)
    frequency_penalty: float = _setting(
        0.0, "Frequency penalty", float, f"Taken from a token's logit for each use in the last {PENALTY_WINDOW}.",
        limits=(-100, 100), off=0)
    negative: str = _setting("", "Negative prompt", str, "The text that CFG steers away from.")
    stop: tuple[str, ...] = _setting((), "Stop strings", tuple, "Generation ends when one of these appears.")
    ignore_eos: bool = _setting(False, "Ignore end-of-text", bool, "Bans end-of-text, so the text never ends early.")
    bos: bool = _setting(False, "Add start token", bool, "Puts the start token before the prompt.")
    no_thinking: bool = _setting(
        False, "No thinking", bool, "Has a reasoning model answer a chat at once, where its template allows that.")
    ban: tuple[str, ...] = _setting(
        (), "Banned phrases", tuple, "Never written, in any letter case. A space at either end means a word's edge.",
        tidy=ban_phrases)
    bias: tuple[str, ...] = _setting(
        (), "Token biases", tuple, "Added to one token's logit, as in ' the=-2'; ' the=ban' cuts it.",
        tidy=bias_entries)
    dry: float = _setting(
        0.0, "DRY", float, "Taken from the logit of a token that would repeat a passage; 0 is off, 0.8 is usual.",
        limits=(0, 100), off=0)
    dry_base: float = _setting(
        1.75, "DRY base", float, "DRY's penalty grows by this factor with each further token of a repeat.",
        limits=(1, 100))
    dry_allowed_length: int = _setting(
        2, "DRY allowed length", int, "DRY lets a repeat of this many tokens pass.",
        limits=(1, 1_000_000))
    dry_window: int | None = _setting(
        None, "DRY window", int, "The last tokens in which DRY looks for repeats; left out, the whole context.",
        limits=(1, 1_000_000), unset="context")
    dry_breaker: tuple[str, ...] = _setting(
        ("\n", ":", '"', "*"), "DRY breakers", tuple, "DRY counts a repeat only from the last of these.",
        tidy=dry_breakers)
    xtc: float = _setting(
        0.0, "XTC", float, "How often the likeliest tokens are cut, if another is likely too; 0 is off, 0.5 is usual.",
        limits=(0, 1), off=0)
    xtc_threshold: float = _setting(
        0.1, "XTC threshold", float, "XTC cuts the tokens with at least these odds, except the least likely of them.",
        limits=(0, 1))
    off: tuple[str, ...] = _setting(
        (), "Switched off", tuple, "Heads, MLPs or whole layers to switch off, as in 9.9,10.mlp,11.",
        tidy=part_names)
    toward: tuple[str, ...] = _setting((), "Steer toward", tuple, "An example of what the model is steered toward.")
    away: tuple[str, ...] = _setting((), "Steer away", tuple, "An example of what the model is steered away from.")
    steer_layer: int | None = _setting(
        None, "Steering layer", int, "The layer whose output is steered, from 0; left out, the middle one.",
        limits=(0, 9999), unset="middle")
    strength: float = _setting(
        1.0, "Strength", float, "How hard the model is steered; 0 is not at all, and below 0 is the other way.",
        limits=(-100, 100), slider=(-3, 3, 0.25))
    # fmt: on

    @property
    def edits(self) -> Edits:
        return Edits(self.off, self.toward, self.away, self.steer_layer, self.strength)

    def with_edits(self, edits: Edits) -> Self:
        return replace(self, **edits._asdict())

    @property
    def is_guided(self) -> bool:
        return self.cfg != SPECS["cfg"].off

    @property
    def idle(self) -> set[str]:
        """The optional controls that are off, with their own settings."""
        controls = WORD_CONTROLS | {"no_thinking": ()}
        unused = (control for control in controls if not getattr(self, control))
        return {name for control in unused for name in (control, *controls[control])}

    def changed(self, values: Mapping[str, object]) -> Self:
        """A copy with `values` checked and applied."""
        parsed = {}
        for key, value in values.items():
            name = known_key(key, SPECS)
            parsed[name] = SPECS[name].parse(name, value)
        return replace(self, **parsed)

    def seeded(self, offset: int = 0) -> Self:
        """A copy whose seed is decided: this one's plus `offset`, or a new one that is short enough to retype."""
        seed = secrets.randbelow(10**6) if self.seed is None else self.seed
        return replace(self, seed=(seed + offset) % (MAX_SEED + 1))

    def differences(self, other: "Settings | None" = None) -> dict[str, Any]:
        """The values that differ from `other`'s, or from the defaults."""
        base = other or Settings()
        return {name: getattr(self, name) for name in SPECS if getattr(self, name) != getattr(base, name)}


SPECS: dict[str, Spec] = {setting.name: setting.metadata["spec"] for setting in fields(Settings)}
# A control of words, and the settings that do nothing without it.
WORD_CONTROLS = {
    "ban": (),
    "bias": (),
    "dry": ("dry_base", "dry_allowed_length", "dry_window", "dry_breaker"),
    "xtc": ("xtc_threshold",),
}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown word."""
    choices = list(known)
    close = difflib.get_close_matches(word, choices, 1)
    return f"did you mean {close[0]}?" if close else f"choose from {', '.join(choices)}"


def known_key(key: str, known: Iterable[str]) -> str:
    """`key` in its plain spelling: `Top-K` is `top_k`."""
    name = key.strip().lower().replace("-", "_").replace(" ", "_")
    if name not in known:
        raise PlayError(f"unknown key {key!r}; {suggestion(name, known)}")
    return name
