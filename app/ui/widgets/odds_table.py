"""The probability view: the alternatives at the cursor, with the model's odds and the sampled odds apart."""

import math
import textwrap

from rich.style import Style
from textual import events
from textual.binding import Binding
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from gpt2_play.app import display
from gpt2_play.app.state.live.inspector import Odds
from gpt2_play.app.ui.host import host_of
from gpt2_play.engine.protocol.tokens import Alternative

from .lines import Parts, fitted, set_titles, strip_of

EIGHTHS = " ▏▎▍▌▋▊▉"


def _bar(share: float, width: int) -> str:
    whole, part = divmod(max(round(share * width * 8), share > 0), 8)
    return "█" * whole + EIGHTHS[part].strip()


def _guidance(nats: float) -> str:
    factor = math.exp(min(abs(nats), 6.9))
    return f"{'▲' if nats > 0 else '▼'}{factor:.{int(factor < 10)}f}×"


def _titles(odds: Odds) -> tuple[str, str]:
    title, inspected = "Next token" if odds.token is None else f"Token {odds.index + 1:,}", odds.inspected
    if inspected is None:
        return title, ""
    if inspected.entropy is not None:
        title += f" · entropy {display.bits(inspected.entropy):.1f} bits"
    if inspected.kept is None or inspected.kept_mass is None:
        return title, odds.note or "a server gives only its top odds"
    return title, f"{inspected.kept:,} kept, {display.percent(inspected.kept_mass)} of model odds"


class OddsTable(ScrollView, can_focus=True):
    ALLOW_SELECT = False
    FOCUS_ON_CLICK = False  # which would unpin the row under the mouse
    BINDINGS = [
        Binding("up", "move(-1)", show=False),
        Binding("down", "move(1)", show=False),
        Binding("pageup", "move(-10)", show=False),
        Binding("pagedown", "move(10)", show=False),
        Binding("enter", "pick", show=False),
        *(Binding(str(digit), f"app.pick({digit - 1})", show=False) for digit in range(1, 10)),
    ]

    def __init__(self) -> None:
        super().__init__(classes="panel")
        self.odds = Odds()
        self._highlighted = 0
        self._own: int | None = None  # the row of the token that stands in the text
        self._longest = 1.0

    def show(self, odds: Odds) -> None:
        if odds is self.odds:
            return
        has_moved, self.odds, listed, token = odds.index != self.odds.index, odds, odds.alternatives, odds.token
        own = (row for row, each in enumerate(listed) if token and each.piece == token.piece)
        self._own = next(own, None)
        self._longest = max((max(each.sampled or 0, math.exp(each.logprob)) for each in listed), default=0) or 1
        self._highlighted = 0 if has_moved else min(self._highlighted, max(len(listed) - 1, 0))
        self.virtual_size = Size(0, len(listed) + 1)
        if has_moved and self.scroll_y:
            self.scroll_to(y=0, animate=False, immediate=True)
        set_titles(self, *_titles(odds))
        self.refresh()

    def _row_at(self, y: int) -> int:
        """The text's own token takes the last line if it lies further down."""
        row = y - 1 + self.scroll_offset.y
        is_pinned = y == self.size.height - 1 and self._own is not None and self._own > row and not self.has_focus
        return self._own or 0 if is_pinned else row

    def render_line(self, y: int) -> Strip:
        palette, width, listed = host_of(self).palette, self.size.width, self.odds.alternatives
        if not listed:
            lines = textwrap.wrap(display.one_line(self.odds.note), max(width, 1))
            return strip_of([(line, palette.muted) for line in lines[y : y + 1]], width, palette.text)
        is_guided = listed[0].guidance is not None
        label = max(6, min(16, width - 26 - 7 * is_guided))
        if y == 0:
            heading = (
                f"  {'token':<{label}}  model{'    cfg' * is_guided}{' sampled' * (listed[0].sampled is not None)}"
            )
            return strip_of([(heading, palette.muted)], width, palette.text)
        if (row := self._row_at(y)) >= len(listed):
            return Strip.blank(width, palette.text)
        over = palette.selected if self.has_focus and row == self._highlighted else Style.null()
        parts = [(text, style + over) for text, style in self._cells(row, listed[row], label)]
        return strip_of(parts, width, palette.text + over)

    def _cells(self, row: int, alternative: Alternative, label: int) -> Parts:
        palette, model = host_of(self).palette, math.exp(alternative.logprob)
        ink = palette.accent if row == self._own else palette.muted if alternative.cut else palette.text
        cells = [("▸ ", ink) if row == self._own else (f"{row + 1 if row < 9 else ' '} ", palette.muted)]
        cells += [(fitted(display.token_label(alternative.piece), label), ink), (f"{display.percent(model):>7}", ink)]
        if alternative.guidance is not None:
            colour = palette.accent if alternative.guidance > 0 else palette.warning
            cells.append((f"{_guidance(alternative.guidance):>7}", colour))
        room = self.size.width - label - 9 - 7 * (alternative.guidance is not None)
        if alternative.cut:
            lead = "cut by" if room >= 9 + len(alternative.cut) else "✕"
            return [*cells, (f"  {lead} {alternative.cut}", palette.muted)]
        if alternative.sampled is not None:
            cells.append((f"{display.percent(alternative.sampled):>8}", ink))
        share = (model if alternative.sampled is None else alternative.sampled) / self._longest
        bar = _bar(share, max(room - 1 - 8 * (alternative.sampled is not None), 0))
        return [*cells, (f" {bar}", palette.accent if row == self._own else palette.primary)]

    def action_move(self, rows: int) -> None:
        self._highlighted = max(min(self._highlighted + rows, len(self.odds.alternatives) - 1), 0)
        top = min(max(self.scroll_offset.y, self._highlighted - self.size.height + 2), self._highlighted)
        self.scroll_to(y=top, animate=False, immediate=True)
        self.refresh()

    async def action_pick(self) -> None:
        await self.app.run_action(f"pick({self._highlighted})")

    async def on_click(self, event: events.Click) -> None:
        if (offset := event.get_content_offset(self)) and offset.y:
            await self.app.run_action(f"pick({self._row_at(offset.y)})")
