"""The app: it shows the playground's state to the widgets, and acts on their commands and messages."""

import inspect
from collections.abc import Mapping
from functools import partial
from typing import cast

from textual import events, on
from textual.actions import ActionParseResult, SkipAction
from textual.app import ComposeResult
from textual.containers import Container
from textual.dom import DOMNode
from textual.widget import Widget
from textual.widgets import TextArea

from gpt2_play.app.state.document.branch import Outcome
from gpt2_play.app.state.lessons.walk import Walk
from gpt2_play.app.state.live import revising
from gpt2_play.app.state.live.playground import Playground
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.models import ModelRef

from . import keys, messages, themes
from .escape_key import tell_escape_from_alt
from .frames import FrameClock
from .host import Host
from .input_queue import InputQueue
from .leaving import call_when_told_to_leave
from .views import VIEWS
from .widgets.bars import StatusLine, TopBar
from .widgets.editors import PromptEditor
from .widgets.key_bar import KeyBar
from .widgets.lesson_panel import LessonPanel
from .widgets.odds_table import OddsTable
from .widgets.sampling_panel import SamplingPanel
from .widgets.token_view import TokenView


class PlaygroundApp(Host):
    CSS_PATH = "app.tcss"
    TITLE = "gpt2-play"
    BINDINGS = [*keys.bindings("anywhere"), *keys.bindings("lesson")]
    ENABLE_COMMAND_PALETTE = False  # Textual's searches in the background, so a quick `enter` would find nothing
    HORIZONTAL_BREAKPOINTS = [(0, "narrow"), (110, "wide")]
    VERTICAL_BREAKPOINTS = [(0, "low"), (32, "tall")]

    def __init__(self, playground: Playground, first_model: ModelRef | None = None) -> None:
        """`first_model` takes the place of the session's own, once it has loaded."""
        super().__init__()
        self.playground = playground
        self.walk = Walk(playground)
        self.input = InputQueue(self, super().on_event, self._needs_model, self._is_urgent)
        self._first_model = first_model or playground.session.setup.model
        self._clock = FrameClock(partial(self.call_later, self._tick))
        self._focus_before_inside: Widget | None = None
        self.animation_level = "none"
        self._set_up_themes()
        try:
            self.keymap = keys.Keymap.load()
        except PlayError as error:
            self.keymap = keys.Keymap()
            playground.problems.append(str(error))
        tell_escape_from_alt(self.keymap.own)

    def _set_up_themes(self) -> None:
        built_in = set(self.available_themes)
        own, problems = themes.load_themes()
        self.playground.problems += problems
        for theme in own:
            self.register_theme(theme)
        names = {theme.name for theme in own}
        preferred = self.playground.preferences.theme
        self.theme = preferred if preferred in names else themes.DEFAULT
        for name in built_in - names:  # they have no tints
            self.unregister_theme(name)

    def compose(self) -> ComposeResult:
        tab = self.playground.tab
        self.view = VIEWS[tab](tab, self.keymap)
        self._top = TopBar(VIEWS)
        self._lesson = LessonPanel(self.keymap)
        self._sampling = SamplingPanel()
        self._odds = OddsTable()
        self._status = StatusLine(self.keymap)
        self._side = Container(self._sampling, self._odds, id="side")
        self._body = Container(self.view, self._side, id="body", classes=tab)
        yield self._top
        yield self._lesson
        yield self._body
        yield self._status
        yield KeyBar()

    def on_mount(self) -> None:
        self.set_keymap(self.keymap.own)
        self.theme_changed_signal.subscribe(self, lambda _: self.changed())
        call_when_told_to_leave(partial(self.call_later, self.exit))
        self.view.enter()
        self._show()
        if self.playground.is_in_text:
            self.view.tokens.focus()
        self.call_after_refresh(self._begin)  # paint first

    def _begin(self) -> None:
        with self.acting():
            self.playground.load(self._first_model, self.playground.session.setup)
        if self.walk.lesson:
            self.call_later(self.action_command, "previous_step")  # which at the first step begins that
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
        if playground.tab == "inside":
            return self._needs_insides(event.key)
        if isinstance(focused, OddsTable):
            return playground.inspector.is_behind
        if isinstance(focused, TokenView):
            needs_odds = event.key.isdigit() or event.key in self.keymap.keys("surprise")
            return playground.inspector.is_behind if needs_odds else playground.inspector.is_splitting
        return False

    def _needs_insides(self, key: str) -> bool:
        inside = self.playground.inside
        if self.playground.inspector.is_splitting:
            return True
        if any(key in self.keymap.keys(name) for name in keys.NEED_INSIDES):
            return inside.is_behind
        return inside.is_lagging and key not in ("left", "right")  # only these do not go by what is on show

    def _is_urgent(self, event: events.Event) -> bool:
        """Leaving and stopping never wait for a model that is loading."""
        is_key = isinstance(event, events.Key) and event.key in (*self.keymap.keys("stop"), *self.keymap.keys("quit"))
        return is_key and self.playground.jobs.progress is not None

    # State down

    def on_resize(self) -> None:
        self.call_after_refresh(self.changed)

    def on_descendant_focus(self) -> None:
        if len(self.screen_stack) == 1 and self.focused:
            self.playground.is_in_text = isinstance(self.focused, TokenView | OddsTable)
        self.changed()

    def changed(self) -> None:
        if self.is_running and self._body.is_attached and self.view.is_mounted:
            with self.guarded():
                self.playground.advance()
                self._show()
            self._clock.after_action()

    def _tick(self) -> None:
        with self.guarded():
            if self.playground.advance() and self._body.is_attached:
                self._show()
        self._clock.after_tick(self.playground)

    def _show(self) -> None:
        playground = self.playground
        branch = playground.active
        self.screen_stack[0].set_class(self.walk.lesson is not None, "in-a-lesson")
        if self.walk.lesson:
            self._lesson.show(self.walk.lesson, self.walk.number)
        self.view.show(playground)
        self._body.set_class(self.view.wants_width, "wide-text")
        self._top.show(playground)
        self._sampling.show(branch.setup, self.view.settings_title(playground))
        self._side.set_class(branch.setup.settings.edits.has_examples, "steered")
        self._odds.show(playground.inspector.odds)
        self._status.show_state(playground, branch.outcome if self.view.shows_a_branch else Outcome())
        self._tell_news()

    def _tell_news(self) -> None:
        playground = self.playground
        while playground.problems:
            self.say(playground.problems.pop(0), is_problem=True)
        while playground.notes:
            self.say(playground.notes.pop(0), seconds=15)
        while playground.to_download:
            name = playground.to_download.pop(0).name
            key = self.keymap.label("model")
            self.say(f"This session needs {name}, which is not on this disk. Download it? {key} offers it.", seconds=30)

    async def go_to(self, tab: str) -> None:
        if tab != self.playground.tab:
            if not self._body.query(f"#{tab}"):  # a tab costs nothing until it is opened
                await self._body.mount(VIEWS[tab](tab, self.keymap), before="#side")
            is_back = self.playground.tab == "inside" and tab == self.playground.text_tab
            if tab == "inside":  # the page of writing closes, and its text takes its place
                self._focus_before_inside = self.view.tokens if self.playground.desk else self.focused
            self.playground.go_to(tab)
            self.view.display = False
            self.view = self._body.query_one(f"#{tab}", VIEWS[tab])
            self.view.display = True
            self._body.set_classes(tab)
            before = self._focus_before_inside
            if is_back and before and before.is_attached and {self.view, self._side} & set(before.ancestors):
                before.focus()
            else:
                self.view.enter()
        self.changed()

    # Messages up

    @on(TextArea.Changed, "PromptEditor")
    def _keep_prompt(self, message: TextArea.Changed) -> None:
        with self.acting():
            self.playground.edit(self.playground.session.story).set_prompt(cast(PromptEditor, message.text_area).whole)

    @on(TextArea.Changed, "MessageEditor")
    def _keep_unsent(self, message: TextArea.Changed) -> None:
        with self.acting():
            self.playground.keep_draft(self.playground.session.conversation.place, message.text_area.text)

    def on_setting_chosen(self, message: messages.SettingChosen) -> None:
        with self.acting():
            settings = self.playground.active.setup.settings
            self.playground.change(settings.changed({message.name: message.value}))

    def on_cursor_moved(self, message: messages.CursorMoved) -> None:
        with self.acting():
            message.passage.move_cursor(message.index)
        self.view.tokens.reveal_cursor()

    async def on_writing_asked(self) -> None:
        if self.playground.tab == "play":
            await self.action_command("edit")

    def on_tokens_asked(self) -> None:
        with self.acting():
            self.playground.shows_chat_tokens = True

    def on_typed(self, message: messages.Typed) -> None:
        with self.acting():
            revising.write(self.playground, message.text)

    def on_caret_moved(self) -> None:
        with self.acting():
            if desk := self.playground.desk:
                desk.note_key()

    def on_column_chosen(self, message: messages.ColumnChosen) -> None:
        with self.acting():
            self.playground.choose_column(message.number)

    def on_walked(self, message: messages.Walked) -> None:
        with self.acting():
            self.playground.inside.walk(self.playground.active, message.tokens)

    def on_jumped(self, message: messages.Jumped) -> None:
        with self.acting():
            self.playground.inside.jump(self.playground.active, message.position)

    def on_moved_in_panel(self, message: messages.MovedInPanel) -> None:
        with self.acting():
            self.playground.inside.move(message.across, message.up)

    def on_cell_clicked(self, message: messages.CellClicked) -> None:
        with self.acting():
            self.playground.inside.point_at(message.stands_for)

    def on_refused(self, message: messages.Refused) -> None:
        self.say(message.reason, is_problem=True)

    def on_faulted(self, message: messages.Faulted) -> None:
        self.note_fault(message.error)

    def on_acted(self) -> None:
        self.changed()

    # Commands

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
        from .actions import action_for  # with their dialogs, which the first paint need not wait for

        if len(self.screen_stack) == 1 or name == "quit":
            with self.acting():
                if self.playground.desk and not self.playground.is_running:
                    self.playground.desk.settle()
                result = action_for(name, self.playground.tab, self.playground.text_tab)(self)
                if inspect.isawaitable(result):
                    await result

    async def action_turn_page(self, name: str) -> None:
        if self.walk.lesson is None or len(self.screen_stack) > 1:
            raise SkipAction  # so the key goes on to whatever has the focus
        await self.action_command(name)

    def action_pick(self, row: int) -> None:
        from .actions.text import pick

        with self.acting():
            pick(self, row)

    async def action_quit(self) -> None:
        """Textual's own ctrl+q, which stays when `keys.yaml` moves ours."""
        await self.action_command("quit")

    def action_help_quit(self) -> None:
        """ctrl+c, with nothing selected to copy."""
        self.say(f"{self.keymap.label('quit')} quits, and {self.keymap.label('stop')} stops the model")
