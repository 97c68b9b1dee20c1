"""The top bar and the status line."""

from textual.app import ComposeResult
from textual.containers import Horizontal

from gpt2_play.app import display
from gpt2_play.app.state.document.branch import Outcome
from gpt2_play.app.state.live.playground import Playground
from gpt2_play.app.ui.host import host_of
from gpt2_play.engine.protocol.events import Finish, Progress

from .lines import Line, Tab, shortened

VIEWS = ("play", "compare", "chat", "score")
ENDINGS: dict[Finish | None, str] = {"eos": "end of text", "stop": "stop string"}


class TopBar(Horizontal):
    def __init__(self) -> None:
        super().__init__()
        self._tabs, self._about = {name: Tab(name, name.title()) for name in VIEWS}, Line()

    def compose(self) -> ComposeResult:
        yield Tab("help", "gpt2-play", classes="brand")
        yield from self._tabs.values()
        yield self._about

    def show(self, playground: Playground, view: str) -> None:
        for name, tab in self._tabs.items():
            tab.set_class(name == view, "current")
        palette, info, setup = host_of(self).palette, playground.info, playground.active.setup
        size = f" {display.parameters(info.parameters)}" if info and info.parameters else ""
        parts = [((info.model if info else setup.model).label + size, palette.text)]
        parts += [(f" · {info.runs_on}", palette.muted)] if info else []
        if setup.preset:
            parts.append((f" · {setup.preset}{' (edited)' * setup.is_edited}", palette.accent))
        while len(parts) > 1 and sum(len(text) for text, _ in parts) >= self._about.size.width:
            del parts[1]
        name, style = parts[0]
        self._about.show([], [(shortened(name, self._about.size.width - 1), style), *parts[1:]])


class StatusLine(Line):
    def _show_progress(self, progress: Progress) -> None:
        host, palette = host_of(self), host_of(self).palette
        bar = [("…", palette.text)]
        if progress.done is not None:
            done, left = display.bar(progress.done)
            bar = [(f" {done}", palette.accent), (left, palette.faint), (f" {progress.done:.0%}", palette.text)]
        self.show([(progress.activity, palette.text), *bar], [(f"{host.key('stop')} cancels", palette.muted)])

    def show_state(self, playground: Playground, outcome: Outcome) -> None:
        host, info = host_of(self), playground.info
        palette, timing, usage = host.palette, outcome.timing, outcome.usage
        if progress := playground.jobs.progress:
            self._show_progress(progress)
            return
        facts = display.speeds(timing) if timing else []
        if usage and info and info.context:
            facts += [f"{usage.seen}/{info.context} context", f"{usage.cached} cached"]
        warnings = ["not saved"] * bool(playground.autosave.problem) + (display.cuts(usage) if usage else [])
        warnings += ["fast (8-bit)"] * (playground.options.precision == "fast")
        warnings += [f"paced to {playground.pace:g}/s"] if playground.pace else []
        if not facts:
            facts = [
                f"Loaded in {info.load_ms / 1000:.1f} s" if info else f"Not loaded: {host.key('model')} opens a model"
            ]
        state = "writing" if playground.is_running else ENDINGS.get(outcome.finish, "")
        left = [(f"{warning} · ", palette.warning) for warning in warnings] + [(" · ".join(facts), palette.muted)]
        self.show(left, [(state, palette.accent)])
