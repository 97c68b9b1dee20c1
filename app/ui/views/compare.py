"""Compare: columns that stream side by side, as rows of one batch."""

import math

from textual import events
from textual.app import ComposeResult
from textual.containers import Grid, Horizontal

from gpt2_play.app import display
from gpt2_play.app.state.document.branch import Branch
from gpt2_play.app.state.document.conversation import turns
from gpt2_play.app.state.document.session import MOST_COLUMNS, Session
from gpt2_play.app.state.document.tree import Node
from gpt2_play.app.state.live.playground import Playground
from gpt2_play.app.ui.messages import Acted, ColumnChosen
from gpt2_play.app.ui.model_names import column_titles
from gpt2_play.app.ui.themes import inks_of
from gpt2_play.app.ui.widgets.editors import PromptEditor
from gpt2_play.app.ui.widgets.lines import TITLE_MARGIN, Chip, Line, set_titles
from gpt2_play.app.ui.widgets.text_panel import TextPanel, legend
from gpt2_play.app.ui.widgets.token_view import ColumnTokens, TokenView

from .view import View

NARROWEST_COLUMN, LOWEST_COLUMN = 26, 8
LONGEST_QUESTION = 500  # characters, of which a line shows


def _summary(column: Branch) -> str:
    parts = []
    if (mean := column.mean_surprisal()) is not None:
        parts.append(f"mean {display.bits(mean):.1f} bits")
    if (timing := column.outcome.timing) and timing.ms_per_token:
        parts.append(f"{timing.ms_per_token:.1f} ms/token")
    return " · ".join(parts)


def _footing(column: Branch) -> str:
    seed = f"seed {column.setup.seed}"
    timing = column.outcome.timing
    return f"{seed} · {display.first_token_time(timing)}" if timing else seed


def _remark(session: Session) -> str:
    first = session.columns[0]
    if not session.replies and len(first.nodes) > 1 and first.nodes[:1] != session.story.nodes[:1]:
        return "made from an earlier prompt"
    have_finished = all(column.outcome.finish for column in session.columns)
    if have_finished and first.marked is None and len({column.text() for column in session.columns}) == 1:
        return "they wrote the same text"
    return "" if first.marked is None else f"they part at token {first.marked - first.first_shown + 1}"


class CompareView(View):
    def compose(self) -> ComposeResult:
        key = self.keymap.label
        self._prompt = PromptEditor(self.keymap)
        self._panels = [
            TextPanel(ColumnTokens(f"{key('generate')} runs all"), self.keymap) for _ in range(MOST_COLUMNS)
        ]
        self._grid = Grid(*self._panels)
        self._negative = Line(classes="negative")
        self._question = Line(classes="panel question")
        self._take = Chip("take_column")
        self._remark = Line()
        self._shape = (0, 0)  # of the grid: panels across, and the height of each
        self._heads: list[Node] = []  # when the columns last came to rest
        self._first_shown = 0
        yield self._prompt
        yield self._question
        yield self._negative
        yield self._grid
        with Horizontal(classes="chips"):
            yield Chip("sweep", f"Sweep {key('sweep')}")
            yield Chip("add_column", "Add")
            yield Chip("remove_column", "Remove")
            yield self._take
            yield Chip("sliders", "Sliders", classes="unfolds")
            yield self._remark

    @property
    def tokens(self) -> TokenView:
        return self.query_one(".chosen ColumnTokens", TokenView)

    def settings_title(self, playground: Playground) -> str:
        return f"Sampling · column {playground.chosen_column + 1}"

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        if event.widget is self._prompt and not self._prompt.display:
            self.screen.set_focus(self._panels[0].tokens)
        for number, panel in enumerate(self._panels):
            if event.widget is panel.tokens:
                self.post_message(ColumnChosen(number))

    def on_resize(self) -> None:
        self.call_after_refresh(self.post_message, Acted())

    def _arrange(self, count: int) -> int:
        """As many side by side as fit, in rows of even length, which scroll. Returns the width of each."""
        most_across = max(self.size.width // NARROWEST_COLUMN, 1)
        rows = math.ceil(count / most_across)
        across = math.ceil(count / rows)
        height = max(self._grid.size.height // rows, LOWEST_COLUMN)
        if (across, height) != self._shape:
            self._shape = across, height
            self._grid.styles.grid_size_columns = across
            self._grid.styles.grid_rows = str(height)
        return self._grid.scrollable_content_region.width // across

    def show(self, playground: Playground) -> None:
        columns = playground.session.columns
        self.screen.set_class(columns[playground.chosen_column].cursor is not None, "walking-a-column")
        self._prompt.show(playground.session, playground.inspector.problem)
        self._show_question(playground.session)
        width = self._arrange(len(columns))
        for number, panel in enumerate(self._panels):
            panel.display = number < len(columns)
            panel.set_class(number == playground.chosen_column, "chosen")
        titles = column_titles(playground, width - TITLE_MARGIN)
        for panel, column, title in zip(self._panels, columns, titles, strict=False):
            detail = _summary(column) if column.cursor is None else None
            panel.show(column, title, playground.scale, detail, _footing(column))
        if not playground.is_running:
            self._show_where_they_part(columns)
        inks = inks_of(self)
        self._show_negative(columns, columns[playground.chosen_column])
        self._remark.show([(_remark(playground.session), inks.muted)], legend(playground.scale, inks))

    def _show_question(self, session: Session) -> None:
        """Columns that answer a chat have its last message in place of the prompt."""
        replies = session.replies
        self._prompt.display, self._question.display = replies is None, replies is not None
        self._take.show(f"To {'Chat' if replies else 'Play'} {self.keymap.label('take_column')}")
        if replies:
            column = replies.columns[0]
            earlier = [turn for turn in turns(column) if turn.node.depth < replies.turn.depth]
            message = " ".join(earlier[-1].text(column)[:LONGEST_QUESTION].split()) if earlier else ""
            self._question.show([(message, inks_of(self).typed)])
            set_titles(self._question, f"Replies to turn {len(earlier)} of “{session.conversation.label}”")

    def _show_negative(self, columns: list[Branch], chosen: Branch) -> None:
        """The chosen column's or, if it has CFG off, that of the first one with it on."""
        guided = [column.setup.settings for column in (chosen, *columns) if column.setup.settings.is_guided]
        self._negative.display = bool(guided)
        if guided:
            inks = inks_of(self)
            self._negative.show([("Negative prompt  ", inks.muted), (guided[0].negative or "none", inks.text)])

    def _show_where_they_part(self, columns: list[Branch]) -> None:
        """A stream is followed to its end, and then the columns go back to what there is to compare."""
        heads = [column.head for column in columns]
        was_a_step = [head.parent for head in heads] == self._heads
        is_news = heads != self._heads and not was_a_step
        is_news |= columns[0].first_shown != self._first_shown  # the prompt was split into tokens only now
        self._heads, self._first_shown = heads, columns[0].first_shown
        for panel, column in zip(self._panels, columns, strict=False):
            if is_news and column.marked is not None and column.cursor is None:
                panel.tokens.scroll_to_token(column.marked)
