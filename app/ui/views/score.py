"""Score: a file as a heat map, under one model or two."""

from textual.app import ComposeResult
from textual.containers import Horizontal

from gpt2_play.app import display
from gpt2_play.app.state.live.file_scores import Difference, FileScores, Reading
from gpt2_play.app.state.live.playground import Playground
from gpt2_play.app.tints import WORSE
from gpt2_play.app.ui.themes import inks_of
from gpt2_play.app.ui.widgets.lines import Chip, Line, Parts
from gpt2_play.app.ui.widgets.text_panel import TextPanel
from gpt2_play.app.ui.widgets.token_view import FileTokens

from .view import View

HEADLINE_FACTS = 3  # stand above the text, and the rest in its title


def _describe_reading(reading: Reading) -> tuple[str, str | None]:
    """The title, and the numbers at the cursor."""
    facts = display.score_facts(reading.score)[HEADLINE_FACTS:] if reading.score else []
    title = " · ".join([reading.request.path.name, *facts])
    if reading.position >= len(reading.tokens):
        return title, None
    token = reading.tokens[reading.position]
    numbers = display.token_numbers(token)
    if token.entropy is not None:
        numbers.append(f"entropy {display.bits(token.entropy):.1f} bits")
    return title, " · ".join(numbers)


def _describe_difference(difference: Difference) -> tuple[str, str | None]:
    own, other = difference.readings
    title = f"{own.request.path.name} · where {own.label} does worse than {other.label}"
    if difference.position >= len(difference.tokens):
        return title, None
    numbers = []
    for reading in difference.readings:
        if (logprob := reading.tokens[difference.position].logprob) is not None:
            numbers.append(f"{reading.label} {display.bits(logprob):.1f} bits")
    return title, " · ".join(numbers)


class ScoreView(View):
    shows_a_branch = False

    def compose(self) -> ComposeResult:
        key = self.keymap.label
        self._totals = [Line(), Line()]
        self._panel = TextPanel(FileTokens(f"Press {key('generate')} to open a file."), self.keymap)
        yield from self._totals
        yield self._panel
        with Horizontal(classes="chips"):
            yield Chip("score_file", "Open file")
            yield Chip("second_model", "Second model")
            yield Chip("next_reading", f"Switch {key('next_reading')}")
            yield Chip("surprise", f"Surprise {key('surprise')}")

    def enter(self) -> None:
        self.tokens.focus()

    def _total(self, scores: FileScores, reading: Reading) -> Parts:
        inks = inks_of(self)
        parts = [(f" {reading.label}  ", inks.accent if reading is scores.shown else inks.text)]
        if reading.score is None or not reading.score.scored_tokens:
            return parts
        if reading.done < 1:
            state = "" if scores.is_under_way(reading) else ", stopped"
            parts.append((f"{reading.done:.0%}{state}  ", inks.warning))
        facts = display.score_facts(reading.score)[:HEADLINE_FACTS]
        return [*parts, (" · ".join(facts), inks.text)]

    def show(self, playground: Playground) -> None:
        scores = playground.file_scores
        for place, line in enumerate(self._totals):
            line.display = place < len(scores.readings)
            if line.display:
                line.show(self._total(scores, scores.readings[place]))
        if isinstance(scores.shown, Difference):
            title, detail = _describe_difference(scores.shown)
            self._panel.show(scores.shown, title, WORSE, detail)
        elif isinstance(scores.shown, Reading):
            title, detail = _describe_reading(scores.shown)
            self._panel.show(scores.shown, title, playground.scale, detail)
        else:
            self._panel.show(scores.shown, "Score", playground.scale)
