"""The whole tree, and a search of it."""

from collections.abc import Callable

from rich.style import Style
from textual.app import ComposeResult
from textual.binding import Binding

from gpt2_play.app import display
from gpt2_play.app.state.document import searching
from gpt2_play.app.state.document.branch import Branch
from gpt2_play.app.state.document.outline import Stretch, outline
from gpt2_play.app.state.document.searching import Hit
from gpt2_play.app.state.document.tree import Node
from gpt2_play.app.ui.themes import Inks
from gpt2_play.app.ui.widgets.editors import Field
from gpt2_play.app.ui.widgets.lines import Parts
from gpt2_play.app.ui.widgets.row_list import Row

from .browser import LEAD_IN, Browser, Preview, excerpt_preview, excerpt_row, flat

DEEPEST = 8  # side branches within each other that are drawn
ROW_LENGTH = 300  # characters, which is more than fit
CONTEXT = 1200  # characters of a preview, before and after its stretch


def _lines(stretch: Stretch) -> str:
    if stretch.depth > DEEPEST:
        return "┊ " + "│ " * (DEEPEST - 2) + ("├─" if stretch.is_side else "│ ")
    return "│ " * (stretch.depth - 1) + "├─" if stretch.is_side else "│ " * stretch.depth


def _parting(stretch: Stretch) -> int:
    """Where the word begins in which it first differs from its siblings."""
    shared = stretch.text[: stretch.shared]
    if stretch.text[stretch.shared :][:1].isspace():
        return stretch.shared
    word = max(shared.rfind(" "), shared.rfind("\n"), 0)
    return word if stretch.shared - word < LEAD_IN else stretch.shared


def _star(name: str | None, inks: Inks) -> Parts:
    return [] if name is None else [(f"★ {name}  " if name else "★ ", inks.warning)]


class TreeBrowser(Browser[Stretch]):
    """`others` are more actions on the first node of the highlighted row."""

    BINDINGS = [
        Binding("b", "act('bookmark')", show=False),
        Binding("B", "act('name')", show=False),
        Binding("x,delete", "act('delete')", show=False),
        Binding("u", "act('undo')", show=False),
    ]

    def __init__(self, branch: Branch, show: Callable[[Node], object], **others: Callable[[Node], object]) -> None:
        super().__init__("Tree", "enter shows · b marks · B names · x deletes · u undoes")
        self._branch = branch
        self._show = show
        self._others = others

    def on_screen_resume(self) -> None:
        self._read_tree()

    def _read_tree(self) -> None:
        stretches, chosen = outline(self._branch), self.chosen
        wanted = chosen.nodes[0] if chosen else self._branch.node_at_cursor
        row = next((row for row, stretch in enumerate(stretches) if wanted in stretch.nodes), None)
        self.fill(stretches, row, "There is nothing here yet.")
        self.retitle(f"Tree · {display.counted(sum(not each.children for each in stretches), 'branch')}")

    def row(self, item: Stretch, inks: Inks) -> Row:
        parting = _parting(item)
        same = flat(item.text[max(parting - 2 * LEAD_IN, 0) : parting]).lstrip()
        if len(same) > LEAD_IN:
            same = "…" + same[-LEAD_IN:].split(" ", 1)[-1]
        own = flat(item.text[parting : parting + ROW_LENGTH])
        if not same:
            own = own.strip() or ("↵" if "\n" in item.text else "(empty)")
        dot = ("● ", inks.primary) if item.is_shown else ("○ ", inks.muted)
        ink = inks.text + Style(bold=item.is_shown)
        left = [(_lines(item), inks.muted), dot, *_star(item.nodes[0].bookmark, inks), (same, inks.muted), (own, ink)]
        return left, [(f"{display.counted(item.words, 'word'):>12}{display.when(item.made_at):>9}", inks.muted)]

    def preview(self, item: Stretch, inks: Inks) -> Preview:
        parting, earlier = _parting(item), item.before(item.start + 1)
        whole = earlier + item.text + "".join(each.text for each in item.onward())
        parts = [
            (earlier[-CONTEXT:] + item.text[:parting], inks.muted),
            (item.text[parting:] if earlier or parting else item.text.lstrip("\n"), inks.text),
            (item.after(CONTEXT), inks.muted),
        ]
        return Preview(f"{display.counted(len(whole.split()), 'word')} in this branch", parts, 1)

    def choose(self, item: Stretch) -> None:
        self.attempt(lambda: self._show(item.nodes[0]))

    def action_act(self, name: str) -> None:
        node = self.chosen.nodes[0] if self.chosen else None
        if node or name == "undo":
            self.attempt(lambda: self._others[name](node or self._branch.head), closes=False)
            self._read_tree()


class Find(Browser[Hit]):
    """It opens with the last words that were sought, on their next place, so that two keys find again."""

    AUTO_FOCUS = "Field"

    def __init__(self, branch: Branch, go_to: Callable[[Hit], object]) -> None:
        super().__init__("Find", "↑/↓ choose · enter goes there")
        self._branch = branch
        self._go_to = go_to
        self._stretches = outline(branch)
        self._cursor = searching.offset_of_cursor(branch)
        self._field = Field(placeholder="Words from any branch, or a bookmark's name.")
        self._field.add_class("search")

    def body(self) -> ComposeResult:
        yield self._field
        yield from super().body()

    def on_mount(self) -> None:
        self.drafts.add(self._field, "find")
        self._search()

    def on_input_changed(self) -> None:
        self._search()

    def _search(self) -> None:
        query = self._field.text.strip()
        hits = searching.search(self._branch, self._stretches, query)
        ahead = (row for row, hit in enumerate(hits) if hit.is_shown and hit.start >= self._cursor)
        self.fill(hits, next(ahead, 0), "No branch has that." if query else "")
        here = sum(hit.is_shown for hit in hits)
        counts = f" · {here:,} in this text, {len(hits) - here:,} in other branches" if query and hits else ""
        self.retitle("Find" + (f" · the first {len(hits):,}" if len(hits) >= searching.MOST_HITS else counts))

    def row(self, item: Hit, inks: Inks) -> Row:
        dot = ("● ", inks.primary) if item.is_shown else ("○ ", inks.muted)
        found = excerpt_row(item.excerpt(ROW_LENGTH), inks, inks.text if item.is_shown else inks.muted)
        return [dot, *_star(item.bookmark, inks), *found], [(f"{display.when(item.stretch.made_at):>9}", inks.muted)]

    def preview(self, item: Hit, inks: Inks) -> Preview:
        return excerpt_preview("In this text" if item.is_shown else "In another branch", item.excerpt(), inks)

    def choose(self, item: Hit) -> None:
        if self.attempt(lambda: self._go_to(item), closes=False):  # which keeps the words for next time
            self.action_close()
