"""A lesson, and the session in which each of its steps begins."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from gpt2_play.app import tints
from gpt2_play.app.state.document.branch import Branch, Setup
from gpt2_play.app.state.document.session import Session
from gpt2_play.app.state.live import comparison
from gpt2_play.app.state.live.inside import Panel, Picks
from gpt2_play.engine.protocol.edits import Part


class Look(NamedTuple):
    """What Inside shows of the token after the prompt."""

    panel: Panel = "layers"
    picks: Picks = Picks()
    head: Part | None = None
    other: str | None = None  # the second prompt of a trace


@dataclass(frozen=True)
class Step:
    title: str
    note: str
    tab: str
    prompt: str
    setup: Setup
    columns: tuple[Setup, ...] = ()
    generates: bool = False
    scale: tints.Scale = tints.PROBABILITY
    slider: str | None = None  # the one that has the focus
    look: Look = Look()  # noqa: RUF009  (a tuple)

    def new_session(self) -> Session:
        session = Session.new(self.prompt)
        session.story.setup = replace(self.setup)
        session.columns = [comparison.column(session, replace(setup)) for setup in self.columns]
        return session

    def to_generate(self, session: Session) -> list[Branch]:
        return (session.columns or [session.story]) if self.generates else []


@dataclass(frozen=True)
class Lesson:
    path: Path
    title: str
    about: str
    steps: tuple[Step, ...]


def marked_parts(note: str) -> list[tuple[str, bool]]:
    """Its parts, and whether each stood in `backticks`, as keys and tokens do."""
    return [(part, place % 2 == 1) for place, part in enumerate(re.split("`([^`\n]+)`", note))]
