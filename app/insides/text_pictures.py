"""Pictures of words: the tints of the text, the words that matter, and the odds of the next token."""

import codecs
import math
from typing import NamedTuple

from gpt2_play.app.display import token_label, visible
from gpt2_play.engine.protocol.edits import MLP, Part
from gpt2_play.engine.protocol.insides import Source

from .cells import (
    HALVING,
    HOTTEST,
    Cell,
    Ink,
    Picture,
    Row,
    bar,
    heat,
    ink_of,
    odds,
    quoted,
    ramp,
    signed,
    signed_legend,
    track,
)
from .findings import Findings
from .head_pictures import aim, telling_heads, weights_of

LEAST_ATTENTION = 0.2  # that the strongest tint stands for
LEAST_CHANGE = 0.5  # the same, in the measure
LONGEST_BAR = 30
NARROWEST_LABEL, SHORTEST_BAR = 14, 5
FIRST_WORD = (
    "* Without it another word comes first, a place that models treat specially.",
    "  With a start token (--bos) the first word is measured like any other.",
)
NEXT_TOKENS = "What it expects here"


class Tints(NamedTuple):
    cells: dict[int, Cell]  # by position, without their text
    legend: Row = ()
    without_colour: str = ""  # in place of the legend


NO_TINTS = Tints({})


def by_attention(found: Findings, head: Part) -> Tints:
    if head.unit == MLP:
        return NO_TINTS
    resting, *weights = weights_of(found, head)
    largest = max([LEAST_ATTENTION, *weights])
    cells = {0: Cell("", "muted", hint=f"{resting:.0%}")}  # most heads rest there
    for position, weight in enumerate(weights, 1):
        if level := heat(weight, largest):
            cells[position] = Cell("", "accent", heat=level, hint=f"{weight:.0%}")
    meaning = f"where head {head.name} looks"
    return Tints(cells, [Cell(f"{meaning} ", "muted"), *ramp("accent")], f"underlined: {meaning}")


def _takes_first_place(source: Source) -> bool:
    """With no start token before it. Its change is then mostly that of putting another token in position 0."""
    return source.positions.start == 0


def _largest_change(found: Findings) -> float:
    """But for the last word's, without which the sentence breaks, and beside which no other would show."""
    telling = (source for source in found.sources[:-1] if not _takes_first_place(source))
    return max([LEAST_CHANGE, *(abs(source.change) for source in telling)])


def by_need(found: Findings) -> Tints:
    """A word helps if the target does worse without it. Those that have not been tried yet are dim."""
    largest = _largest_change(found)
    first_tried = found.sources[0].positions.start if found.sources else len(found.insides.ids)
    cells = dict.fromkeys(range(first_tried), Cell("", "muted"))
    for source in found.sources:
        level = heat(source.change, largest)
        cell = Cell("", ink_of(-source.change) if level else "text", heat=level, hint=signed(source.change))
        if _takes_first_place(source):
            cell = cell._replace(ink="muted", heat=0)
        cells |= dict.fromkeys(source.positions, cell)
    return Tints(cells, signed_legend("in its way", "needed"), "underlined: needed, italic: in its way")


def by_difference(found: Findings) -> Tints:
    if found.other is None:
        return NO_TINTS
    pairs = enumerate(zip(found.insides.pieces, found.other.pieces, strict=True))
    mark, meaning = Cell("", "accent", heat=HOTTEST - 2), "where the other prompt differs"
    cells = {position: mark for position, (own, its) in pairs if own != its}
    return Tints(cells, [Cell(f"{meaning} ", "muted"), mark._replace(text="  ")], f"underlined: {meaning}")


def headline(found: Findings) -> str:
    insides = found.insides
    facts = [f"Why {quoted(insides.target.piece)}?", odds(insides.target.logprob)]
    if insides.against:
        facts[0] = f"Why {quoted(insides.target.piece)} and not {quoted(insides.against.piece)}?"
        facts[1] += f" to {odds(insides.against.logprob)}"
    facts.append(f"rank {insides.lens[-1].rank:,}")
    if dropped := insides.length - len(insides.ids):
        facts.append(f"first {dropped:,} tokens out of context")
    return f"{facts[0]} {' · '.join(facts[1:])}"


def _standing(ranks: list[int]) -> str:
    if 1 not in ranks:
        return "is not its first choice"
    first = ranks.index(1)
    if ranks[-1] > 1:
        return f"leads in layer {first}, but not in the end"
    for_good = max((layer + 1 for layer, rank in enumerate(ranks) if rank > 1), default=0)
    if first == for_good:
        return f"takes the lead in layer {first}"
    return f"first leads in layer {first}, and for good from {for_good}"


def in_short(found: Findings, width: int) -> Row:
    """What one pass shows, in as many clauses as fit."""
    insides, (head,) = found.insides, telling_heads(found, 1)
    standing = _standing([row.rank for row in insides.lens])
    cells = [Cell(token_label(insides.target.piece), "accent"), Cell(f" {standing}", "muted")]
    clauses = []
    if insides.parts[head.name] > 0:
        clauses.append([Cell(". Of the heads, ", "muted"), Cell(head.name, "helps"), Cell(" pushes it most", "muted")])
        weights = weights_of(found, head)
        if position := weights.index(max(weights)):
            clauses.append([Cell(", and looks at ", "muted"), Cell(token_label(insides.pieces[position]), "accent")])
    for clause in clauses:
        if sum(len(cell.text) for cell in cells + clause) >= width:
            break
        cells += clause
    return [*cells, Cell(".", "muted")]


def text(found: Findings, title: str, about: str, tints: Tints = NO_TINTS) -> Picture:
    """A character that several tokens spell goes with the last of them."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    cells = []
    for position, piece in enumerate(found.insides.pieces):
        letters = visible(decoder.decode(piece, final=position == len(found.insides.pieces) - 1))
        cells.append(tints.cells.get(position, Cell(""))._replace(text=letters.replace("\n", "↵\n")))
    cells.append(Cell(f"[{token_label(found.insides.target.piece)}]", "accent"))
    return Picture(title, about, [cells], legend=tints.legend, flows=True)


def _need(source: Source, largest: float, width: int) -> Row:
    if _takes_first_place(source):
        return [
            Cell(signed(source.change), "muted", 12, "right"),
            Cell(" * the first word: this tells little", "muted"),
        ]
    share = abs(source.change) / largest
    ink = ink_of(-source.change) if heat(source.change, largest) else "muted"
    drawn = bar(min(share, 1), width) + ("▸" if share > 1 else "")
    return [Cell(signed(source.change), ink, 12, "right"), Cell(f" {drawn}", ink)]


def needed_words(found: Findings, width: int, most: int | None = None) -> Picture:
    largest = _largest_change(found)
    bar_width = min(max(width - 42, 1), LONGEST_BAR)
    nearest_first = enumerate(reversed(found.sources), 1)
    ranked = sorted(nearest_first, key=lambda each: (_takes_first_place(each[1]), -abs(each[1].change)))[:most]
    rows = [
        [
            Cell(token_label(source.text.encode(errors="replace")), "text", 16),
            Cell(f"{distance:,}", "muted", 10, "right"),
            *_need(source, largest, bar_width),
        ]
        for distance, source in ranked
    ]
    header = [Cell("word", "muted", 16), Cell("words back", "muted", 10), Cell("without it", "muted", 12, "right")]
    about = f"What {aim(found)} loses (−) or gains (+) when one word is left out. "
    about += "The nearest words are tried first, and those that matter most are listed first."
    notes = [f"{HALVING}."]
    if ranked and _takes_first_place(ranked[-1][1]):
        notes += FIRST_WORD
    return Picture("Why this word", about, rows, header, notes=[[Cell(note, "muted")] for note in notes], marks=HALVING)


def next_tokens(found: Findings, width: int, most: int | None = None) -> Picture:
    insides = found.insides
    room = width - 8 - (11 if found.edits else 0)
    longest = max(len(token_label(token.piece)) for token in insides.odds[:most]) + 2
    label_width = max(min(longest, room - SHORTEST_BAR), NARROWEST_LABEL)
    bar_width = min(max(room - label_width, 1), LONGEST_BAR)
    rows = []
    for token in insides.odds[:most]:
        mark = " "
        ink: Ink = "text"
        if token.id == insides.target.id:
            mark, ink = "▸", "accent"
        elif insides.against and token.id == insides.against.id:
            mark, ink = "✕", "hurts"
        cells = [
            Cell(f"{mark} {token_label(token.piece)}", ink, label_width),
            Cell(odds(token.logprob), ink, 7, "right"),
        ]
        if token.edited is not None:
            cells.append(Cell(f" was {odds(token.logprob - token.edited)}", "muted", 11))
        cells += [Cell(" "), *track(math.exp(token.logprob), bar_width, "helps" if ink == "text" else ink)]
        rows.append([cell._replace(stands_for=token.id) for cell in cells])
    return Picture(NEXT_TOKENS, "", rows)
