"""Scoring a revised text again, a segment at a time and nearest to the cursor first."""

from gpt2_play.app.state.document.branch import Branch, Segment
from gpt2_play.app.state.document.tree import Origin
from gpt2_play.engine.protocol.events import Done, Event, Failed, Scored
from gpt2_play.engine.protocol.requests import ScoreSpan
from gpt2_play.engine.protocol.tokens import Token

from .disclosure import Disclosure
from .jobs import Jobs

REACH = 4096  # tokens on either side of the cursor; a whole book would keep the model busy for minutes


def _fitted(branch: Branch, segment: Segment, scored: tuple[Token, ...]) -> tuple[Token, ...]:
    """The segment's tokens with their new odds, or none if the model read other tokens than these."""
    old = branch.tokens[segment.start : segment.stop]
    if branch.is_typed(segment.start):
        is_faithful = b"".join(token.piece for token in scored) == b"".join(token.piece for token in old)
        return tuple(token._replace(top=()) for token in scored) if is_faithful else ()
    if [token.piece for token in scored] != [token.piece for token in old]:
        return ()
    pairs = zip(old, scored, strict=True)
    return tuple(token._replace(logprob=new.logprob, rank=new.rank, entropy=new.entropy) for token, new in pairs)


class Rescorer:
    def __init__(self, jobs: Jobs, disclosure: Disclosure) -> None:
        self._jobs = jobs
        self._disclosure = disclosure

    def follow(self, branch: Branch, origin: Origin) -> None:
        if branch.scored_by != origin:
            self._jobs.cancel("rescore")
            branch.forget_scores(origin)
        if self._jobs.is_open("rescore"):
            return

        def distance(segment: Segment) -> int:
            return max(segment.start - branch.position, branch.position - segment.stop, 0)

        waiting = (each for each in branch.segments if distance(each) < REACH and not branch.is_scored(each))
        allowed = (each for each in waiting if self._disclosure.allows(branch, each.revision))
        if segment := min(allowed, key=distance, default=None):
            self._score(branch, segment, origin)

    def _score(self, branch: Branch, segment: Segment, origin: Origin) -> None:
        scored: tuple[Token, ...] = ()

        def handle(event: Event[Scored]) -> None:
            nonlocal scored
            if isinstance(event, Scored):
                scored = event.tokens
            elif isinstance(event, Done | Failed) and segment in branch.segments and branch.scored_by == origin:
                branch.score(segment, _fitted(branch, segment, scored))

        request = ScoreSpan(
            branch.setup.model, branch.prompt_ending_in(segment), branch.setup.settings.bos, origin.edits
        )
        self._jobs.submit("rescore", request, handle)
