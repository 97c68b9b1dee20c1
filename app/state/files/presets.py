"""Presets: those shipped, and the user's own file, of which an edit touches only one entry."""

import contextlib
import json
from dataclasses import dataclass, field, replace
from importlib import resources
from pathlib import Path
from typing import Any

import yaml

from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.edits import NO_EDITS, Edits
from gpt2_play.engine.protocol.settings import SPECS, Settings, known_key, suggestion
from gpt2_play.engine.storage import config_folder, read_text

from . import yaml_files

LONGEST_NAME = 60
SAMPLING_SLIDERS = [name for name, spec in SPECS.items() if spec.slider and name not in Edits._fields]


@dataclass(frozen=True)
class Preset:
    name: str
    values: dict[str, Any] = field(default_factory=dict)
    description: str = ""
    prompt: str | None = None
    is_own: bool = True

    def over(self, settings: Settings) -> Settings:
        """Its edits take the place of all others, as a mixture would be neither."""
        if self.values.keys() & {"off", "toward", "away"}:
            settings = settings.with_edits(NO_EDITS)
        return replace(settings, **self.values)


def _preset(name: str, node: yaml.Node, file: object) -> Preset:
    values: dict[str, Any] = {}
    for key, value in yaml_files.mapping(node, file).value:
        given = yaml_files.value(value, file)
        try:
            setting = known_key(key.value, [*SPECS, "description", "prompt"])
            values[setting] = SPECS.get(setting, SPECS["negative"]).parse(setting, given)
        except PlayError as error:
            raise yaml_files.located(file, key, f"in {name!r}, {error}") from error
    description, prompt = values.pop("description", ""), values.pop("prompt", None)
    return Preset(name, values, description, prompt or None)


def parse(text: str, file: object) -> dict[str, Preset]:
    """By name, in the letter case that does not matter."""
    entries = yaml_files.compose(text, file).value
    return {key.value.strip().casefold(): _preset(key.value.strip(), node, file) for key, node in entries}


def _written(preset: Preset) -> str:
    about = {"description": preset.description or None, "prompt": preset.prompt}
    entry = {key: value for key, value in (about | preset.values).items() if value is not None}
    return yaml_files.written({preset.name: entry})


class Presets:
    def __init__(self, path: Path | None = None) -> None:
        self.path = path or config_folder() / "presets.yaml"
        self._must_exist = path is not None

    def shipped(self) -> dict[str, Preset]:
        text = resources.files("gpt2_play").joinpath("presets.yaml").read_text("utf-8")
        return {key: replace(preset, is_own=False) for key, preset in parse(text, "presets.yaml").items()}

    def all(self) -> dict[str, Preset]:
        """The user's own hide shipped ones of the same name."""
        return self.shipped() | parse(self._text(), self.path)

    def get(self, name: str) -> Preset:
        presets = self.all()
        if (key := name.strip().casefold()) not in presets:
            raise PlayError(f"There is no preset {name!r}; {suggestion(key, presets)}")
        return presets[key]

    def made_by_hand(self, edits: Edits, name: str | None) -> Edits:
        """Without those that came with the preset of this name, even if their strength or layer has moved since."""
        try:
            given = self.get(name).over(Settings()).edits if name else NO_EDITS
        except PlayError:  # it has been renamed or deleted, so its edits are nowhere else
            return edits
        off = tuple(part for part in edits.off if part not in given.off)
        if given.has_examples and (given.toward, given.away) == (edits.toward, edits.away):
            return Edits(off)
        return edits._replace(off=off)

    def save(self, name: str, settings: Settings, prompt: str | None = None) -> Preset:
        """An entry of that name keeps its description and, unless one is given, its prompt."""
        sliders = {setting: getattr(settings, setting) for setting in SAMPLING_SLIDERS}
        old = parse(self._text(), self.path).get(name.strip().casefold(), Preset(name))
        new = replace(old, name=_checked(name), values=sliders | settings.differences(), prompt=prompt or old.prompt)
        self._edit(new.name, new)
        return new

    def rename(self, name: str, new_name: str) -> None:
        own, renamed = self.own(name), _checked(new_name)
        if renamed.casefold() != own.name.casefold() and renamed.casefold() in parse(self._text(), self.path):
            raise PlayError(f"You already have a preset {renamed!r}")
        self._edit(own.name, replace(own, name=renamed), only_name=True)

    def delete(self, name: str) -> None:
        self._edit(self.own(name).name, None)

    def own(self, name: str) -> Preset:
        if not (preset := self.get(name)).is_own:
            raise PlayError(f"{preset.name!r} comes with gpt2-play; only your own presets can be changed")
        return preset

    def _text(self) -> str:
        return read_text(self.path, yaml_files.SIZE_LIMIT) if self._must_exist or self.path.exists() else ""

    def _edit(self, name: str, new: Preset | None, only_name: bool = False) -> None:
        def edit(text: str) -> str:
            expected = {key: preset for key, preset in parse(text, self.path).items() if key != name.casefold()}
            if new:
                expected[new.name.casefold()] = new
            edited = _spliced(text, name, new, only_name)
            with contextlib.suppress(PlayError):
                if parse(edited, self.path) == expected:
                    return edited
            raise PlayError(f"{self.path} is laid out so that this would change other entries; edit it by hand")

        yaml_files.rewrite(self.path, self._text, edit)


def _spliced(text: str, name: str, new: Preset | None, only_name: bool) -> str:
    written = _written(new) if new else ""
    for key, node in yaml_files.compose(text, "").value:
        if key.value.strip().casefold() == name.casefold():
            if new and only_name:
                spelt = new.name if written.startswith(f"{new.name}:") else json.dumps(new.name, ensure_ascii=False)
                return text[: key.start_mark.index] + spelt + text[key.end_mark.index :]
            return text[: key.start_mark.index] + written + text[yaml_files.end_of(node, text) :]
    gap = "\n" if text.strip() else ""
    return text + gap + written


def _checked(name: str) -> str:
    if not 0 < len(name.strip()) <= LONGEST_NAME or not name.isprintable():
        raise PlayError(f"A preset's name must be 1 to {LONGEST_NAME} printable characters")
    return name.strip()
