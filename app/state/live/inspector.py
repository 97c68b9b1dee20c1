"""Keeps the odds at the cursor, and the scores of typed text, in step with the branch that is shown."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from gpt2_play.app.state.document.branch import Branch, Setup
from gpt2_play.app.state.document.tree import Node, Origin
from gpt2_play.engine.protocol.edits import NO_EDITS
from gpt2_play.engine.protocol.events import Done, Event, Failed, Inspected, Progress, Scored
from gpt2_play.engine.protocol.models import ModelInfo
from gpt2_play.engine.protocol.prompts import Notes, Prompt
from gpt2_play.engine.protocol.requests import Inspect, ScoreSpan
from gpt2_play.engine.protocol.settings import Settings
from gpt2_play.engine.protocol.tokens import Alternative, Token

from . import misfits
from .disclosure import Disclosure
from .jobs import Jobs
from .rescoring import Rescorer

WHILE_STREAMING = 0.2  # seconds between the odds of a stream's newest token; nobody reads more
MANY_TOKENS = 1024  # of typed text; such are kept only for the version that was read last
READING = "Reading the text…"
NOT_SENT = "This text has not been sent to the server. It goes when you generate or step."


@dataclass(frozen=True)
class Odds:
    """What the probability view shows."""

    index: int = 0
    token: Token | None = None  # the one that stands there; None after the last
    origin: Origin | None = None  # of that token
    inspected: Inspected | None = None
    source: Origin | None = None  # of the alternatives
    prompt: Prompt = ()  # what they follow
    note: str = ""

    @property
    def alternatives(self) -> tuple[Alternative, ...]:
        return self.inspected.alternatives if self.inspected else ()


class Question(NamedTuple):
    """All that the odds on show depend on."""

    owner: Node  # of the token, or the head
    text: str | None  # the owner's, as a prompt changes in place
    origin: Origin | None
    position: int
    token: Token | None
    settings: Settings
    info: ModelInfo | None
    may_ask: bool  # not a server, about text that it has not been sent
    notes: Notes


class BeingScored(NamedTuple):
    node: Node
    text: str | None
    origin: Origin


def why_no_odds(branch: Branch, index: int) -> str | None:
    is_end = index == len(branch.tokens)
    if branch.is_inside_character(index) and branch.origin_at(index) is None:
        return READING
    turn = branch.turn_at(index)
    if turn is None:
        if branch.tree.is_chat:
            return "Send a message, and the odds of the reply are shown here."
        return None if branch.nodes else "Type a prompt."
    if turn.role != "assistant" or (not is_end and branch.heading(index)):
        return "Put the cursor in a reply to see its odds."
    if is_end and branch.tokens[-1].ends:
        return "The reply has ended. Put the cursor in it to see its odds."
    return None


def _settings_at(setup: Setup, origin: Origin | None) -> Settings:
    """Which tokens lead into a banned phrase depends on the seed: that which drew the token here, or else the next."""
    if not setup.settings.ban:
        return setup.settings
    drawn_with = origin.settings.seed if origin and origin.settings else None
    return replace(setup.settings, seed=setup.seed if drawn_with is None else drawn_with)


def _can_recompute(origin: Origin, info: ModelInfo | None) -> bool:
    """Whether the model that made a token is the one that is loaded here."""
    return info is not None and not info.model.remote and origin.model == info.model


def _forget_other_versions(node: Node) -> None:
    for other in node.parent.children if node.parent else ():
        if other is not node and len(other.tokens) > MANY_TOKENS:
            other.tokens, other.origin = (), None


class Inspector:
    def __init__(self, jobs: Jobs, disclosure: Disclosure) -> None:
        self._jobs = jobs
        self._disclosure = disclosure
        self._rescorer = Rescorer(jobs, disclosure)
        self.odds = Odds()
        self.problem = ""  # why typed text has no scores
        self._asked: Question | None = None
        self._asked_at = 0.0
        self._scoring: BeingScored | None = None
        self._has_split = False  # the text that is being scored, into tokens

    @property
    def is_splitting(self) -> bool:
        """Whether typed text is about to become tokens, which the cursor counts in."""
        return self._jobs.is_open("load") or (self._jobs.is_open("score") and not self._has_split)

    @property
    def is_behind(self) -> bool:
        """Whether the odds on show are about to be replaced."""
        return any(map(self._jobs.is_open, ("load", "score", "inspect")))

    def ask_again(self) -> None:
        self._asked = None

    def wait_for_typing(self) -> None:
        """The odds on show were for another text, and the next key would outdate any new ones."""
        for channel in ("score", "rescore", "inspect"):
            self._jobs.cancel(channel)
        self._asked = None
        self.odds = Odds(note="The odds follow when you pause.")

    def forget_scores(self, branches: Sequence[Branch]) -> None:
        """A checkpoint that is opened again may have changed under the same name."""
        for branch in branches:
            branch.forget_scores()
        for tree in {branch.tree for branch in branches}:
            for node in tree.nodes:
                if node.text is not None:
                    node.origin = None
        self._jobs.cancel("score")
        self._jobs.cancel("rescore")
        self._asked = None
        self.problem = ""

    def follow(self, branch: Branch, info: ModelInfo | None, is_running: bool, wants_odds: bool = True) -> None:
        """One question is out at a time, so a held key or a dragged slider never builds a queue."""
        if is_running:
            self._jobs.cancel("score")  # it would take turns with the tokens that people are waiting for
            self._jobs.cancel("rescore")
        elif info:
            self._score_typed(branch, info)
        if not wants_odds:  # none are kept, so that no command acts on those of another token
            self._jobs.cancel("inspect")
            self.odds, self._asked = Odds(), None
            return
        follows_stream = is_running and branch.cursor is None
        question = self._question(branch, info, follows_stream)
        if question == self._asked or self._jobs.is_open("inspect"):
            return
        if follows_stream and self._is_too_soon(question):
            return
        self._asked = question
        self._asked_at = time.monotonic()
        self._answer(branch, question)

    def _question(self, branch: Branch, info: ModelInfo | None, follows_stream: bool) -> Question:
        index = branch.position
        if follows_stream and index > branch.first_shown and not branch.is_typed(index - 1):
            index -= 1  # the newest token, as the next is already on its way
        token = branch.tokens[index] if index < len(branch.tokens) else None
        owner = branch.owners[index] if token else branch.head
        may_ask = self._disclosure.allows(branch, owner)
        settings = _settings_at(branch.setup, owner.origin if token else None)
        return Question(owner, owner.text, owner.origin, index, token, settings, info, may_ask, branch.tree.notes)

    def _is_too_soon(self, question: Question) -> bool:
        last = self._asked
        if last is None or last.settings != question.settings or last.info != question.info:
            return False
        return time.monotonic() < self._asked_at + WHILE_STREAMING

    def _answer(self, branch: Branch, question: Question) -> None:
        index, token, info = question.position, question.token, question.info
        origin = branch.origin_at(index) if token else None
        odds = Odds(index, token, origin, prompt=branch.prompt(index))
        if reason := why_no_odds(branch, index):
            self.odds = replace(odds, note=reason)
        elif token and token.top and origin and not _can_recompute(origin, info):
            recorded = Inspected(token.top, token.entropy)
            note = f"as recorded from {origin.model.label}{', edited' if origin.edits else ''}"
            self.odds = replace(odds, inspected=recorded, source=origin, note=note)
        elif info is None:
            self.odds = odds
        elif misfit := misfits.explain(question.settings.edits, info):
            self.odds = replace(odds, note=misfit)
        elif not question.may_ask:
            self.odds = replace(odds, note=NOT_SENT)
        elif token and index == 0 and token.logprob is None and branch.is_typed(0):
            self.odds = replace(odds, note="Nothing comes before the first token, so it has no odds.")
        else:
            self._ask(branch, odds, info, question.settings)

    def _ask(self, branch: Branch, odds: Odds, info: ModelInfo, settings: Settings) -> None:
        def handle(event: Event[Inspected]) -> None:
            if isinstance(event, Inspected):
                self.odds = replace(odds, inspected=event, source=source)
            elif isinstance(event, Failed):
                self.odds = replace(odds, note=event.message)
            elif isinstance(event, Progress) and self.odds.prompt != odds.prompt:  # too long to show another text's
                self.odds = replace(odds, note=READING)

        setup = branch.setup
        source = Origin(info.model, info.vocabulary, edits=setup.settings.edits, notes=branch.tree.notes)
        is_same_vocabulary = odds.origin is not None and odds.origin.vocabulary == info.vocabulary
        including = odds.token.id if odds.token and is_same_vocabulary else None
        self._jobs.submit("inspect", Inspect(setup.model, odds.prompt, settings, including), handle)

    def _score_typed(self, branch: Branch, info: ModelInfo) -> None:
        """Under the edits in force, so that its tints agree with the odds at the cursor."""
        bos = branch.setup.settings.bos
        edits = branch.setup.settings.edits or NO_EDITS
        origin = Origin(
            info.model, info.vocabulary, replace(Settings(), bos=bos) if bos else None, edits, branch.tree.notes
        )
        for node in branch.typed_nodes:
            if not node.text or node.origin == origin or not self._disclosure.allows(branch, node):
                continue
            turn = branch.turn_at(branch.start_of(node.depth - 1))
            if turn and turn.role != "assistant":
                continue
            if self._scoring != BeingScored(node, node.text, origin) or not self._jobs.is_open("score"):
                up_to_its_end = branch.prompt(branch.start_of(node.depth))
                self._score(node, origin, ScoreSpan(branch.setup.model, up_to_its_end, bos, edits))
            return
        self._rescorer.follow(branch, origin)

    def _score(self, node: Node, origin: Origin, request: ScoreSpan) -> None:
        text = node.text

        def handle(event: Event[Scored]) -> None:
            if node.text != text:
                return
            if isinstance(event, Scored):
                self._has_split = True
                is_faithful = b"".join(token.piece for token in event.tokens) == node.piece  # some tokenizers tidy text
                node.tokens = event.tokens if is_faithful else ()
                self.problem = ""
            elif isinstance(event, Failed):
                node.tokens = ()
                self.problem = event.message
            if isinstance(event, Done | Failed):
                node.origin = origin

        _forget_other_versions(node)
        node.origin = None
        self._scoring = BeingScored(node, text, origin)
        self._has_split = False
        self._jobs.submit("score", request, handle)
