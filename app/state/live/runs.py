"""A generation under way: its rows grow their branches, and follow their sliders."""

from collections.abc import Sequence
from dataclasses import replace

from gpt2_play.app.state.document.branch import Branch, Outcome
from gpt2_play.app.state.document.tree import Origin
from gpt2_play.engine.protocol.events import Event, Finished, Generated, Generation, Held, Started
from gpt2_play.engine.protocol.models import ModelInfo
from gpt2_play.engine.protocol.requests import Generate, Row
from gpt2_play.engine.protocol.settings import Settings
from gpt2_play.engine.protocol.steps import Controls
from gpt2_play.engine.protocol.tokens import Token

END_OF_REPLY = Token(None, b"", special=True, clipped=True, ends=True)  # clipped, so it goes to a model as no text


class LiveRun:
    def __init__(self, branches: Sequence[Branch], length: int | None = None) -> None:
        """`length` overrides the branches' own, as a step does."""
        self.branches = list(branches)
        self.length = length
        self.controls = Controls()
        self.has_written = False
        self._infos: dict[int, ModelInfo] = {}
        self._origins: dict[int, Origin] = {}
        self._held: dict[int, tuple[Generated, ...]] = {}
        for branch in branches:
            branch.cursor, branch.outcome = None, Outcome()

    def _settings(self, branch: Branch) -> Settings:
        settings = branch.setup.settings
        length, no_thinking = self.length or settings.max_tokens, branch.skips_thinking(len(branch.tokens))
        return replace(settings, seed=branch.setup.seed, max_tokens=length, no_thinking=no_thinking)

    def request(self) -> Generate:
        self.follow_settings()
        settings = self.controls.settings
        rows = [Row(branch.setup.model, branch.prompt(), settings[row]) for row, branch in enumerate(self.branches)]
        return Generate(tuple(rows))

    def follow_settings(self) -> None:
        for row, branch in enumerate(self.branches):
            old, new = self.controls.settings.get(row), self._settings(branch)
            self.controls.settings[row] = replace(new, bos=old.bos) if old else new  # the prompt is already read

    def handle(self, event: Event[Generation]) -> None:
        if isinstance(event, Started):
            self._infos[event.row] = event.info
        elif isinstance(event, Held):
            self._held[event.row] = event.tokens
        elif isinstance(event, Generated):
            self._held.pop(event.row, None)  # whatever is still held is told again
            self._append(event)
        elif isinstance(event, Finished):
            self._held.pop(event.row, None)
            outcome = self.branches[event.row].outcome
            outcome.timing, outcome.finish = event.timing, event.reason
            if event.reason in ("eos", "stop"):
                self._mark_end(event.row)

    def _mark_end(self, row: int) -> None:
        """A stop string or a server can end a reply without a token, and it would then look cut short."""
        branch, info = self.branches[row], self._infos[row]
        if branch.tree.is_chat and not (branch.head.is_generated and branch.head.tokens[0].ends):
            origin = self._origins.get(row) or Origin(info.model, info.vocabulary, self.controls.settings[row])
            branch.head = branch.tree.add_token(branch.head, END_OF_REPLY, origin)

    def abandon(self) -> None:
        """No stop string can come now, so the tokens that were held for one are text."""
        while self._held:
            for event in self._held.popitem()[1]:
                self._append(event)
        for branch in self.branches:
            branch.sync()

    def _append(self, event: Generated) -> None:
        branch, info = self.branches[event.row], self._infos[event.row]
        origin = self._origins.get(event.row)
        if origin is None or origin.settings is not event.settings:
            origin = self._origins[event.row] = Origin(
                info.model, info.vocabulary, event.settings, event.settings.edits, branch.tree.notes
            )
        branch.head = branch.tree.add_token(branch.head, event.token, origin)
        branch.outcome = Outcome(event.timing, event.usage)
        self.has_written = True
