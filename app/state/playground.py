"""The state of a running playground, and what ties it to the worker and the disk."""

from collections.abc import Sequence

from ...engine.errors import PlayError
from ...engine.protocol import Event, Failed, Load, Loaded, Model, ModelInfo, Options, Request, Started
from ...engine.settings import Settings
from ...engine.streams import Steering
from ...engine.worker import Worker
from . import comparison
from .autosave import Autosave
from .branch import Branch, Setup
from .editing import Editor
from .inspector import Inspector
from .jobs import Handler, Jobs
from .preferences import Preferences
from .presets import Preset, Presets
from .runs import Run
from .session import checked_text
from .session_store import Opened


class Playground:
    def __init__(self, worker: Worker, opened: Opened, presets: Presets, options: Options) -> None:
        self.jobs, self.presets, self.options = Jobs(worker), presets, options
        self.inspector = Inspector(self.jobs)
        self.preferences = Preferences.load()
        self.infos: dict[Model, ModelInfo] = {}
        self.problems: list[str] = []  # not shown yet
        self.pace: float | None = None
        self._run: Run | None = None
        self._loading: tuple[Setup, Model] | None = None  # and the model to go back to
        self._adopt(opened)

    def _adopt(self, opened: Opened) -> None:
        self.session, self.autosave = opened.session, Autosave(opened.session, opened.store)
        self.active = self.session.story  # the branch that the sliders and the probability view are about
        self._editors: dict[Branch, Editor] = {}
        self.problems += [opened.notice] if opened.notice else []

    def switch_session(self, opened: Opened) -> None:
        self.stop()
        try:
            self.autosave.save_now()
        except PlayError:
            opened.store.close()
            raise
        self.autosave.store.close()
        self._adopt(opened)
        self.autosave.note_change()  # which makes it the one that the next launch reopens
        self.load(self.session.setup.model, self.session.setup)

    def editor(self, branch: Branch) -> Editor:
        if branch not in self._editors:
            self._editors[branch] = Editor(branch)
        return self._editors[branch]

    def edit(self, branch: Branch | None = None) -> Editor:
        """The editor of a branch, once the model has stopped writing."""
        self.stop()
        self.autosave.note_change()
        return self.editor(branch or self.active)

    def ask(self, channel: str, request: Request, handle: Handler, steering: Steering | None = None) -> None:
        """Submit a request whose failure is told to the user."""

        def handle_or_tell(event: Event) -> None:
            if isinstance(event, Failed) and event.message not in self.problems:
                self.problems.append(event.message)
            handle(event)

        self.jobs.submit(channel, request, handle_or_tell, steering)

    # Models

    @property
    def info(self) -> ModelInfo | None:
        return self.infos.get(self.active.setup.model)

    def load(self, model: Model, setup: Setup) -> None:
        """The setup takes the model at once, so Generate can wait for it, and gives it up if it does not load."""

        def handle(event: Event) -> None:
            if isinstance(event, Loaded):
                self.infos[model], self._loading = event.info, None
                if before != model:
                    self.autosave.note_change()
                    if setup is self.session.setup:
                        comparison.follow_model(self.session, before)
                self.inspector.forget_scores(self.session.branches)
                self.preferences.remember(model)

        self.stop()
        self._give_up_loading()
        before, setup.model = setup.model, model
        self._loading = setup, before
        self.ask("load", Load(model), handle)

    def _give_up_loading(self) -> None:
        if self._loading:
            setup, before = self._loading
            setup.model, self._loading = before, None
            self.stop()

    # Settings

    def change(self, settings: Settings) -> None:
        setup = self.active.setup
        self.autosave.note_change()
        setup.is_edited |= bool(settings.differences(setup.settings).keys() - {"seed"})
        setup.settings = settings
        if self._run and self.is_running:
            self._run.steer()

    def apply_preset(self, preset: Preset) -> None:
        setup = self.active.setup
        self.change(preset.over(Settings(seed=setup.settings.seed)))
        setup.preset, setup.is_edited = preset.name, False
        if preset.prompt is not None:
            self.begin_prompt(checked_text(preset.prompt))

    def begin_prompt(self, text: str) -> None:
        """A prompt that was not typed is a new branch, so it never replaces one that is being typed."""
        editor = self.edit(self.session.story)
        editor.checkpoint()
        editor.set_prompt(text)

    def set_pace(self, pace: float | None) -> None:
        self.pace = pace
        if self._run:
            self._run.steering.pace = pace

    # Generation

    @property
    def is_running(self) -> bool:
        return self.jobs.is_open("run")

    def start(self, branches: Sequence[Branch], length: int | None = None) -> None:
        run = self._run = Run(branches, length)
        run.steering.pace, request = self.pace, run.request()

        def handle(event: Event) -> None:
            run.handle(event)
            self.autosave.note_change()
            if isinstance(event, Started):
                self.infos[request.rows[event.row].model] = event.info

        self.jobs.cancel("score")
        self.ask("run", request, handle, run.steering)

    def stop(self) -> None:
        self.jobs.cancel("run")

    def stop_everything(self) -> None:
        self.jobs.cancel_all()
        self.inspector.ask_again()

    # Time passing

    def advance(self) -> bool:
        """Take in what the worker has done. Returns whether there was anything."""
        has_news = self.jobs.deliver()
        if not self.jobs.is_open("load"):
            self._give_up_loading()
        for branch in {*self.session.branches, *(self._run.branches if self._run else ())}:
            branch.sync()
        self.inspector.follow(self.active, self.info, self.is_running)
        before = self.autosave.problem
        self.autosave.advance()
        if self.autosave.problem and not before:
            self.problems.append(f"The session is not saved. {self.autosave.problem}")
        return has_news or self.autosave.problem != before

    @property
    def is_at_rest(self) -> bool:
        return self.jobs.is_idle and self.autosave.is_at_rest

    def close(self) -> None:
        self.jobs.close()
        self._give_up_loading()
        try:
            self.autosave.save_now()
        finally:
            self.autosave.store.close()
