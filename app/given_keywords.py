"""Checking the keywords of the Python API, and reading settings from them."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.edits import Edits
from gpt2_play.engine.protocol.settings import Settings, known_key, suggestion
from gpt2_play.engine.worker.shared import as_play_errors

# The value of any of `docs/sampling.md`'s, such as temperature=0.7.
Setting = float | str | Sequence[str] | Mapping[str, float | str] | None


def check_count(name: str, value: object, lowest: int, highest: int) -> None:
    if not isinstance(value, int) or not lowest <= value <= highest:
        raise PlayError(f"{name} must be a whole number from {lowest} to {highest:,}, not {value!r}")


def check_choice(name: str, value: object, choices: Iterable[str]) -> None:
    if value not in (known := list(choices)):
        raise PlayError(f"{name} cannot be {value!r}; {suggestion(str(value), known)}")


def model_name(model: object) -> str | None:
    if isinstance(model, os.PathLike):
        return os.fspath(Path(model).absolute())  # so that a folder called gpt2 is not taken for the hub's
    if not isinstance(model, str | None):
        raise PlayError(f"A model is named by a text or a path, not by {type(model).__name__}")
    return model


def settings_of(preset: str | None, given: Mapping[str, Setting]) -> Settings:
    settings = Settings()
    if preset is not None:
        from .state.files.presets import Presets  # YAML is slow to import

        with as_play_errors():
            settings = Presets().get(preset).over(settings)
    return settings.changed(given)


def edits_of(given: Mapping[str, Setting]) -> Edits:
    return settings_of(None, {known_key(key, Edits._fields): value for key, value in given.items()}).edits
