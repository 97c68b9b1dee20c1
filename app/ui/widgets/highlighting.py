"""A block of code as lines in the theme's own colours."""

import functools
from collections.abc import Iterator

from rich.cells import cell_len, chop_cells, set_cell_size
from rich.style import Style

from gpt2_play.app.display import one_line
from gpt2_play.app.state.document.replies import CodeBlock
from gpt2_play.app.ui.themes import Inks

from .lines import Parts, width_of

LINES_AT_ONCE = 24  # of a block that is still growing, so that a frame reads only its end
LONGEST_CODE, LONGEST_LINE = 40_000, 500  # characters; lexers can be very slow on longer ones, which stay plain


def _palette(inks: Inks) -> dict[str, Style]:
    """By Pygments' names, the first that fits."""
    return {
        "Token.Comment": inks.muted + Style(italic=True),
        "Token.Keyword": inks.primary + Style(bold=True),
        "Token.Operator.Word": inks.primary + Style(bold=True),
        "Token.Literal.String": inks.accent,
        "Token.Literal": inks.warning,
        "Token.Name.Builtin": inks.primary,
        "Token.Name.Tag": inks.primary,
        "Token.Name.Function": inks.warning,
        "Token.Name.Class": inks.warning + Style(bold=True),
        "Token.Name.Decorator": inks.warning,
        "Token.Name.Attribute": inks.warning,
        "Token.Generic.Inserted": inks.accent,
        "Token.Generic.Deleted": inks.warning,
    }


def _lexed(language: str, code: str) -> Iterator[tuple[str, str]]:
    """Each kind and its text. Together they end with a new line."""
    from pygments.lexers import get_lexer_by_name  # which the first paint need not wait for

    is_safe = len(code) <= LONGEST_CODE and max(map(len, code.split("\n"))) <= LONGEST_LINE
    lexer = get_lexer_by_name(language if is_safe and language in _languages() else "text", stripnl=False)
    lexed = [(str(kind), text) for kind, text in lexer.get_tokens(code + "\n")]
    is_faithful = "".join(text for _, text in lexed) == code + "\n"
    return iter(lexed if is_faithful else [("", code + "\n")])


@functools.cache
def _languages() -> set[str]:
    from pygments.lexers import get_all_lexers

    return {alias for _, aliases, *_ in get_all_lexers(plugins=False) for alias in aliases}


@functools.lru_cache(maxsize=512)
def _lines(language: str, code: str, width: int, inks: Inks) -> list[Parts]:
    panel, palette = Style(bgcolor=inks.selected.bgcolor), _palette(inks)
    lines: list[list[tuple[str, Style]]] = [[]]
    room = width - 2
    for kind, text in _lexed(language, code):
        ink = next((style for name, style in palette.items() if kind.startswith(name)), inks.text) + panel
        for number, part in enumerate(text.split("\n")):
            if number:
                lines.append([])
                room = width - 2
            while cell_len(part) > room:
                fitting = chop_cells(part, room)[0] if room > 1 else ""
                lines[-1].append((fitting, ink))
                lines.append([])
                part, room = part[len(fitting) :], width - 2
            lines[-1].append((part, ink))
            room -= cell_len(part)
    blank = inks.text + panel
    return [[(" ", blank), *line, (" " * (width - 1 - width_of(line)), blank)] for line in lines[:-1]]


def highlighted(block: CodeBlock, width: int, inks: Inks, is_growing: bool) -> list[Parts]:
    rows = block.code.split("\n")
    step = LINES_AT_ONCE if is_growing else len(rows)
    chunks = ("\n".join(rows[start : start + step]) for start in range(0, len(rows), step))
    lines = [line for chunk in chunks for line in _lines(block.language.lower(), chunk, width, inks)]
    if not block.language:
        return lines
    label = set_cell_size(f" {one_line(block.language)}", width)
    return [[(label, inks.muted + Style(bgcolor=inks.selected.bgcolor))], *lines]
