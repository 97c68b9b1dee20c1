"""One row of a generation, as it stands between two tokens."""

from dataclasses import dataclass

from gpt2_play.engine.protocol.settings import Settings

from .prompts import Encoded
from .stop_filter import StopFilter


@dataclass(eq=False)
class Lane:
    number: int
    text: Encoded
    settings: Settings
    stop_filter: StopFilter
    cached: int
    alternatives: int

    @property
    def wanted(self) -> int:
        """The most tokens that can follow the one that has been drawn and is not yet let out."""
        return self.settings.max_tokens - self.stop_filter.count - 1
