"""Models' names in little room. Whatever is left out, models that differ still read differently."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size

from gpt2_play.app.display import one_line
from gpt2_play.app.state.live import comparison
from gpt2_play.app.state.live.playground import Playground
from gpt2_play.engine.protocol.models import ModelInfo, ModelRef, telling_labels

HUB_NAME = re.compile(r"(?P<owner>[^/@:]+/)?(?P<stem>[^@:]*)(?P<version>.*)", re.DOTALL)
LONG_COMMIT = re.compile(r"(?<=@[0-9a-f]{7})[0-9a-f]{33}")
SHORTEST_STEM = 6  # cells
SHORTEST_IN_TITLE = 14  # cells that a column's model keeps from its settings
UNLIMITED = 10_000


class Name(NamedTuple):
    model: ModelRef
    owner: str  # with its slash
    stem: str
    version: str  # a revision or a quantisation, as it was typed: "@step1000", ":Q4_K_M"
    variant: str  # as the loaded weights tell it, with a space before it

    @classmethod
    def of(cls, model: ModelRef, info: ModelInfo | None = None) -> "Name":
        variant = f" {one_line(info.variant)}" if info and info.variant else ""
        if model.remote or is_path(model):
            stem = one_line(model.label)
            if variant:  # which need not be said twice
                stem = re.sub(rf"(?i)(?<=.)[-_.]{re.escape(variant.strip())}\.gguf$", "", stem)
            return cls(model, "", stem, "", variant)
        parts = HUB_NAME.fullmatch(one_line(model.name))
        assert parts
        version = LONG_COMMIT.sub("", parts["version"])
        if _letters(version) == _letters(variant):
            version = ""
        return cls(model, parts["owner"] or "", parts["stem"], version, variant)

    @property
    def ending(self) -> str:
        return self.version + self.variant


def is_path(model: ModelRef) -> bool:
    return not model.remote and Path(model.name).is_absolute()


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))


def without_end(text: str, width: int) -> str:
    return text if cell_len(text) <= width else set_cell_size(text, max(width - 1, 0)) + "…"


def without_start(text: str, width: int) -> str:
    if cell_len(text) <= width:
        return text
    return without_end(text[::-1], width)[::-1]


def _without_middle(text: str, width: int) -> str:
    if cell_len(text) <= width:
        return text
    return set_cell_size(text, width // 2) + without_start(text, width - width // 2)


def _spellings(names: Sequence[Name], width: int) -> Iterator[list[str]]:
    """Ways to write all the names, the best first."""
    yield [name.owner + name.stem + name.ending for name in names]
    yield [name.stem + name.ending for name in names]
    labels = map(one_line, telling_labels([name.model for name in names]))
    telling = [label + name.variant for label, name in zip(labels, names, strict=True)]
    # Files are told apart by their ends, as in `checkpoint-500`, and the hub's models by their beginnings.
    are_paths = all(is_path(name.model) for name in names)
    cuts = (without_start, _without_middle, without_end) if are_paths else (without_end, _without_middle, without_start)
    endings = [_without_middle(name.ending, width - SHORTEST_STEM) for name in names]
    for cut in cuts:
        yield [cut(name.stem, width - cell_len(ending)) + ending for name, ending in zip(names, endings, strict=True)]
    for cut in cuts:
        yield [cut(label, width) for label in telling]


def fitted(names: Sequence[Name], width: int) -> list[str]:
    """Each in at most `width` cells."""
    width = max(width, SHORTEST_STEM + 2)
    fitting = [each for each in _spellings(names, width) if max(map(cell_len, each)) <= width]
    return max(fitting, key=lambda spelling: len(set(spelling)))


def column_titles(playground: Playground, width: int = UNLIMITED, with_seed: bool = False) -> list[str]:
    distinctions = comparison.distinctions(playground.session, with_seed)
    settings = [" · ".join(each.settings) for each in distinctions]
    names = [Name.of(each.model, playground.infos.get(each.model)) for each in distinctions if each.model]
    if not names:
        return settings
    endings = [f" · {text}" if text else "" for text in settings]
    room = max(width - max(map(cell_len, endings)), min(width, SHORTEST_IN_TITLE))
    return [name + ending for name, ending in zip(fitted(names, room), endings, strict=True)]
