"""Keeps the odds at the cursor, and the scores of typed text, in step with the branch that is shown."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, replace

from ...engine.protocol import Alternative, Done, Event, Failed, Inspect, Inspected, ModelInfo, Scored, ScoreSpan, Token
from ...engine.settings import Settings
from .branch import Branch
from .jobs import Jobs
from .tree import Node, Origin

WHILE_STREAMING = 0.2  # seconds between the odds of a stream's newest token; nobody reads more


@dataclass(frozen=True)
class Odds:
    """What the probability view shows."""

    index: int = 0
    token: Token | None = None  # the one that stands there; None after the last
    origin: Origin | None = None  # of that token
    inspected: Inspected | None = None
    source: Origin | None = None  # of the alternatives
    note: str = ""

    @property
    def alternatives(self) -> tuple[Alternative, ...]:
        return self.inspected.alternatives if self.inspected else ()


class Inspector:
    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs
        self.odds = Odds()
        self.problem = ""  # why typed text has no scores
        self._asked: tuple[object, ...] = ()
        self._asked_at = 0.0
        self._scoring: tuple[Node, str | None, Origin] | None = None

    def ask_again(self) -> None:
        self._asked = ()

    def forget_scores(self, branches: Iterable[Branch]) -> None:
        """A checkpoint that is opened again may have changed under the same name."""
        for tree in {branch.tree for branch in branches}:
            for node in tree.nodes:
                node.origin = node.origin if node.text is None else None
        self._jobs.cancel("score")
        self._asked, self.problem = (), ""

    def follow(self, branch: Branch, info: ModelInfo | None, is_running: bool) -> None:
        """One question is out at a time, so a held key or a dragged slider never builds a queue."""
        if is_running:
            self._jobs.cancel("score")  # it would take turns with the tokens that people are waiting for
        elif info:
            self._score_typed(branch, info)
        index = branch.position - (is_running and branch.cursor is None and branch.position > branch.first_shown)
        token = branch.tokens[index] if index < len(branch.tokens) else None
        owner = branch.owners[index] if token else branch.head
        question = (owner, owner.text, owner.origin, index, token, branch.setup.settings, info)
        is_only_newer = is_running and branch.cursor is None and self._asked[-2:] == question[-2:]
        is_too_soon = is_only_newer and time.monotonic() < self._asked_at + WHILE_STREAMING
        if question == self._asked or is_too_soon or self._jobs.is_open("inspect"):
            return
        self._asked, self._asked_at = question, time.monotonic()
        odds = Odds(index, token, owner.origin if token else None)
        recorded = (
            replace(odds, inspected=Inspected(token.top, token.entropy), source=owner.origin)
            if token and token.top
            else None
        )
        turn = branch.turn_at(index)
        if (turn and (turn.role != "assistant" or (token and owner.role))) or not branch.nodes:
            self.odds = replace(odds, note="Put the cursor in a reply to see its odds.")
        elif turn and token is None and branch.tokens[-1].ends:
            self.odds = replace(odds, note="The reply has ended. Put the cursor in it to see its odds.")
        elif recorded and owner.origin and (info is None or info.model.remote or owner.origin.model != info.model):
            self.odds = replace(recorded, note=f"as recorded from {owner.origin.model.label}")
        elif info is None:
            self.odds = odds
        elif token and index == 0 and token.logprob is None and branch.is_typed(0):
            self.odds = replace(odds, note="Nothing comes before the first token, so it has no odds.")
        else:
            self._ask(branch, odds, info)

    def _ask(self, branch: Branch, odds: Odds, info: ModelInfo) -> None:
        def handle(event: Event) -> None:
            if isinstance(event, Inspected):
                self.odds = replace(odds, inspected=event, source=Origin(info.model, info.vocabulary))
            elif isinstance(event, Failed):
                self.odds = replace(odds, note=event.message)

        setup = branch.setup
        including = odds.token.id if odds.token and odds.origin and odds.origin.vocabulary == info.vocabulary else None
        self._jobs.submit("inspect", Inspect(setup.model, branch.prompt(odds.index), setup.settings, including), handle)

    def _score_typed(self, branch: Branch, info: ModelInfo) -> None:
        bos = branch.setup.settings.bos
        origin = Origin(info.model, info.vocabulary, replace(Settings(), bos=bos) if bos else None)
        for node in branch.typed_nodes:
            start = branch.start_of(node.depth - 1)
            turn = branch.turn_at(start)
            if node.text and node.origin != origin and (turn is None or turn.role == "assistant"):
                if self._scoring != (node, node.text, origin) or not self._jobs.is_open("score"):
                    self._score(
                        node, origin, ScoreSpan(branch.setup.model, branch.prompt(branch.start_of(node.depth)), bos)
                    )
                return

    def _score(self, node: Node, origin: Origin, request: ScoreSpan) -> None:
        text = node.text

        def handle(event: Event) -> None:
            if node.text != text:
                return
            if isinstance(event, Scored):
                is_faithful = b"".join(token.piece for token in event.tokens) == node.piece  # some tokenizers tidy text
                node.tokens, self.problem = event.tokens if is_faithful else (), ""
            elif isinstance(event, Failed):
                node.tokens, self.problem = (), event.message
            if isinstance(event, Done | Failed):
                node.origin = origin

        self._scoring, node.origin = (node, text, origin), None
        self._jobs.submit("score", request, handle)
