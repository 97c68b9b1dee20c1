"""Reads a sweep, such as `temperature 0.5 0.9 1.3`, into the setups of its columns."""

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


def _listed(text: str) -> list[str]:
    """Values parted by spaces or, if one holds a space, by commas."""
    values = text.split(",") if "," in text else text.split()
    return [value.strip() for value in values if value.strip()]


def _listed_parts(text: str) -> list[str]:
    """No part's name holds a space, so in `none 9.9,9.6` the comma joins two parts, as it does in `--off`."""
    words = text.split()
    return words if len(words) > 1 else _listed(text)


def sweep(base: Setup, request: str, presets: Presets) -> list[Setup]:
    """One setup for each value in a request such as `top-k 5 40`, `seeds`, `presets greedy wild` or `models a b`."""
    what, _, rest = request.strip().partition(" ")
    plurals = {"seeds": "seed", "presets": "preset", "models": "model"}
    name = known_key(plurals.get(what.lower(), what), [*SPECS, "preset", "model"])
    values = _listed_parts(rest) if name == "off" else _listed(rest)
    if name in STEERING_ONLY and not base.settings.edits.has_examples:
        raise PlayError("Nothing is steered yet; give examples in Play's edits first, or pick a steering preset")
    if name == "seed" and not values:
        values = [str((base.seed + offset) % (MAX_SEED + 1)) for offset in range(USUAL_SEEDS)]
    if not FEWEST_COLUMNS <= len(values) <= MOST_COLUMNS:
        raise PlayError(f"A sweep takes {FEWEST_COLUMNS} to {MOST_COLUMNS} values, as in: {FIRST_SWEEP}")
    if name == "preset":
        plain = Settings(seed=base.settings.seed, max_tokens=base.settings.max_tokens)
        return [
            replace(base, settings=preset.over(plain), preset=preset.name, is_edited=False)
            for preset in map(presets.get, values)
        ]
    if name == "model":
        return [replace(base, model=ModelRef.named(value)) for value in values]
    return [replace(base, settings=base.settings.changed({name: value}), preset=None) for value in values]
