"""Compare: columns that stream side by side, as rows of one batch."""

from textual import events
from textual.app import ComposeResult
from textual.containers import Grid, Horizontal

from gpt2_play.app import display
from gpt2_play.app.state.document.branch import Branch
from gpt2_play.app.state.document.session import MOST_COLUMNS
from gpt2_play.app.state.document.tree import Node
from gpt2_play.app.state.files.exports import Labelled
from gpt2_play.app.state.live import comparison, writing
from gpt2_play.app.ui.host import host_of
from gpt2_play.app.ui.widgets.editors import PromptEditor
from gpt2_play.app.ui.widgets.lines import Chip, Line
from gpt2_play.app.ui.widgets.text_panel import TextPanel, legend
from gpt2_play.app.ui.widgets.token_view import ColumnTokens, TokenView

from .view import View

NARROWEST_COLUMN, LOWEST_COLUMN = 26, 8


def _summary(column: Branch) -> str:
    parts = [f"mean {display.bits(mean):.1f} bits"] if (mean := column.mean_surprisal()) is not None else []
    return " · ".join(parts + (display.speeds(column.outcome.timing)[1:2] if column.outcome.timing else []))


class CompareView(View):
    def compose(self) -> ComposeResult:
        host = host_of(self)
        self._prompt, self._parting = PromptEditor(), Line()
        self._panels = [TextPanel(ColumnTokens(f"{host.key('generate')} runs all")) for _ in range(MOST_COLUMNS)]
        self._grid, self._chosen, self._shape = Grid(*self._panels), 0, (0, 0)
        self._heads: list[Node] = []  # when the columns last came to rest
        yield from (self._prompt, self._grid)
        with Horizontal(classes="chips"):
            yield Chip("sweep", f"Sweep {host.key('sweep')}")
            yield from (Chip("add_column", "Add"), Chip("remove_column", "Remove"))
            yield Chip("take_column", f"To Play {host.key('take_column')}")
            yield self._parting

    @property
    def _columns(self) -> list[Branch]:
        session = self.playground.session
        if not session.columns:
            comparison.suggest(session, self.playground.presets)
        self._chosen = min(self._chosen, len(session.columns) - 1)
        return session.columns

    @property
    def branch(self) -> Branch:
        return self._columns[self._chosen]

    @property
    def tokens(self) -> TokenView:
        return self._panels[self._chosen].tokens

    @property
    def settings_title(self) -> str:
        return f"Sampling · column {self._chosen + 1}"

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        for number, panel in enumerate(self._panels):
            if event.widget is panel.tokens:
                self._chosen = number
                host_of(self).changed()

    def on_resize(self) -> None:
        self.call_after_refresh(self.show)

    def _arrange(self, count: int) -> None:
        """As many side by side as fit, in rows of even length, which scroll."""
        rows = -(-count // max(self.size.width // NARROWEST_COLUMN, 1))
        shape = -(-count // rows), max(self._grid.size.height // rows, LOWEST_COLUMN)
        if shape != self._shape:
            self._shape = shape
            self._grid.styles.grid_size_columns, self._grid.styles.grid_rows = shape[0], str(shape[1])

    def show(self) -> None:
        columns = self._columns
        self._prompt.show()
        self._arrange(len(columns))
        comparison.mark_parting(columns)
        for number, panel in enumerate(self._panels):
            panel.display = number < len(columns)
            panel.set_class(number == self._chosen, "chosen")
        for panel, column, label in zip(
            self._panels, columns, comparison.labels(self.playground.session), strict=False
        ):
            timing = column.outcome.timing
            footing = " · ".join([f"seed {column.setup.seed}", *(display.speeds(timing)[:1] if timing else [])])
            panel.show(column, label, detail=_summary(column) if column.cursor is None else None, footing=footing)
        self._show_where_they_part()
        first = columns[0]
        parting = "" if first.marked is None else f"they part at token {first.marked - first.first_shown + 1}"
        is_old = first.nodes[:1] != self.playground.session.story.nodes[:1] and len(first.nodes) > 1
        host, note = host_of(self), "made from an earlier prompt" if is_old else parting
        self._parting.show([(note, host.palette.muted)] if note else [], legend(host, host.scale))

    def _show_where_they_part(self) -> None:
        """A stream is followed to its end, and then the columns go back to what there is to compare."""
        columns = self._columns
        heads = [column.head for column in columns]
        if self.playground.is_running or heads == self._heads:
            return
        was_a_step = [head.parent for head in heads] == self._heads
        self._heads = heads
        for panel, column in zip(self._panels, columns, strict=False):
            if column.marked is not None and column.cursor is None and not was_a_step:
                panel.tokens.scroll_to_token(column.marked)

    def exported(self) -> Labelled:
        columns = self._columns
        return list(zip(comparison.labels(self.playground.session, with_seed=True), columns, strict=True))

    def generate(self) -> None:
        writing.compare(self.playground)

    def another(self) -> None:
        writing.compare(self.playground, even_locked=True)

    def step(self) -> None:
        writing.compare(self.playground, length=1, new_seed=False)
