"""A file as a heat map, under one model or two."""

from pathlib import Path

from gpt2_play.app.state.document.passage import Passage
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.events import Event, FileScored, Score
from gpt2_play.engine.protocol.models import ModelInfo, ModelRef
from gpt2_play.engine.protocol.requests import ScoreFile
from gpt2_play.engine.protocol.tokens import Token
from gpt2_play.engine.storage import MEBIBYTE

SIZE_LIMIT = 2 * MEBIBYTE  # every token is kept for the view; `gpt2-play score` has no limit


class Reading(Passage):
    """One model's scores."""

    def __init__(self, model: ModelRef, path: Path) -> None:
        super().__init__()
        if path.is_file() and path.stat().st_size > SIZE_LIMIT:
            raise PlayError(f"{path} is larger than {SIZE_LIMIT // MEBIBYTE} MiB; use `gpt2-play score` for it")
        self.request = ScoreFile(model, path)
        self.cursor, self.done = 0, 0.0
        self.score: Score | None = None
        self.info: ModelInfo | None = None

    def handle(self, event: Event[FileScored]) -> None:
        if isinstance(event, FileScored):
            self.tokens += event.tokens
            self.score, self.done, self.info = event.score, event.done, event.info


class Difference(Passage):
    """Each log-probability is the first reading's less the second's, so a surprise is where the first does worse."""

    def __init__(self, first: Reading, second: Reading) -> None:
        super().__init__()
        self.readings, self.cursor = (first, second), 0

    @property
    def is_possible(self) -> bool:
        first, second = (reading.info for reading in self.readings)
        return first is not None and second is not None and first.vocabulary == second.vocabulary

    def sync(self) -> None:
        if self.is_possible:
            for own, other in zip(*(reading.tokens[len(self.tokens) :] for reading in self.readings), strict=False):
                gap = None if own.logprob is None or other.logprob is None else own.logprob - other.logprob
                self.tokens.append(Token(own.id, own.piece, gap))
