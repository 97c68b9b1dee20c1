"""The top bar and the status line."""

from collections.abc import Iterable

from rich.cells import cell_len
from textual.app import ComposeResult
from textual.containers import Horizontal

from gpt2_play.app import display, edit_labels
from gpt2_play.app.state.document.branch import Outcome
from gpt2_play.app.state.files.preferences import is_first_launch
from gpt2_play.app.state.live.playground import Playground
from gpt2_play.app.ui import model_names
from gpt2_play.app.ui.keys import Keymap
from gpt2_play.app.ui.themes import inks_of
from gpt2_play.engine.protocol.events import Finish, Progress

from .lines import Line, Parts, Tab, width_of

ENDINGS: dict[Finish | None, str] = {"eos": "end of text", "stop": "stop string", "ban": "every way on is banned"}
ROOM_FOR_MODEL = 15  # cells of the top bar, which the edits leave to its name


class TopBar(Horizontal):
    def __init__(self, tabs: Iterable[str]) -> None:
        super().__init__()
        self._tabs = {name: Tab(name, name.title()) for name in tabs}
        self._about = Line()
        self._edits = Tab("edits", classes="edits")

    def compose(self) -> ComposeResult:
        yield Tab("help", "gpt2-play", classes="brand")
        yield from self._tabs.values()
        yield self._about
        yield self._edits

    def show(self, playground: Playground) -> None:
        for name, tab in self._tabs.items():
            tab.set_class(name == playground.tab, "current")
        room = self.size.width - self._about.region.x - 1
        edits = playground.active.setup.settings.edits
        label = f" · {edit_labels.fitted(edits, room - ROOM_FOR_MODEL)}" if edits else ""
        self._edits.display = bool(label)
        self._edits.show(label)
        self._about.show([], self._model(playground, room - cell_len(label)))

    def _model(self, playground: Playground, width: int) -> Parts:
        """Its name, and then as many facts as there is room for."""
        inks = inks_of(self)
        info = playground.info
        setup = playground.active.setup
        name = model_names.Name.of(info.model if info else setup.model, info)
        size = f" {display.parameters(info.parameters)}" if info and info.parameters else ""
        if cell_len(name.stem + name.ending + size) > width:
            size = ""
        (spelt,) = model_names.fitted([name], width - len(size))
        variant = name.variant if spelt.endswith(name.variant) else ""
        parts = [(spelt.removesuffix(variant) + size, inks.text), (variant, inks.warning)]
        facts = []
        if info:
            facts.append((f" · {info.runs_on}", inks.muted))
        if setup.preset:
            edited = " (edited)" if setup.is_edited else ""
            facts.append((f" · {setup.preset}{edited}", inks.accent))
        while facts and width_of(parts + facts) > width:
            del facts[0]
        return parts + facts


def _warnings(playground: Playground, outcome: Outcome) -> list[str]:
    warnings = []
    if playground.autosave.problem:
        warnings.append("not saved")
    if outcome.usage:
        warnings += display.cuts(outcome.usage)
    if playground.options.precision == "fast":
        warnings.append("fast (8-bit)")
    if playground.pace:
        warnings.append(f"paced to {playground.pace:g}/s")
    return warnings


class StatusLine(Line):
    def __init__(self, keymap: Keymap) -> None:
        super().__init__()
        self._keymap = keymap
        self._welcome = (
            f"New here? For a tour, press {keymap.label('palette')} and type lesson" if is_first_launch() else ""
        )

    def show_state(self, playground: Playground, outcome: Outcome) -> None:
        self.set_class(playground.info is None or bool(_warnings(playground, outcome)), "urgent")
        if progress := playground.jobs.progress:
            self._show_progress(progress)
            return
        inks = inks_of(self)
        warnings = [(f"{warning} · ", inks.warning) for warning in _warnings(playground, outcome)]
        if playground.misfit(playground.active.setup):
            key = self._keymap.label
            warnings.append((f"unusable edits: {key('edits')} changes, {key('clear_edits')} clears · ", inks.warning))
        state = "writing" if playground.is_running else ENDINGS.get(outcome.finish, "")
        if state or outcome.timing or self.screen.has_class("in-a-lesson"):
            self._welcome = ""
        state = state or self._welcome
        self.show([*warnings, (self._facts(playground, outcome), inks.muted)], [(state, inks.accent)])

    def _facts(self, playground: Playground, outcome: Outcome) -> str:
        info = playground.info
        facts = display.speeds(outcome.timing) if outcome.timing else []
        if (usage := outcome.usage) and usage.seen and info and info.context:
            of_notes = f" ({usage.notes} notes)" if usage.notes else ""
            facts += [f"{usage.seen}/{info.context} context{of_notes}", f"{usage.cached} cached"]
        if facts:
            return " · ".join(facts)
        if info:
            return f"Loaded in {info.load_ms / 1000:.1f} s"
        if not playground.jobs.is_idle:
            return "Waiting for the model…"
        return f"Not loaded: {self._keymap.label('model')} opens a model"

    def _show_progress(self, progress: Progress) -> None:
        inks = inks_of(self)
        bar = [("…", inks.text)]
        if progress.done is not None:
            done, left = display.bar(progress.done)
            bar = [(f" {done}", inks.accent), (left, inks.faint), (f" {progress.done:.0%}", inks.text)]
        self.show([(progress.activity, inks.text), *bar], [(f"{self._keymap.label('stop')} cancels", inks.muted)])
