"""Inside: why the model chose the token at the cursor."""

from itertools import zip_longest
from typing import NamedTuple

from rich.cells import cell_len
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.style import Style as ContentStyle

from gpt2_play.app.insides import head_pictures, layer_pictures, text_pictures
from gpt2_play.app.insides.cells import LAYER_WIDTH, Picture, Row
from gpt2_play.app.insides.findings import Findings
from gpt2_play.app.insides.terminal import segments
from gpt2_play.app.insides.text_pictures import NO_TINTS, Tints
from gpt2_play.app.state.live.inside import SWEEPS, Inside, Panel
from gpt2_play.app.state.live.playground import Playground
from gpt2_play.app.tints import PROBABILITY
from gpt2_play.app.ui import keys
from gpt2_play.app.ui.messages import Acted, MovedInPanel
from gpt2_play.app.ui.themes import inks_of
from gpt2_play.app.ui.widgets.inside_tokens import InsideTokens
from gpt2_play.app.ui.widgets.lines import Line, Parts, Tab, set_titles
from gpt2_play.app.ui.widgets.picture_panel import MARGIN, MainPanel, PicturePanel, palette_of
from gpt2_play.engine.protocol.edits import Part

from .view import View

NAMES: dict[Panel, str] = {
    "layers": "Layers",
    "attention": "Attention",
    "parts": "Heads and MLPs",
    "off": "When off",
    "why": "Why this word",
    "trace": "Trace",
}
QUESTIONS: dict[Panel, str] = {
    "layers": "What would it say if it stopped after each layer?",
    "attention": "Which word does each head look at?",
    "parts": "How hard does each part push for the word?",
    "off": "What happens with each part switched off?",
    "why": "Which earlier words does it need?",
    "trace": "Where does the difference from a second prompt travel?",
}
MAPS = {"attention": head_pictures.gazes, "parts": head_pictures.pushes, "off": head_pictures.when_off}
WIDE, TALL = 110, 29  # cells, from which there are more panels, and more words in each
LENS_WIDTH, PART_WIDTH, ODDS_WIDTH = 38, 30, 44
ROOMY = 20  # lines besides the layers
BORDERS = 2
LOWEST_TEXT, LOWEST_TALL_TEXT = 4, 6
FEWEST_ROWS, NOTE_ROWS = 12, 4
MOST_REMARKS = 2
SUMMARY_ROWS = 2
SHORT_TEXT = 200  # tokens, beyond which none leaves room to spare


class Plan(NamedTuple):
    """The width of each panel, or 0 for one that has no room, and the heights of the two rows."""

    odds: int
    lens: int
    main: int
    part: int
    upper: int
    lower: int
    about_lines: int


def _plan(width: int, height: int, panel: Panel, layers: int, heads: int, has_against: bool, remarks: int) -> Plan:
    is_wide, is_tall = width >= WIDE, height >= TALL
    part = PART_WIDTH if is_wide and panel in MAPS else 0
    has_lens = panel == "layers" or (is_wide and panel == "why")
    if is_wide and panel in ("parts", "off"):  # but not if the map's numbers would have to go for it
        has_lens = width - LENS_WIDTH - part >= MARGIN + LAYER_WIDTH + (heads + 1) * head_pictures.NUMBER_WIDTH
    lens = LENS_WIDTH if has_lens else 0
    if lens and has_against and is_wide and panel not in MAPS:
        lens += layer_pictures.AGAINST_WIDTH
    about_lines = 2 if is_tall or (panel == "layers" and layers > FEWEST_ROWS) else 1  # those scroll anyway
    if is_tall and height - layers > ROOMY:
        about_lines += 1  # which is mostly blank
    wanted = BORDERS + about_lines + 1 + max(layers, FEWEST_ROWS) + (NOTE_ROWS if is_tall else 0)
    if panel == "why":  # the text is its picture
        wanted = min(wanted, height * 5 // 8 if is_tall else height // 2)
    lowest_text = max(LOWEST_TALL_TEXT if is_tall else LOWEST_TEXT, BORDERS + 1 + remarks)
    lower = max(min(wanted, height - 1 - lowest_text), 0)
    return Plan(ODDS_WIDTH if is_wide else 0, lens, width - lens - part, part, height - 1 - lower, lower, about_lines)


def _spare_rows(inside: Inside, width: int, height: int) -> int:
    """In a box of text this large."""
    if len(inside.text.tokens) > SHORT_TEXT:
        return 0
    text = b"".join(token.piece for token in inside.text.tokens).decode(errors="replace")
    lines = sum(cell_len(line) // max(width - MARGIN, 1) + 1 for line in text.split("\n"))
    return height - BORDERS - SUMMARY_ROWS - len(inside.scene.remarks) - lines


def _tints(inside: Inside, found: Findings, part: Part) -> Tints:
    if inside.panel in MAPS:
        return text_pictures.by_attention(found, part)
    if inside.panel == "trace":
        return text_pictures.by_difference(found)
    return text_pictures.by_need(found) if inside.panel == "why" else NO_TINTS


def _main_picture(inside: Inside, found: Findings, part: Part, width: int) -> Picture:
    match inside.panel:
        case "layers":
            return layer_pictures.grid(found, width, inside.layer, inside.offset)
        case "why":
            words = text_pictures.needed_words(found, width)
            return words._replace(rows=words.rows[inside.offset :])
        case "trace":
            return layer_pictures.trace(found, width, inside.layer, inside.offset)
    return MAPS[inside.panel](found, width, part)


class InsideView(View):
    BINDINGS = [
        Binding("shift+left", "move(-1, 0)", show=False),
        Binding("shift+right", "move(1, 0)", show=False),
        Binding("shift+up", "move(0, 1)", show=False),
        Binding("shift+down", "move(0, -1)", show=False),
        *keys.bindings("inside"),
    ]

    def compose(self) -> ComposeResult:
        self._tokens = InsideTokens()
        self._in_short = Line()
        self._remarks = [Line() for _ in range(MOST_REMARKS)]
        self._questions = {panel: Line() for panel in QUESTIONS}
        self._guide = Vertical(*self._questions.values(), id="inside-guide")
        self._in_short.add_class("summary")
        self._text = Vertical(
            self._tokens, self._guide, self._in_short, *self._remarks, id="inside-text", classes="panel"
        )
        self._odds, self._lens, self._part = (PicturePanel(f"inside-{name}") for name in ("odds", "lens", "part"))
        self._main = MainPanel("inside-main")
        labels = {panel: f"{self.keymap.label(f'inside_{panel}')} {name}" for panel, name in NAMES.items()}
        self._tabs = {panel: Tab(f"inside_{panel}", label) for panel, label in labels.items()}
        self._hint = Line()
        self._lower = Horizontal(self._lens, self._main, self._part)
        self._shape = (FEWEST_ROWS, FEWEST_ROWS)  # the model's layers and heads, as last seen
        self._planned: Plan | None = None
        self._drawn: tuple[object, ...] = ()
        yield Horizontal(self._text, self._odds, classes="upper")
        yield Horizontal(*self._tabs.values(), self._hint, classes="panels")
        yield self._lower

    def enter(self) -> None:
        self.tokens.focus()

    def action_move(self, across: int, up: int) -> None:
        self.post_message(MovedInPanel(across, up))

    def on_resize(self) -> None:
        self.post_message(Acted())

    def _arrange(self, inside: Inside) -> Plan:
        question, remarks = inside.scene.question, len(inside.scene.remarks)
        has_against = question is not None and question.picks.against is not None
        plan = _plan(*self.size, inside.panel, *self._shape, has_against, remarks)
        self._in_short.display = plan.upper > LOWEST_TALL_TEXT + SUMMARY_ROWS + remarks
        self._guide.display = _spare_rows(inside, self.size.width - plan.odds, plan.upper) > len(QUESTIONS)
        if plan != self._planned:
            self._planned = plan
            self._lower.styles.height = plan.lower
            for widget, width in ((self._odds, plan.odds), (self._lens, plan.lens), (self._part, plan.part)):
                widget.display = bool(width)
                widget.styles.width = width
        return plan

    def show(self, playground: Playground) -> None:
        inside = playground.inside
        found, part = inside.scene.found, inside.part
        if found:
            self._shape = found.insides.layers, found.insides.heads
        plan = self._arrange(inside)
        state = (
            inside.scene,
            inside.version,
            inside.panel,
            part,
            inside.layer,
            inside.offset,
            plan,
            inks_of(self),
            self.app.focused,
        )
        if state != self._drawn:
            self._drawn = state
            self._show_tabs(inside.panel)
            self._show_remarks(inside.scene.remarks)
            if found and part:
                self._show_findings(inside, found, part, plan)
            else:
                self._show_note(inside, plan)
        self._tokens.show(inside.text, PROBABILITY)

    def _show_tabs(self, panel: Panel) -> None:
        for name, tab in self._tabs.items():
            tab.set_class(name == panel, "current")
            ink = inks_of(self).text if name == panel else inks_of(self).muted
            self._questions[name].show([(f"{self.keymap.label(f'inside_{name}')}  {QUESTIONS[name]}", ink)])
        hint = "←/→ walk the text · tab or shift+arrows move below"
        if self._main.has_focus:
            hint = "the arrows move here · tab goes back to the text"
        self._hint.show([], [(hint, inks_of(self).muted)])

    def _show_remarks(self, remarks: list[str]) -> None:
        for line, remark in zip_longest(self._remarks, remarks):
            line.display = bool(remark)
            line.show([(remark or "", inks_of(self).warning)])

    def _show_note(self, inside: Inside, plan: Plan) -> None:
        self._tokens.tint(inside.text, NO_TINTS)
        self._in_short.show([])
        set_titles(self._text, "Inside")
        for widget, title in ((self._odds, text_pictures.NEXT_TOKENS), (self._lens, "Layers"), (self._part, "")):
            widget.show_note(title, "", 0, 0)
        self._main.show_note(NAMES[inside.panel], inside.scene.note, plan.main - MARGIN, plan.lower - BORDERS)

    def _show_findings(self, inside: Inside, found: Findings, part: Part, plan: Plan) -> None:
        key, height = self.keymap.label, plan.lower - BORDERS
        picking = f"{key('target')} target · {key('against')} against"
        switching = f"{key('switch_off')} switches it {'on' if found.edits.has_off(part) else 'off'}"
        tints = _tints(inside, found, part)
        self._tokens.tint(inside.text, tints)
        summary = text_pictures.in_short(found, self.size.width - plan.odds - MARGIN)
        self._in_short.show(self._styled(summary))
        set_titles(self._text, text_pictures.headline(found), self._legend(tints, "" if plan.odds else picking))
        if plan.odds:
            width = plan.odds - MARGIN
            self._odds.show(text_pictures.next_tokens(found, width), width, plan.upper - BORDERS, 0, picking)
        if plan.lens:
            width = plan.lens - MARGIN
            self._lens.show(layer_pictures.lens(found, width, inside.layer), width, height, plan.about_lines)
        if plan.part:
            width = plan.part - MARGIN
            self._part.show(head_pictures.one_part(found, width, part), width, height, plan.about_lines, switching)
        footing = [self._progress(inside)]
        if inside.panel in MAPS:
            facts = ", ".join(f"{name} {cell.text}".strip() for name, cell in head_pictures.part_facts(found, part))
            footing += [] if plan.part else [f"{part.name}: {facts}", "shift+arrows choose", switching]
            footing += [f"{key('switch_layer')} switches layer {part.layer}", f"{key('clear_edits')} clears edits"]
        elif inside.panel == "trace":
            footing.append(f"{key('inside_trace')} changes the other prompt")
        width = plan.main - MARGIN
        if problem := self._problem(inside):
            self._main.show_note(NAMES[inside.panel], problem, width, height)
        else:
            picture = _main_picture(inside, found, part, width)
            self._main.show(picture, width, height, plan.about_lines, " · ".join(filter(None, footing)))

    def _styled(self, row: Row) -> Parts:
        return [(text, style) for text, style, _ in segments(row, palette_of(self)) if style]

    def _legend(self, tints: Tints, hint: str) -> Content:
        legend = Content(tints.without_colour)
        if inks_of(self).has_colour:
            parts = ((text, ContentStyle.from_rich_style(style)) for text, style in self._styled(tints.legend))
            legend = Content.assemble(*parts)
        return Content(" · ").join(each for each in (legend, Content(hint)) if each)

    def _problem(self, inside: Inside) -> str:
        sweep = inside.scene.sweeps.get(SWEEPS[inside.panel][-1])
        problem = sweep.problem if sweep and SWEEPS[inside.panel][-1] != "head_kinds" else ""
        if inside.panel != "trace":
            return problem
        key = self.keymap.label("inside_trace")
        if inside.other_prompt is None:
            return f"A trace shows where the difference between two prompts travels. Press {key} to give the second."
        return problem and f"{problem}. Press {key} to change it."

    def _progress(self, inside: Inside) -> str:
        for name in SWEEPS[inside.panel]:
            sweep = inside.scene.sweeps.get(name)
            if sweep and sweep.state == "stopped":
                return f"stopped · {self.keymap.label(f'inside_{inside.panel}')} begins again"
            if sweep and sweep.state == "running" and sweep.done:
                return f"{sweep.done:.0%} · {self.keymap.label('stop')} stops"
        return ""
