"""What a picture is made of. `terminal.py` and `page.py` each draw any picture, and know nothing of what it shows."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from gpt2_play.app.display import percent, token_label

HOTTEST = 6
HALVING = "−0.7 halves the odds"  # what a change in log-probability means
LAYER_WIDTH = 3  # cells for the number at the start of a row

Ink = Literal["text", "muted", "faint", "accent", "helps", "hurts"]


class Cell(NamedTuple):
    text: str
    ink: Ink = "text"
    width: int = 0  # that the text is padded or cut to; 0 leaves it as it is
    align: Literal["left", "right", "center"] = "left"
    heat: int = 0  # from 1 to `HOTTEST`, the cell is filled with its ink
    is_chosen: bool = False
    hint: str = ""  # for the mouse, on a page
    stands_for: str | int | None = None  # a part's name or a token's id, which a click chooses


Row = Sequence[Cell]


class Picture(NamedTuple):
    title: str
    about: str  # in plain words. Where room is short, only its first sentences are shown.
    rows: Sequence[Row] = ()
    header: Row = ()
    legend: Row = ()  # of its colours
    notes: Sequence[Row] = ()  # under the rows, where there is room
    chosen_row: int = 0  # which is kept in sight
    flows: bool = False  # its rows are running text, to be wrapped
    marks: str = ""  # what they mean, for the title where the notes have no room
    hidden_columns: tuple[int, int] = (0, 0)  # to the left, and to the right


def heat(value: float, largest: float) -> int:
    """By the square root, so that small values still show beside a large one."""
    return min(int(HOTTEST * math.sqrt(abs(value) / largest) + 0.25), HOTTEST)


def signed(value: float, decimals: int = 2) -> str:
    return f"{value:+z.{decimals}f}".replace("-", "−")


def ink_of(value: float) -> Ink:
    return "hurts" if value < 0 else "helps"


def sign_mark(value: float, level: int) -> str:
    """For a cell with no room for a number. It tells the sign without colour."""
    if not level:
        return "·"
    weak, strong = "−▼" if value < 0 else "+▲"
    return strong if level > HOTTEST // 2 else weak


def odds(logprob: float) -> str:
    probability = math.exp(logprob)
    return percent(probability) if probability >= 1e-4 else "<0.01%"


def quoted(piece: bytes) -> str:
    """A token in a sentence."""
    return f"“{token_label(piece)}”"


def word(piece: bytes) -> str:
    """A token in little room: without the space before it, and if it is a special one, without its brackets."""
    bare = piece.removeprefix(b" ").removeprefix(b"<|").removesuffix(b"|>")
    return token_label(bare or piece)


def bar(share: float, width: int) -> str:
    whole, half = divmod(round(share * width * 2), 2)
    return "━" * whole + "╸" * half


def track(probability: float, width: int, ink: Ink) -> list[Cell]:
    """A bar, and the rest of the way to 100%."""
    filled = bar(probability, width)
    rest = width - len(filled)
    return [Cell(filled, ink, len(filled)), Cell("┈" * rest, "faint", rest)]


def layer_label(layer: int, is_chosen: bool = False) -> Cell:
    return Cell(f"{layer:>2}", "accent" if is_chosen else "muted", LAYER_WIDTH)


def ramp(ink: Ink) -> list[Cell]:
    """Its tints for a legend, from the weakest."""
    return [Cell(" ", ink, heat=level) for level in range(1, HOTTEST + 1)]


def signed_legend(hurts: str, helps: str) -> list[Cell]:
    return [Cell(f"{hurts} ", "muted"), *ramp("hurts")[::-1], *ramp("helps"), Cell(f" {helps}", "muted")]


def window(count: int, room: int, chosen: int) -> range:
    """As many of `count` columns as there is room for, around the chosen one."""
    room = min(max(room, 1), count)
    first = min(max(chosen - room // 2, 0), count - room)
    return range(first, first + room)
