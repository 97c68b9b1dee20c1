"""Markdown as styled lines. It makes no links, and every character is drawn as text.

Textual's own makes a widget of each block, which a long chat cannot afford, and Rich's drops what looks like HTML.
"""

import functools
import re
from itertools import zip_longest
from typing import TYPE_CHECKING

from rich.cells import cell_len, chop_cells
from rich.style import Style

from gpt2_play.app.display import one_line, visible
from gpt2_play.app.state.document import replies
from gpt2_play.app.state.document.replies import CodeBlock
from gpt2_play.app.ui.themes import Inks

from .highlighting import highlighted
from .lines import Parts, width_of

if TYPE_CHECKING:
    from markdown_it.tree import SyntaxTreeNode

BOLD, ITALIC = Style(bold=True), Style(italic=True)
MARKS = {"em": ITALIC, "strong": BOLD, "s": Style(strike=True), "a": Style(underline=True)}
PIECES = re.compile(r"\n| +|[^ \n]+")
JOINERS = {0x200D: None, 0xFE0F: None}  # terminals disagree on how wide joined emoji are
NARROWEST = 4


def drawable(text: str) -> str:
    return visible(text.replace("\r\n", "\n")).translate(JOINERS).expandtabs(4)


def _words(parts: Parts) -> list[list[tuple[str, Style]]]:
    """Words, runs of spaces and line breaks. A word may change its style half way."""
    words: list[list[tuple[str, Style]]] = []
    for text, style in parts:
        for piece in PIECES.findall(text):
            if words and piece[0] not in " \n" and words[-1][0][0][0] not in " \n":
                words[-1].append((piece, style))
            else:
                words.append([(piece, style)])
    return words


def wrapped(parts: Parts, width: int) -> list[Parts]:
    width = max(width, NARROWEST)
    lines: list[list[tuple[str, Style]]] = [[]]
    used = 0
    for word in _words(parts):
        size, first = width_of(word), word[0][0][0]
        if first == "\n" or (used and used + size > width and first != " " and size <= width) or used >= width:
            if first == " ":
                continue  # the break stands for it
            lines.append([])
            used = 0
        for text, style in word if first != "\n" else ():
            while used + cell_len(text) > width and first != " ":
                fitting = chop_cells(text, width - used)[0] if width - used > 1 else ""
                lines[-1].append((fitting, style))
                lines.append([])
                text, used = text[len(fitting) :], 0
            lines[-1].append((text[: width - used] if first == " " else text, style))
            used += cell_len(text)
    return list(lines)


def _spans(source: str, inks: Inks, base: Style) -> Parts:
    parts: list[tuple[str, Style]] = []
    styles, address = [base], ""
    for span in replies.spans(source):
        if span.nesting > 0:
            styles.append(styles[-1] + MARKS[span.tag])
            address = str(span.attrs["href"]) if span.tag == "a" and span.markup != "autolink" else address
        elif span.nesting < 0:
            styles.pop()
            if span.tag == "a" and address:
                parts.append((f" ({one_line(address)})", inks.muted))
                address = ""
        elif span.type == "image":
            parts.append((one_line(f"[image: {span.content}] ({span.attrs['src']})"), inks.muted))
        elif span.type.endswith("break"):
            parts.append(("\n", base))
        else:  # an entity can spell a control character
            ink = inks.accent + Style(bgcolor=inks.selected.bgcolor) if span.type == "code_inline" else Style.null()
            parts.append((one_line(span.content), styles[-1] + ink))
    return parts


@functools.lru_cache(maxsize=2048)
def _paragraph(source: str, width: int, inks: Inks, base: Style) -> list[Parts]:
    return wrapped(_spans(source, inks, base), width)


def _led(lines: list[Parts], first: tuple[str, Style], later: tuple[str, Style]) -> list[Parts]:
    return [[later if number else first, *line] for number, line in enumerate(lines or [[]])]


def _list(node: "SyntaxTreeNode", width: int, inks: Inks, is_growing: bool) -> list[Parts]:
    first, count = int(node.attrs.get("start", 1)), len(node.children)
    markers = [f"{number}. " if node.type == "ordered_list" else "• " for number in range(first, first + count)]
    indent = len(markers[-1])
    is_tight = all(each.hidden for item in node.children for each in item.children if each.type == "paragraph")
    lines: list[Parts] = []
    for marker, item in zip(markers, node.children, strict=True):
        if lines and not is_tight:
            lines.append([])
        inner = _blocks(item.children, width - indent, inks, is_growing, is_tight)
        lines += _led(inner, (marker.rjust(indent), inks.primary), (" " * indent, inks.text))
    return lines


def _table(node: "SyntaxTreeNode", width: int, inks: Inks) -> list[Parts]:
    rows = [[cell.children[0].content for cell in row.children] for part in node.children for row in part.children]
    widths = [max(width_of(_spans(cell, inks, inks.text)) for cell in column) for column in zip(*rows, strict=True)]
    room = width - 3 * (len(widths) - 1)
    if NARROWEST * len(widths) > room:  # each row is then a list of its cells
        return [line for row in rows for line in _paragraph(" │ ".join(row), width, inks, inks.text)]
    widest = next(cap for cap in range(room, 0, -1) if sum(max(min(each, cap), NARROWEST) for each in widths) <= room)
    widths = [max(min(each, widest), NARROWEST) for each in widths]
    lines: list[Parts] = []
    for number, row in enumerate(rows):
        ink = inks.text if number else inks.text + BOLD
        cells = [_paragraph(cell, room, inks, ink) for cell, room in zip(row, widths, strict=True)]
        for across in zip_longest(*cells, fillvalue=()):
            line: list[tuple[str, Style]] = []
            for parts, room in zip(across, widths, strict=True):
                line += [*parts, (" " * (room - width_of(parts)), inks.text), (" │ ", inks.faint)]
            lines.append(line[:-1])
        if not number:
            lines.append([("─┼─".join("─" * each for each in widths), inks.faint)])
    return lines


def _block(node: "SyntaxTreeNode", width: int, inks: Inks, is_growing: bool) -> list[Parts]:
    if node.type in ("fence", "code_block"):
        return highlighted(CodeBlock.of(node), max(width, NARROWEST), inks, is_growing)
    if node.type.endswith("_list"):
        return _list(node, width, inks, is_growing)
    if node.type == "table":
        return _table(node, width, inks)
    if node.type == "blockquote":
        return _led(_blocks(node.children, width - 2, inks, is_growing), ("▎ ", inks.muted), ("▎ ", inks.muted))
    if node.type == "hr":
        return [[("─" * width, inks.faint)]]
    ink = inks.primary + BOLD if node.type == "heading" else inks.text
    return _paragraph(node.children[0].content, width, inks, ink)


def _blocks(
    nodes: "list[SyntaxTreeNode]", width: int, inks: Inks, is_growing: bool, is_tight: bool = False
) -> list[Parts]:
    lines: list[Parts] = []
    for node in nodes:
        if lines and not is_tight:
            lines.append([])
        lines += _block(node, width, inks, is_growing and node is nodes[-1])
    return lines


class Markdown:
    """One text as it grows. All but its last two blocks are settled, and are not read again."""

    def __init__(self, width: int, inks: Inks) -> None:
        self._width, self._inks = width, inks
        self._settled_text = ""
        self._settled_lines: list[Parts] = []

    def lines(self, text: str, is_growing: bool = False) -> list[Parts]:
        if not text.startswith(self._settled_text):
            self._settled_text, self._settled_lines = "", []
        rest = text[len(self._settled_text) :]
        nodes = replies.blocks(drawable(rest)).children
        if len(nodes) > 2 and (place := nodes[-2].map):
            self._settled_text += "\n".join(rest.split("\n")[: place[0]]) + "\n"
            self._settled_lines += [*_blocks(nodes[:-2], self._width, self._inks, False), []]
            nodes = nodes[-2:]
        return self._settled_lines + _blocks(nodes, self._width, self._inks, is_growing)
