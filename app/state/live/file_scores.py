"""A file as a heat map, under one model or two."""

from collections.abc import Callable
from pathlib import Path

from gpt2_play.app import edit_labels
from gpt2_play.app.state.document.passage import Passage
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.edits import NO_EDITS, Edits
from gpt2_play.engine.protocol.events import Event, FileScored, Score
from gpt2_play.engine.protocol.models import ModelInfo, ModelRef
from gpt2_play.engine.protocol.requests import ScoreFile
from gpt2_play.engine.protocol.tokens import Token
from gpt2_play.engine.storage import MEBIBYTE

from .jobs import Handler, Jobs

SIZE_LIMIT = 2 * MEBIBYTE  # every token is kept for the view; `gpt2-play score` has no limit
CHANNELS = ("first reading", "second reading")

Submit = Callable[[str, ScoreFile, Handler[FileScored]], None]


class Reading(Passage):
    """One model's scores."""

    def __init__(self, model: ModelRef, path: Path, edits: Edits = NO_EDITS) -> None:
        super().__init__()
        if path.is_file() and path.stat().st_size > SIZE_LIMIT:
            raise PlayError(f"{path} is larger than {SIZE_LIMIT // MEBIBYTE} MiB; use `gpt2-play score` for it")
        self.request = ScoreFile(model, path, edits=edits or NO_EDITS)
        self.cursor = 0
        self.done = 0.0
        self.score: Score | None = None
        self.info: ModelInfo | None = None

    @property
    def label(self) -> str:
        model, edits = self.request.model, self.request.edits
        return f"{model.label} ({edit_labels.brief(edits)})" if edits else model.label

    def handle(self, event: Event[FileScored]) -> None:
        if isinstance(event, FileScored):
            self.tokens += event.tokens
            self.score, self.done, self.info = event.score, event.done, event.info


class Difference(Passage):
    """Each log-probability is the first reading's less the second's, so a surprise is where the first does worse."""

    def __init__(self, first: Reading, second: Reading) -> None:
        super().__init__()
        self.readings = first, second
        self.cursor = 0

    @property
    def is_possible(self) -> bool:
        first, second = (reading.info for reading in self.readings)
        return first is not None and second is not None and first.vocabulary == second.vocabulary

    def sync(self) -> None:
        if not self.is_possible:
            return
        first, second = (reading.tokens[len(self.tokens) :] for reading in self.readings)
        for own, other in zip(first, second, strict=False):
            gap = None if own.logprob is None or other.logprob is None else own.logprob - other.logprob
            self.tokens.append(Token(own.id, own.piece, gap))


class FileScores:
    """The file in the Score tab: its readings, their differences, and which of them is shown."""

    def __init__(self, jobs: Jobs, ask: Submit) -> None:
        self._jobs = jobs
        self._ask = ask
        self.readings: list[Reading] = []
        self._differences: list[Difference] = []
        self.shown = Passage()

    def is_under_way(self, reading: Reading) -> bool:
        return self._jobs.is_open(CHANNELS[self.readings.index(reading)])

    def open(self, model: ModelRef, path: Path, edits: Edits) -> None:
        reading = Reading(model, path, edits)
        self._jobs.cancel(CHANNELS[1])
        self.readings = [reading]
        self._differences = []
        self._start(reading)

    def read_again(self, model: ModelRef) -> None:
        """Score the same file under a second model, unedited. After an edited reading, that may be the same one."""
        first = self.readings[0]
        if model == first.request.model and not first.request.edits:
            raise PlayError(f"{model.label} is the first model; choose another")
        second = Reading(model, first.request.path)
        self.readings = [first, second]
        self._differences = [Difference(first, second), Difference(second, first)]
        self._start(second)

    def _start(self, reading: Reading) -> None:
        self._ask(CHANNELS[self.readings.index(reading)], reading.request, reading.handle)
        self.shown = reading

    def show_next(self) -> None:
        if len(self.readings) < 2:
            raise PlayError("Score the file under a second model first")
        differences = [each for each in self._differences if each.is_possible]
        choices: list[Passage] = [*self.readings, *differences]
        before = self.shown
        self.shown = choices[(choices.index(before) + 1) % len(choices)]
        if differences:  # so the tokens are the same in all
            self.shown.cursor = before.cursor

    def sync(self) -> None:
        if isinstance(self.shown, Difference):
            self.shown.sync()
