"""Changes to a model's insides, as a person names them: parts that are off, and a direction to steer in."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from gpt2_play.engine.errors import PlayError

MLP = "mlp"
MOST_EXAMPLES = 256  # toward, and as many away
PART = re.compile(rf"([0-9]{{1,4}})(?:\.([0-9]{{1,4}}|{MLP}))?")


class Part(NamedTuple):
    """Layers and heads count from 0."""

    layer: int
    unit: int | str | None = None  # a head's number, `MLP`, or None for the whole layer

    @classmethod
    def named(cls, name: str) -> "Part":
        if not (found := PART.fullmatch(name.lower())):
            raise PlayError(f"off takes a head as 9.9, an MLP as 9.mlp, or a whole layer as 9, and not {name!r}")
        layer, unit = found.groups()
        return cls(int(layer), int(unit) if unit and unit != MLP else unit)

    @property
    def name(self) -> str:
        return str(self.layer) if self.unit is None else f"{self.layer}.{self.unit}"

    def check(self, layers: int, heads: int) -> None:
        """That a model of this shape has it."""
        if self.layer >= layers:
            raise PlayError(f"{self.name} cannot be switched off: this model's layers are 0 to {layers - 1}")
        if isinstance(self.unit, int) and self.unit >= heads:
            raise PlayError(f"{self.name} cannot be switched off: this model's heads are 0 to {heads - 1}")


def part_names(typed: Iterable[str]) -> tuple[str, ...]:
    """In one spelling and order, from any number of lists such as `9.9, 10.MLP`."""
    words = [word for each in typed for word in re.split(r"[,+\s]+", each) if word and word.lower() != "none"]
    parts = sorted(set(map(Part.named, words)), key=lambda part: (part.layer, str(part.unit or 0).zfill(4), part.name))
    return tuple(part.name for part in parts)


class Edits(NamedTuple):
    """It is false if it changes nothing."""

    off: tuple[str, ...] = ()
    toward: tuple[str, ...] = ()
    away: tuple[str, ...] = ()
    steer_layer: int | None = None  # None: the middle one
    strength: float = 1.0

    @property
    def has_examples(self) -> bool:
        return bool(self.toward or self.away)

    @property
    def steers(self) -> bool:
        return self.has_examples and self.strength != 0

    def has_off(self, part: Part) -> bool:
        """By itself, or with its whole layer."""
        return part.name in self.off or Part(part.layer).name in self.off

    def __bool__(self) -> bool:
        return bool(self.off) or self.steers

    def check(self, layers: int, heads: int) -> None:
        """That they are whole, and fit a model of this shape."""
        for name in self.off:
            Part.named(name).check(layers, heads)
        if not self.steers:
            return
        if self.steer_layer is not None and self.steer_layer >= layers:
            raise PlayError(f"Layer {self.steer_layer} cannot be steered: this model's layers are 0 to {layers - 1}")
        self.check_examples()

    def check_examples(self) -> None:
        for side, examples in (("toward", self.toward), ("away", self.away)):
            if not examples:
                raise PlayError(
                    f"Steering follows the difference between two kinds of example; give one for {side} too"
                )
            if len(examples) > MOST_EXAMPLES:
                raise PlayError(f"Steering takes at most {MOST_EXAMPLES} examples for {side}, not {len(examples):,}")


NO_EDITS = Edits()
