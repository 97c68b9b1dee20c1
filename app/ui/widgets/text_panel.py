"""A bordered text with its legend, its sparkline, and the numbers of the token at the cursor."""

import math

from textual.app import ComposeResult
from textual.containers import Vertical
from textual.content import Content
from textual.style import Style as ContentStyle

from gpt2_play.app import display
from gpt2_play.app.state.document.branch import Branch
from gpt2_play.app.state.document.passage import Passage
from gpt2_play.app.tints import PROBABILITY, Scale
from gpt2_play.app.ui.host import Host, host_of
from gpt2_play.engine.protocol.settings import SPECS
from gpt2_play.engine.protocol.tokens import Token

from .lines import Line, Parts, set_titles
from .token_view import TokenView

BARS = "▁▂▃▄▅▆▇█"
BITS_PER_BAR = 1.75


def numbers(token: Token) -> list[str]:
    if token.logprob is None:
        return []
    listed = [f"model {display.percent(math.exp(token.logprob))}"]
    listed += [f"sampled {display.percent(token.sampled)}"] if token.sampled is not None else []
    listed += [f"rank {token.rank:,}"] if token.rank else []
    return [*listed, f"{display.bits(token.logprob):.1f} bits"]


def _making(branch: Branch, index: int) -> str:
    node = branch.owners[index]
    if node.text is not None or node.origin is None:
        return "" if node.role else "typed"
    if (settings := node.origin.settings) is None:
        return f"picked from {node.origin.model.label}"
    values = {name: value for name, value in settings.differences().items() if SPECS[name].slider}
    changed = [f"{SPECS[name].label.lower()} {SPECS[name].show(value)}" for name, value in values.items()]
    return " · ".join([node.origin.model.label, f"seed {settings.seed}", *changed])


def legend(host: Host, scale: Scale) -> Parts:
    (low, high), palette = scale.ends, host.palette
    swatches = [("a" if host.no_color else " ", palette.muted + tint) for tint in palette.tints]
    return [(f"{scale.name} {low} ", palette.muted), *swatches, (f" {high}", palette.muted)]


class TextPanel(Vertical):
    def __init__(self, tokens: TokenView) -> None:
        super().__init__(classes="panel")
        self.tokens, self._sparkline, self._detail = tokens, Line(), Line()

    def compose(self) -> ComposeResult:
        yield from (self.tokens, self._sparkline, self._detail)

    def show(
        self, passage: Passage, title: str, scale: Scale | None = None, detail: str | None = None, footing: str = ""
    ) -> None:
        """The legend stands in the lower border, unless there is a `footing` for it."""
        scale = scale or host_of(self).scale
        self.tokens.show(passage, scale)
        parts = ((text, ContentStyle.from_rich_style(style)) for text, style in legend(host_of(self), scale))
        set_titles(self, title, footing or Content.assemble(*parts))
        self._sparkline.show(self._surprisal(passage))
        self._detail.show(*self._details(passage, detail))

    def _surprisal(self, passage: Passage) -> Parts:
        """A bar for each token near the cursor."""
        palette, width = host_of(self).palette, self._sparkline.size.width
        start = max(min(passage.position - width // 2, len(passage.tokens) - width), passage.first_shown)
        parts = []
        for index, token in enumerate(passage.tokens[start : start + width], start):
            height = min(int(display.bits(min(token.logprob or 0, 0)) / BITS_PER_BAR), len(BARS) - 1)
            colour = palette.accent if index == passage.cursor else palette.tint_colours[PROBABILITY.level(token) or 0]
            parts.append((" " if token.logprob is None else BARS[height], colour))
        label = "  surprisal"
        return [*parts, (label, palette.muted)] if 0 < len(parts) <= width - len(label) else parts

    def _details(self, passage: Passage, given: str | None) -> tuple[Parts, Parts]:
        host, index = host_of(self), passage.cursor
        palette = host.palette
        if index is None or index >= len(passage.tokens) or passage.heading(index):
            hint = (
                f"←/→ walk · 1-9 branch · {host.key('propose')} proposes"
                if self.tokens.has_focus
                else "tab or click to walk the tokens"
            )
            return [(given or hint * (len(passage.tokens) > passage.first_shown), palette.muted)], []
        token = passage.tokens[index]
        making = _making(passage, index) if isinstance(passage, Branch) else ""
        star = "★ " * (isinstance(passage, Branch) and passage.owners[index].is_bookmarked)
        label, said = f"{star}{display.token_label(token.piece[:24])} ", given or " · ".join(numbers(token))
        return [(label, palette.accent), (said, palette.text)], [(f" {making}", palette.muted)]
