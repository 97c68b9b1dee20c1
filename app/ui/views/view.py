"""What every tab does."""

from textual.containers import Vertical

from gpt2_play.app import display
from gpt2_play.app.state.live.playground import Playground
from gpt2_play.app.ui.keys import Keymap
from gpt2_play.app.ui.widgets.token_view import TokenView


class View(Vertical):
    shows_a_branch = True  # `Playground.active`, which the text commands and the status line are then about
    wants_width = False  # on a narrow screen, where the sliders and the odds then give way

    def __init__(self, tab: str, keymap: Keymap) -> None:
        super().__init__(id=tab)
        self.keymap = keymap

    @property
    def tokens(self) -> TokenView:
        return self.query_one(TokenView)

    def enter(self) -> None:
        """Take the focus."""
        self.query_one("Editor").focus()

    def show(self, playground: Playground) -> None:
        raise NotImplementedError

    def settings_title(self, playground: Playground) -> str:
        return "Sampling"

    def branch_title(self, name: str, playground: Playground) -> str:
        if playground.is_running:  # the rest walks the whole branch, which a frame of a stream must not
            return name
        branch = playground.active
        parts = [name]
        if (fork := branch.nearest_fork()) and fork.parent:
            siblings = fork.parent.live_children
            kind = "prompt" if fork.depth == 1 and not fork.role else "branch"
            parts.append(f"{kind} {siblings.index(fork) + 1}/{len(siblings)}")
        if branch.head.live_children:
            parts.append(f"{self.keymap.label('next_sibling')} shows more")
        elif not branch.is_partly_scored and (nats := branch.cost()):
            parts.append(f"{display.bits(nats):,.0f} bits")
        return " · ".join(parts)
