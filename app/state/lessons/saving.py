"""Adding what is on the screen to a lesson's file, as its last step."""

import contextlib
import os
import textwrap
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from gpt2_play.app import tints
from gpt2_play.app.state.document.branch import Branch, Setup
from gpt2_play.app.state.files import yaml_files
from gpt2_play.app.state.files.presets import Presets
from gpt2_play.app.state.live import reproducing
from gpt2_play.app.state.live.inside import MAPS
from gpt2_play.app.state.live.inside_text import swappable_text
from gpt2_play.app.state.live.playground import Playground
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.models import SERVER_PREFIX, ModelRef
from gpt2_play.engine.protocol.prompts import Text
from gpt2_play.engine.storage import read_text

from . import reading
from .lesson import Lesson
from .reading import TAB_KEYS

ENDINGS = (".yaml", ".yml")


def _seeded(setup: Setup) -> Setup:
    return replace(setup, settings=replace(setup.settings, seed=setup.seed))


def _whole_run(story: Branch) -> reproducing.Stretch | None:
    """If one run wrote all that follows the prompt, and the cursor is not on any part of it."""
    with contextlib.suppress(PlayError):
        stretch = reproducing.stretch_at_cursor(story)
        is_whole = stretch.tokens == range(story.start_of(1), len(story.tokens))
        if story.cursor is None and is_whole and isinstance(stretch.prompt[0], Text):
            return stretch
    return None


def _in_play(story: Branch) -> tuple[str, Setup, bool]:
    """The prompt, the setup, and whether it generates. Any other text is the prompt, up to the cursor."""
    if run := _whole_run(story):
        return story.text(0, run.tokens.start), Setup(run.model, run.settings), True
    return story.text(0, story.position), _seeded(story.setup), False


def _spelt(piece: bytes) -> str:
    try:
        return piece.decode()
    except UnicodeDecodeError:
        raise PlayError("A step cannot name a token that is only a part of a character") from None


def _inside(playground: Playground) -> dict[str, Any]:
    inside = playground.inside
    found, look, other = inside.scene.found, inside.scene.look, inside.other_prompt
    if found is None or look is None:
        raise PlayError(inside.scene.note)
    if inside.panel == "trace" and other is None:
        raise PlayError("Give the trace its second prompt first")
    against = found.insides.against
    return {
        "prompt": swappable_text(look.prompt),
        "panel": inside.panel,
        "target": _spelt(found.insides.target.piece),
        "against": against and _spelt(against.piece),
        "head": inside.part.name if inside.part and inside.panel in MAPS else None,
        "other": swappable_text(other) if other and inside.panel == "trace" else None,
    }


def on_screen(playground: Playground, slider: str | None) -> dict[str, Any]:
    """A step's keys, with a whole `Setup` for its settings and for each column."""
    session, tab = playground.session, playground.tab
    if tab not in TAB_KEYS or playground.active.tree.is_chat:
        raise PlayError("A step shows a story in Play, Compare or Inside, and not a chat or a scored file")
    if session.story.tree.notes:
        raise PlayError("A step cannot hold pinned notes or an author's note; put them in the prompt")
    if tab == "inside":
        return {"tab": tab, "settings": _seeded(playground.active.setup)} | _inside(playground)
    view = None if playground.scale is tints.PROBABILITY else playground.scale.name
    if tab == "compare":
        columns = [_seeded(column.setup) for column in session.columns]
        shared = replace(session.setup, settings=replace(session.setup.settings, seed=columns[0].seed))
        return {"tab": tab, "prompt": session.prompt, "settings": shared, "view": view, "sweep": columns}
    prompt, setup, generates = _in_play(session.story)
    shown = {"generate": generates or None, "view": view, "slider": slider}
    return {"tab": tab, "prompt": prompt, "settings": setup} | shown


def _name(model: ModelRef, folder: Path) -> str:
    """A model that lies beside the lesson is named from there, so that the two can be handed on together."""
    if model.tokenizer:
        raise PlayError("A step cannot name a tokenizer; put it beside the model")
    if model.remote:
        return SERVER_PREFIX + model.name
    is_beside = Path(model.name).is_absolute() and Path(model.name).is_relative_to(folder)
    return f"./{Path(model.name).relative_to(folder).as_posix()}" if is_beside else model.name


def _entry(shown: dict[str, Any], base: Setup, folder: Path) -> dict[str, Any]:
    """With only what differs from the lesson's own model and settings."""

    def model(setup: Setup, other: Setup) -> dict[str, str]:
        return {} if setup.model == other.model else {"model": _name(setup.model, folder)}

    setup = shown["settings"]
    entry: dict[str, Any] = {}
    for key, value in shown.items():
        if key == "settings":
            entry |= model(setup, base) | {key: setup.settings.differences(base.settings) or None}
        elif key == "sweep":
            entry[key] = [model(column, setup) | column.settings.differences(setup.settings) for column in value]
        else:
            entry[key] = value
    return {key: value for key, value in entry.items() if value is not None}


def _plain(text: str) -> Any:
    return yaml.load(text, yaml.CBaseLoader)


def _spliced(text: str, entry: dict[str, Any], path: Path) -> str:
    """The step goes after the last one, at its indentation, and nothing else is touched."""
    block, root = yaml_files.written([entry]), yaml_files.compose(text, path)
    listed = [(key, node) for key, node in root.value if key.value.strip().lower() == "steps"]
    if not listed:
        return f"{text}steps:\n{textwrap.indent(block, '  ')}"
    ((key, steps),) = listed
    if not yaml_files.is_null(steps) and not isinstance(steps, yaml.SequenceNode):
        raise yaml_files.located(path, key, "steps must be a list")
    is_empty = yaml_files.is_null(steps)
    end = yaml_files.end_of(key if is_empty else steps, text)
    indent = " " * (key.start_mark.column + 2 if is_empty else steps.start_mark.column)
    edited = text[:end] + ("" if is_empty else "\n") + textwrap.indent(block, indent) + text[end:]
    expected = _plain(text)
    expected[key.value] = [*(expected[key.value] or []), *_plain(block)]
    with contextlib.suppress(yaml.YAMLError):
        if _plain(edited) == expected:
            return edited
    raise PlayError(f"{path} is laid out so that a step cannot be added safely; begin each step on a line with `- `")


def add_step(path: Path, title: str, note: str, shown: dict[str, Any], presets: Presets) -> Lesson:
    """Nothing is written unless the whole lesson can then be read."""
    if path.suffix.lower() not in ENDINGS:
        raise PlayError(f"A lesson's name must end in {' or '.join(ENDINGS)}")
    if path.resolve() in map(Path.resolve, reading.shipped().values()):
        raise PlayError("That lesson comes with gpt2-play; copy it, and add to the copy")
    about = {"title": title.strip() or None, "note": note.strip() or None}

    def edit(text: str) -> str:
        base = reading.shared_setup(text, path, presets)
        edited = _spliced(text, _entry(about | shown, base, path.parent), path)
        reading.parse(edited, path, presets)
        return edited

    yaml_files.rewrite(path, lambda: read_text(path, yaml_files.SIZE_LIMIT) if os.path.lexists(path) else "", edit)
    return reading.read(path, presets)
