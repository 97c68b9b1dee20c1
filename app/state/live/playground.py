"""The state of a running playground, and what ties it to the worker and the disk."""

from collections.abc import Callable, Sequence

from gpt2_play.app import tints
from gpt2_play.app.state.document.branch import Branch, Setup
from gpt2_play.app.state.document.editing import BranchEditor
from gpt2_play.app.state.files.autosave import Autosave
from gpt2_play.app.state.files.library import Library
from gpt2_play.app.state.files.preferences import Preferences
from gpt2_play.app.state.files.presets import Presets
from gpt2_play.app.state.files.session_store import Opened
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.events import Answer, Done, Event, Failed, Generation, Started
from gpt2_play.engine.protocol.models import ModelInfo, ModelRef, Options
from gpt2_play.engine.protocol.requests import Request
from gpt2_play.engine.protocol.settings import Settings
from gpt2_play.engine.protocol.steps import Controls
from gpt2_play.engine.worker.thread import Worker

from . import comparison, misfits
from .desk import Desk
from .disclosure import Disclosure
from .file_scores import FileScores
from .inside import Inside
from .inspector import Inspector, Odds
from .jobs import Handler, Jobs
from .loading import Loader
from .runs import LiveRun

FULL_SESSION = "This session is as large as one can be, so the model adds no more to it; start a new session"


class Playground:
    def __init__(self, worker: Worker, opened: Opened, presets: Presets, options: Options) -> None:
        self.jobs = Jobs(worker)
        self.presets = presets
        self.options = options
        self.disclosure = Disclosure()
        self.inspector = Inspector(self.jobs, self.disclosure)
        self.file_scores = FileScores(self.jobs, self.ask)
        self.preferences = Preferences.load()
        self.library = Library()
        self.tab = "play"
        self.text_tab = "play"  # the one whose text is active: Inside has none of its own
        self.is_in_text = False  # and not in the prompt or the settings
        self.scale = tints.PROBABILITY
        self._chosen_column = 0
        self.problems: list[str] = []  # not shown yet
        self.inside = Inside(self.jobs, self.problems.append)
        self.notes: list[str] = []  # the same, of what is no fault
        self._loader = Loader(self.ask, self.notes.append)
        self.infos = self._loader.infos
        self.to_download: list[ModelRef] = []  # that the session names, and nobody has asked for yet
        self.was_saved_elsewhere = False
        self.pace: float | None = None
        self.shows_chat_tokens = False  # and not the chat as Markdown
        self.shows_thoughts = False
        self.after_run: Callable[[], None] = lambda: None  # called when one has come to its own end
        self._run: LiveRun | None = None
        self._adopt(opened)

    def _adopt(self, opened: Opened) -> None:
        self.session = opened.session
        self.autosave = Autosave(opened.session, opened.store)
        self.desk: Desk | None = None  # while the story is being written in
        self._editors: dict[Branch, BranchEditor] = {}
        self.inspector.odds = Odds()
        if opened.notice:
            self.problems.append(opened.notice)
        self.revisit()

    def revisit(self) -> None:
        """For when the tabs have other texts to show."""
        tab = self.tab
        self.go_to(self.text_tab)
        self.go_to(tab)

    def switch_session(self, opened: Opened) -> None:
        self.stop_everything()
        self._give_up_loading()
        try:
            self.autosave.save_now()
        except PlayError:
            opened.store.close()
            raise
        self.autosave.store.close()
        self._adopt(opened)
        self.autosave.note_change()  # which makes it the one that the next launch reopens
        self.load(self.session.setup.model, self.session.setup)

    # Where the person is

    def go_to(self, tab: str) -> None:
        if tab in ("play", "score"):
            self.session.replies = None
        if tab == "chat":
            self._loader.warm_up_chat(self.session)
        if tab == "compare" and not self.session.columns:
            comparison.suggest(self.session, self.presets)
        if tab != "inside":
            self.inside.leave()
            self.text_tab = "play" if tab == "score" else tab
        if tab != "play":
            self.leave_desk()
        self.tab = tab

    def leave_desk(self) -> None:
        if self.desk and not self.is_running:
            self.desk.settle()
        self.desk = None

    def choose_column(self, number: int) -> None:
        self._chosen_column = number

    @property
    def chosen_column(self) -> int:
        return min(self._chosen_column, len(self.session.columns) - 1)

    @property
    def active(self) -> Branch:
        """The branch that the sliders, the odds and the text commands are about."""
        if self.text_tab == "compare":
            return self.session.columns[self.chosen_column]
        return self.session.chat if self.text_tab == "chat" else self.session.story

    # Editing

    def draft(self, place: str) -> str | None:
        return self.session.drafts.get(place)

    def keep_draft(self, place: str, text: str) -> None:
        """Store what is typed and not yet sent or accepted. An empty text ends the draft."""
        if self.session.drafts.get(place, "") == text:
            return
        if text:
            self.session.drafts[place] = text
        else:
            del self.session.drafts[place]
        self.autosave.note_change()

    def edit(self, branch: Branch | None = None) -> BranchEditor:
        """The editor of a branch, once the model has stopped writing."""
        self.stop()
        self.autosave.note_change()
        return self.editor_of(branch or self.active)

    def editor_of(self, branch: Branch) -> BranchEditor:
        if branch not in self._editors:
            self._editors[branch] = BranchEditor(branch)
        return self._editors[branch]

    # Requests

    def ask(
        self, channel: str, request: Request[Answer], handle: Handler[Answer], controls: Controls | None = None
    ) -> None:
        """Submit a request whose failure is told to the user."""

        def handle_or_tell(event: Event[Answer]) -> None:
            if isinstance(event, Failed):
                self._tell_failure(event)
            handle(event)

        self.jobs.submit(channel, request, handle_or_tell, controls)

    def _tell_failure(self, failure: Failed) -> None:
        if failure.missing is None:
            if failure.message not in self.problems:
                self.problems.append(failure.message)
            return
        named = (branch.setup.model for branch in self.session.branches)
        model = next((each for each in named if each.name == failure.missing), self.active.setup.model)
        self.to_download.append(model)

    # Models

    @property
    def info(self) -> ModelInfo | None:
        return self.infos.get(self.active.setup.model)

    def load(self, model: ModelRef, setup: Setup) -> None:
        self.stop()
        self._loader.load(self.session, model, setup, self._take_loaded)
        if self.text_tab == "chat":
            self._loader.warm_up_chat(self.session)

    def _take_loaded(self, model: ModelRef, is_new: bool) -> None:
        if is_new:
            self.autosave.note_change()
        self.inspector.forget_scores(self.session.branches)
        self.preferences.remember(model)

    def _give_up_loading(self) -> None:
        if self._loader.give_up():
            self.stop()

    # Settings

    def change(self, settings: Settings) -> None:
        setup = self.active.setup
        self.autosave.note_change()
        setup.is_edited |= bool(settings.differences(setup.settings).keys() - {"seed"})
        before, setup.settings = setup.settings, settings
        if setup is self.session.setup:
            comparison.follow_settings(self.session, before)
        if self._run and self.is_running:
            self._run.follow_settings()

    def begin_prompt(self, text: str) -> None:
        """A prompt that was not typed is a new branch, so it never replaces one that is being typed."""
        editor = self.edit(self.session.story)
        editor.mark_undo()
        editor.set_prompt(text)

    def set_pace(self, pace: float | None) -> None:
        self.pace = pace
        if self._run:
            self._run.controls.pace = pace

    # Generation

    @property
    def is_running(self) -> bool:
        return self.jobs.is_open("run")

    @property
    def being_written(self) -> Sequence[Branch]:
        return self._run.branches if self._run and self.is_running else ()

    @property
    def is_running_briefly(self) -> bool:
        """Whether the run is a step or the proposals, which people take to happen at once."""
        return self.is_running and self._run is not None and self._run.length is not None

    def steps_owed(self, branches: Sequence[Branch]) -> int:
        """The steps that were asked of these branches and have not come yet, as the model is still loading."""
        run = self._run
        if run and self.is_running and run.branches == list(branches) and not run.has_written:
            return run.length or 0
        return 0

    def start(self, branches: Sequence[Branch], length: int | None = None, kind: type[LiveRun] = LiveRun) -> None:
        self.stop()
        if self.autosave.store.is_full:
            raise PlayError(FULL_SESSION)
        if not (branches := self._those_that_fit(branches)):
            return
        run = self._run = kind(branches, length)
        run.controls.pace = self.pace
        request = run.request()
        self._disclose(run)

        def handle(event: Event[Generation]) -> None:
            run.handle(event)
            self.autosave.note_change()
            if isinstance(event, Started):
                self._loader.learn(request.rows[event.row].model, event.info)
                for conversation in self.session.conversations:
                    conversation.has_own_model |= conversation.branch is run.branches[event.row]
            elif isinstance(event, Failed):
                run.abandon()
            self._disclose(run)
            if isinstance(event, Done):
                self.after_run()

        self.jobs.cancel("score")
        self.ask("run", request, handle, run.controls)

    def misfit(self, setup: Setup) -> str:
        return misfits.explain(setup.settings.edits, self.infos.get(setup.model))

    def check_edits(self, setup: Setup) -> None:
        """For a command that would change something before its run was refused."""
        if misfit := self.misfit(setup):
            raise PlayError(misfit)

    def _those_that_fit(self, branches: Sequence[Branch]) -> list[Branch]:
        """One column's edits would otherwise end the whole batch."""
        reasons = [self.misfit(branch.setup) for branch in branches]
        self.problems += dict.fromkeys(filter(None, reasons))
        return [branch for branch, reason in zip(branches, reasons, strict=True) if not reason]

    def _disclose(self, run: LiveRun) -> None:
        for branch in run.branches:
            if branch.setup.model.remote:
                self.disclosure.record(branch)

    def stop(self) -> None:
        if self._run and self.is_running:
            self.jobs.cancel("run")
            self._run.abandon()
            self.autosave.note_change()

    def stop_everything(self) -> None:
        self.stop()
        self.jobs.cancel_all()
        self.inspector.ask_again()

    # Time passing

    def advance(self) -> bool:
        """Take in what the worker has done. Returns whether there was anything."""
        has_saving_news = self._keep_saved()  # first, so that no fault below can keep the text from the disk
        has_news = self.jobs.deliver()
        if not self.jobs.is_open("load"):
            self._give_up_loading()
        written = self._run.branches if self._run else ()
        for branch in dict.fromkeys([*self.session.branches, *self.session.columns, *written]):
            branch.sync()
        if not self.is_running:
            comparison.follow_prompt(self.session)
            for conversation in self.session.conversations:
                self.session.take_back_waiting(conversation)
        self.session.lend_model()
        if self.session.replies and self.session.replies.turn.is_hidden:
            self.session.replies = None
            self.revisit()
        if self.tab == "compare":
            comparison.mark_parting(self.session.columns)
        self.file_scores.sync()
        if self.desk:
            has_news |= self.desk.follow(self.is_running)
            if self.desk.is_typing:
                return has_news or has_saving_news
        self.inspector.follow(self.active, self.info, self.is_running, wants_odds=self.tab != "inside")
        if self.tab == "inside":
            has_news |= self.inside.follow(self.active, self.info, self.is_running, self.inspector.is_splitting)
        return has_news or has_saving_news

    def _keep_saved(self) -> bool:
        before = self.autosave.problem
        self.autosave.advance()
        if self.autosave.problem and not before:
            self.problems.append(f"The session is not saved, and saving is tried again. {self.autosave.problem}")
        if self.autosave.store.is_full and self.is_running:
            self.stop()
            self.problems.append(FULL_SESSION)
            return True
        return self.autosave.problem != before

    @property
    def is_at_rest(self) -> bool:
        if self.desk and self.desk.is_typing:
            return False
        return self.jobs.is_idle and self.autosave.is_at_rest and not self.inside.is_waiting

    def close(self) -> None:
        try:
            self.stop()
            self.jobs.close()
            self._give_up_loading()
        finally:
            self.autosave.close()
