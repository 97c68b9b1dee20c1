"""Pictures as styled text, for the Inside tab and the command line."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size
from rich.color import Color, blend_rgb
from rich.segment import Segment
from rich.style import Style
from rich.text import Text

from gpt2_play.app.display import one_line

from .cells import HOTTEST, Cell, Ink, Picture, Row

FILLS = (0.0, 0.13, 0.23, 0.35, 0.48, 0.78, 0.95)  # of the ink, by heat. Between 0.5 and 0.7 no letters are legible.
INVERTED_FROM = 5


class Palette(NamedTuple):
    """Colours such as "#8fb0ff": one for each ink, and the ground."""

    background: str
    text: str
    muted: str
    faint: str
    accent: str
    helps: str
    hurts: str
    has_colour: bool = True
    is_own_ground: bool = True  # or else the terminal's shows, which may be dark or light


ON_ANY_GROUND = Palette(
    "#1b1c28", "#e2e3f0", "#8589a0", "#6c7086", "#2fb596", "#5f8df0", "#e8607a", is_own_ground=False
)


def _without_colour(ink: Ink, heat: int) -> Style:
    is_marked = heat >= 3
    return Style(
        bold=heat >= 5, dim=ink == "faint", underline=is_marked and ink != "hurts", italic=is_marked and ink == "hurts"
    )


@functools.cache
def style_of(palette: Palette, ink: Ink, heat: int = 0, is_chosen: bool = False) -> Style:
    if not palette.has_colour:
        ground = Style(color=palette.text, bgcolor=palette.background) if palette.is_own_ground else Style()
        return ground + _without_colour(ink, heat) + Style(reverse=is_chosen)
    if is_chosen:
        return Style(color=palette.background, bgcolor=palette.text, bold=True)
    colour = getattr(palette, ink)
    if heat:
        empty, full = (Color.parse(each).get_truecolor() for each in (palette.background, colour))
        letters = palette.background if heat >= INVERTED_FROM else palette.text
        return Style(color=letters, bgcolor=blend_rgb(empty, full, FILLS[heat]).hex, bold=heat == HOTTEST)
    if palette.is_own_ground:
        return Style(color=colour, bgcolor=palette.background)
    return Style(color=None if ink == "text" else colour)


def _fitted(cell: Cell) -> str:
    spare = cell.width - cell_len(cell.text)
    if not cell.width or not spare:
        return cell.text
    if spare < 0:
        return set_cell_size(cell.text, cell.width - 1) + "…"
    before = {"left": 0, "right": spare, "center": (spare + 1) // 2}[cell.align]
    return " " * before + cell.text + " " * (spare - before)


def segments(row: Row, palette: Palette) -> list[Segment]:
    drawn = []
    for cell in row:
        style = style_of(palette, cell.ink, cell.heat, cell.is_chosen)
        if cell.width and not palette.has_colour:  # a map's cells tell their sign and size themselves
            style += Style(underline=False, italic=False)
        elif cell.width and cell.heat == 1 and not cell.is_chosen:  # and the least of them recede
            style += Style(color=palette.muted)
        drawn.append(Segment(_fitted(cell), style))
    return drawn


def footnotes(picture: Picture, palette: Palette) -> list[Row]:
    return [row for row in (picture.legend if palette.has_colour else (), *picture.notes) if row]


def lines(picture: Picture, palette: Palette) -> Iterator[Text]:
    """For printing."""

    def line(row: Row) -> Text:
        return Text.assemble(*((segment.text, segment.style or "") for segment in segments(row, palette)))

    yield Text(one_line(picture.title), "bold")
    if picture.about:
        yield line([Cell(one_line(picture.about), "muted")])
    for row in [picture.header, *picture.rows] if picture.header else picture.rows:
        drawn = line(row)
        drawn.no_wrap = not picture.flows
        yield drawn
    yield from map(line, footnotes(picture, palette))
