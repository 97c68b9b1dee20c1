"""Maps with a cell for each head and MLP, and the picture of one of them."""

import heapq
from collections.abc import Callable, Mapping

from gpt2_play.app.display import token_label
from gpt2_play.engine.protocol.edits import MLP, Part

from .cells import (
    HALVING,
    HOTTEST,
    LAYER_WIDTH,
    Cell,
    Picture,
    Row,
    bar,
    heat,
    ink_of,
    layer_label,
    quoted,
    ramp,
    sign_mark,
    signed,
    signed_legend,
    window,
    word,
)
from .findings import Findings

NUMBER_WIDTH, WORD_WIDTH = 5, 6  # the least that a cell needs to hold one
WIDEST_NUMBER, WIDEST_WORD = 6, 9
LEAST_SCALE = 0.5  # so that a map of next to nothing stays pale
LEAST_GAZE = 0.2  # of a head's attention, for its cell to name a word
NAMED_EVERY = 4
LOOKED_AT = 6  # tokens that are listed for a head
KIND_MARKS = {"previous token": "←", "duplicate": "=", "induction": "→"}
KIND_WORDS = {"previous token": "looks one back", "duplicate": "finds a repeat", "induction": "continues a repeat"}
OTHER_PARTS = {"embedding": "the last token itself", "steering": "steering", "biases": "fixed offsets"}
KIND_MEANINGS = {
    "previous token": "On random text, it looks one token back.",
    "duplicate": "On random text, it finds the same token earlier.",
    "induction": "On random text, it finds what came next last time.",
}


def units(found: Findings) -> list[int | str]:
    return [*range(found.insides.heads), MLP]


def _of_heads(values: Mapping[str, float]) -> dict[str, float]:
    return {name: value for name, value in values.items() if name[-1].isdigit()}


def telling_heads(found: Findings, count: int) -> list[Part]:
    """Those that push the target most."""
    pushes = _of_heads(found.insides.parts)
    return list(map(Part.named, heapq.nlargest(count, pushes, key=pushes.__getitem__)))


def _column_names(shown: list[int | str], width: int) -> Row:
    """Where cells are too narrow for every number, each fourth has one, which runs on over the next."""
    cells = [Cell("", width=LAYER_WIDTH)]
    if width > 2:
        names = ["M" if unit == MLP and width <= len(MLP) else str(unit) for unit in shown]
        return [*cells, *(Cell(name, "muted", width, "center") for name in names)]
    line = ""
    for column, unit in enumerate(shown):
        if unit == MLP:
            line = line.ljust(column * width)[: column * width] + "M".rjust(width)
        elif int(unit) % NAMED_EVERY == 0:
            line = line.ljust(column * width) + str(unit).rjust(width)
    return [*cells, Cell(line, "muted")]


def _map(
    found: Findings,
    columns: list[int | str],
    width: int,
    widest: int,
    chosen: Part | None,
    draw: Callable[[Part, int], Cell],
) -> Picture:
    each = min(max((width - LAYER_WIDTH) // len(columns), 1), widest)
    place = columns.index(chosen.unit) if chosen and chosen.unit in columns else 0
    in_sight = window(len(columns), (width - LAYER_WIDTH) // each, place)
    shown, hidden = [columns[column] for column in in_sight], (in_sight.start, len(columns) - in_sight.stop)
    rows = []
    for layer in reversed(range(found.insides.layers)):
        cells = [layer_label(layer, chosen is not None and layer == chosen.layer)]
        for unit in shown:
            part = Part(layer, unit)
            cell = (
                Cell("off" if each > 3 else "✕", "text", each, "center")
                if found.edits.has_off(part)
                else draw(part, each)
            )
            cells.append(cell._replace(is_chosen=part == chosen, stands_for=part.name))
        rows.append(cells)
    chosen_row = found.insides.layers - 1 - chosen.layer if chosen else 0
    return Picture("", "", rows, _column_names(shown, each), chosen_row=chosen_row, hidden_columns=hidden)


def _signed_map(found: Findings, values: Mapping[str, float], width: int, chosen: Part | None) -> Picture:
    """The heads set the scale, as an MLP can outweigh them all."""
    largest = max([LEAST_SCALE, *map(abs, _of_heads(values).values())])

    def draw(part: Part, each: int) -> Cell:
        if (value := values.get(part.name)) is None:
            return Cell("", width=each)
        level = heat(value, largest) if abs(value) >= max(0.05, largest / 16) else 0
        has_number = level and each >= NUMBER_WIDTH
        text = signed(value, 1 if abs(value) < 9.95 else 0) if has_number else sign_mark(value, level)
        return Cell(
            text, ink_of(value) if level else "faint", each, "center", level, hint=f"{part.name} {signed(value)}"
        )

    legend = signed_legend(signed(-largest, 1), signed(largest, 1))
    return _map(found, units(found), width, WIDEST_NUMBER, chosen, draw)._replace(
        legend=legend, notes=[_strongest(values)]
    )


def _strongest(values: Mapping[str, float]) -> list[Cell]:
    heads = _of_heads(values)
    cells = [Cell("Strongest heads:", "muted")] if heads else []
    for name in heapq.nlargest(3, heads, key=lambda name: abs(heads[name])):
        cells += [Cell(f"  {name} ", "text"), Cell(signed(heads[name]), ink_of(heads[name]))]
    return cells


def aim(found: Findings) -> str:
    target, against = quoted(found.insides.target.piece), found.insides.against
    return f"{target} over {quoted(against.piece)}" if against else target


def pushes(found: Findings, width: int, chosen: Part | None = None) -> Picture:
    parts = found.insides.parts
    about = f"Each part's push for {aim(found)} (+) or against (−). "
    about += "Heads fetch from earlier words, and an MLP adds what it knows."
    drawn = _signed_map(found, parts, width, chosen)
    total = [Cell("All parts add up to ", "muted"), Cell(signed(sum(parts.values()))), Cell(", with these:", "muted")]
    rest = ", ".join(f"{words} {signed(parts[name])}" for name, words in OTHER_PARTS.items() if name in parts)
    return drawn._replace(title="Heads and MLPs", about=about, notes=[*drawn.notes, total, [Cell(rest, "muted")]])


def when_off(found: Findings, width: int, chosen: Part | None = None) -> Picture:
    about = f"What {aim(found)} gains (+) or loses (−) with one part off. "
    about += "Unlike a push, this counts all that later layers do about it."
    drawn = _signed_map(found, found.ablate, width, chosen)
    notes = [*drawn.notes, [Cell(f"{HALVING}.", "muted")]]
    return drawn._replace(title="When off", about=about, notes=notes, marks=HALVING)


def gazes(found: Findings, width: int, chosen: Part | None = None) -> Picture:
    """Position 0 is left out, as most heads rest there."""
    pieces, beyond_first = found.insides.pieces, found.insides.attention.copy()
    beyond_first[..., 0] = 0
    positions, weights = beyond_first.argmax(-1).tolist(), beyond_first.max(-1).tolist()

    def draw(part: Part, each: int) -> Cell:
        assert isinstance(part.unit, int)
        weight, piece = weights[part.layer][part.unit], pieces[positions[part.layer][part.unit]]
        kind = found.head_kinds.get(part.name)
        mark = KIND_MARKS[kind.name] if kind else ""
        hint = f"{part.name} {token_label(piece)} {weight:.0%}" + (f", {KIND_WORDS[kind.name]}" if kind else "")
        if weight < LEAST_GAZE:
            return Cell(mark or "·", "muted" if mark else "faint", each, "center", hint=hint)
        level = max(round(weight * HOTTEST), 1)
        if each < WORD_WIDTH:
            return Cell(mark or ("●" if level > HOTTEST // 2 else "•"), "accent", each, "center", level, hint=hint)
        label = mark + word(piece)
        gap = " " if len(label) >= each else ""  # from the cell before
        return Cell(gap + label, "accent", each, "center", level, hint=hint)

    about = "The word that each head looks at most (· for none). A row is a layer. "
    about += "A head fetches from earlier words, and a dot has nothing to fetch."
    legend = [Cell("a glance ", "muted"), *ramp("accent"), Cell(" all its attention", "muted")]
    marks = "  ".join(f"{mark} {KIND_WORDS[name]}" for name, mark in KIND_MARKS.items()) if found.head_kinds else ""
    drawn = _map(found, list(range(found.insides.heads)), width, WIDEST_WORD, chosen, draw)
    return drawn._replace(
        title="Attention", about=about, legend=legend, notes=[[Cell(marks, "muted")]] if marks else [], marks=marks
    )


def weights_of(found: Findings, head: Part) -> list[float]:
    assert isinstance(head.unit, int)
    weights: list[float] = found.insides.attention[head.layer, head.unit].tolist()
    return weights


def part_facts(found: Findings, part: Part) -> list[tuple[str, Cell]]:
    numbers = {"pushes": found.insides.parts[part.name], "when off": found.ablate.get(part.name)}
    facts = [(name, Cell(signed(value), ink_of(value))) for name, value in numbers.items() if value is not None]
    if found.edits.has_off(part):
        facts = [("switched", Cell("off", "hurts"))]
    if kind := found.head_kinds.get(part.name):
        facts.append(("", Cell(f"{KIND_MARKS[kind.name]} {KIND_WORDS[kind.name]}", "accent")))
    return facts


def one_part(found: Findings, width: int, part: Part) -> Picture:
    rows: list[Row] = [[Cell(name, "muted", 10 if name else 0), cell] for name, cell in part_facts(found, part)]
    if part.unit == MLP:
        return Picture(f"MLP {part.layer}", "It looks at no other word. It adds what it knows.", rows)
    weights = weights_of(found, part)
    label_width = min(max(width // 2 - 2, 4), 18)
    bar_width = min(max(width - label_width - 12, 1), 30)
    rows += [[], [Cell("looks at", "muted", label_width + bar_width + 1), Cell("tokens back", "muted")]]
    notes = []
    for position in heapq.nlargest(LOOKED_AT, range(len(weights)), key=weights.__getitem__):
        if (weight := weights[position]) >= 0.005:
            label = token_label(found.insides.pieces[position]) if position else "first token"
            share = Cell(f"{weight:.0%} ", "text" if position else "muted", 6, "right")
            drawn = Cell(bar(weight, bar_width), "accent" if position else "faint", bar_width)
            back = Cell(f"{len(weights) - position:,}", "muted", 6, "right")
            rows.append([Cell(label, share.ink, label_width), share, drawn, back])
            if not position:
                notes = [[Cell("With nothing to fetch, it", "muted")], [Cell("looks at the first token.", "muted")]]
    kind = found.head_kinds.get(part.name)
    about = KIND_MEANINGS[kind.name] if kind else "Its push on the target, and where it looks."
    return Picture(f"Head {part.name}", about, rows, notes=notes)
