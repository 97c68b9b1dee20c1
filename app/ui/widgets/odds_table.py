"""The probability view: the alternatives at the cursor, with the model's odds and the sampled odds apart."""

import math
import textwrap
from typing import NamedTuple

from rich.cells import set_cell_size
from rich.style import Style
from textual import events
from textual.binding import Binding
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from gpt2_play.app import display
from gpt2_play.app.state.live.inspector import Odds
from gpt2_play.app.ui.keys import bindings
from gpt2_play.app.ui.model_names import without_end
from gpt2_play.app.ui.themes import Inks, inks_of
from gpt2_play.engine.protocol.tokens import Alternative

from .lines import Parts, set_titles, strip_of, width_of

EIGHTHS = " ▏▎▍▌▋▊▉"
DIGIT_WIDTH, ODDS_WIDTH, FACTOR_WIDTH = 2, 6, 6
NARROWEST_LABEL, READABLE_LABEL, WIDEST_LABEL = 5, 8, 16
SHORTEST_BAR, READABLE_BAR = 2, 9
NEARLY_ALL = 0.9995
SCALE = "100%"  # at the end of every bar's track
NUMBERED = 9  # rows, which a digit picks


class Widths(NamedTuple):
    label: int
    bar: int  # of each of the two

    @classmethod
    def within(cls, width: int, first: Alternative) -> "Widths":
        """The bars give way before a label grows too short to read."""
        room = width - DIGIT_WIDTH - 2 * (ODDS_WIDTH + 1) - FACTOR_WIDTH * len(_moves(first))
        label = min(max(room - 2 * READABLE_BAR, READABLE_LABEL), WIDEST_LABEL)
        bar = (room - label) // 2
        return cls(label, bar) if bar >= SHORTEST_BAR else cls(max(room, NARROWEST_LABEL), 0)


def _bar(probability: float, width: int, ink: Style, inks: Inks) -> Parts:
    """Its track is the whole of the odds, so a bar is full only for a token that is certain."""
    eighths = round(probability * width * 8)
    whole, part = divmod(max(eighths, 1) if probability > 0 else 0, 8)
    filled = "█" * whole + EIGHTHS[part].strip()
    track = filled.ljust(width, " " if inks.has_colour else "·")
    return [(" ", inks.text), (track, ink + Style(bgcolor=inks.selected.bgcolor))]


def _factor(nats: float) -> str:
    arrow = "▲" if nats > 0 else "▼"
    if abs(nats) >= math.log(1000):
        return f"{arrow}>1k×"
    factor = math.exp(abs(nats))
    return f"{arrow}{factor:.1f}×" if factor < 9.95 else f"{arrow}{min(factor, 999):.0f}×"


def _moves(alternative: Alternative) -> dict[str, float]:
    """How far the edits moved its log-probability, and then CFG, by the heading of each one's column."""
    moves = {"moved": alternative.edited, "cfg": alternative.guidance}
    return {heading: nats for heading, nats in moves.items() if nats is not None}


def _amount(logits: float) -> str:
    if abs(logits) >= 1000:
        return "<-999"
    return f"{logits:+.1f}".removesuffix(".0") if abs(logits) < 10 else f"{logits:+.0f}"


def _remarks(alternative: Alternative) -> list[str]:
    """What cut a token, and what a bias or DRY added to its logit, from the fullest wording to the briefest."""
    shifts = () if alternative.cut == "ban" else alternative.shifts
    named = ", ".join(f"{name} {_amount(amount)}" for name, amount in shifts)
    total = _amount(sum(amount for _, amount in shifts))
    if not alternative.cut:
        return [f" {named}", f" {total}"] if shifts else []
    if shifts:
        return [
            f" cut by {alternative.cut}, {named}",
            f" ✕ {alternative.cut}, {named}",
            f" ✕ {named}",
            f" ✕ {total}",
        ]
    return [f" cut by {alternative.cut}", f" ✕ {alternative.cut}"]


def _heading(first: Alternative, widths: Widths, inks: Inks) -> Parts:
    whose = "model" if first.edited is None else "edited"
    heading = f"  {'token':<{widths.label}}{whose:>{ODDS_WIDTH}}{'':{widths.bar}}"
    heading += "".join(f"{name:>{FACTOR_WIDTH - 1}} " for name in _moves(first))
    if first.sampled is None:
        return [(heading, inks.muted)]
    scale = SCALE.rjust(widths.bar + 1) if widths.bar >= len(SCALE) else ""
    return [(heading, inks.muted), ("sampled", inks.primary), (scale, inks.muted)]


def _titles(odds: Odds) -> tuple[str, str]:
    title = "Next token" if odds.token is None else f"Token {odds.index + 1:,}"
    inspected = odds.inspected
    if inspected is None:
        return title, ""
    if inspected.entropy is not None:
        title += f" · entropy {display.bits(inspected.entropy):.1f} bits"
    if inspected.kept is None or inspected.kept_mass is None:
        return title, odds.note or "a server gives only its top odds"
    if all(each.sampled is None for each in inspected.alternatives):
        return title, "bans hide the sampled odds"
    if inspected.kept_mass > NEARLY_ALL:
        return title, f"{inspected.kept:,} kept"
    return title, f"{inspected.kept:,} kept, {display.percent(inspected.kept_mass)} of model odds"


class OddsTable(ScrollView, can_focus=True):
    ALLOW_SELECT = False
    FOCUS_ON_CLICK = False  # which would unpin the row under the mouse
    BINDINGS = [
        Binding("up", "move(-1)", "Choose", key_display="↑↓"),
        Binding("down", "move(1)", show=False),
        Binding("pageup", "move(-10)", show=False),
        Binding("pagedown", "move(10)", show=False),
        Binding("enter", "pick", "Branch", key_display="enter"),
        *(Binding(str(digit), f"app.pick({digit - 1})", show=False) for digit in range(1, 10)),
        *bindings("odds"),
    ]

    def __init__(self) -> None:
        super().__init__(classes="panel")
        self.odds = Odds()
        self.highlighted = 0
        self._own: int | None = None  # the row of the token that stands in the text

    def show(self, odds: Odds) -> None:
        if odds is self.odds:
            return
        has_moved = odds.index != self.odds.index
        self.odds = odds
        listed = odds.alternatives
        own = (row for row, each in enumerate(listed) if odds.token and each.piece == odds.token.piece)
        self._own = next(own, None)
        self.highlighted = 0 if has_moved else min(self.highlighted, max(len(listed) - 1, 0))
        self.virtual_size = Size(0, len(listed) + 1)
        if has_moved and self.scroll_y:
            self.scroll_to(y=0, animate=False, immediate=True)
        set_titles(self, *_titles(odds))
        self.refresh()

    def _row_at(self, y: int) -> int:
        """The text's own token takes the last line if it lies further down."""
        row = y - 1 + self.scroll_offset.y
        is_last_line = y == self.size.height - 1
        if is_last_line and self._own is not None and not self.has_focus:
            return max(self._own, row)
        return row

    def render_line(self, y: int) -> Strip:
        inks = inks_of(self)
        width = self.size.width
        listed = self.odds.alternatives
        if not listed:
            lines = textwrap.wrap(display.one_line(self.odds.note), max(width, 1))
            return strip_of([(line, inks.muted) for line in lines[y : y + 1]], width, inks.text)
        widths = Widths.within(width, listed[0])
        if y == 0:
            return strip_of(_heading(listed[0], widths, inks), width, inks.text)
        if (row := self._row_at(y)) >= len(listed):
            return Strip.blank(width, inks.text)
        over = inks.selected if self.has_focus and row == self.highlighted else Style.null()
        parts = [(text, style + over) for text, style in self._cells(row, listed[row], widths)]
        return strip_of(parts, width, inks.text + over)

    def _cells(self, row: int, alternative: Alternative, widths: Widths) -> Parts:
        inks = inks_of(self)
        is_own = row == self._own
        if is_own:
            ink = inks.accent
            cells = [("▸ ", ink)]
        else:
            ink = inks.muted if alternative.cut else inks.text
            cells = [(f"{row + 1} " if row < NUMBERED else "  ", inks.muted)]
        probability = math.exp(alternative.logprob)
        odds = f" {display.percent(probability)}"
        room = widths.label + ODDS_WIDTH - len(odds)
        cells.append((set_cell_size(without_end(display.token_label(alternative.piece), room), room) + odds, ink))
        cells += _bar(probability, widths.bar, inks.muted, inks)
        for nats in _moves(alternative).values():
            cells.append((f"{_factor(nats):>{FACTOR_WIDTH}}", inks.accent if nats > 0 else inks.warning))
        sampled = None if alternative.cut else alternative.sampled
        if sampled is not None:
            cells.append((f"{display.percent(sampled):>{ODDS_WIDTH}}", ink))
        if remarks := _remarks(alternative):
            fitting = (remark for remark in remarks if width_of(cells) + len(remark) <= self.size.width)
            cells.append((next(fitting, remarks[-1]), inks.muted if alternative.cut else inks.warning))
        elif sampled is not None:
            cells += _bar(sampled, widths.bar, inks.accent if is_own else inks.primary, inks)
        return cells

    def action_move(self, rows: int) -> None:
        self.highlighted = max(min(self.highlighted + rows, len(self.odds.alternatives) - 1), 0)
        top = min(max(self.scroll_offset.y, self.highlighted - self.size.height + 2), self.highlighted)
        self.scroll_to(y=top, animate=False, immediate=True)
        self.refresh()

    async def action_pick(self) -> None:
        await self.run_action(f"app.pick({self.highlighted})")

    async def on_click(self, event: events.Click) -> None:
        if (offset := event.get_content_offset(self)) and offset.y:
            await self.run_action(f"app.pick({self._row_at(offset.y)})")
