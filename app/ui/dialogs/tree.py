"""The whole tree, and a search of it."""

from collections.abc import Callable

from rich.style import Style
from textual.app import ComposeResult
from textual.binding import Binding

from gpt2_play.app import display
from gpt2_play.app.state.document import searching
from gpt2_play.app.state.document.branch import Branch
from gpt2_play.app.state.document.outline import Stretch, outline
from gpt2_play.app.state.document.overview import overview
from gpt2_play.app.state.document.searching import Hit
from gpt2_play.app.state.document.tree import Node
from gpt2_play.app.ui.themes import Inks
from gpt2_play.app.ui.widgets.editors import Field
from gpt2_play.app.ui.widgets.lines import Parts
from gpt2_play.app.ui.widgets.row_list import Row
from gpt2_play.engine.errors import PlayError

from .browser import LEAD_IN, Browser, Preview, excerpt_preview, excerpt_row, flat

DEEPEST = 8  # side branches within each other that are drawn
ROW_LENGTH = 300  # characters, which is more than fit
CONTEXT = 1200  # characters of a preview, before and after its stretch
LONGEST_PREVIEW = 20_000  # characters of the stretch itself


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

    def __init__(self, branch: Branch, show: Callable[[Stretch], object], **others: Callable[[Node], object]) -> None:
        super().__init__("Tree", "enter shows · b marks · B names · x deletes · u undoes")
        self._branch = branch
        self._show = show
        self._others = others
        self._unfolded: set[Node] = set()

    def on_screen_resume(self) -> None:
        self._read_tree()

    def _read_tree(self) -> None:
        rows, chosen, branch = overview(self._branch, self._unfolded), self.chosen, self._branch
        if chosen:
            same = (each for each in rows if chosen.nodes[0] in each.nodes and each.is_shown == chosen.is_shown)
        else:
            cursor = searching.offset_of_cursor(branch)
            same = (each for each in reversed(rows) if each.is_shown and each.start < max(cursor, 1))
        self.fill(rows, next(map(rows.index, same), None), "There is nothing here yet.")
        ends = sum(not node.is_hidden and not node.live_children for node in branch.tree.nodes)
        self.retitle(f"Tree · {display.counted(ends, 'branch')}")

    def row(self, item: Stretch, inks: Inks) -> Row:
        if item.folded:
            label = f"{_lines(item)}▸ {item.folded:,} other versions"
            return [(label, inks.muted)], [(display.when(item.made_at), inks.muted)]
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
        if item.folded:
            return Preview("enter lists them", [(item.before(CONTEXT), inks.muted)], 1)
        parting, earlier = _parting(item), item.before(item.start + 1)
        whole = earlier + item.text + "".join(each.text for each in item.onward())
        own = item.text[parting:] if earlier or parting else item.text.lstrip("\n")
        parts = [
            ((earlier + item.text[:parting])[-CONTEXT:], inks.muted),
            (own[:LONGEST_PREVIEW], inks.text),
            ("…" if len(own) > LONGEST_PREVIEW else item.after(CONTEXT), inks.muted),
        ]
        return Preview(f"{display.counted(len(whole.split()), 'word')} in this branch", parts, 1)

    def choose(self, item: Stretch) -> None:
        if item.folded:
            self._unfolded.add(item.nodes[0])
            self._read_tree()
        else:
            self.attempt(lambda: self._show(item))

    def action_act(self, name: str) -> None:
        if self.chosen or name == "undo":
            self.attempt(lambda: self._act(name, self.chosen), closes=False)
            self._read_tree()

    def _act(self, name: str, row: Stretch | None) -> None:
        if row and row.folded and name != "undo":
            raise PlayError("That works on one version; enter lists them")
        if row and row.cut_from and name == "delete":
            raise PlayError("That row begins inside a version; press enter, and delete from there in the text")
        self._others[name](row.nodes[0] if row else self._branch.head)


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
