"""The app: it composes the widgets, and connects them to the playground."""

import asyncio
import inspect
import time
from collections.abc import Iterable
from functools import partial

from textual.app import ComposeResult, SystemCommand
from textual.containers import Container
from textual.screen import Screen
from textual.widgets import Footer

from ...engine.errors import PlayError
from ..state.playground import Playground
from . import keys, themes
from .host import Host
from .leaving import call_when_told_to_leave
from .views.chat import ChatView
from .views.compare import CompareView
from .views.play import PlayView
from .views.score import ScoreView
from .widgets.bars import StatusLine, TopBar
from .widgets.odds_table import OddsTable
from .widgets.sampling_panel import SamplingPanel

VIEWS = {"play": PlayView, "compare": CompareView, "chat": ChatView, "score": ScoreView}
TICK = 0.004  # while an answer is awaited; an idle playground has no timer running
# Drawing takes time from the model, so a stream gets fewer frames where they cost more: many columns, a huge terminal.
SHORTEST_FRAME, LONGEST_FRAME = 1 / 15, 1 / 5
DRAWING_SHARE = 0.1  # of a core


class PlaygroundApp(Host):
    CSS_PATH = "app.tcss"
    TITLE = "gpt2-play"
    BINDINGS = keys.bindings("anywhere")
    HORIZONTAL_BREAKPOINTS = [(0, "narrow"), (110, "wide")]
    VERTICAL_BREAKPOINTS = [(0, "low"), (32, "tall")]

    def __init__(self, playground: Playground) -> None:
        super().__init__()
        self.playground = playground
        self._next_tick: asyncio.TimerHandle | None = None
        self._worked = 0.0  # seconds of this thread's processor time, at the last frame
        self.animation_level = "none"
        self._set_up_themes()
        try:
            self.keymap = keys.load_keymap()
        except PlayError as error:
            self.keymap = {}
            playground.problems.append(str(error))

    def _set_up_themes(self) -> None:
        built_in, (own, problems) = set(self.available_themes), themes.load_themes()
        self.playground.problems += problems
        for theme in own:
            self.register_theme(theme)
        names = {theme.name for theme in own}
        self.theme = self.playground.preferences.theme if self.playground.preferences.theme in names else themes.DEFAULT
        for name in built_in - names:  # they have no tints
            self.unregister_theme(name)

    def compose(self) -> ComposeResult:
        self.view = PlayView(id="play")
        self._top, self._sampling, self._odds, self._status = TopBar(), SamplingPanel(), OddsTable(), StatusLine()
        self._body = Container(self.view, Container(self._sampling, self._odds, id="side"), id="body")
        yield from (self._top, self._body, self._status, Footer(compact=True))

    def on_mount(self) -> None:
        self.set_keymap(self.keymap)
        self.theme_changed_signal.subscribe(self, lambda _: self.changed())
        call_when_told_to_leave(partial(self.call_later, self.exit))
        self.view.enter()
        self._show()
        self.call_after_refresh(self._load_first_model)  # paint first

    def _load_first_model(self) -> None:
        self.playground.load(self.playground.session.setup.model, self.playground.session.setup)
        self.changed()

    def on_resize(self) -> None:
        self.call_after_refresh(self.changed)

    def on_descendant_focus(self) -> None:
        self.changed()

    def changed(self) -> None:
        if self.is_running and self._body.is_attached and self.view.is_mounted:
            self.playground.active = self.view.branch
            self.playground.advance()
            self._show()
            self._tick_in(TICK)
            self._worked = time.thread_time()

    def _tick(self) -> None:
        playground = self.playground
        if playground.advance() and self._body.is_attached:
            self._show()
        if not playground.is_at_rest:
            self._tick_in(self._frame_time() if playground.is_running else TICK)

    def _frame_time(self) -> float:
        before, self._worked = self._worked, time.thread_time()
        return min(max((self._worked - before) / DRAWING_SHARE, SHORTEST_FRAME), LONGEST_FRAME)

    def _tick_in(self, seconds: float) -> None:
        if self._next_tick:
            self._next_tick.cancel()
        self._next_tick = asyncio.get_running_loop().call_later(seconds, self.call_later, self._tick)

    def _show(self) -> None:
        playground = self.playground
        self.view.show()
        self._top.show(playground, self.view.id or "")
        self._sampling.show(playground.active.setup, self.view.settings_title)
        self._odds.show(playground.inspector.odds)
        self._status.show_state(playground, self.view.outcome)
        while playground.problems:
            self.say(playground.problems.pop(0), is_problem=True)

    async def go_to(self, view: str) -> None:
        if view != self.view.id:
            if not self._body.query(f"#{view}"):
                await self._body.mount(VIEWS[view](id=view), before="#side")
            self.view.display = False
            self.view = self._body.query_one(f"#{view}", VIEWS[view])
            self.view.display = True
            self._body.set_classes(view)
            self.view.enter()
        self.changed()

    async def action_command(self, name: str) -> None:
        from .actions import ACTIONS  # with their dialogs, which the first paint need not wait for

        if len(self.screen_stack) == 1:
            with self.acting():
                if inspect.isawaitable(result := ACTIONS[name](self)):
                    await result

    def action_pick(self, row: int) -> None:
        from .actions.text import pick

        with self.acting():
            pick(self, row)

    def get_system_commands(self, screen: Screen[object]) -> Iterable[SystemCommand]:
        for name, command in keys.COMMANDS.items():
            title = f"{command.title}  ·  {key}" if (key := self.key(name)) else command.title
            yield SystemCommand(title, "", partial(self.action_command, name))
