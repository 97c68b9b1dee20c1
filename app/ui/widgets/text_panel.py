"""A bordered text with its legend, its sparkline, and the numbers of the token at the cursor."""

from textual.app import ComposeResult
from textual.containers import Vertical
from textual.content import Content
from textual.style import Style as ContentStyle

from gpt2_play.app import display, edit_labels
from gpt2_play.app.state.document.branch import Branch
from gpt2_play.app.state.document.passage import Passage
from gpt2_play.app.tints import PROBABILITY, TOKENS, Scale
from gpt2_play.app.ui.keys import Keymap
from gpt2_play.app.ui.themes import Inks, inks_of
from gpt2_play.engine.protocol.edits import NO_EDITS, Edits
from gpt2_play.engine.protocol.settings import SPECS
from gpt2_play.engine.protocol.tokens import Token

from .lines import Line, Parts, set_titles, width_of
from .token_view import TokenView

BARS = "▁▂▃▄▅▆▇█"
BITS_PER_BAR = 1.75
LONGEST_LABEL = 24  # bytes, as text that no model has read yet is one token


def _provenance(branch: Branch, index: int) -> str:
    node = branch.authors[index]
    if node.text is not None or node.origin is None:
        return "" if node.role else "typed"
    if (settings := node.origin.settings) is None:
        return f"picked from {node.origin.model.label}"
    sampling = settings.with_edits(NO_EDITS).differences()
    changed = [display.setting(name, value) for name, value in sampling.items() if SPECS[name].slider]
    return " · ".join([node.origin.model.label, f"seed {settings.seed}", *changed])


def _edits_at_cursor(passage: Passage) -> Edits:
    if isinstance(passage, Branch) and passage.position < len(passage.tokens):
        return passage.edits_at(passage.position)
    return NO_EDITS


def _bar(token: Token) -> str:
    if token.logprob is None:
        return " "
    height = int(display.bits(min(token.logprob, 0)) / BITS_PER_BAR)
    return BARS[min(height, len(BARS) - 1)]


def legend(scale: Scale, inks: Inks) -> Parts:
    if scale is TOKENS:
        return [("tokens and their ids", inks.muted)]
    low, high = scale.ends
    swatches = [(" " if inks.has_colour else "a", inks.muted + tint) for tint in inks.tints]
    return [(f"{scale.name} {low} ", inks.muted), *swatches, (f" {high}", inks.muted)]


class TextPanel(Vertical):
    def __init__(self, tokens: TokenView, keymap: Keymap) -> None:
        super().__init__(classes="panel")
        self.tokens = tokens
        self._keymap = keymap
        self._sparkline = Line(classes="sparkline")
        self._detail = Line()

    def compose(self) -> ComposeResult:
        yield self.tokens
        yield self._sparkline
        yield self._detail

    def show(self, passage: Passage, title: str, scale: Scale, detail: str | None = None, footing: str = "") -> None:
        """The legend stands in the lower border, unless there is a `footing`, or edits to tell of."""
        self.tokens.show(passage, scale)
        parts = ((text, ContentStyle.from_rich_style(style)) for text, style in legend(scale, inks_of(self)))
        footing = " · ".join(edit_labels.details(_edits_at_cursor(passage))) or footing
        set_titles(self, title, footing or Content.assemble(*parts))
        self._sparkline.show(self._surprisal(passage))
        self._detail.show(*self._details(passage, detail))

    def _surprisal(self, passage: Passage) -> Parts:
        """A bar for each token near the cursor."""
        inks = inks_of(self)
        width = self._sparkline.size.width
        centred = passage.position - width // 2
        start = max(min(centred, len(passage.tokens) - width), passage.first_shown)
        parts = []
        for index, token in enumerate(passage.tokens[start : start + width], start):
            colour = inks.accent if index == passage.cursor else inks.tint_colours[PROBABILITY.level(token) or 0]
            parts.append((_bar(token), colour))
        label = "  surprisal"
        has_bars = any(bar != " " for bar, _ in parts)
        return [*parts, (label, inks.muted)] if has_bars and len(parts) + len(label) <= width else parts

    def _hint(self, passage: Passage) -> str:
        if len(passage.tokens) <= passage.first_shown:
            return ""
        if self.tokens.has_focus:
            return f"←/→ walk · 1-9 branch · {self._keymap.label('propose')} proposes"
        return "tab or click to walk the tokens"

    def _details(self, passage: Passage, given: str | None) -> tuple[Parts, Parts]:
        inks = inks_of(self)
        index = passage.cursor
        if index is None or index >= len(passage.tokens) or passage.heading(index):
            return [(given or self._hint(passage), inks.muted)], []
        token = passage.tokens[index]
        label = display.token_label(token.piece[:LONGEST_LABEL])
        provenance = ""
        if isinstance(passage, Branch):
            provenance = _provenance(passage, index)
            if passage.is_bookmarked(index):
                label = f"★ {label}"
        numbers = given or " · ".join(display.token_numbers(token))
        parts = [(f"{label} ", inks.accent)]
        if edits := _edits_at_cursor(passage):
            parts.append((edit_labels.fitted(edits, self._detail.size.width - width_of(parts)), inks.edited))
            numbers = numbers and f" · {numbers}"
        return [*parts, (numbers, inks.text)], [(f" {provenance}", inks.muted)]
