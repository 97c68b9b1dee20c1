"""Finding and reading a lesson's file. All of it is checked at once, so that no slip waits for the lecture."""

import re
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from importlib import resources
from pathlib import Path
from typing import Any, get_args

import yaml

from gpt2_play.app import tints
from gpt2_play.app.state.document.branch import Setup
from gpt2_play.app.state.document.session import checked_text
from gpt2_play.app.state.files import yaml_files
from gpt2_play.app.state.files.presets import Presets
from gpt2_play.app.state.live import sweeps
from gpt2_play.app.state.live.inside import Panel, Picks
from gpt2_play.app.state.live.inside_text import Swap
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.edits import Part
from gpt2_play.engine.protocol.models import ModelRef
from gpt2_play.engine.protocol.settings import SPECS, Settings, Spec, known_key, suggestion
from gpt2_play.engine.storage import read_text, typed_path

from .lesson import Lesson, Look, Step

MOST_STEPS, MOST_TOKENS = 100, 2000  # the second in each column of a step
LONGEST_TITLE, LONGEST_NOTE = 80, 2000  # characters
SEED = 1  # unless the lesson gives one, so that a step shows what its note says
LESSON_KEYS = ("title", "about", "model", "settings", "steps")
SHARED_KEYS = ("title", "note", "tab", "prompt", "model", "preset", "settings")
TAB_KEYS = {
    "play": ("generate", "view", "slider"),
    "compare": ("generate", "view", "sweep"),
    "inside": ("panel", "target", "against", "head", "other"),
}
STEP_KEYS = list(dict.fromkeys([*SHARED_KEYS, *(key for keys in TAB_KEYS.values() for key in keys)]))
VIEWS = {scale.name: scale for scale in (*tints.SCALES, tints.TOKENS)}
SLIDERS = [name for name, spec in SPECS.items() if spec.slider]


def shipped() -> dict[str, Path]:
    folder = Path(str(resources.files("gpt2_play.lessons")))
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def find(name: str) -> Path:
    """A file, or else a lesson that comes with gpt2-play."""
    if (path := typed_path(name)).is_file():
        return path
    if name not in shipped():
        raise PlayError(f"There is no lesson {path}; give a YAML file, or one of ours: {', '.join(shipped())}")
    return shipped()[name]


def _check_length(tokens: int) -> None:
    if tokens > MOST_TOKENS:
        raise PlayError(f"a step generates up to {MOST_TOKENS:,} tokens")


class _Entries:
    """A mapping in the file, whose mistakes are told with their line."""

    def __init__(self, node: Any, file: Path, known: Collection[str]) -> None:
        self._node, self.file = node, file
        self._pairs: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        for key, value in yaml_files.mapping(node, file).value:
            with self._located(key):
                if "settings" in known and key.value.lower().replace("-", "_") in SPECS:
                    raise PlayError(f"{key.value} is a setting, so it goes under `settings:`")
                self._pairs[known_key(key.value, known)] = key, value

    def __iter__(self) -> Iterator[str]:
        return iter(self._pairs)

    @contextmanager
    def _located(self, node: yaml.Node) -> Iterator[None]:
        try:
            yield
        except PlayError as error:
            raise yaml_files.located(self.file, node, error) from error

    def at(self, name: str) -> AbstractContextManager[None]:
        """Around a check of this key, or of its absence."""
        return self._located(self._pairs[name][0] if name in self._pairs else self._node)

    def node(self, name: str) -> yaml.Node | None:
        return self._pairs[name][1] if name in self._pairs else None

    def within(self, name: str, known: Collection[str]) -> "_Entries":
        return _Entries(self.node(name), self.file, known)

    def text(self, name: str, longest: int | None = None) -> str | None:
        if (node := self.node(name)) is None:
            return None
        with self.at(name):
            if not isinstance(node, yaml.ScalarNode):
                raise PlayError(f"{name} must be text; put it in quotes if it has a colon or begins with [ or {{")
            text = checked_text(str(yaml_files.value(node, self.file)))
            if longest and len(text) > longest:
                raise PlayError(f"{name} can have up to {longest:,} characters, and this has {len(text):,}")
        return text

    def choice(self, name: str, choices: Collection[str]) -> str | None:
        if (text := self.text(name)) is None:
            return None
        word = text.strip().lower().replace("-", "_")
        with self.at(name):
            if word not in choices:
                raise PlayError(f"{name} cannot be {text!r}; {suggestion(word, choices)}")
        return word

    def settings(self) -> dict[str, Any]:
        values = {}
        for name, (_, node) in self._pairs.items():
            if name in SPECS:
                given = yaml_files.value(node, self.file)
                with self.at(name):
                    values[name] = SPECS[name].parse(name, given)
                    if name == "max_tokens":
                        _check_length(values[name])
        return values


def _from_file(model: ModelRef) -> ModelRef:
    """A file cannot agree to a download. The default model is one that any launch would fetch."""
    return replace(model, may_download=model == ModelRef())


class _Reader:
    def __init__(self, path: Path, presets: Presets, model: ModelRef | None) -> None:
        self._path, self._presets, self._model = path, presets, model

    def shared_setup(self, entries: _Entries) -> Setup:
        setup = self._setup(Setup(settings=Settings(seed=SEED)), entries, entries.within("settings", SPECS))
        return replace(setup, model=self._model or setup.model, is_edited=False)

    def lesson(self, entries: _Entries) -> Lesson:
        listed = entries.node("steps")
        if listed is None:
            raise PlayError(f"{self._path} is no lesson, as it has no line `steps:`")
        with entries.at("steps"):
            if not isinstance(listed, yaml.SequenceNode) or not 1 <= len(listed.value) <= MOST_STEPS:
                raise PlayError(f"steps must be a list of 1 to {MOST_STEPS} steps, each of which begins with `- `")
        base = self.shared_setup(entries)
        steps: list[Step] = []
        for node in listed.value:
            steps.append(self._step(_Entries(node, self._path, STEP_KEYS), base, steps))
        title, about = entries.text("title", LONGEST_TITLE), entries.text("about", LONGEST_NOTE)
        return Lesson(self._path, (title or self._path.stem).strip(), (about or "").strip(), tuple(steps))

    def _setup(self, base: Setup, entries: _Entries, settings: _Entries) -> Setup:
        setup = replace(base)
        if name := entries.text("model"):
            beside = self._path.parent / name
            setup.model = _from_file(ModelRef.named(str(beside) if re.match(r"\.\.?[/\\]", name) else name))
        if preset := entries.text("preset"):
            with entries.at("preset"):
                setup = sweeps.changed(setup, {"preset": preset}, self._presets)
                _check_length(setup.settings.max_tokens)
        if values := settings.settings():
            setup.settings, setup.is_edited = replace(setup.settings, **values), True
        return setup

    def _step(self, entries: _Entries, base: Setup, earlier: list[Step]) -> Step:
        with entries.at("prompt"):
            if not list(entries):
                raise PlayError("this step is empty")
        tab = _tab(entries)
        prompt = entries.text("prompt")
        with entries.at("prompt"):
            if prompt is None and not earlier:
                raise PlayError("the first step needs a prompt")
        prompt = earlier[-1].prompt if prompt is None else prompt
        setup = self._setup(base, entries, entries.within("settings", SPECS))
        generates = entries.text("generate")
        with entries.at("generate"):
            is_run = tab == "compare" if generates is None else Spec("", bool, "").parse("generate", generates)
        return Step(
            title=(entries.text("title", LONGEST_TITLE) or "").strip() or f"Step {len(earlier) + 1}",
            note=(entries.text("note", LONGEST_NOTE) or "").strip(),
            tab=tab,
            prompt=prompt,
            setup=setup,
            columns=tuple(self._columns(entries, setup)) if tab == "compare" else (),
            generates=is_run,
            scale=VIEWS[entries.choice("view", VIEWS) or tints.PROBABILITY.name],
            slider=entries.choice("slider", SLIDERS),
            look=_look(entries, prompt),
        )

    def _columns(self, entries: _Entries, base: Setup) -> list[Setup]:
        """From a sweep as it is typed in Compare, or from a list with what sets each column apart."""
        if isinstance(listed := entries.node("sweep"), yaml.SequenceNode):
            with entries.at("sweep"):
                sweeps.check_count(listed.value)
            columns = (_Entries(node, self._path, sweeps.NAMES) for node in listed.value)
            return [self._setup(base, column, column) for column in columns]
        request = entries.text("sweep") or sweeps.FIRST_SWEEP
        with entries.at("sweep"):
            setups = sweeps.sweep(base, request, self._presets)
            _check_length(max(setup.settings.max_tokens for setup in setups))
        return [
            setup if setup.model is base.model else replace(setup, model=_from_file(setup.model)) for setup in setups
        ]


def _tab(entries: _Entries) -> str:
    """The one that is named, or else the first that has all of the step's keys."""
    own = [key for key in entries if key not in SHARED_KEYS]
    fitting = (tab for tab, keys in TAB_KEYS.items() if set(own) <= set(keys))
    tab = entries.choice("tab", TAB_KEYS) or next(fitting, "compare" if "sweep" in own else "inside")
    for key in own:
        with entries.at(key):
            if key not in TAB_KEYS[tab]:
                raise PlayError(f"{key} does nothing in the tab {tab}, which takes {', '.join(TAB_KEYS[tab])}")
    return tab


def _look(entries: _Entries, prompt: str) -> Look:
    panel: Any = entries.choice("panel", get_args(Panel)) or "layers"
    head, other = entries.text("head"), entries.text("other")
    with entries.at("head"):
        if head and not re.fullmatch(r"\d{1,4}\.(\d{1,4}|mlp)", head):
            raise PlayError(f"head takes a head as 9.9 or an MLP as 9.mlp, and not {head!r}")
    with entries.at("other" if other else "panel"):
        if (panel == "trace") != bool(other):
            raise PlayError("`panel: trace` and `other`, its second prompt, go together")
        if other:
            Swap.between(prompt, other)
    picks = Picks(entries.text("target") or None, entries.text("against") or None)
    return Look(panel, picks, Part.named(head) if head else None, other)


def _top(text: str, path: Path) -> _Entries:
    return _Entries(yaml_files.compose(text, path), path, LESSON_KEYS)


def shared_setup(text: str, path: Path, presets: Presets) -> Setup:
    """What each step starts from, also in a file that has none yet."""
    return _Reader(path, presets, None).shared_setup(_top(text, path))


def parse(text: str, path: Path, presets: Presets, model: ModelRef | None = None) -> Lesson:
    """`model` takes the place of the one at the lesson's top."""
    return _Reader(path, presets, model).lesson(_top(text, path))


def read(path: Path, presets: Presets, model: ModelRef | None = None) -> Lesson:
    return parse(read_text(path, yaml_files.SIZE_LIMIT), path, presets, model)
