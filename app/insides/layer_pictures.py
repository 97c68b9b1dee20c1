"""Pictures of how an answer forms on its way up the layers: the lens, its grid, and the trace."""

import math

from gpt2_play.app.display import token_label
from gpt2_play.engine.prefixes import common_length
from gpt2_play.engine.protocol.insides import GridColumn

from .cells import HOTTEST, LAYER_WIDTH, Cell, Picture, heat, ink_of, layer_label, odds, ramp, signed, track, word
from .findings import Findings

ODDS_WIDTH, RANK_WIDTH = 7, 7
AGAINST_WIDTH = 10
LENS_WITH_AGAINST, ROOMY_LENS = 44, 60  # cells, from which the lens has that column, and wider ones
DIVIDER = Cell(" │ ", "faint")
LONGEST_BAR = 30
NARROWEST_GUESS, WIDEST_GUESS = 8, 11
NARROWEST_TRACED, WIDEST_TRACED = 6, 8
LEAST_DIFFERENCE = 0.05  # in the measure, below which a trace has only rounding to show
LLAMA = "In a Llama and its kin, this tells little until the last layers."


def _row_of(found: Findings, layer: int | None) -> int:
    """The last layer is drawn on top."""
    return 0 if layer is None else found.insides.layers - 1 - layer


def lens(found: Findings, width: int, chosen: int | None = None) -> Picture:
    """The guess comes last, behind a rule, so that no number is taken for its own."""
    insides = found.insides
    against = insides.against if width >= LENS_WITH_AGAINST else None
    guess_width = 18 if width >= ROOMY_LENS else 9
    numbers = ODDS_WIDTH + RANK_WIDTH + (AGAINST_WIDTH if against else 0)
    bar_width = min(max(width - LAYER_WIDTH - numbers - len(DIVIDER.text) - guess_width, 1), LONGEST_BAR)

    header = [Cell("", width=LAYER_WIDTH)]
    header.append(Cell(token_label(insides.target.piece), "accent", bar_width + ODDS_WIDTH, "right"))
    header.append(Cell("rank", "muted", RANK_WIDTH, "right"))
    if against:
        header.append(Cell(f" {token_label(against.piece)}", "hurts", AGAINST_WIDTH, "right"))
    header += [DIVIDER, Cell("top guess", "muted")]
    rows = []
    for layer, row in reversed(list(enumerate(insides.lens))):
        leads = row.rank == 1
        others = ", ".join(f"{token_label(each.piece)} {odds(each.logprob)}" for each in row.top)
        cells = [
            layer_label(layer, layer == chosen),
            *track(math.exp(row.logprob), bar_width, "accent" if leads else "helps"),
            Cell(odds(row.logprob), "text" if row.rank <= 10 else "muted", ODDS_WIDTH, "right"),
            Cell(f"{row.rank:,}", "accent" if leads else "muted", RANK_WIDTH, "right"),
        ]
        if against and row.against is not None:
            cells.append(Cell(odds(row.against), "muted", AGAINST_WIDTH, "right"))
        guess = Cell(token_label(row.top[0].piece), "accent" if leads else "text", guess_width, hint=others)
        rows.append([*cells, DIVIDER, guess])
    about = "The target's odds, layer by layer. "
    about += "A Llama tells little until late." if insides.is_like_llama else "Read it from the bottom up."
    return Picture("Layers", about, rows, header, chosen_row=_row_of(found, chosen))


def _guess(column: GridColumn, layer: int, width: int) -> Cell:
    best = column.lens[layer].top[0]
    level = max(heat(math.exp(best.logprob), 1), 1)
    hint = f"{token_label(best.piece)} {odds(best.logprob)}"
    if best.id == column.following:
        return Cell(f"✓{word(best.piece)}", "accent", width, heat=max(level, 3), hint=hint)
    return Cell(f" {word(best.piece)}", "helps", width, heat=(level + 1) // 2, hint=hint)


def grid(found: Findings, width: int, chosen: int | None = None, back: int = 0) -> Picture:
    """`back` is how many of the last positions lie beyond its right edge."""
    insides, known = found.insides, {column.position: column for column in found.grid}
    count = min(max((width - LAYER_WIDTH) // NARROWEST_GUESS, 1), len(insides.ids))
    each = min(max((width - LAYER_WIDTH) // count, 1), WIDEST_GUESS)
    end = max(len(insides.ids) - back, count)
    positions = range(end - count, end)
    header = [
        Cell("", width=LAYER_WIDTH),
        *(Cell(f" {word(insides.pieces[at])}", "text", each) for at in positions),
    ]
    waiting = Cell(" ·", "faint", each)
    rows = [
        [
            layer_label(layer, layer == chosen),
            *(_guess(known[at], layer, each) if at in known else waiting for at in positions),
        ]
        for layer in reversed(range(insides.layers))
    ]
    about = "Top guesses after each earlier word. A column has the guesses at what follows the word above it."
    if insides.is_like_llama:
        about += f" {LLAMA}"
    legend = [Cell("unsure ", "muted"), *ramp("helps")[: HOTTEST // 2], Cell(" sure", "muted")]
    note = [Cell("✓", "accent"), Cell(" marks a guess that came true.", "muted")]
    drawn = Picture("Layers by position", about, rows, header, legend, [note], _row_of(found, chosen))
    return drawn._replace(marks="✓ came true", hidden_columns=(positions.start, len(insides.ids) - end))


def _traced(found: Findings, layer: int, position: int, width: int) -> Cell:
    assert found.other
    if position >= len(found.trace[layer]):
        return Cell("", width=width)
    measure = found.trace[layer][position]
    difference = found.insides.measure - found.other.measure
    share = (measure - found.other.measure) / math.copysign(max(abs(difference), LEAST_DIFFERENCE), difference)
    hint = f"layer {layer}, position {position}: {signed(measure)}"
    if abs(share) < 0.025:
        return Cell("·", "faint", width, "center", hint=hint)
    text = f"{share:.0%}".replace("-", "−")
    return Cell(text, ink_of(share), width, "center", max(heat(share, 1), 1), hint=hint)


def trace_start(found: Findings) -> int:
    """Nothing differs before the prompts part, so the picture begins just before that."""
    return max(common_length(found.insides.pieces, found.other.pieces) - 1, 0) if found.other else 0


def trace(found: Findings, width: int, chosen: int | None = None, onward: int = 0) -> Picture:
    """`onward` is how many positions it is moved along by."""
    title = "Trace"
    about = "Where the difference between two prompts travels. "
    about += "A cell is how much of this answer comes back when only that spot is copied into the other prompt."
    if found.other is None:
        return Picture(title, about)
    insides, other = found.insides, found.other
    widths: dict[int, int] = {}  # by position
    room, first = width - LAYER_WIDTH, min(trace_start(found) + onward, len(insides.ids) - 1)
    for position in [*range(first, len(insides.ids)), *reversed(range(first))]:
        needed = min(max(len(word(insides.pieces[position])) + 1, NARROWEST_TRACED), WIDEST_TRACED)
        if (room := room - needed) < 0:
            break
        widths[position] = needed
    columns = sorted(widths.items())
    hidden = min(widths, default=first), len(insides.ids) - 1 - max(widths, default=first)
    header = [Cell(" …" if hidden[0] else "", "muted", LAYER_WIDTH)]
    for position, cells in columns:
        differs = insides.pieces[position] != other.pieces[position]
        header.append(Cell(word(insides.pieces[position]), "accent" if differs else "text", cells, "center"))
    rows = [
        [layer_label(layer, layer == chosen), *(_traced(found, layer, position, cells) for position, cells in columns)]
        for layer in reversed(range(insides.layers))
    ]
    swaps = [
        f"{word(its)} for {word(own)}" for own, its in zip(insides.pieces, other.pieces, strict=True) if own != its
    ]
    title += (
        f" · the other has {', '.join(swaps[:3])}{', …' if swaps[3:] else ''}" if swaps else " · the two are the same"
    )
    ends = [
        "0% is the other prompt's answer, and 100% is this one's.",
        f"Their measures (log-probability) are {signed(other.measure)} and {signed(insides.measure)}.",
    ]
    if abs(insides.measure - other.measure) < LEAST_DIFFERENCE:
        ends = ["The two prompts give the target the same odds, so there is little to trace."]
    notes = [[Cell(line, "muted")] for line in ends]
    return Picture(title, about, rows, header, notes=notes, chosen_row=_row_of(found, chosen), hidden_columns=hidden)
