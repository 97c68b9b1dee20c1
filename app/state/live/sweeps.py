"""Reads a sweep, such as `temperature 0.5 0.9 1.3`, into the setups of its columns."""

from collections.abc import Mapping, Sized
from dataclasses import replace

from gpt2_play.app.state.document.branch import Setup
from gpt2_play.app.state.document.session import FEWEST_COLUMNS, MOST_COLUMNS
from gpt2_play.app.state.files.presets import Presets
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.models import ModelRef
from gpt2_play.engine.protocol.settings import MAX_SEED, SPECS, Settings, known_key

FIRST_SWEEP = "temperature 0.5 0.9 1.3"
USUAL_SEEDS = 4
STEERING_ONLY = ("strength", "steer_layer")  # settings that do nothing without examples
NAMES = [*SPECS, "preset", "model"]
PLURALS = {"seeds": "seed", "presets": "preset", "models": "model"}

Changes = Mapping[str, object]  # what sets a column apart, by `NAMES`


def _listed(text: str) -> list[str]:
    """Values parted by spaces or, if one holds a space, by commas."""
    values = text.split(",") if "," in text else text.split()
    return [value.strip() for value in values if value.strip()]


def _listed_parts(text: str) -> list[str]:
    """No part's name holds a space, so in `none 9.9,9.6` the comma joins two parts, as it does in `--off`."""
    words = text.split()
    return words if len(words) > 1 else _listed(text)


def _name(word: str) -> str:
    return known_key(PLURALS.get(word.lower(), word), NAMES)


def _is_name(word: str) -> bool:
    return PLURALS.get(word.lower(), word.lower().replace("-", "_")) in NAMES


def _clauses(request: str) -> list[str]:
    """A comma begins another clause only before a name and a value, so `negative dull, grey` is one."""
    first, *rest = request.split(",")
    clauses = [first]
    for part in rest:
        words = part.split()
        if len(words) > 1 and _is_name(words[0]):
            clauses.append(part)
        else:
            clauses[-1] += f",{part}"
    return clauses


def _one_column(words: list[str]) -> Changes:
    """From names and values in turn."""
    names = [_name(word) for word in words[::2]]
    for name in names:
        if names.count(name) > 1:
            raise PlayError(f"{name} is there twice in one column; a comma begins another")
    return dict(zip(names, words[1::2], strict=True))


def _columns_of(clause: str, base: Setup, is_alone: bool) -> list[Changes]:
    what, _, rest = clause.strip().partition(" ")
    name, words = _name(what), clause.split()
    is_text = name in SPECS and name != "off" and SPECS[name].kind in (str, tuple)
    if not is_text and len(words) > 2 and len(words) % 2 == 0 and all(map(_is_name, words[::2])):
        return [_one_column(words)]
    if is_text and not is_alone:
        rest += ","  # so that its spaces part nothing
    values = _listed_parts(rest) if name == "off" else _listed(rest)
    if name == "seed" and not values:
        values = [str((base.seed + offset) % (MAX_SEED + 1)) for offset in range(USUAL_SEEDS)]
    if not values and not is_alone:
        raise PlayError(f"Give {what} a value")
    return [{name: value} for value in values]


def changed(base: Setup, changes: Changes, presets: Presets) -> Setup:
    """A preset starts from the defaults, and any settings beside it come after it."""
    setup = replace(base)
    if "model" in changes:
        setup.model = ModelRef.named(str(changes["model"]))
    if "preset" in changes:
        preset = presets.get(str(changes["preset"]))
        plain = Settings(seed=base.settings.seed, max_tokens=base.settings.max_tokens)
        setup.settings, setup.preset, setup.is_edited = preset.over(plain), preset.name, False
    if values := {name: value for name, value in changes.items() if name in SPECS}:
        setup.settings, setup.preset = setup.settings.changed(values), None
    if values.keys() & set(STEERING_ONLY) and not setup.settings.edits.has_examples:
        raise PlayError("Nothing is steered yet; give examples in Play's edits first, or pick a steering preset")
    return setup


def check_count(columns: Sized) -> None:
    if not FEWEST_COLUMNS <= len(columns) <= MOST_COLUMNS:
        raise PlayError(f"A sweep takes {FEWEST_COLUMNS} to {MOST_COLUMNS} values, as in: {FIRST_SWEEP}")


def sweep(base: Setup, request: str, presets: Presets) -> list[Setup]:
    """One setup for each value in `top-k 5 40`, `seeds`, `presets greedy wild` or `top-k 5, top-p 0.9`."""
    clauses = _clauses(request)
    columns = [changes for clause in clauses for changes in _columns_of(clause, base, len(clauses) == 1)]
    check_count(columns)
    return [changed(base, changes, presets) for changes in columns]
