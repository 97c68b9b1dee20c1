"""Score: a file as a heat map, under one model or two."""

from pathlib import Path

from textual.app import ComposeResult
from textual.containers import Horizontal

from gpt2_play.app import display
from gpt2_play.app.state.document.branch import Outcome
from gpt2_play.app.state.document.passage import Passage
from gpt2_play.app.state.files.exports import Labelled
from gpt2_play.app.state.live.file_scores import Difference, Reading
from gpt2_play.app.tints import WORSE
from gpt2_play.app.ui.host import host_of
from gpt2_play.app.ui.widgets.lines import Chip, Line, Parts
from gpt2_play.app.ui.widgets.text_panel import TextPanel, numbers
from gpt2_play.app.ui.widgets.token_view import FileTokens
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.models import ModelRef

from .view import View

CHANNELS = ("first reading", "second reading")


class ScoreView(View):
    def compose(self) -> ComposeResult:
        host = host_of(self)
        self.readings: list[Reading] = []
        self._differences: list[Difference] = []
        self._shown: Passage = Passage()
        self._totals = [Line(), Line()]
        self._panel = TextPanel(FileTokens(f"Press {host.key('generate')} to open a file."))
        labels = {"score_file": "Open file", "second_model": "Second model"}
        labels |= {
            name: f"{label} {host.key(name)}" for name, label in (("next_reading", "Switch"), ("surprise", "Surprise"))
        }
        yield from (*self._totals, self._panel)
        yield Horizontal(*(Chip(name, label) for name, label in labels.items()), classes="chips")

    @property
    def outcome(self) -> Outcome:
        return Outcome()

    def enter(self) -> None:
        self.tokens.focus()

    def read(self, model: ModelRef, path: Path, place: int) -> None:
        """Score a file as the first reading, which starts afresh, or as the second."""
        reading = Reading(model, path)
        self.playground.jobs.cancel(CHANNELS[1])
        self.playground.ask(CHANNELS[place], reading.request, reading.handle)
        self.readings[place:], self._shown = [reading], reading
        self._differences = [Difference(*self.readings), Difference(*self.readings[::-1])] if place else []

    def next_reading(self) -> None:
        if len(self.readings) < 2:
            raise PlayError("Score the file under a second model first")
        choices: list[Passage] = [*self.readings, *(each for each in self._differences if each.is_possible)]
        shown, self._shown = self._shown, choices[(choices.index(self._shown) + 1) % len(choices)]
        if len(choices) > 2:
            self._shown.cursor = shown.cursor

    def _total(self, reading: Reading, channel: str) -> Parts:
        palette, score = host_of(self).palette, reading.score
        name = (f" {reading.request.model.label}  ", palette.accent if reading is self._shown else palette.text)
        if score is None or not score.scored_tokens:
            return [name]
        state = (
            ""
            if reading.done == 1
            else f"{reading.done:.0%}{'' if self.playground.jobs.is_open(channel) else ', stopped'}  "
        )
        return [name, (state, palette.warning), (" · ".join(display.score_facts(score)[:3]), palette.text)]

    def show(self) -> None:
        for place, line in enumerate(self._totals):
            line.display = place < len(self.readings)
            line.show(self._total(self.readings[place], CHANNELS[place]) if line.display else [])
        shown, file = self._shown, self.readings[0].request.path.name if self.readings else "Score"
        if isinstance(shown, Difference):
            shown.sync()
            index, (own, other) = shown.position, (reading.request.model.label for reading in shown.readings)
            tokens = [reading.tokens[index] for reading in shown.readings if index < len(shown.tokens)]
            pair = [
                f"{name} {display.bits(token.logprob):.1f} bits"
                for name, token in zip((own, other), tokens, strict=False)
                if token.logprob is not None
            ]
            self._panel.show(shown, f"{file} · where {own} does worse than {other}", WORSE, " · ".join(pair))
        elif isinstance(shown, Reading):
            token = shown.tokens[shown.position] if shown.position < len(shown.tokens) else None
            entropy = [f"entropy {display.bits(token.entropy):.1f} bits"] if token and token.entropy is not None else []
            self._panel.show(
                shown,
                " · ".join([file, *(display.score_facts(shown.score)[3:] if shown.score else [])]),
                None,
                token and " · ".join(numbers(token) + entropy),
            )
        else:
            self._panel.show(shown, file)

    def generate(self) -> None:
        self.call_next(self.app.run_action, "command('score_file')")

    another = step = generate

    def exported(self) -> Labelled:
        raise PlayError("Use `gpt2-play score FILE --tokens --json` to keep a file's scores")
