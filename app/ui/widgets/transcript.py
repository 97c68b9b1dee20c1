"""A chat to read. Only the turns that changed are laid out again, and old ones only when they are scrolled to."""

from bisect import bisect_right
from itertools import accumulate
from typing import NamedTuple

from textual import events
from textual.binding import Binding
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from gpt2_play.app.state.document.branch import Branch
from gpt2_play.app.state.document.conversation import Conversation, Turn, turns
from gpt2_play.app.state.document.tree import Node
from gpt2_play.app.ui import keys
from gpt2_play.app.ui.messages import CursorMoved
from gpt2_play.app.ui.themes import inks_of

from .lines import Parts, strip_of
from .markdown import wrapped
from .turn_lines import FOLDED, UNFOLDED, Look, TurnLines, typed

TURNS_AT_ONCE = 30
GUTTER = 2
SYSTEM_LINES = 4  # with its heading


class Block(NamedTuple):
    lines: list[Parts]
    turn: Turn | None = None


class Transcript(ScrollView, can_focus=True):
    ALLOW_SELECT = False
    BINDINGS = [
        Binding("up", "step(-1)", "Turn", key_display="↑↓"),
        Binding("down", "step(1)", show=False),
        Binding("home", "jump(0)", show=False),
        Binding("end", "jump(None)", show=False),
        Binding("left,right", "app.command('chat_tokens')", show=False),
        *keys.bindings("chat"),
        keys.in_footer("chat_tokens", "Tokens"),
        *keys.bindings("text"),
    ]

    def __init__(self, keymap: keys.Keymap) -> None:
        super().__init__()
        self._keymap = keymap
        self._given: tuple[Conversation, bool, bool] | None = None
        self._look: Look | None = None
        self._laid_out: dict[Node, TurnLines] = {}
        self._turns: list[Turn] = []
        self._first = 0  # the first turn that is laid out
        self._blocks: list[Block] = []
        self._starts = [0]  # each block's first line. A blank line follows it.
        self._chosen: Turn | None = None
        self._is_at_end = True  # as of the last scroll, since a resize moves the end

    def show(self, conversation: Conversation, is_growing: bool, shows_thoughts: bool) -> None:
        is_other = self._given is None or self._given[0] is not conversation
        self._given = conversation, is_growing, shows_thoughts
        if is_other or not self.size:
            self._laid_out, self._blocks, self._turns = {}, [], []
        if self.size:
            self._update(conversation, is_growing, shows_thoughts)

    def _update(self, conversation: Conversation, is_growing: bool, shows_thoughts: bool) -> None:
        branch, earlier = conversation.branch, self._turns
        look = Look(self.scrollable_content_region.width - GUTTER - 1, inks_of(self), self._keymap, shows_thoughts)
        if look != self._look:
            self._look, self._laid_out = look, {}
        was_at_end, in_sight = self._is_at_end, self._place_in_sight()
        self._turns = turns(branch)
        cursor = branch.cursor
        chosen = None if cursor is None else next(turn for turn in self._turns if turn.stop > cursor)
        self._reach_back(chosen, is_fresh=not earlier, is_at_top=not was_at_end and self.scroll_y < self.size.height)
        blocks = self._lay_out(conversation, look, is_growing)
        has_moved = (chosen and chosen.node) != (self._chosen and self._chosen.node)
        self._chosen = chosen
        if blocks == self._blocks and not has_moved and self.virtual_size.height == self._starts[-1] - 1:
            return
        is_other_end = [turn.node for turn in earlier[-1:]] != [turn.node for turn in self._turns[-1:]]
        self._set_blocks(blocks)
        if chosen and (has_moved or not earlier):
            self._reveal(chosen)
        elif not chosen and (was_at_end or has_moved or is_other_end):
            self._scroll(self.max_scroll_y)
        elif in_sight and (top := self._start_of(in_sight[0])) is not None:
            self._scroll(top + in_sight[1])

    def _reach_back(self, chosen: Turn | None, is_fresh: bool, is_at_top: bool) -> None:
        latest = len(self._turns) - TURNS_AT_ONCE
        first = latest if is_fresh else min(self._first - (TURNS_AT_ONCE if is_at_top else 0), latest)
        self._first = max(min(first, self._turns.index(chosen)) if chosen else first, 0)

    def _lay_out(self, conversation: Conversation, look: Look, is_growing: bool) -> list[Block]:
        branch, shown = conversation.branch, self._turns[self._first :]
        self._laid_out = {turn.node: self._laid_out.get(turn.node) or TurnLines(look) for turn in shown}
        blocks = []
        if branch.tree.notes and not self._first:
            lines = typed("System", branch.tree.notes.pinned[: SYSTEM_LINES * look.width], look, is_faint=True)
            more: list[Parts] = [[("…", look.inks.muted)]] if len(lines) > SYSTEM_LINES else []
            blocks.append(Block(lines[:SYSTEM_LINES] + more))
        unseen = branch.unseen
        for turn in shown:
            if unseen and turn.start == unseen + 1:
                rule = " The model no longer sees the turns above ".center(look.width, "┄")
                blocks.append(Block([[(rule, look.inks.muted)]]))
            self._laid_out[turn.node].follow(branch, turn, is_growing and turn is shown[-1])
            blocks.append(Block(self._laid_out[turn.node].lines, turn))
        for message in conversation.waiting:
            blocks.append(
                Block(typed("You", message[: SYSTEM_LINES * look.width], look, "waits its turn", is_faint=True))
            )
        return blocks if shown else [*blocks, Block(self._welcome(look))]

    def _welcome(self, look: Look) -> list[Parts]:
        key, inks = self._keymap.label, look.inks
        tips = {
            "chat_tokens": "shows the tokens and odds of a reply",
            "sweep": "compares a reply across models, settings or seeds",
            "model": "chooses this conversation's model",
            "chat": "lists all conversations",
        }
        lines: list[Parts] = [[("Type a message below.", inks.text)], []]
        for name, tip in tips.items():
            lines += wrapped([(f"{key(name):<8}", inks.primary), (tip, inks.muted)], look.width)
        return lines

    def _set_blocks(self, blocks: list[Block]) -> None:
        self._blocks = blocks
        self._starts = list(accumulate((len(block.lines) + 1 for block in blocks), initial=0))
        if self.virtual_size.height != self._starts[-1] - 1:
            self.virtual_size = Size(0, self._starts[-1] - 1)
            self._scroll_update(self.virtual_size)  # a ScrollView does this by itself only when it is resized
        self.refresh()

    # Scrolling

    def _block_at(self, line: int) -> tuple[Block, int] | None:
        number = bisect_right(self._starts, line) - 1
        return (self._blocks[number], line - self._starts[number]) if 0 <= number < len(self._blocks) else None

    def _place_in_sight(self) -> tuple[Node, int] | None:
        """The turn at the top, and how far into it."""
        found = self._block_at(self.scroll_offset.y)
        return (found[0].turn.node, found[1]) if found and found[0].turn else None

    def _start_of(self, node: Node) -> int | None:
        pairs = zip(self._starts, self._blocks, strict=False)
        return next((start for start, block in pairs if block.turn and block.turn.node is node), None)

    def _extent(self, turn: Turn) -> range:
        start = self._start_of(turn.node) or 0
        return range(start, start + len(self._laid_out[turn.node].lines))

    def _scroll(self, top: int) -> None:
        self.scroll_to(y=max(min(top, self.max_scroll_y), 0), animate=False, immediate=True, force=True)
        self._is_at_end = top >= self.max_scroll_y

    def _reveal(self, turn: Turn) -> None:
        lines = self._extent(turn)
        top = min(max(self.scroll_offset.y, lines.stop - self.size.height), lines.start)
        self._scroll(0 if turn == self._turns[0] and lines.stop <= self.size.height else top)

    def turn_page(self, pages: int) -> None:
        self._scroll(self.scroll_offset.y + pages * max(self.size.height - 2, 1))

    def _show_again(self) -> None:
        if self._given:
            self.show(*self._given)

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        self._is_at_end = new_value >= self.max_scroll_y
        if self._first and new_value < self.size.height:
            self.call_next(self._show_again)

    def on_resize(self) -> None:
        self._show_again()
        if self._is_at_end and not self._chosen:
            self._scroll(self.max_scroll_y)

    # Drawing and choosing

    def render_line(self, y: int) -> Strip:
        inks, found = inks_of(self), self._block_at(y + self.scroll_offset.y)
        if found is None or found[1] >= len(found[0].lines):
            return Strip.blank(self.size.width, inks.text)
        (lines, turn), row = found
        gutter = ("▎ ", inks.primary) if turn and turn.role == "user" else ("  ", inks.text)
        if turn and self._chosen and turn.node is self._chosen.node:
            gutter = ("█ ", inks.accent)
        return strip_of([gutter, *lines[row]], self.size.width, inks.text)

    @property
    def _branch(self) -> Branch:
        assert self._given
        return self._given[0].branch

    def action_jump(self, number: int | None) -> None:
        is_turn = number is not None and number < len(self._turns)
        turn = self._turns[max(number or 0, 0)] if is_turn else None
        self.post_message(CursorMoved(self._branch, turn and min(turn.start, turn.stop - 1)))
        if number is None:
            self._scroll(self.max_scroll_y)

    def action_step(self, direction: int) -> None:
        """Through a turn that is not all in sight, and then to the next."""
        if self._chosen is None:
            self.action_jump(len(self._turns) - 1 if direction < 0 and self._turns else None)
            return
        lines, top = self._extent(self._chosen), self.scroll_offset.y
        beyond = top - lines.start if direction < 0 else lines.stop - top - self.size.height
        if beyond > 0:
            self._scroll(top + direction * min(beyond, max(self.size.height // 3, 1)))
        else:
            self.action_jump(self._turns.index(self._chosen) + direction)

    def action_page_up(self) -> None:
        self.turn_page(-1)

    def action_page_down(self) -> None:
        self.turn_page(1)

    async def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is None or (found := self._block_at(offset.y + self.scroll_offset.y)) is None:
            return
        (lines, turn), row = found
        words = "".join(text for line in lines[row : row + 1] for text, _ in line)
        if row == 1 and words.startswith((FOLDED, UNFOLDED)):
            await self.run_action("app.command('thoughts')")
        elif turn:
            self.action_jump(self._turns.index(turn))
