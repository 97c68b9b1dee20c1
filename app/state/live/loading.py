"""Loading the models that a session's branches name, and what is known of them since."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from gpt2_play.app.state.document.branch import Setup
from gpt2_play.app.state.document.session import Session
from gpt2_play.engine.protocol.events import Event, Failed, Loaded
from gpt2_play.engine.protocol.models import ModelInfo, ModelRef
from gpt2_play.engine.protocol.requests import Load

from . import comparison
from .jobs import Handler


class Trial(NamedTuple):
    """A setup that has a model which is still loading."""

    session: Session
    setup: Setup
    before: ModelRef  # the model to go back to


class Loader:
    def __init__(self, ask: Callable[[str, Load, Handler[Loaded]], None], tell: Callable[[str], None]) -> None:
        self._ask, self._tell = ask, tell
        self._trial: Trial | None = None
        self.infos: dict[ModelRef, ModelInfo] = {}

    def learn(self, model: ModelRef, info: ModelInfo) -> None:
        known = self.infos.get(model)
        for note in info.notes:
            if known is None or note not in known.notes:
                self._tell(note)
        self.infos[model] = info

    def load(self, session: Session, model: ModelRef, setup: Setup, then: Callable[[ModelRef, bool], None]) -> None:
        """The setup takes the model at once, so Generate can wait for it, and gives it up if it does not load.

        `then` is given the model that has loaded, and whether it is new to the setup.
        """

        def handle(event: Event[Loaded]) -> None:
            if isinstance(event, Loaded):
                self.learn(model, event.info)
                self._trial = None
                session.unproven.clear()
                if before != model and setup is session.setup:
                    comparison.follow_model(session, before)
                then(model, before != model)
            elif isinstance(event, Failed) and before != model and before not in self.infos:
                self.load(session, replace(before, may_download=False), setup, then)  # a launch's model was a typo

        self.give_up()
        session.conversation.has_own_model |= setup is session.chat.setup
        before, setup.model = setup.model, model
        self._trial = Trial(session, setup, before)
        session.unproven[model] = before
        session.lend_model()
        self._ask("load", Load(model), handle)

    def warm_up_chat(self, session: Session) -> None:
        """Load the open conversation's model while its next message is typed."""

        def handle(event: Event[Loaded]) -> None:
            if isinstance(event, Loaded):
                self.learn(model, event.info)

        session.lend_model()
        model = session.chat.setup.model
        if model not in self.infos and model != session.setup.model and model not in session.unproven:
            self._ask("warm up", Load(model), handle)

    def give_up(self) -> bool:
        """Returns whether a model was still loading."""
        if self._trial is None:
            return False
        session, setup, before = self._trial
        failed, setup.model = setup.model, before
        self._trial = None
        session.unproven.clear()
        if setup is session.setup:
            comparison.follow_model(session, failed)
        return True
