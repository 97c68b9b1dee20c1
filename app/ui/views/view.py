"""What every tab does."""

from textual.containers import Vertical

from gpt2_play.app import display
from gpt2_play.app.state.document.branch import Branch, Outcome
from gpt2_play.app.state.files.exports import Labelled
from gpt2_play.app.state.live import writing
from gpt2_play.app.state.live.playground import Playground
from gpt2_play.app.ui.host import host_of
from gpt2_play.app.ui.widgets.token_view import TokenView


class View(Vertical):
    @property
    def playground(self) -> Playground:
        return host_of(self).playground

    @property
    def branch(self) -> Branch:
        """What the sliders, the probability view and the text commands are about."""
        return self.playground.session.story

    @property
    def outcome(self) -> Outcome:
        """For the status line."""
        return self.branch.outcome

    @property
    def tokens(self) -> TokenView:
        return self.query_one(TokenView)

    @property
    def settings_title(self) -> str:
        return "Sampling"

    def enter(self) -> None:
        """Take the focus."""
        self.query_one("Editor").focus()

    def show(self) -> None:
        raise NotImplementedError

    def exported(self) -> Labelled:
        return [(f"{self.branch.setup.model.label} · seed {self.branch.setup.seed}", self.branch)]

    def generate(self) -> None:
        writing.generate(self.playground)

    def another(self) -> None:
        writing.another(self.playground)

    def step(self) -> None:
        writing.step(self.playground)

    def branch_title(self, name: str) -> str:
        branch, parts = self.branch, [name]
        if not self.playground.is_running:  # these walk the whole branch, which a frame of a stream must not
            if (fork := self.playground.editor(branch).fork()) and fork.parent:
                siblings, kind = fork.parent.live_children, "prompt" if fork.depth == 1 and not fork.role else "branch"
                parts.append(f"{kind} {siblings.index(fork) + 1}/{len(siblings)}")
            if branch.head.live_children:
                parts.append(f"{host_of(self).key('next_sibling')} shows what followed")
            elif nats := branch.cost():
                parts.append(f"{display.bits(nats):,.0f} bits")
        return " · ".join(parts)
