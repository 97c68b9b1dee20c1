"""Work that goes in small steps, and what can change between them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from .events import Answer, Progress
from .settings import Settings

Steps = Iterator[Sequence[Answer | Progress]]
"""Work in small steps. Whoever drives it can stop, or do something else, between any two."""


@dataclass
class Controls:
    """What may change while a generation runs. Another thread replaces its values, which are immutable."""

    settings: dict[int, Settings] = field(default_factory=dict)  # by row
    pace: float | None = None  # tokens a second
