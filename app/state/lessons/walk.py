"""Going through a lesson. Each step has a session of its own, while the person's own waits on the disk."""

from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from gpt2_play.app import tints
from gpt2_play.app.state.document.session import Session
from gpt2_play.app.state.files.session_store import Opened, SessionStore, new_name, open_latest, open_session
from gpt2_play.app.state.files.trash import trash_folder
from gpt2_play.app.state.live.inside_text import Swap
from gpt2_play.app.state.live.playground import Playground
from gpt2_play.app.state.live.resuming import note_place

from .lesson import Lesson, Step

WORDY_SETTINGS = ("negative", "stop", "ban", "toward", "away")


def _wordy_settings(session: Session) -> set[object]:
    return {getattr(branch.setup.settings, name) for branch in session.branches for name in WORDY_SETTINGS}


class StepStore(SessionStore):
    """A step is not saved, unless the person types in it. Then it goes to the trash, where it can be found."""

    def __init__(self, step: Step) -> None:
        super().__init__(trash_folder() / new_name())
        self._prompt = step.prompt
        self._given_settings = _wordy_settings(step.new_session())
        self._has_own_words = False

    def _holds_own_words(self, session: Session) -> bool:
        has_typed = any(node.text not in (None, self._prompt) or node.parts for node in session.story.tree.nodes)
        has_set = not _wordy_settings(session) <= self._given_settings
        has_chatted = not all(map(session.is_blank, session.conversations))
        has_noted = bool(session.name or session.story.tree.notes or session.drafts)
        return has_typed or has_set or has_chatted or has_noted

    def save(self, session: Session) -> Future[None]:
        self._has_own_words = self._has_own_words or self._holds_own_words(session)
        if self._has_own_words:
            return super().save(session)
        skipped: Future[None] = Future()
        skipped.set_result(None)
        return skipped


def opened(step: Step) -> Opened:
    return Opened(step.new_session(), StepStore(step))


class Home(NamedTuple):
    """Where the person was before the lesson."""

    path: Path | None = None  # of their own session, or None for the latest
    tab: str = "play"
    scale: tints.Scale = tints.PROBABILITY
    swap: Swap | None = None  # the second prompt of their trace


class Walk:
    def __init__(self, playground: Playground) -> None:
        self._playground = playground
        self._lesson: Lesson | None = None
        self._session: Session | None = None  # of the step
        self.home = Home()
        self.number = 0  # of the step, from 0

    @property
    def lesson(self) -> Lesson | None:
        """Opening any other session ends it."""
        return self._lesson if self._session is self._playground.session else None

    def launch(self, lesson: Lesson) -> None:
        """For a playground that was made with the first step, and so has no session to go back to."""
        self._lesson, self._session = lesson, self._playground.session

    def go_to(self, lesson: Lesson, number: int) -> Step:
        """A step begins as the file has it, whatever was done in it before."""
        playground, step = self._playground, lesson.steps[number]
        if self.lesson is None:
            self.home = Home(playground.autosave.store.path, playground.tab, playground.scale, playground.inside.swap)
            note_place(playground)
            playground.autosave.note_change()  # so that it has a file, even if it is new
        playground.inside.leave()
        playground.switch_session(opened(step))
        self._lesson, self._session, self.number = lesson, playground.session, number
        playground.scale = step.scale
        playground.choose_column(0)
        if step.tab == "inside":
            look = step.look
            playground.inside.open_at(playground.session.story, look.panel, look.picks, look.head)
            playground.inside.swap = Swap.between(step.prompt, look.other) if look.other else None
        if branches := step.to_generate(playground.session):
            playground.start(branches)
        return step

    def take_last_step_of(self, saved: Lesson) -> None:
        """If it is the open lesson's file, which has just got that step."""
        if self._lesson and self._lesson.path.resolve() == saved.path.resolve():
            self._lesson = replace(self._lesson, steps=(*self._lesson.steps, saved.steps[-1]))

    def leave(self) -> None:
        playground = self._playground
        playground.inside.leave()
        playground.switch_session(open_session(self.home.path) if self.home.path else open_latest())
        playground.scale, playground.inside.swap = self.home.scale, self.home.swap
