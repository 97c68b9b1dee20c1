"""The app: it composes the widgets, and connects them to the playground."""

import asyncio
import inspect
import time
from collections.abc import Mapping
from functools import partial

from textual import events
from textual.actions import ActionParseResult
from textual.app import ComposeResult
from textual.containers import Container
from textual.dom import DOMNode
from textual.widgets import Footer

from gpt2_play.app.state.live.playground import Playground
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.models import ModelRef

from . import keys, themes
from .escape_key import tell_escape_from_alt
from .host import Host
from .input_queue import InputQueue
from .leaving import call_when_told_to_leave
from .views.chat import ChatView
from .views.compare import CompareView
from .views.play import PlayView
from .views.score import ScoreView
from .widgets.bars import StatusLine, TopBar
from .widgets.odds_table import OddsTable
from .widgets.sampling_panel import SamplingPanel
from .widgets.token_view import TokenView

VIEWS = {"play": PlayView, "compare": CompareView, "chat": ChatView, "score": ScoreView}
TICK = 0.004  # while an answer is awaited; an idle playground has no timer running
# Drawing takes time from the model, so a stream gets fewer frames where they cost more: many columns, a huge terminal.
SHORTEST_FRAME, LONGEST_FRAME = 1 / 15, 1 / 5
DRAWING_SHARE = 0.1  # of a core


class PlaygroundApp(Host):
    CSS_PATH = "app.tcss"
    TITLE = "gpt2-play"
    BINDINGS = keys.bindings("anywhere")
    ENABLE_COMMAND_PALETTE = False  # Textual's searches in the background, so a quick `enter` would find nothing
    HORIZONTAL_BREAKPOINTS = [(0, "narrow"), (110, "wide")]
    VERTICAL_BREAKPOINTS = [(0, "low"), (32, "tall")]

    def __init__(self, playground: Playground, first_model: ModelRef | None = None) -> None:
        """`first_model` takes the place of the session's own, once it has loaded."""
        super().__init__()
        self.playground = playground
        self.input = InputQueue(self, super().on_event, self._needs_model, self._is_urgent)
        self._first_model = first_model or playground.session.setup.model
        self._next_tick: asyncio.TimerHandle | None = None
        self._worked = 0.0  # seconds of this thread's processor time, at the last frame
        self.animation_level = "none"
        self._set_up_themes()
        try:
            self.keymap = keys.load_keymap()
        except PlayError as error:
            self.keymap = {}
            playground.problems.append(str(error))
        tell_escape_from_alt(self.keymap)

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
        self.call_after_refresh(self._begin)  # paint first

    def _begin(self) -> None:
        with self.acting():
            self.playground.load(self._first_model, self.playground.session.setup)
        self.run_worker(self.input.serve())

    # Input

    async def on_event(self, event: events.Event) -> None:
        if self.input.takes(event):
            self.input.put(event)
        else:
            await super().on_event(event)

    def _needs_model(self, event: events.Event) -> bool:
        """Whether a key is about something that the model is on the point of giving."""
        playground, focused = self.playground, self.focused
        if not isinstance(event, events.Key):
            return False
        if playground.is_running:
            return playground.is_running_briefly and not playground.pace
        if isinstance(focused, OddsTable):
            return playground.inspector.is_behind
        if isinstance(focused, TokenView):
            needs_odds = event.key.isdigit() or event.key in self._keys_of("surprise")
            return playground.inspector.is_behind if needs_odds else playground.inspector.is_splitting
        return False

    def _is_urgent(self, event: events.Event) -> bool:
        """Leaving and stopping never wait for a model that is loading."""
        is_key = isinstance(event, events.Key) and event.key in (*self._keys_of("stop"), *self._keys_of("quit"))
        return is_key and self.playground.jobs.progress is not None

    def _keys_of(self, command: str) -> list[str]:
        return self.keymap.get(command, keys.COMMANDS[command].keys).split(",")

    # Drawing

    def on_resize(self) -> None:
        self.call_after_refresh(self.changed)

    def on_descendant_focus(self) -> None:
        self.changed()

    def changed(self) -> None:
        if self.is_running and self._body.is_attached and self.view.is_mounted:
            self._tick_in(TICK)
            with self.guarded():
                self.playground.active = self.view.branch
                self.playground.advance()
                self._show()
            self._worked = time.thread_time()

    def _tick(self) -> None:
        playground = self.playground
        with self.guarded():
            if playground.advance() and self._body.is_attached:
                self._show()
        if not playground.is_at_rest:
            is_slow = playground.is_running and not playground.is_running_briefly
            is_retrying = playground.jobs.is_idle and playground.autosave.problem
            self._tick_in(self._frame_time() if is_slow else LONGEST_FRAME if is_retrying else TICK)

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
        while playground.notes:
            self.say(playground.notes.pop(0), seconds=15)
        while playground.to_download:
            name, key = playground.to_download.pop(0).name, self.key("model")
            self.say(f"This session needs {name}, which is not on this disk. Download it? {key} offers it.", seconds=30)

    # Commands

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

    async def run_action(
        self,
        action: "str | ActionParseResult",
        default_namespace: DOMNode | None = None,
        namespaces: Mapping[str, DOMNode] | None = None,
    ) -> bool:
        with self.guarded():
            return await super().run_action(action, default_namespace, namespaces)
        return True

    async def action_command(self, name: str) -> None:
        from .actions import ACTIONS  # with their dialogs, which the first paint need not wait for

        if len(self.screen_stack) == 1 or name == "quit":
            with self.acting():
                if inspect.isawaitable(result := ACTIONS[name](self)):
                    await result

    def action_pick(self, row: int) -> None:
        from .actions.text import pick

        with self.acting():
            pick(self, row)

    async def action_quit(self) -> None:
        """Textual's own ctrl+q, which stays when `keys.yaml` moves ours."""
        await self.action_command("quit")

    def action_help_quit(self) -> None:
        """ctrl+c, with nothing selected to copy."""
        self.say(f"{self.key('quit')} quits, and {self.key('stop')} stops the model")
